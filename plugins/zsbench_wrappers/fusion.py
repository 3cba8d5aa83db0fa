"""Score fusion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat

import zsbench
from zsbench import Array
from zsbench_wrappers.wrapper import Wrapper

_SAMPLE_ROWS = 4096


@dataclass
class Fusion(Wrapper):
    """A weighted mean of several methods' scores, each scaled to unit spread.

    The spread is measured on the validation rows and not on the test rows, so the fusion is not
    transductive.
    """

    methods: tuple[zsbench.InnerMethod, ...]
    weights: tuple[PositiveFloat, ...] | None = None

    def __post_init__(self) -> None:
        if len(self.methods) < 2:
            raise ValueError("it needs two methods or more, as in methods=[eszsl,fast0tag]")
        if self.weights is not None and len(self.weights) != len(self.methods):
            raise ValueError(f"{len(self.methods)} methods need as many weights")
        super().__post_init__()

    def inner(self) -> Sequence[zsbench.Method]:
        return self.methods

    def fit(self, task: zsbench.Task) -> None:
        self.members = [zsbench.fit_method(method, task) for method in self.methods]
        # Spreads on the test rows would make the fusion transductive.
        rows = task.val if len(task.val) else task.train
        sample = rows.take(slice(None, None, 1 + len(rows) // _SAMPLE_ROWS))
        weights = self.weights or [1.0] * len(self.members)
        self.constants = [
            weight / sum(weights) / (float(np.std(member.score(sample, task.labels))) or 1.0)
            for weight, member in zip(weights, self.members, strict=True)
        ]

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        total = np.zeros((len(instances), len(labels)))
        for factor, member in zip(self.constants, self.members, strict=True):
            total += factor * np.asarray(member.score(instances, labels), np.float64)
        return total
