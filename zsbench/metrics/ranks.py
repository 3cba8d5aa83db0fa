"""Where the positives fall when each row of scores is ranked.

Average precision needs no full ordering. Sorting the values alone is several times as fast as
sorting their indices, and a binary search then finds the ranks of the few positives.
"""

from typing import NamedTuple

import numpy as np

from zsbench.core.arrays import IGNORED, PRESENT, Array

_BLOCK_VALUES = 1 << 18  # A sorted block stays in the cache while it is searched.
_LINE_VALUES = 16  # A transposed block uses whole cache lines of its source.
_TILE = 2048


class Ranks(NamedTuple):
    """One entry for each positive, ordered by row and then by rank."""

    row: Array
    rank: Array
    """The cells that score at least as high: tied scores share the worst rank."""
    hits: Array
    """The positives among those cells."""


def positive_ranks(scores: Array, targets: Array) -> Ranks:
    count, width = scores.shape
    row, column = _cells(targets, PRESENT)
    values = scores[row, column]
    ignored_row, ignored_column = _cells(targets, IGNORED)

    lower = np.empty(len(row), np.intp)
    size = min(count, max(_LINE_VALUES, _BLOCK_VALUES // width))
    buffer = np.empty((size, width), scores.dtype)
    for start in range(0, count, size):
        bounds = [start, start + size]
        mine = slice(*np.searchsorted(row, bounds))
        skipped = slice(*np.searchsorted(ignored_row, bounds))
        block = _copy_rows(scores[start : start + size], buffer)
        # No score is above infinity, so an ignored cell is never counted as lower.
        block[ignored_row[skipped] - start, ignored_column[skipped]] = np.inf
        block.sort(axis=1)
        lower[mine] = _count_lower(block, row[mine] - start, values[mine])

    rank = width - np.bincount(ignored_row, minlength=count)[row] - lower
    # One sort of (row, rank) pairs gives every positive its count of hits.
    keys = np.sort(row * (width + 1) + rank)
    firsts = np.searchsorted(row, np.arange(count))
    hits = np.searchsorted(keys, keys, side="right") - firsts[row]
    return Ranks(row, keys - row * (width + 1), hits)


def _cells(targets: Array, value: int) -> tuple[Array, Array]:
    """The rows and columns that hold a value, ordered by row, found in the order of memory."""
    if value == IGNORED and targets.min() > IGNORED:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    if not _is_transposed(targets):
        return np.divmod(np.flatnonzero(targets == value), targets.shape[1])
    column, row = np.divmod(np.flatnonzero(value == targets.T), targets.shape[0])
    return np.divmod(np.sort(row * targets.shape[1] + column), targets.shape[1])


def _copy_rows(rows: Array, buffer: Array) -> Array:
    block = buffer[: len(rows)]
    if _is_transposed(rows):
        for start in range(0, rows.shape[1], _TILE):
            tile = slice(start, start + _TILE)
            block[:, tile] = np.ascontiguousarray(rows[:, tile].T).T
    else:
        block[:] = rows
    return block


def _is_transposed(matrix: Array) -> bool:
    return abs(matrix.strides[0]) < abs(matrix.strides[1])


def _count_lower(block: Array, rows: Array, values: Array) -> Array:
    """For each value, the cells below it in its own sorted row: all searches step together."""
    flat = block.ravel()
    origin = rows * block.shape[1]
    position = origin.copy()
    span = block.shape[1]
    while span > 1:
        half = span // 2
        position += half * (flat[position + half - 1] < values)
        span -= half
    return position - origin
