"""What `ignored=absent` and `ignored=present` make of any metric, a plugin's too."""

from dataclasses import dataclass

import numpy as np

from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array, read_only_view
from zsbench.core.metric import Metric


@dataclass
class CountingIgnored(Metric):
    """Another metric, to which ignored cells are absent or present."""

    metric: Metric
    ignored: str
    """`absent` or `present`."""

    def __post_init__(self) -> None:
        self.higher_is_better = self.metric.higher_is_better

    @property
    def heading(self) -> str | None:
        return self.metric.heading and f"{self.metric.heading} ignored={self.ignored}"

    @property
    def value(self) -> int:
        return ABSENT if self.ignored == "absent" else PRESENT

    def compute(self, scores: Array, targets: Array) -> float | None:
        return self.metric.compute(scores, self._counted(targets))

    def left_out(self, targets: Array) -> int:
        return self.metric.left_out(self._counted(targets))

    def warning(self, targets: Array) -> str | None:
        return self.metric.warning(self._counted(targets))

    def _counted(self, targets: Array) -> Array:
        return read_only_view(np.where(targets == IGNORED, np.int8(self.value), targets))
