"""Mean average precision, over labels and over instances."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from zsbench.core.arrays import PRESENT, Array
from zsbench.core.metric import Metric, exact_mean
from zsbench.metrics.ranks import positive_ranks


def average_precisions(scores: Array, targets: Array) -> Array:
    """The non-interpolated AP of each row that has a positive."""
    row, rank, hits = positive_ranks(scores, targets)
    positives = np.bincount(row)
    return np.bincount(row, hits / rank)[positives > 0] / positives[positives > 0]


def eleven_point_precisions(scores: Array, targets: Array) -> Array:
    """For each row that has a positive, the mean best precision at recalls 0, 0.1, ..., 1."""
    row, rank, hits = positive_ranks(scores, targets)
    positives = np.bincount(row)
    best = np.zeros((len(positives), 11))
    # Whole numbers, because 3 / 10 is below 3 * 0.1 in floating point.
    np.maximum.at(best, (row, 10 * hits // positives[row]), hits / rank)
    return np.maximum.accumulate(best[positives > 0, ::-1], axis=1).mean(axis=1)


def rows_without_positive(targets: Array) -> int:
    return int(np.sum(targets.max(axis=1) < PRESENT))


@dataclass
class InstanceMAP(Metric):
    """Mean AP over instances, each of which ranks the labels."""

    heading = "I-MAP"

    def compute(self, scores: Array, targets: Array) -> float | None:
        return exact_mean(average_precisions(scores, targets))

    def left_out(self, targets: Array) -> int:
        return rows_without_positive(targets)

    def warning(self, targets: Array) -> str | None:
        return "with one label, all methods tie" if targets.shape[1] == 1 else None


@dataclass(kw_only=True)
class LabelMAP(Metric):
    """Mean AP over labels, each of which ranks the instances."""

    symbol: ClassVar[str] = "L-MAP"

    weighted: bool = False
    empty: Literal["skip", "zero"] = "skip"

    @property
    def heading(self) -> str:
        if self.weighted:  # A label with no positive weighs nothing, whatever it counts as.
            return f"{self.symbol} weighted"
        return f"{self.symbol} empty=zero" if self.empty == "zero" else self.symbol

    def precisions(self, scores: Array, targets: Array) -> Array:
        """The AP of each label that has a positive."""
        return average_precisions(scores.T, targets.T)

    def compute(self, scores: Array, targets: Array) -> float | None:
        precisions = self.precisions(scores, targets)
        if self.weighted and len(precisions):
            positives = np.sum(targets == PRESENT, axis=0)
            return math.fsum(precisions * positives[positives > 0]) / positives.sum()
        if self.empty == "zero":
            return math.fsum(precisions) / targets.shape[1]
        return exact_mean(precisions)

    def left_out(self, targets: Array) -> int:
        return 0 if self.empty == "zero" else rows_without_positive(targets.T)


@dataclass
class VocMAP(LabelMAP):
    """Mean over labels of VOC2007's 11-point AP."""

    symbol = "VOC-MAP"

    def precisions(self, scores: Array, targets: Array) -> Array:
        return eleven_point_precisions(scores.T, targets.T)
