"""Stacked transfer against its rivals in each score of a board, and the pages that say so."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from evidence import TEMPLATES, grid

import zsbench
from zsbench._utils.lists import grouped
from zsbench.reports.ranks import Entry, tie_groups
from zsbench.store.outcomes import MeasureRecord

OURS = ("kernel-transfer", "stacked-transfer")
METRICS = ("l-map", "i-map")


class Contest(NamedTuple):
    """One score on one dataset and protocol: ours, and that of the rival with the best mean."""

    dataset: str
    protocol: str
    score: str
    own: float
    rival: str
    best: float
    ahead: list[str]
    """The rivals that are clearly better than ours."""
    is_clear_lead: bool
    """Every rival is clearly worse, and not only the one with the best mean."""

    @property
    def verdict(self) -> str:
        if self.ahead:
            return "behind"
        if self.is_clear_lead:
            return "clearly first"
        return "best mean" if self.own >= self.best else "tied"

    def __str__(self) -> str:
        mark = {"behind": " ▼", "clearly first": " ▲"}.get(self.verdict, "")
        return f"{100 * (self.own - self.best):+z.1f}{mark}".replace("-", "−")


def contest(own: Entry, rivals: Sequence[Entry], measure: MeasureRecord) -> Contest:
    def first(entries: Sequence[Entry]) -> list[str]:
        values = {entry.name: entry.values[measure] for entry in entries}
        return tie_groups(values, measure.higher_is_better, own.one_split)[0]

    best = max(rivals, key=lambda rival: fmean(rival.scores(measure)))
    return Contest(
        own.benchmark.dataset,
        own.benchmark.protocol,
        f"{measure.scenario} {measure.heading}",
        fmean(own.scores(measure)),
        best.name,
        fmean(best.scores(measure)),
        [rival.name for rival in rivals if own.name not in first([own, rival])],
        first([own, *rivals]) == [own.name],
    )


def contests(
    board: zsbench.Leaderboard, specs: Sequence[str], is_rival: Callable[[Entry], bool]
) -> list[Contest]:
    """Ours is the first of `specs` that a dataset has. No method of ours is its rival."""
    found = []
    for entries in grouped(board.entries, lambda entry: entry.benchmark):
        own = next(entry for spec in specs for entry in entries if entry.spec == spec)
        rivals = [e for e in entries if is_rival(e) and not e.spec.startswith(OURS)]
        found += [contest(own, rivals, m) for m in board.measures if m.metric in METRICS]
    return found


def margins(found: Sequence[Contest]) -> str:
    settings = grouped(found, lambda one: (one.dataset, one.protocol))
    lines = [[own[0].dataset, own[0].protocol, *map(str, own)] for own in settings]
    return grid(["Dataset", "Protocol", *(one.score for one in settings[0])], lines)


def losses(found: Sequence[Contest]) -> str:
    lines = [
        [
            f"{one.dataset}, {one.protocol}",
            one.score,
            f"`{one.rival}`",
            ", ".join(f"`{name}`" for name in one.ahead) or "None",
            *(f"{100 * mean:.1f}" for mean in (one.own, one.best)),
        ]
        for one in found
        if one.verdict in ("tied", "behind")
    ]
    headings = ["Data", "Score", "Best rival", "Clearly ahead of ours", "Ours", "Rival"]
    return grid(headings, lines, texts=4)


def render(template: str, **found: list[Contest]) -> str:
    tables = {"margins": margins, "losses": losses}
    return TEMPLATES.get_template(template, globals=tables).render(found)
