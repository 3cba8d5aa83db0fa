"""The compiled count of the scores that reach each bar. Only large inputs import it.

numba keeps the machine code on disk. The kernel lets go of the GIL, and leaves threads to its
caller: numba's own would stay alive, and a process that has them cannot fork safely.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba
import numpy as np

from zsbench.core.arrays import Array

F = TypeVar("F", bound=Callable[..., Any])

_FEW_BARS = 24
_BINS_A_BAR, _MOST_BINS = 32, 1 << 16
_BINNED_AT_ONCE = 1 << 10


def _compiled(function: F) -> F:
    compile_it: Any = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return compile_it(cache=True)
    except RuntimeError:  # Neither the package's folder nor the user's can be written to.
        return compile_it()


@_compiled
def count_in_lines(block: Array, starts: Array, bars: Array) -> Array:
    """For each bar, the scores of its line that reach it. Line i's bars begin at `starts[i]`."""
    counts = np.empty(len(bars), np.intp)
    for line in range(len(block)):
        first, end = starts[line], starts[line + 1]
        if end - first > _FEW_BARS:
            _count_by_bins(block[line], bars[first:end], counts[first:end])
            continue
        for bar in range(first, end):
            count = np.int32(0)
            for place in range(block.shape[1]):
                count = np.int32(count + (block[line, place] >= bars[bar]))
            counts[bar] = count
    return counts


@_compiled
def _count_by_bins(scores: Array, bars: Array, counts: Array) -> None:
    """A score's level is the number of bars that it reaches, which its bin nearly tells."""
    order = np.argsort(bars)
    steps = np.full(len(bars) + 1, np.nan, bars.dtype)  # No score reaches the last.
    top = min(_BINS_A_BAR * len(bars), len(scores), _MOST_BINS)
    lowest = np.float64(bars[order[0]])
    scale = top / (bars[order[-1]] - lowest)
    bars_below = np.zeros(top + 2, np.uint32)
    for step, bar in enumerate(order):
        steps[step] = bars[bar]
        bars_below[_bin_of(bars[bar], lowest, scale, top) + 1] += 1
    for place in range(top + 1):
        bars_below[place + 1] += bars_below[place]

    at_level, bins = np.zeros(len(steps), np.uint32), np.empty(_BINNED_AT_ONCE, np.uint32)
    for start in range(0, len(scores), _BINNED_AT_ONCE):
        some = scores[start : start + _BINNED_AT_ONCE]
        for place in range(len(some)):  # Apart, so that it compiles to vector instructions.
            bins[place] = _bin_of(some[place], lowest, scale, top)
        for place in range(len(some)):
            score, level = some[place], bars_below[bins[place]]
            if score >= steps[level]:
                level = _level_among(steps, level, bars_below[bins[place] + 1], score)
            at_level[level] += 1

    reaching = 0
    for step in range(len(bars) - 1, -1, -1):
        reaching += at_level[step + 1]
        counts[order[step]] = reaching


@_compiled
def _bin_of(score: float, lowest: float, scale: float, top: int) -> np.int32:
    """A higher score is never in a lower bin, even where the scale is 0, infinite or NaN."""
    place = (score - lowest) * scale
    place = place if place > 0 else 0.0
    return np.int32(place if place < top else top)


@_compiled
def _level_among(steps: Array, reached: np.uint32, end: np.uint32, score: float) -> np.uint32:
    """A binary search in a bin that holds several bars."""
    span = np.uint32(end - reached)
    while span > 1:
        half = np.uint32(span >> 1)
        reached = np.uint32(reached + half * (score >= steps[np.uint32(reached + half)]))
        span = np.uint32(span - half)
    return np.uint32(reached + 1)
