"""Each instance's k best labels, found without putting the others in order."""

from typing import NamedTuple

import numpy as np

from zsbench._utils.threads import in_threads
from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.targets import SparseTargets, row_blocks
from zsbench.metrics.grid import ScoreGrid

_GROUPS_A_PLACE = 8


class Counts(NamedTuple):
    """Three counts for each label. Ties make the first two fractional."""

    hits: Array
    predictions: Array
    positives: Array


def top_k_counts(grid: ScoreGrid, targets: SparseTargets, k: int) -> Counts:
    width = targets.width

    def tallies_of(rows: slice) -> list[tuple[float, Array, Array]]:
        """For each share that cells earn, which of the (absent or present, label) pairs do."""
        own = targets.take(rows)
        scores, truth = grid.read_rows(rows), own.dense()
        if own.count(IGNORED):
            scores = np.where(truth == IGNORED, -np.inf, scores)
        row, column, share = _predicted_cells(scores, truth, min(k, width))
        pairs = (truth[row, column] == PRESENT) * width + column
        return [
            (value, *np.unique_counts(pairs[share == value])) for value in np.unique(share).tolist()
        ]

    # Cells are tallied as whole numbers by the share that they earn, so that the order of the
    # rows cannot change the rounding.
    tallies: dict[float, Array] = {}
    for block in in_threads(tallies_of, row_blocks(targets.shape)):
        for share, pairs, counts in block:
            tallies.setdefault(share, np.zeros(2 * width, np.int64))[pairs] += counts
    total = sum((share * tallies[share] for share in sorted(tallies)), np.zeros(2 * width))
    misses, hits = total.reshape(2, width)
    return Counts(hits, hits + misses, targets.count(PRESENT, axis=0))


def _predicted_cells(scores: Array, truth: Array, k: int) -> tuple[Array, Array, Array]:
    """The row, column and share of each cell in its row's top k.

    Cells that tie across rank k share the places that are left, which is what breaking the
    tie at random would give on average.
    """
    count, width = scores.shape
    row, column = np.divmod(np.flatnonzero(scores >= _floor_of_the_top(scores, k)), width)
    valid = truth[row, column] != IGNORED
    row, column = row[valid], column[valid]
    values = scores[row, column]
    kth = _kth_best(row, values, count, k)[row]
    above, tied = values > kth, values == kth
    places = k - np.bincount(row[above], minlength=count)
    rivals = np.bincount(row[tied], minlength=count)
    share = np.where(tied, np.minimum(1, places / np.maximum(rivals, 1))[row], 1.0)
    kept = above | tied
    return row[kept], column[kept], share[kept]


def _floor_of_the_top(scores: Array, k: int) -> Array:
    """A score that k cells of each row reach, and few more: the k-th best of groups' maxima."""
    count, width = scores.shape
    groups = min(width, max(128, _GROUPS_A_PLACE * k))
    best = scores[:, : width - width % groups].reshape(count, -1, groups).max(axis=1)
    return np.partition(best, -k, axis=1)[:, -k, None]


def _kth_best(row: Array, values: Array, count: int, k: int) -> Array:
    """Of each row's values, or minus infinity where it has fewer."""
    numbers = np.bincount(row, minlength=count)
    padded = np.full((count, max(k, numbers.max())), -np.inf, values.dtype)
    padded[row, np.arange(len(row)) - (np.cumsum(numbers) - numbers)[row]] = values
    return np.partition(padded, -k, axis=1)[:, -k]
