"""The interface of a scenario."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from zsbench.core.arrays import Array
from zsbench.core.targets import SparseTargets


class Scenario(ABC):
    """A dataclass whose fields are its parameters."""

    @abstractmethod
    def columns(self, names: Sequence[str], seen: Array) -> Array:
        """A boolean mask over all labels, given their names and which of them were seen."""

    def kept_rows(self, targets: SparseTargets) -> Array | None:
        """A mask of the test instances that count, from the chosen labels' targets. None is all."""
        return None
