"""Scenarios choose the labels on which scores are judged."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zsbench.core.arrays import Array


class Scenario(ABC):
    """A dataclass whose fields are its parameters."""

    @abstractmethod
    def columns(self, names: Sequence[str], seen: Array) -> Array:
        """A boolean mask over all labels, given their names and which of them were seen."""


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
