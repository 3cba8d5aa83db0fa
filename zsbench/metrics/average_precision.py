"""Mean average precision, over labels and over instances."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from zsbench.core.arrays import PRESENT, Array
from zsbench.core.metric import exact_mean
from zsbench.core.targets import SparseTargets
from zsbench.metrics.base import Rankings, RankMetric, Ranks


def average_precisions(ranks: Ranks) -> Array:
    """The non-interpolated AP of each line that has a positive."""
    line, rank, hits = ranks
    positives = np.bincount(line)
    return np.bincount(line, hits / rank)[positives > 0] / positives[positives > 0]


def label_precisions(scores: Array, targets: SparseTargets) -> Array:
    """Each label's AP, which is NaN if it has no positive."""
    values = np.full(targets.width, np.nan)
    ranks = Rankings.of(scores, targets).by_label
    values[np.unique(ranks.line)] = average_precisions(ranks)
    return values


def eleven_point_precisions(ranks: Ranks) -> Array:
    """For each line that has a positive, the mean best precision at recalls 0, 0.1, ..., 1."""
    line, rank, hits = ranks
    positives = np.bincount(line)
    best = np.zeros((len(positives), 11))
    # Whole numbers, because 3 / 10 is below 3 * 0.1 in floating point.
    np.maximum.at(best, (line, 10 * hits // positives[line]), hits / rank)
    return np.maximum.accumulate(best[positives > 0, ::-1], axis=1).mean(axis=1)


def without_positive(targets: SparseTargets, axis: int) -> int:
    """How many labels (axis 0) or instances (axis 1) have none."""
    return int(np.sum(targets.count(PRESENT, axis) == 0))


@dataclass
class InstanceMAP(RankMetric):
    """Mean AP over instances, each of which ranks the labels."""

    heading = "I-MAP"

    def of_rankings(self, rankings: Rankings) -> float | None:
        return exact_mean(average_precisions(rankings.by_instance))

    def left_out_of(self, targets: SparseTargets) -> int:
        return without_positive(targets, axis=1)

    def warning_for(self, targets: SparseTargets) -> str | None:
        return "with one label, all methods tie" if targets.shape[1] == 1 else None


@dataclass(kw_only=True)
class LabelMAP(RankMetric):
    """Mean AP over labels, each of which ranks the instances."""

    symbol: ClassVar[str] = "L-MAP"

    weighted: bool = False
    empty: Literal["skip", "zero"] = "skip"

    @property
    def heading(self) -> str:
        if self.weighted:  # A label with no positive weighs nothing, whatever it counts as.
            return f"{self.symbol} weighted"
        return f"{self.symbol} empty=zero" if self.empty == "zero" else self.symbol

    def precisions(self, rankings: Rankings) -> Array:
        """The AP of each label that has a positive."""
        return average_precisions(rankings.by_label)

    def of_rankings(self, rankings: Rankings) -> float | None:
        precisions = self.precisions(rankings)
        if self.weighted and len(precisions):
            positives = rankings.targets.count(PRESENT, axis=0)
            return math.fsum(precisions * positives[positives > 0]) / positives.sum()
        if self.empty == "zero":
            return math.fsum(precisions) / rankings.targets.width
        return exact_mean(precisions)

    def left_out_of(self, targets: SparseTargets) -> int:
        return 0 if self.empty == "zero" else without_positive(targets, axis=0)


@dataclass
class VocMAP(LabelMAP):
    """Mean over labels of VOC2007's 11-point AP."""

    symbol = "VOC-MAP"

    def precisions(self, rankings: Rankings) -> Array:
        return eleven_point_precisions(rankings.by_label)
