"""How many scores of a line reach a bar, which is all that a rank is. No full order is needed."""

import math
import threading

import numpy as np

from zsbench._utils.threads import in_threads
from zsbench.core.arrays import IGNORED, Array
from zsbench.core.targets import SparseTargets
from zsbench.metrics.grid import ScoreGrid

_BLOCK_VALUES = 1 << 18  # A block stays in the cache while it is read again.
_COLUMNS_AT_ONCE = 64  # A transposed block uses whole cache lines of its source.
_FEW_BARS = 24
_LONG_LINE = 1 << 13
_BINNED_AT_ONCE = 1 << 17
_MOST_BINS = 1 << 20  # Far below where float32 stops counting whole numbers.


def count_reaching(grid: ScoreGrid, targets: SparseTargets, lines: Array, bars: Array) -> Array:
    """For each bar, the cells of its line that score at least as high and are not ignored.

    `targets` has a row for each line, and lists its ignored cells. `lines` is in order.
    """
    numbers = np.bincount(lines, minlength=len(targets))
    firsts = np.cumsum(numbers) - numbers
    ignored = targets.count(IGNORED, axis=1)
    counts = np.empty(len(bars), np.intp)

    blocks, own_thread = _blocks_of_lines(grid, numbers), threading.local()

    def count_block(chosen: Array) -> None:
        if not hasattr(own_thread, "buffer"):  # New memory for each block would double the time.
            own_thread.buffer = np.empty((len(blocks[0]), grid.length), grid.matrix.dtype)
        block = grid.copy_lines(chosen, own_thread.buffer)
        if ignored[chosen].any():
            block[targets.take(chosen).cells(IGNORED)] = -np.inf
        # A line with fewer bars than another repeats its last.
        turns = np.minimum(np.arange(numbers[chosen].max()), numbers[chosen, None] - 1)
        own = firsts[chosen, None] + turns
        counts[own] = _count_in_block(block, bars[own])

    in_threads(count_block, blocks)
    return counts - ignored[lines] * np.isneginf(bars)


def _blocks_of_lines(grid: ScoreGrid, numbers: Array) -> list[Array]:
    """The lines that have a bar. Rows go together that have about as many."""
    chosen = np.flatnonzero(numbers)
    size = max(1, _BLOCK_VALUES // max(1, grid.length))
    if grid.by_column:
        size = max(size, _COLUMNS_AT_ONCE)
    else:
        chosen = chosen[np.argsort(numbers[chosen], kind="stable")]
    return [chosen[start : start + size] for start in range(0, len(chosen), size)]


def _count_in_block(block: Array, bars: Array) -> Array:
    """`bars` has a row for each line."""
    count, length = block.shape
    if bars.shape[1] <= _FEW_BARS:
        return _by_comparing(block, bars)
    if length < _LONG_LINE:
        return _by_sorting(block, bars)
    size = max(1, _BINNED_AT_ONCE // length)
    parts = (slice(start, start + size) for start in range(0, count, size))
    return np.concatenate([_by_binning(block[part], bars[part]) for part in parts])


def _by_comparing(block: Array, bars: Array) -> Array:
    """One pass for each bar. The verdicts are bytes, which are added eight at a time as words."""
    count, length = block.shape
    runs = math.ceil(length / (8 * 255))  # A byte holds a sum up to 255.
    verdicts = np.zeros((count, runs * 8 * math.ceil(length / runs / 8)), bool)
    words = verdicts.view(np.uint64).reshape(count, runs, -1)
    sums = np.empty((bars.shape[1], count, runs), np.uint64)
    for bar, own in zip(bars.T, sums, strict=True):
        np.greater_equal(block, bar[:, None], out=verdicts[:, :length])
        words.sum(axis=2, out=own)
    return sums.view(np.uint8).sum(axis=2, dtype=np.intp).T


def _by_sorting(block: Array, bars: Array) -> Array:
    """Binary searches in the sorted lines, which all step together."""
    block.sort(axis=1)
    flat, length = block.ravel(), block.shape[1]
    origins = length * np.arange(len(block))[:, None]
    positions = np.repeat(origins, bars.shape[1], axis=1)
    span = length
    while span > 1:
        half = span // 2
        positions += half * (flat[positions + half - 1] < bars)
        span -= half
    return length - (positions + (flat[positions] < bars) - origins)


def _by_binning(block: Array, bars: Array) -> Array:
    """A histogram counts most scores. Only those that share a bin with a bar are sorted."""
    count, length = block.shape
    width = min(length // 4, _MOST_BINS)
    lowest = bars.min(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        scales = (width - 3) / (bars.max(axis=1, keepdims=True) - lowest)
    if not np.all((scales > 0) & (scales < np.inf)):
        return _by_sorting(block, bars)
    origins = width * np.arange(count)[:, None]

    def bins_of(scores: Array) -> Array:
        """Rounding keeps the order, so a higher score is never in a lower bin."""
        with np.errstate(over="ignore"):
            places = scores - lowest
            places *= scales
        np.clip(places, -1, width - 2, out=places)
        places += (origins + 1).astype(places.dtype)
        return places.astype(np.int32).astype(np.intp)  # Twice as fast as in one step.

    bins, bar_bins = bins_of(block).ravel(), bins_of(bars)
    shared = np.zeros(count * width, bool)
    shared[bar_bins] = True
    places = np.flatnonzero(shared.take(bins))
    starts = np.searchsorted(places, length * np.arange(1, count))
    close = np.split(block.take(places), starts)
    lower = [np.searchsorted(np.sort(own), bar) for own, bar in zip(close, bars, strict=True)]
    sizes = np.bincount(bins, minlength=count * width)
    sizes[bar_bins] = 0
    return length - sizes.reshape(count, width).cumsum(axis=1).take(bar_bins) - np.array(lower)


def count_reaching_among(lines: Array, scores: Array, chosen: Array) -> Array:
    """As `count_reaching`, where only a few listed scores count, and the chosen ones are bars."""
    distinct, levels = np.unique(scores, return_inverse=True)
    keys = lines * len(distinct) + levels
    ends = np.cumsum(np.bincount(lines))[lines[chosen]]
    return ends - np.searchsorted(np.sort(keys), keys[chosen])
