"""Stacked transfer against the best rival in each cell of the leaderboards."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from evidence import Evidence, grid, span, with_sem

from zsbench.reports.compare import Paired
from zsbench.reports.rows import Row

OURS = ("kernel-transfer", "stacked-transfer")
TRAINING_FREE = ("cosine", "local-cosine", "sparc")
METRICS = {"l-map": "L-MAP", "i-map": "I-MAP"}


class Cell(NamedTuple):
    """One score on one dataset, under one protocol."""

    own: Row
    rival: Row
    paired: Paired

    @property
    def score(self) -> str:
        return f"{self.own.scenario} {METRICS[self.own.metric]}"

    @property
    def data(self) -> str:
        return f"{self.own.dataset}, {self.own.protocol.partition(':')[0]}"

    @property
    def is_behind(self) -> bool:
        here = self.paired.here
        return bool(here and here.mean < 0 and not here.holds_zero())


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
    for cell in sorted(found, key=lambda cell: cell.data):
        scores = [
            with_sem(cell.own) + (" ▼" if cell.is_behind else ""),
            with_sem(cell.rival),
        ]
        intervals = [span(cell.paired.here), span(cell.paired.general)]
        lines.append([cell.data, cell.score, cell.rival.name, *scores, *intervals])
    headings = ["Data", "Score", "Best rival", "Ours", "Rival", "Here", "In general"]
    return grid(headings, lines, texts=3)
