"""Ranks and top labels, from a score matrix that is read a block at a time."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from zsbench._utils.concurrency import in_threads
from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.targets import SparseTargets, row_blocks

LEAST_COMPILED = 1 << 25
"""A matrix of fewer cells is sorted in less time than it takes to load the compiled kernel."""

_TILE_ROWS = 512  # Of a block that is transposed, this much stays in the cache.
_BLOCK_VALUES = 1 << 18  # A block stays in the cache while it is read again.
_COLUMNS_AT_ONCE = 64  # A transposed block uses whole cache lines of its source.
_GROUPS_A_PLACE = 8


@dataclass(frozen=True, eq=False)
class ScoreGrid:
    """A line is what is ranked at once: a row of the matrix, or a column if `by_column`."""

    matrix: Array
    rows: Array
    columns: Array
    by_column: bool = False

    @classmethod
    def of(cls, matrix: Array, rows: Array | None = None, columns: Array | None = None) -> Self:
        """The cells under two masks. None is all."""
        return cls(
            matrix,
            np.arange(len(matrix)) if rows is None else np.flatnonzero(rows),
            np.arange(matrix.shape[1]) if columns is None else np.flatnonzero(columns),
        )

    @property
    def length(self) -> int:
        """Of a line."""
        return len(self.rows if self.by_column else self.columns)

    def transposed(self) -> Self:
        return replace(self, by_column=not self.by_column)

    def dense(self) -> Array:
        """The chosen cells, with no copy if they are the whole matrix."""
        scores = self.matrix
        if len(self.columns) < scores.shape[1]:
            scores = scores.take(self.columns, axis=1)
        if len(self.rows) < len(scores):
            scores = scores[self.rows]
        return scores

    def listed(self, targets: SparseTargets) -> Array:
        """The scores of the cells that `targets` lists. It has a row for each line."""
        cells = targets.rows, targets.columns
        rows, columns = cells[::-1] if self.by_column else cells
        return self.matrix[self.rows[rows], self.columns[columns]]

    def read_rows(self, places: Array | slice, columns: Array | None = None) -> Array:
        """Some of the chosen rows. It may be a view of the matrix."""
        all_rows = len(self.rows) == len(self.matrix)
        columns = self.columns if columns is None else columns
        # numpy reads a run of columns many times as fast as a list of them.
        span = self.matrix[places if all_rows else self.rows[places], columns[0] : columns[-1] + 1]
        return span if span.shape[1] == len(columns) else span.take(columns - columns[0], axis=1)

    def copy_lines(self, lines: slice, buffer: Array) -> Array:
        """A (lines, length) copy, in the first rows of `buffer`."""
        chosen = (self.columns if self.by_column else self.rows)[lines]
        block = buffer[: len(chosen)]
        if not self.by_column:
            block[:] = self.read_rows(lines)
            return block
        for start in range(0, self.length, _TILE_ROWS):
            tile = slice(start, start + _TILE_ROWS)
            block[:, tile] = self.read_rows(tile, chosen).T
        return block


def count_reaching(grid: ScoreGrid, targets: SparseTargets, lines: Array, bars: Array) -> Array:
    """For each bar, the cells of its line that score at least as high and are not ignored.

    `targets` has a row for each line. `lines` is in order.
    """
    if targets.unlisted == IGNORED or not grid.length:
        return _count_among(targets.rows, grid.listed(targets), lines, bars)
    count_in_lines = _count_by_sorting
    if grid.matrix.size >= LEAST_COMPILED:
        from zsbench.metrics.kernel import count_in_lines
    starts = np.searchsorted(lines, np.arange(len(targets) + 1))
    ignored, counts = targets.count(IGNORED, axis=1), np.empty(len(bars), np.intp)
    size = max(_BLOCK_VALUES // grid.length, _COLUMNS_AT_ONCE if grid.by_column else 1)
    own_thread = threading.local()

    def count_block(first: int) -> None:
        some, own = slice(first, first + size), starts[first : first + size + 1]
        if not hasattr(own_thread, "buffer"):  # New memory for each block would double the time.
            own_thread.buffer = np.empty((min(size, len(targets)), grid.length), bars.dtype)
        block = grid.copy_lines(some, own_thread.buffer)
        if ignored[some].any():
            block[targets.take(some).cells(IGNORED)] = -np.inf
        counts[own[0] : own[-1]] = count_in_lines(block, own - own[0], bars[own[0] : own[-1]])

    in_threads(count_block, range(0, len(targets), size))
    return counts - ignored[lines] * np.isneginf(bars)


def _count_by_sorting(block: Array, starts: Array, bars: Array) -> Array:
    """As the kernel's `count_in_lines`. The bars' binary searches all step together."""
    block.sort(axis=1)
    flat, length = block.ravel(), block.shape[1]
    origins = length * np.repeat(np.arange(len(block)), np.diff(starts))
    positions, span = origins.copy(), length
    while span > 1:
        half = span // 2
        positions += half * (flat[half - 1 :].take(positions) < bars)
        span -= half
    return length - (positions + (flat.take(positions) < bars) - origins)


def _count_among(listed_lines: Array, scores: Array, lines: Array, bars: Array) -> Array:
    """As `count_reaching`, where only a few listed scores count."""
    distinct, levels = np.unique(np.append(scores, bars), return_inverse=True)
    keys = np.append(listed_lines, lines) * len(distinct) + levels
    listed = np.sort(keys[: len(scores)])
    ends = np.searchsorted(listed_lines, lines, "right")
    return ends - np.searchsorted(listed, keys[len(scores) :])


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
    if own.unlisted == IGNORED:
        row, column, truth = own.rows, own.columns, own.values
        values = replace(grid, rows=grid.rows[rows]).listed(own)
    else:
        row, column, truth, values = _near_the_top(grid.read_rows(rows), own, min(max(ks), width))
    pairs = (truth == PRESENT) * width + column
    tallies = []
    for k in ks:
        shares = _shares(row, values, len(own), min(k, width))
        for share in np.unique(shares[shares > 0]).tolist():
            tallies.append((k, share, *np.unique_counts(pairs[shares == share])))
    return tallies


def _near_the_top(scores: Array, targets: SparseTargets, k: int) -> tuple[Array, ...]:
    """The rows, columns, targets and scores of some cells, among which are each row's k best."""
    truth = targets.dense()
    if targets.count(IGNORED):
        scores = np.where(truth == IGNORED, -np.inf, scores)
    row, column = np.divmod(np.flatnonzero(scores >= _floor_of_the_top(scores, k)), targets.width)
    valid = truth[row, column] != IGNORED
    cells = row[valid], column[valid]
    return *cells, truth[cells], scores[cells]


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
