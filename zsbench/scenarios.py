"""The built-in scenarios, which choose the labels on which scores are judged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zsbench.core.arrays import Array
from zsbench.core.scenario import Scenario


@dataclass
class Generalised(Scenario):
    """Seen and unseen labels compete in one ranking."""

    def columns(self, names: Sequence[str], seen: Array) -> Array:
        return np.ones_like(seen)


@dataclass
class Known(Scenario):
    """Seen labels alone: ordinary multi-label classification."""

    def columns(self, names: Sequence[str], seen: Array) -> Array:
        return seen


@dataclass
class Unseen(Scenario):
    """Unseen labels alone: standard zero-shot learning."""

    def columns(self, names: Sequence[str], seen: Array) -> Array:
        return ~seen
