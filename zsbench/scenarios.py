"""The built-in scenarios, which choose the labels on which scores are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from zsbench.core.arrays import PRESENT, Array
from zsbench.core.scenario import Scenario
from zsbench.core.targets import SparseTargets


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
