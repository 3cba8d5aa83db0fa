"""What seen and unseen labels cost each other when they compete for an instance's top k."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zsbench._utils.errors import InputError
from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.reports.result_tables import result_tables
from zsbench.reports.results import Results
from zsbench.reports.rows import all_rows
from zsbench.reports.tables import Table
from zsbench.store.outcomes import MeasureRecord, Outcome, Value
from zsbench.store.truth import Truth


class TradeOff:
    """Outcomes under two measures that no single scenario gives.

    `harmonic` is each metric's harmonic mean of its `known` and `unseen` values in a trial.
    `joint` has all labels compete for the top k.
    """

    def __init__(self, results: Results, outcomes: list[Outcome], k: int) -> None:
        self.results, self.k = results, k
        measures = results.manifest.measures
        self.known = {m.metric: m for m in _under("known", measures)}
        self.unseen = [m for m in _under("unseen", measures) if m.metric in self.known]
        self.joint = [
            MeasureRecord(key=key, scenario="joint", metric=key, heading=h, higher_is_better=True)
            for key, h in [
                (f"seen-recall:k={k}", f"Seen R@{k}"),
                (f"unseen-recall:k={k}", f"Unseen R@{k}"),
                (f"harmonic-recall:k={k}", "Harmonic"),
                (f"curve-area:k={k}", "Curve area"),
            ]
        ]
        harmonic = [m.model_copy(update={"scenario": "harmonic"}) for m in self.unseen]
        self.measures = harmonic + self.joint
        self.outcomes = [self._measured(o) for o in outcomes if o.split.unseen]
        if not self.outcomes:
            raise InputError("there is no trade-off to show: no split has an unseen label")
        # The main tables say how the methods were tuned, and hold the quoted rows.
        self.study = results.manifest.model_copy(
            update={"tuning": None, "quoted": [], "layout": "blocks"}
        )

    def tables(self) -> list[Table]:
        return result_tables(self.outcomes, self.measures, self.study)

    def records(self) -> list[dict[str, Any]]:
        return [row.record() for row in all_rows(self.outcomes, self.measures, self.study)]

    def _measured(self, outcome: Outcome) -> Outcome:
        if outcome.status != "done":
            return outcome
        numbers = {}
        for measure in self.unseen:
            seen, unseen = outcome.value_of(self.known[measure.metric]), outcome.value_of(measure)
            numbers[measure.key] = harmonic_mean(seen.value, unseen.value)
        run = self.results.stored_run(outcome)
        if curve := shift_curve(run.scores, run.truth, self.k):
            joint = [*curve.at(0), harmonic_mean(*curve.at(0)), curve.area]
            numbers |= zip((measure.key for measure in self.joint), joint, strict=True)
        values = {key: Value(value=number) for key, number in numbers.items()}
        return outcome.model_copy(update={"values": values, "tuned": None})


def _under(scenario: str, measures: list[MeasureRecord]) -> list[MeasureRecord]:
    """The measures of a scenario, in the first of its variants that the study has."""
    specs = (m.scenario for m in measures if m.scenario.partition(":")[0] == scenario)
    first = next(specs, None)
    return [measure for measure in measures if measure.scenario == first]


def harmonic_mean(seen: float | None, unseen: float | None) -> float | None:
    if seen is None or unseen is None:
        return None
    return 2 * seen * unseen / (seen + unseen) if seen + unseen else 0.0


@dataclass(frozen=True, eq=False)
class Curve:
    """Recall at k of the seen and the unseen labels, as a shift is taken off the seen scores.

    Point 0 holds below every shift, and point i + 1 from just above `shifts[i]`.
    """

    shifts: Array
    seen: Array
    unseen: Array

    def at(self, shift: float) -> tuple[float, float]:
        """Where the shift makes a tie, half way between its two sides."""
        sides = [np.searchsorted(self.shifts, shift, side) for side in ("left", "right")]
        return float(self.seen[sides].mean()), float(self.unseen[sides].mean())

    @property
    def area(self) -> float:
        """Under seen recall as a function of unseen recall. It does not depend on calibration."""
        return float(np.trapezoid([self.seen[0], *self.seen], [0, *self.unseen]))


def shift_curve(scores: Array, truth: Truth, k: int) -> Curve | None:
    """The exact curve, or None unless both kinds of label have a positive.

    As the shift grows, an instance's j-th best unseen label displaces its (k + 1 - j)-th best
    seen one. So the curve is a running sum over those n k exchanges.
    """
    targets, sides = truth.sparse_targets, (truth.seen, ~truth.seen)
    seen_positives, unseen_positives = (targets.count(PRESENT, 0)[side].sum() for side in sides)
    if not (seen_positives and unseen_positives):
        return None
    leaving, lost, entering, won = np.empty((4, len(scores), k))
    for rows, block in targets.dense_blocks():
        (leaving[rows], lost[rows]), (entering[rows], won[rows]) = (
            _best(scores[rows].compress(side, axis=1), block.compress(side, axis=1), k)
            for side in sides
        )
    leaving, lost = leaving[:, ::-1], lost[:, ::-1]
    vacant = np.isinf(leaving)
    seen, unseen = lost.sum(), won[vacant].sum()
    contested = ~vacant & ~np.isinf(entering)
    shifts, exchange = np.unique(leaving[contested] - entering[contested], return_inverse=True)

    def running(hits: Array) -> Array:
        return np.cumsum([0, *np.bincount(exchange, hits[contested], len(shifts))])

    return Curve(
        shifts,
        np.maximum(seen - running(lost), 0) / seen_positives,
        (unseen + running(won)) / unseen_positives,
    )


def _best(scores: Array, targets: Array, k: int) -> tuple[Array, Array]:
    """Each row's k best scores, best first, and the hit that each place earns on average."""
    scores = np.where(targets == IGNORED, -np.inf, scores)
    best = np.full((len(scores), k), -np.inf)
    count = min(k, scores.shape[1])
    best[:, :count] = np.sort(np.partition(scores, -count, axis=1)[:, -count:], axis=1)[:, ::-1]
    row, column = np.nonzero((scores >= best[:, count - 1, None]) & (targets != IGNORED))
    leading, present = scores[row, column], targets[row, column] == PRESENT
    hits = np.zeros_like(best)
    for place in range(count):
        tied = leading == best[row, place]
        rivals, positives = (
            np.bincount(row[t], minlength=len(best)) for t in (tied, tied & present)
        )
        hits[:, place] = positives / rivals.clip(1)
    return best, hits
