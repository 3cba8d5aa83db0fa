"""The ROC area over labels and nDCG over instances, with scikit-learn's treatment of ties."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array
from zsbench.core.metric import exact_mean
from zsbench.core.targets import SparseTargets
from zsbench.metrics.average_precision import InstanceMAP, without_positive
from zsbench.metrics.base import Rankings, RankMetric


def roc_area(positives: Array, negatives: Array) -> float:
    """The share of pairs in which the positive scores higher. A tie counts as half."""
    negatives = np.sort(negatives)
    below, reached = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return int(np.sum(below + reached)) / (2 * len(positives) * len(negatives))


@dataclass
class AUC(RankMetric):
    """Mean over labels of the area under the ROC curve."""

    heading = "AUC"

    def of_rankings(self, rankings: Rankings) -> float | None:
        areas = []
        for scores, truth in rankings.each_label():
            positives, negatives = scores[truth == PRESENT], scores[truth == ABSENT]
            if len(positives) and len(negatives):
                areas.append(roc_area(positives, negatives))
        return exact_mean(np.array(areas))

    def left_out_of(self, targets: SparseTargets) -> int:
        return without_positive(targets, axis=0)

    def warning_for(self, targets: SparseTargets) -> str | None:
        count = np.sum((targets.count(PRESENT, axis=0) > 0) & (targets.count(ABSENT, axis=0) == 0))
        return f"labels with no negative are left out: {count}" if count else None


def normalised_gains(scores: Array, truth: Array, k: int) -> Array:
    """The nDCG of each row that has a positive. Tied labels share their places' discounts."""
    places = np.arange(1, scores.shape[1] + 1)
    discounts_down_to = np.append(0, np.cumsum((places <= k) / np.log2(places + 1)))
    row, column = np.nonzero(truth == PRESENT)
    rivals, own, judged = scores[row], scores[row, column, None], truth[row] != IGNORED
    above, last = (np.sum(ahead & judged, axis=1) for ahead in (rivals > own, rivals >= own))
    gains = (discounts_down_to[last] - discounts_down_to[above]) / (last - above)
    positives = np.bincount(row)
    return np.bincount(row, gains)[positives > 0] / discounts_down_to[positives[positives > 0]]


@dataclass
class NDCG(RankMetric):
    """Mean over instances of the normalised discounted cumulative gain of the top k labels.

    With `empty=zero`, an instance with no positive counts as 0, as it does in scikit-learn.
    """

    k: PositiveInt = 5
    empty: Literal["skip", "zero"] = "skip"

    @property
    def heading(self) -> str:
        return f"nDCG@{self.k} empty=zero" if self.empty == "zero" else f"nDCG@{self.k}"

    def of_rankings(self, rankings: Rankings) -> float | None:
        pieces = rankings.in_pieces()
        gains = np.hstack([normalised_gains(scores, truth, self.k) for _, scores, truth in pieces])
        if self.empty == "zero":
            return math.fsum(gains) / len(rankings.targets)
        return exact_mean(gains)

    def left_out_of(self, targets: SparseTargets) -> int:
        return 0 if self.empty == "zero" else without_positive(targets, axis=1)

    def warning_for(self, targets: SparseTargets) -> str | None:
        return InstanceMAP().warning_for(targets)
