"""Each instance's k best labels, found without putting the others in order."""

from collections.abc import Collection
from functools import partial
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


Tally = tuple[int, float, Array, Array]
"""A k and a share, the (absent or present, label) pairs that earn it, and how often each does."""


def top_k_counts(grid: ScoreGrid, targets: SparseTargets, ks: Collection[int]) -> dict[int, Counts]:
    """For several k, in one reading of the scores."""
    width = targets.width
    # Cells are tallied as whole numbers by the share that they earn, so that the order of the
    # rows cannot change the rounding.
    tallies: dict[tuple[int, float], Array] = {}
    for block in in_threads(partial(_tallies, grid, targets, ks), row_blocks(targets.shape)):
        for k, share, pairs, counts in block:
            tallies.setdefault((k, share), np.zeros(2 * width, np.int64))[pairs] += counts
    totals = {k: np.zeros((2, width)) for k in ks}
    for k, share in sorted(tallies):
        totals[k] += share * tallies[k, share].reshape(2, width)
    positives = targets.count(PRESENT, axis=0)
    return {k: Counts(hits, hits + misses, positives) for k, (misses, hits) in totals.items()}


def _tallies(
    grid: ScoreGrid, targets: SparseTargets, ks: Collection[int], rows: slice
) -> list[Tally]:
    own, width = targets.take(rows), targets.width
    scores, truth = grid.read_rows(rows), own.dense()
    if own.count(IGNORED):
        scores = np.where(truth == IGNORED, -np.inf, scores)
    floor = _floor_of_the_top(scores, min(max(ks), width))
    row, column = np.divmod(np.flatnonzero(scores >= floor), width)
    valid = truth[row, column] != IGNORED
    row, column = row[valid], column[valid]
    values, pairs = scores[row, column], (truth[row, column] == PRESENT) * width + column
    tallies = []
    for k in ks:
        shares = _shares(row, values, len(scores), min(k, width))
        for share in np.unique(shares[shares > 0]).tolist():
            tallies.append((k, share, *np.unique_counts(pairs[shares == share])))
    return tallies


def _shares(row: Array, values: Array, count: int, k: int) -> Array:
    """How much of a place in its row's top k each cell has.

    Cells that tie across rank k share the places that are left, which is what breaking the
    tie at random would give on average.
    """
    kth = _kth_best(row, values, count, k)[row]
    above, tied = values > kth, values == kth
    places = k - np.bincount(row[above], minlength=count)
    rivals = np.bincount(row[tied], minlength=count)
    return np.where(tied, np.minimum(1, places / np.maximum(rivals, 1))[row], above)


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
