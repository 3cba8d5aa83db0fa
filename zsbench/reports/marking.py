"""Which cells of a column of scores are bold, and which differ significantly from a reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from zsbench.reports.ranks import Trials, lead
from zsbench.reports.rows import mean_and_sem
from zsbench.reports.statistics import ALPHA, Estimate, holm
from zsbench.reports.tables import BOLD_NOTE, UNDEFINED, Cell, score_text
from zsbench.store.outcomes import MeasureRecord, Outcome, by_method

BETTER, WORSE = "△", "▽"

Lead = Callable[[list[Outcome], list[Outcome], MeasureRecord], Estimate | None]
"""One method's trials less another's, under a measure."""


def leaders(
    column: Sequence[Trials], higher_is_better: bool, lead_of: Callable[[int, int], Estimate | None]
) -> set[int] | None:
    """The places of the best mean and of those whose interval against it holds zero.

    These are the leaderboard's first tie. It is None if an interval is lacking, as with one trial,
    and empty if all have the same values, so that none is the best.
    """
    defined = {place: [v for v in own if v is not None] for place, own in enumerate(column)}
    means = {place: fmean(own) for place, own in defined.items() if own}
    if len({tuple(column[place]) for place in means}) < 2:
        return set()
    best = (max if higher_is_better else min)(means, key=means.__getitem__)
    found = set()
    for place in means:
        if column[place] == column[best]:
            found.add(place)
        elif (difference := lead_of(best, place)) is None:
            return None
        elif difference.holds_zero():
            found.add(place)
    return found


def score_cells(
    column: Sequence[Trials], higher_is_better: bool, one_split: bool = False
) -> list[Cell]:
    """Mean ± SEM of each rival's trials, with the `leaders` in bold."""
    bold = leaders(column, higher_is_better, lambda a, b: lead(column[a], column[b], one_split))
    return [Cell(trials_text(own), place in (bold or ())) for place, own in enumerate(column)]


def trials_text(values: Trials) -> str:
    defined = [value for value in values if value is not None]
    if not defined:
        return UNDEFINED
    return score_text(*mean_and_sem(defined)) + ("*" if None in values else "")


def whole_values(trials: list[Outcome], measure: MeasureRecord) -> Trials:
    """Nothing for a method that failed or was skipped in some trial: its mean is not comparable."""
    found = [trial.value_of(measure) for trial in trials]
    whole = all(t.status == "done" for t in trials) and not any(value.error for value in found)
    return [value.value for value in found] if whole else []


def lead_here(one: list[Outcome], other: list[Outcome], measure: MeasureRecord) -> Estimate | None:
    values = ([trial.value_of(measure).value for trial in own] for own in (one, other))
    return lead(next(values), next(values), len({own.split.fingerprint for own in one}) == 1)


@dataclass(frozen=True)
class Marking:
    """By default, differences are judged by the trials alone, which reads no stored scores."""

    against: str | None = None
    """The spec of the method from which significant differences are marked."""
    in_general: Lead | None = None

    def bold(self, rivals: list[list[Outcome]], measure: MeasureRecord) -> set[int] | None:
        """The `leaders` among the trials of some methods."""
        column = [whole_values(trials, measure) for trials in rivals]
        lead_of = self.in_general or lead_here
        return leaders(
            column, measure.higher_is_better, lambda a, b: lead_of(rivals[a], rivals[b], measure)
        )

    def signs(
        self, rivals: list[Outcome], measures: list[MeasureRecord]
    ) -> Mapping[tuple[str, MeasureRecord], str]:
        """By method and measure. One benchmark's tests are corrected together, as by `compare`."""
        methods = {trials[0].method: trials for trials in by_method(rivals)}
        if self.against is None or self.against not in methods:
            return {}
        reference, lead_of = methods.pop(self.against), self.in_general or lead_here
        tests = {
            (method, measure): found
            for measure in measures
            for method, trials in methods.items()
            if (found := lead_of(trials, reference, measure))
        }
        corrected = holm([found.p_value() for found in tests.values()])
        return {
            (method, measure): BETTER if (found.mean > 0) == measure.higher_is_better else WORSE
            for ((method, measure), found), p in zip(tests.items(), corrected, strict=True)
            if p <= ALPHA
        }

    def bold_note(self) -> str:
        over = " over labels and instances" if self.in_general else ""
        return BOLD_NOTE.replace("interval)", f"interval{over})")
