"""Metrics of probabilities, and of the yes or no that a threshold makes of each cell."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.metric import Metric, exact_mean
from zsbench.core.targets import SparseTargets
from zsbench.metrics.average_precision import without_positive
from zsbench.metrics.base import Rankings, RankMetric
from zsbench.metrics.counting import Counts
from zsbench.metrics.generalised import harmonic_mean


@dataclass
class Thresholded(RankMetric):
    symbol: ClassVar[str]

    threshold: float | None = None

    ranks_only = False

    def __post_init__(self) -> None:
        self.needs_probabilities = self.threshold is None

    @property
    def heading(self) -> str:
        return self.symbol if self.threshold is None else f"{self.symbol}@{self.threshold:g}"

    def counts(self, rankings: Rankings) -> Counts:
        scores, truth = rankings.probabilities(), rankings.targets.dense()
        threshold = rankings.thresholds() if self.threshold is None else self.threshold
        is_given, is_present = (scores > threshold) & (truth != IGNORED), truth == PRESENT
        return Counts(*(own.sum(axis=0) for own in (is_given & is_present, is_given, is_present)))


@dataclass
class OverallF1(Thresholded):
    """Micro-F1, where a score above the threshold is a yes.

    Without `threshold`, the scores must be probabilities. They are cut at the thresholds that
    `--decide` learnt, or else at 0.5.
    """

    symbol = "OF1"

    def of_rankings(self, rankings: Rankings) -> float | None:
        hits, predictions, positives = (int(own.sum()) for own in self.counts(rankings))
        return 2 * hits / (predictions + positives) if positives else None


@dataclass
class ClassF1(Thresholded):
    """The harmonic mean of the labels' mean precision and mean recall. It is not macro-F1.

    The threshold is as for `of1`. A label that is never given has a precision of 0.
    """

    symbol = "CF1"

    empty: Literal["skip", "zero"] = "skip"

    @property
    def heading(self) -> str:
        return f"{super().heading} empty=zero" if self.empty == "zero" else super().heading

    def of_rankings(self, rankings: Rankings) -> float | None:
        hits, predictions, positives = self.counts(rankings)
        kept = (positives > 0) | (self.empty == "zero")
        means = (exact_mean((hits / np.maximum(n, 1))[kept]) for n in (predictions, positives))
        return harmonic_mean(*means)

    def left_out_of(self, targets: SparseTargets) -> int:
        return 0 if self.empty == "zero" else without_positive(targets, axis=0)


@dataclass
class CalibrationError(Metric):
    """Expected calibration error over cells, in bins of equal width. Lower is better."""

    bins: Annotated[int, Field(gt=0, le=10_000)] = 10

    heading = "ECE"
    higher_is_better = False
    needs_probabilities = True

    def compute(self, scores: Array, targets: Array) -> float | None:
        judged = targets != IGNORED
        if not judged.any():
            return None
        probabilities = scores[judged]
        # In the scores' own precision, so that 0.3 is in the bin that ends at 0.3.
        edges = (np.arange(1, self.bins) / self.bins).astype(scores.dtype)
        bins = np.searchsorted(edges, probabilities)
        gaps = np.bincount(bins, probabilities) - np.bincount(bins, targets[judged])
        return float(np.abs(gaps).sum() / len(probabilities))
