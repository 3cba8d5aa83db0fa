"""Finds the subsets of labels whose summed vectors are nearest to some points, by cosine.

A subset is a row of label positions, in rising order after any NONE that pads it. A label's
margin is the best cosine of a subset with it, less the best of a subset without it.
"""

import math
from itertools import combinations

import numpy as np

from zsbench import Array

NONE = -1
MOST_LISTED = 4096

_NO_COSINE = -1.0
_BLOCK_VALUES = 1 << 20


def beam_search(points: Array, words: Array, max_size: int, beam: int) -> tuple[Array, Array]:
    """Each unit point's margins, and its nearest subset.

    The best `beam` subsets of each size are extended by every label, so time is linear in the
    labels. Where all subsets are few, the beam is widened to hold them, and the result is exact.
    """
    labels = len(words)
    max_size = min(max_size, labels)
    if _subset_count(labels, max_size) <= MOST_LISTED:
        beam = max(math.comb(labels, size) for size in range(max_size))
    gram = words @ words.T
    blocks = np.array_split(points, len(points) * beam * labels // _BLOCK_VALUES + 1)
    found = [_search(block @ words.T, gram, max_size, beam) for block in blocks if len(block)]
    margins, nearest = map(np.concatenate, zip(*found, strict=True))
    return margins, nearest


def _search(dots: Array, gram: Array, max_size: int, beam: int) -> tuple[Array, Array]:
    count, labels = dots.shape
    point = np.arange(count)
    with_label, without_label = np.full((2, count, labels), _NO_COSINE)
    nearest, nearest_cosine = np.full((count, max_size), NONE), np.full(count, -np.inf)
    subsets = np.empty((count, 1, 0), int)
    for size in range(1, max_size + 1):
        cosines = _extension_cosines(subsets, dots, gram)
        members = (point[:, None, None], np.arange(subsets.shape[1])[:, None], subsets)
        best_label = cosines.argmax(axis=2, keepdims=True)
        best = np.take_along_axis(cosines, best_label, axis=2)

        # A subset's members are in all its extensions, and any other label is in just one.
        containing = cosines.copy()
        containing[members] = best
        np.maximum(with_label, containing.max(axis=1), out=with_label)
        lacking = cosines.copy()
        np.put_along_axis(lacking, best_label, -np.inf, axis=2)
        second = lacking.max(axis=2, keepdims=True)
        lacking[:] = best
        np.put_along_axis(lacking, best_label, second, axis=2)
        lacking[members] = -np.inf
        np.maximum(without_label, lacking.max(axis=1), out=without_label)

        width = min(beam, math.comb(labels, size)) if size < max_size else 1
        subsets = _best_extensions(subsets, cosines, width)
        better = best.max(axis=(1, 2)) > nearest_cosine
        nearest[better, -size:] = subsets[better, 0]
        nearest_cosine[better] = best.max(axis=(1, 2))[better]
    return with_label - without_label, nearest


def _extension_cosines(subsets: Array, dots: Array, gram: Array) -> Array:
    """(points, subsets, labels): the cosine of each subset with one label more."""
    overlaps = np.zeros((*subsets.shape[:2], len(gram)))
    for member in np.moveaxis(subsets, 2, 0):
        overlaps += gram[member]
    squares = np.take_along_axis(overlaps, subsets, axis=2).sum(axis=2, keepdims=True)
    summed = np.take_along_axis(dots[:, None], subsets, axis=2).sum(axis=2, keepdims=True)
    lengths = np.sqrt(np.maximum(squares + 2 * overlaps + np.diag(gram), 1e-12))
    cosines = (summed + dots[:, None]) / lengths
    np.put_along_axis(cosines, subsets, -np.inf, axis=2)
    return cosines


def _best_extensions(subsets: Array, cosines: Array, width: int) -> Array:
    """Each point's best distinct extensions, best first."""
    count, _, labels = cosines.shape
    flat = cosines.reshape(count, -1)
    # A subset is reached once from each of its members, so this many hold enough distinct ones.
    taken = min(width * (subsets.shape[2] + 1), flat.shape[1])
    chosen = np.argpartition(flat, -taken, axis=1)[:, -taken:]
    values = np.take_along_axis(flat, chosen, axis=1)
    parents = np.take_along_axis(subsets, (chosen // labels)[..., None], axis=1)
    grown = np.sort(np.concatenate([parents, (chosen % labels)[..., None]], axis=2), axis=2)

    together = np.lexsort(np.moveaxis(grown, 2, 0), axis=1)
    grown = np.take_along_axis(grown, together[..., None], axis=1)
    values = np.take_along_axis(values, together, axis=1)
    values[:, 1:][(grown[:, 1:] == grown[:, :-1]).all(axis=2)] = -np.inf
    return np.take_along_axis(grown, np.argsort(-values, axis=1)[:, :width, None], axis=1)


def listed_subsets(nearest: Array, labels: int, max_size: int) -> Array:
    """All subsets if they are few; else each label alone, and those most often nearest."""
    max_size = min(max_size, labels)
    few = _subset_count(labels, max_size) <= MOST_LISTED
    sizes = range(1, max_size + 1 if few else 2)
    listed = [(NONE,) * (max_size - n) + s for n in sizes for s in combinations(range(labels), n)]
    found, counts = np.unique(nearest, axis=0, return_counts=True)
    # Equally frequent subsets stand or fall together, so the labels' order decides nothing.
    too_rare = np.sort(counts)[-MOST_LISTED - 1] if len(counts) > MOST_LISTED else 0
    return np.unique(np.concatenate([listed, found[counts > too_rare]]), axis=0)


def sums_of(subsets: Array, words: Array) -> Array:
    return (words[subsets] * (subsets != NONE)[..., None]).sum(axis=1)


def margins_among(points: Array, prototypes: Array, subsets: Array, labels: int) -> Array:
    """Margins where each listed subset has a unit prototype of its own."""
    contains = np.zeros((labels + 1, len(subsets)), bool)  # The last row takes NONE.
    contains[subsets, np.arange(len(subsets))[:, None]] = True
    margins = []
    for block in np.array_split(points, len(points) * len(subsets) // _BLOCK_VALUES + 1):
        cosines = prototypes @ block.T
        with_label = np.stack([cosines[mask].max(axis=0) for mask in contains[:labels]], axis=1)
        # Only the members of the nearest subset have to do without it.
        without_label = np.tile(cosines.max(axis=0)[:, None], labels + 1)
        for member in subsets[cosines.argmax(axis=0)].T:
            others = cosines.max(axis=0, where=~contains[member].T, initial=_NO_COSINE)
            without_label[np.arange(len(block)), member] = others
        margins.append(with_label - without_label[:, :labels])
    return np.concatenate(margins)


def _subset_count(labels: int, max_size: int) -> int:
    return sum(math.comb(labels, size) for size in range(1, max_size + 1))
