"""Metrics that predict each instance's k best labels."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import PositiveInt

from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.metric import Metric, exact_mean
from zsbench.metrics.average_precision import rows_without_positive

_BLOCK_VALUES = 1 << 20


class Counts(NamedTuple):
    """Three counts for each label. Ties make the first two fractional."""

    hits: Array
    predictions: Array
    positives: Array


def top_k_counts(scores: Array, targets: Array, k: int) -> Counts:
    width = scores.shape[1]
    k = min(k, width)
    # Cells are tallied as whole numbers by the share that they earn, so that the order of the
    # rows cannot change the rounding.
    tallies: dict[float, Array] = {}
    size = max(1, _BLOCK_VALUES // width)
    for start in range(0, len(scores), size):
        rows = slice(start, start + size)
        column, present, share = _predicted_cells(scores[rows], targets[rows], k)
        shares, kind = np.unique(share, return_inverse=True)
        cells = (kind * 2 + present) * width + column
        counted = np.bincount(cells, minlength=len(shares) * 2 * width).reshape(-1, 2, width)
        for value, tally in zip(shares.tolist(), counted, strict=True):
            tallies[value] = tallies.get(value, 0) + tally
    misses, hits = sum((share * tallies[share] for share in sorted(tallies)), np.zeros((2, width)))
    return Counts(hits, hits + misses, np.sum(targets == PRESENT, axis=0))


def _predicted_cells(scores: Array, targets: Array, k: int) -> tuple[Array, Array, Array]:
    """The column, truth and share of each cell in its row's top k.

    Cells that tie across rank k share the places that are left, which is what breaking the
    tie at random would give on average.
    """
    valid = targets != IGNORED
    threshold = np.sort(np.where(valid, scores, -np.inf), axis=1)[:, -k]
    row, column = np.divmod(np.flatnonzero(valid & (scores >= threshold[:, None])), valid.shape[1])
    tied = scores[row, column] == threshold[row]
    places = k - np.bincount(row[~tied], minlength=len(scores))
    rivals = np.bincount(row[tied], minlength=len(scores))
    tie_share = np.minimum(1, places / np.maximum(rivals, 1))
    return column, targets[row, column] == PRESENT, np.where(tied, tie_share[row], 1.0)


def _pooled(scores: Array, targets: Array, k: int) -> tuple[float, int, int]:
    """Hits, predictions and positives over all cells."""
    counts = top_k_counts(scores, targets, k)
    predictions = np.minimum(np.sum(targets != IGNORED, axis=1), min(k, targets.shape[1])).sum()
    return math.fsum(counts.hits), int(predictions), int(counts.positives.sum())


@dataclass
class TopK(Metric):
    symbol: ClassVar[str]

    k: PositiveInt = 5

    @property
    def heading(self) -> str:
        return f"{self.symbol}@{self.k}"

    def warning(self, targets: Array) -> str | None:
        if self.k < targets.shape[1]:
            return None
        return (
            f"k={self.k} reaches the number of labels ({targets.shape[1]}), so all methods tie: "
            "choose a smaller k"
        )


@dataclass
class Precision(TopK):
    """Hits in the top k over predictions, pooled over instances."""

    symbol = "P"

    def compute(self, scores: Array, targets: Array) -> float | None:
        hits, predictions, _ = _pooled(scores, targets, self.k)
        return hits / predictions if predictions else None


@dataclass
class Recall(TopK):
    """Hits in the top k over positives, pooled over instances."""

    symbol = "R"

    def compute(self, scores: Array, targets: Array) -> float | None:
        hits, _, positives = _pooled(scores, targets, self.k)
        return hits / positives if positives else None


@dataclass
class F1(TopK):
    """Micro-F1: the harmonic mean of pooled precision and recall."""

    symbol = "F1"

    def compute(self, scores: Array, targets: Array) -> float | None:
        hits, predictions, positives = _pooled(scores, targets, self.k)
        return 2 * hits / (predictions + positives) if positives else None


@dataclass
class MacroF1(TopK):
    """Mean over labels of the F1 of the top-k predictions."""

    symbol = "ma-F1"

    def compute(self, scores: Array, targets: Array) -> float | None:
        hits, predictions, positives = top_k_counts(scores, targets, self.k)
        kept = positives > 0
        return exact_mean(2 * hits[kept] / (predictions + positives)[kept])

    def left_out(self, targets: Array) -> int:
        return rows_without_positive(targets.T)
