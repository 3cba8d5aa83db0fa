"""The interface of a method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from zsbench.core.arrays import Array
from zsbench.core.errors import Unsupported
from zsbench.core.instances import Instances
from zsbench.core.spaces import Space
from zsbench.core.task import Labels, Task
from zsbench.registry.parameters import defaults


class Method(ABC):
    """A dataclass whose fields are its parameters, and whose `fit` sets all other attributes."""

    transductive: bool = False
    """One instance's score depends on the other test instances."""

    floor: bool = False
    """A baseline that is not meant to learn from the features."""

    transfers: bool = True
    """False for a control that is not meant to beat chance on unseen labels."""

    repeats: int = 1
    """Metrics are averaged over this many calls of `score`, each under a seed of its own."""

    @property
    def search_space(self) -> Space:
        """What `--tune` searches. A plain class attribute will do."""
        return {}

    @property
    def paper_space(self) -> Space:
        """The grid of the method's paper, which `--tune-space paper` searches."""
        return self.search_space

    @abstractmethod
    def fit(self, task: Task) -> None:
        """Learn from the task, or raise `Unsupported` if it lacks something."""

    @abstractmethod
    def score(self, instances: Instances, labels: Labels) -> Array:
        """Finite (instances, labels) scores, higher for more likely. Labels may be new."""

    def score_steps(self, instances: Instances, labels: Labels) -> Array:
        """(instances, steps, labels) scores, NaN on padding."""
        raise Unsupported(f"{type(self).__name__} gives no scores for single steps")

    def state(self) -> dict[str, Any]:
        """What `fit` learnt, as arrays and JSON values, in any nesting of lists and dicts."""
        declared = defaults(type(self))
        return {name: value for name, value in vars(self).items() if name not in declared}

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Make an unfitted method with the same parameters equal to the one that gave `state`."""
        vars(self).update(state)
