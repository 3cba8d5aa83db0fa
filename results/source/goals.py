"""Stacked transfer against the best rival in each cell of the leaderboards, and its goals."""

from collections.abc import Callable, Sequence
from itertools import product
from statistics import median
from typing import NamedTuple

from evidence import Evidence, grid, span, with_sem

from zsbench.reports.compare import Paired
from zsbench.reports.rows import Row

OURS = ("kernel-transfer", "stacked-transfer")
TRAINING_FREE = ("cosine", "local-cosine", "sparc")
METRICS = {"l-map": "L-MAP", "i-map": "I-MAP"}


class Cell(NamedTuple):
    """One score in one setting."""

    own: Row
    rival: Row
    paired: Paired

    @property
    def means(self) -> tuple[float, float]:
        assert self.own.mean is not None
        assert self.rival.mean is not None
        return self.own.mean, self.rival.mean

    @property
    def score(self) -> str:
        return f"{self.own.scenario} {METRICS[self.own.metric]}"

    @property
    def setting(self) -> str:
        return f"{self.own.dataset}, {self.own.protocol.partition(':')[0]}"

    def gain(self) -> float:
        own, rival = self.means
        return own / rival - 1

    def less_error(self) -> float:
        own, rival = self.means
        return (own - rival) / (1 - rival)

    def lead_in_sems(self) -> float:
        own, rival = self.means
        assert self.own.sem
        return (own - rival) / self.own.sem

    @property
    def is_behind(self) -> bool:
        return self.lead_in_sems() < LEVEL.least


def cells(
    studies: Sequence[Evidence], specs: Sequence[str], among: Sequence[str] = ()
) -> list[Cell]:
    """Ours is the first of `specs` that a study has. Its rivals are `among`, or else all others."""
    found = []
    for study in studies:
        measures = [measure for measure in study.measures if measure.metric in METRICS]
        for protocol, measure in product(study.protocols, measures):
            rows = [study.row(protocol, name, measure) for name in study.names]
            own = next(row for spec in specs for row in rows if row.method == spec)
            rivals = [row for row in rows if not row.method.startswith(OURS)]
            if among:
                rivals = [row for row in rivals if row.method in among]
            best = max(rivals, key=lambda row: row.mean or 0)
            one, other = (study.trials(protocol, row.name) for row in (own, best))
            found.append(Cell(own, best, study.paired(one, other, measure)))
    return found


def cell_table(found: Sequence[Cell]) -> str:
    lines = []
    for cell in sorted(found, key=lambda cell: cell.setting):
        scores = [
            with_sem(cell.own) + (" ▼" if cell.is_behind else ""),
            with_sem(cell.rival),
        ]
        intervals = [span(cell.paired.here), span(cell.paired.general)]
        lines.append([cell.setting, cell.score, cell.rival.name, *scores, *intervals])
    headings = ["Setting", "Score", "Best rival", "Ours", "Rival", "Here", "In general"]
    return grid(headings, lines, texts=3)


class Goal(NamedTuple):
    """That the median of `value` over the settings is at least `least`."""

    words: str
    value: Callable[[Cell], float]
    least: float
    form: str

    def lines(self, found: Sequence[Cell], *scores: str) -> list[list[str]]:
        lines = []
        for score in scores:
            middle = median(self.value(cell) for cell in found if cell.score == score)
            measured = self.form.format(middle).replace("-", "−")
            lines.append([score, self.words, measured, _verdict(middle >= self.least)])
        return lines


TENTH_ABOVE = Goal("10% above", Cell.gain, 0.1, "{:+z.1%}")
LEVEL = Goal("Within one SEM", Cell.lead_in_sems, -1, "{:+z.1f} SEM")
TENTH_LESS = Goal("A tenth less error", Cell.less_error, 0.1, "{:z.1%} less")
FIFTH_LESS = Goal("A fifth less error", Cell.less_error, 0.2, "{:z.1%} less")


def _verdict(is_met: bool) -> str:
    return "Met" if is_met else "**Missed**"


def goal_table(strict: Sequence[Cell], joint: Sequence[Cell], untrained: Sequence[Cell]) -> str:
    """`joint` has the best of all rivals, and `untrained` the best training-free one."""
    plain = [
        *TENTH_ABOVE.lines(strict, "unseen L-MAP", "unseen I-MAP"),
        *LEVEL.lines(strict, "known L-MAP", "known I-MAP"),
        *TENTH_ABOVE.lines(strict, "gzsl I-MAP"),
    ]
    aligned = [
        *TENTH_LESS.lines(untrained, "unseen L-MAP", "unseen I-MAP"),
        *LEVEL.lines(joint, "known L-MAP", "known I-MAP"),
        *FIFTH_LESS.lines(untrained, "gzsl L-MAP", "gzsl I-MAP"),
    ]
    behind = sum(cell.is_behind for cell in [*strict, *joint])
    count = f"Behind in {behind} of {len(strict) + len(joint)}"
    lines = [
        *(["No joint space", *line] for line in plain),
        *(["Joint space", *line] for line in aligned),
        ["Both", "Every cell", "Never behind by more than one SEM", count, _verdict(not behind)],
    ]
    return grid(["Data", "Score", "Goal", "Measured", "Verdict"], lines, texts=3)
