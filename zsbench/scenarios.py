"""Scenarios choose the cells on which scores are judged. Here are the built-in ones too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from zsbench._utils.errors import plugin_code
from zsbench.core.arrays import PRESENT, Array
from zsbench.core.scenario import Scenario
from zsbench.core.targets import SparseTargets
from zsbench.metrics.base import Decide, Rankings
from zsbench.metrics.counting import ScoreGrid


def chosen_cells(
    scenario: Scenario,
    spec: str,
    scores: Array,
    targets: SparseTargets,
    labels: tuple[str, ...],
    seen: Array,
    decide: Decide | None = None,
) -> Rankings:
    """The scores and targets of a scenario's labels and instances. `spec` names it if it fails."""
    with plugin_code(f"scenario {spec} failed"):
        columns = np.asarray(scenario.columns(labels, seen.copy()))
        if columns.dtype != bool or columns.shape != seen.shape:
            raise ValueError("columns() must return a boolean mask over all labels")
        targets = targets.take(columns=columns)
        rows = scenario.kept_rows(targets)
        if rows is not None and (rows.dtype != bool or rows.shape != (len(targets),)):
            raise ValueError("kept_rows() must return a boolean mask over the test instances")
    return Rankings(ScoreGrid.of(scores, rows, columns), targets.take(rows), seen[columns], decide)


@dataclass(kw_only=True)
class WithRowRule(Scenario):
    rows: Literal["all", "labelled"] = "all"

    def kept_rows(self, targets: SparseTargets) -> Array | None:
        return targets.count(PRESENT, axis=1) > 0 if self.rows == "labelled" else None


@dataclass
class Generalised(WithRowRule):
    """Seen and unseen labels compete in one ranking."""

    def columns(self, names: Sequence[str], seen: Array) -> Array:
        return np.ones_like(seen)


@dataclass
class Known(WithRowRule):
    """Seen labels alone: ordinary multi-label classification."""

    def columns(self, names: Sequence[str], seen: Array) -> Array:
        return seen


@dataclass
class Unseen(WithRowRule):
    """Unseen labels alone: standard zero-shot learning."""

    def columns(self, names: Sequence[str], seen: Array) -> Array:
        return ~seen
