"""The interface of a method, and the one way in which a method is fitted and asked for scores."""

import os
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zsbench._utils.errors import Unsupported
from zsbench._utils.hashing import derive_seed
from zsbench.core.arrays import Array
from zsbench.core.instances import Instances, ViewsRead
from zsbench.core.metric import checked_scores
from zsbench.core.parameters import defaults, fresh
from zsbench.core.task import Labels, Task

_MOST_CELLS_IN_ONE_CALL = 1 << 27
_BLOCK_CELLS = 1 << 25

_latest_seed = 0


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, which are whole if both ends are."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low < high, and a log range needs 0 < low")


Space = Mapping[str, Sequence[Any] | Range]
"""What tuning searches: for each parameter, a list of values or a range."""


class Method(ABC):
    """A dataclass whose fields are its parameters, and whose `fit` sets all other attributes."""

    transductive: bool = False
    """One instance's score depends on the other test instances."""

    floor: bool = False
    """A baseline that is not meant to learn from the features."""

    transfers: bool = True
    """False for a control that is not meant to beat chance on unseen labels."""

    open_vocabulary: bool | None = None
    """It uses a model that met the unseen labels' names in pretraining, as a joint space's did.

    None says nothing, so the method counts as open-vocabulary wherever it could be.
    """

    uses_shots: bool = False
    """It learns from `task.shots`. Any other method is given none."""

    needs_training: bool = True
    """False for a method that can be fitted on a task with no instances, as `tag` needs."""

    reads_views: ViewsRead = "any"
    """The views that it is given: `"none"`, `"regions"` or `"any"`. Each is read once for the
    run's key, so fewer is faster."""

    needs_blocks: bool = True
    """False if `score` takes little memory beyond its result, and can score any size at once."""

    slow: bool = False
    """A fit takes long, so tuning and calibration fit it fewer times."""

    repeats: int = 1
    """Metrics are averaged over this many calls of `score`, each under a seed of its own."""

    depends_on: Sequence[str | os.PathLike[str]] | None = None
    """Every file, folder, `$VARIABLE` and `hub:MODEL` that it reads where zsbench cannot see."""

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

    def score_regions(self, instances: Instances, labels: Labels) -> Array:
        """(instances, regions, labels) scores for `instances.regions`. Reports mark the best."""
        if instances.axis != "regions":
            raise Unsupported(f"{type(self).__name__} gives no scores for single regions")
        return self.score_steps(instances, labels)

    def state(self) -> dict[str, Any]:
        """What `fit` learnt, as arrays and JSON values, in any nesting of lists and dicts.

        By default, that is the attributes that `fit` set.
        """
        declared = defaults(type(self))
        return {name: value for name, value in vars(self).items() if name not in declared}

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Make an unfitted method with the same parameters equal to the one that gave `state`."""
        vars(self).update(state)


def fit_method(method: Method, task: Task, **changes: Any) -> Method:
    """A copy of a method, with any changes to its parameters, fitted under the task's seed."""
    seed_everything(task.seed)
    fitted = fresh(method, **changes)
    # Either is a copy, which has a folder of its own.
    fitted.fit(task.replace() if fitted.uses_shots else task.without_shots())
    return fitted


def score_matrices(method: Method, test: Instances, labels: Labels, seed: int) -> Iterator[Array]:
    """The checked scores of each of a fitted method's repeats."""
    for repeat in range(max(1, method.repeats)):
        seed_everything(derive_seed(seed, "score", repeat))
        yield _score_in_blocks(method, test, labels)


def _score_in_blocks(method: Method, test: Instances, labels: Labels) -> Array:
    """A method's working memory is then that of a block, and not of the whole matrix."""
    if len(test) * len(labels) <= _MOST_CELLS_IN_ONE_CALL:
        return _finite_scores(method, test, labels).copy()
    if method.transductive or not method.needs_blocks:
        scores = _finite_scores(method, test, labels)
        return scores.copy() if method.repeats > 1 else scores  # It may fill one array again.
    scores = np.empty((len(test), len(labels)), np.float32)
    size = max(1, _BLOCK_CELLS // len(labels))
    for start in range(0, len(test), size):
        block = _finite_scores(method, test.take(slice(start, start + size)), labels)
        scores = scores.astype(np.result_type(scores, block), copy=False)
        scores[start : start + size] = block
    return scores


def _finite_scores(method: Method, test: Instances, labels: Labels) -> Array:
    return checked_scores(method.score(test, labels), (len(test), len(labels)), finite=True)


def seed_everything(seed: int) -> None:
    """Seed the generators of Python, numpy and torch, as a run does."""
    global _latest_seed
    _latest_seed = seed
    random.seed(seed)
    np.random.seed(seed)
    seed_late_torch()


def seed_late_torch() -> None:
    """Give torch the latest seed, if it is loaded. A method may import it during its fit."""
    if torch := sys.modules.get("torch"):
        # Seeding devices that are not there takes a quarter of a trivial run's time.
        generators = torch if torch.accelerator.is_available() else torch.default_generator
        generators.manual_seed(_latest_seed)
