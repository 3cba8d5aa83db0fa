"""Mean average precision, over labels and over instances."""

from dataclasses import dataclass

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


@dataclass
class LabelMAP(Metric):
    """Mean AP over labels, each of which ranks the instances."""

    heading = "L-MAP"

    def compute(self, scores: Array, targets: Array) -> float | None:
        return exact_mean(average_precisions(scores.T, targets.T))

    def left_out(self, targets: Array) -> int:
        return rows_without_positive(targets.T)


@dataclass
class VocMAP(LabelMAP):
    """Mean over labels of VOC2007's 11-point AP."""

    heading = "VOC-MAP"

    def compute(self, scores: Array, targets: Array) -> float | None:
        return exact_mean(eleven_point_precisions(scores.T, targets.T))
