"""How much a metric's value owes to each label and each block of instances.

A table of values has a row for each label left out and a column for each block. Its last row leaves
out no label, and its last column no block. A value that is undefined or was not computed is NaN.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.metric import Metric
from zsbench.metrics.average_precision import InstanceMAP, LabelMAP
from zsbench.metrics.base import CountingIgnored, Rankings, measurement
from zsbench.metrics.top_k import F1, Precision, Recall, TopK

BLOCKS = 30


def leave_out(
    metric: Metric, rankings: Rankings, labels: Array, blocks: Array
) -> tuple[Array, Array]:
    """The units that the table's rows leave out, and the table.

    `labels` numbers the columns, and `blocks` gives each row one of `BLOCKS`. A unit is a label's
    number, or for a metric that has no formula here, all those with one remainder.
    """
    if isinstance(metric, CountingIgnored):
        return leave_out(metric.metric, rankings.counting_ignored(metric.value), labels, blocks)
    if type(metric) is LabelMAP:
        return labels, _label_map(metric, rankings, blocks)
    if type(metric) is InstanceMAP:
        return labels, _instance_map(rankings, blocks)
    if isinstance(metric, TopK) and type(metric) in (Precision, Recall, F1):
        return labels, _top_k(metric, rankings, blocks)
    return _by_measuring_again(metric, rankings, labels % BLOCKS, blocks)


def _label_map(metric: LabelMAP, rankings: Rankings, blocks: Array) -> Array:
    sums, positives = np.zeros((2, rankings.targets.width, BLOCKS + 1))
    for label, (scores, truth) in enumerate(rankings.each_label()):
        sums[label], positives[label] = _precision_sums(scores, truth, blocks)
    precisions = sums / np.maximum(positives, 1)
    weights = positives if metric.weighted else (positives > 0) | (metric.empty == "zero")
    return _ratio(*(_without_each(own, axis=0) for own in (precisions * weights, 1.0 * weights)))


def _precision_sums(scores: Array, truth: Array, blocks: Array) -> tuple[Array, Array]:
    """One label's sum of precisions and its number of positives, without each block."""
    is_positive = truth == PRESENT
    bars, bar_of = np.unique(scores[is_positive], return_inverse=True)
    if not len(bars):
        return np.zeros(BLOCKS + 1), np.zeros(BLOCKS + 1)
    counted = (truth != IGNORED) & (scores >= bars[0])
    highest_bar = np.searchsorted(bars, scores[counted], "right") - 1

    def at_each_bar(bar: Array, block: Array) -> Array:
        counts = np.bincount(bar * BLOCKS + block, minlength=len(bars) * BLOCKS)
        return _without_each(counts.reshape(-1, BLOCKS)[::-1], axis=1)

    positives = at_each_bar(bar_of, blocks[is_positive])
    ranks = at_each_bar(highest_bar, blocks[counted]).cumsum(axis=0)
    precisions = positives.cumsum(axis=0) / np.maximum(ranks, 1)
    return (positives * precisions).sum(axis=0), positives.sum(axis=0)


def _instance_map(rankings: Rankings, blocks: Array) -> Array:
    sums, counts = np.zeros((2, rankings.targets.width + 1, BLOCKS))
    for rows, scores, truth in rankings.in_pieces():
        is_positive = truth == PRESENT
        row, column = np.nonzero(is_positive)
        if not len(row):
            continue
        # For each positive, the labels that rank as high; a last column stands for no label.
        above = _padded((scores[row] >= scores[row, column, None]) & (truth[row] != IGNORED))
        hit = above & _padded(is_positive)[row]
        ranks, hits = (own.sum(axis=1, keepdims=True, dtype=np.float32) for own in (above, hit))
        precisions = (hits - hit) / np.maximum(ranks - above, 1)
        precisions[np.arange(len(row)), column] = 0
        left = is_positive.sum(axis=1, keepdims=True, dtype=np.float32) - _padded(is_positive)
        sums += (precisions / np.maximum(left, 1)[row]).T @ _members(blocks[rows][row])
        counts += (left > 0).T.astype(np.float32) @ _members(blocks[rows])
    return _ratio(_without_each(sums, axis=1), _without_each(counts, axis=1))


def _top_k(metric: TopK, rankings: Rankings, blocks: Array) -> Array:
    """Ties are broken by a fixed shuffle of the labels, which stands in for sharing the places."""
    width, k = rankings.targets.width, min(metric.k, rankings.targets.width)
    shuffle = np.random.default_rng(0).permutation(width)
    totals = np.zeros((3, width + 1, BLOCKS))
    for rows, scores, truth in rankings.in_pieces():
        is_positive, judged = _padded(truth == PRESENT), _padded(truth != IGNORED)
        order = np.where(truth == IGNORED, np.inf, -scores)[:, shuffle]
        best = shuffle[np.argpartition(order, min(k, width - 1), axis=1)[:, : k + 1]]
        line = np.arange(len(best))[:, None]
        next_best = is_positive[line, best[:, k:]].sum(axis=1, keepdims=True)
        in_top = is_positive[line, best[:, :k]]
        hits = np.repeat(in_top.sum(axis=1, keepdims=True, dtype=np.float32), width + 1, axis=1)
        hits[line, best[:, :k]] += next_best - in_top
        judged_left, positives = (
            own.sum(axis=1, keepdims=True, dtype=np.float32) - own for own in (judged, is_positive)
        )
        for total, own in zip(totals, (hits, np.minimum(judged_left, k), positives), strict=True):
            total += own.T @ _members(blocks[rows])
    hits, predictions, positives = _without_each(totals, axis=2)
    if isinstance(metric, F1):
        return _ratio(2 * hits, predictions + positives)
    return _ratio(hits, predictions if isinstance(metric, Precision) else positives)


def _by_measuring_again(
    metric: Metric, rankings: Rankings, units: Array, blocks: Array
) -> tuple[Array, Array]:
    """Each unit is left out together with one block alone, which keeps this to 90 measurements."""
    present = np.unique(units)

    def without(unit: int, block: int) -> float:
        value = measurement(metric, rankings.take(blocks != block, units != unit)).value
        return np.nan if value is None else value

    table = np.full((len(present) + 1, BLOCKS + 1), np.nan)
    table[-1] = [without(-1, block) for block in range(BLOCKS + 1)]
    for place, unit in enumerate(present.tolist()):
        table[place, [unit, BLOCKS]] = without(unit, unit), without(unit, BLOCKS)
    return present, table


def _padded(mask: Array) -> Array:
    return np.concatenate([mask, np.zeros((len(mask), 1), bool)], axis=1)


def _members(blocks: Array) -> Array:
    return np.eye(BLOCKS, dtype=np.float32)[blocks]


def _without_each(parts: Array, axis: int) -> Array:
    """The total along an axis less each part in turn, and last the whole total."""
    total = parts.sum(axis=axis, keepdims=True)
    return np.concatenate([total - parts, total], axis=axis)


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)


class Influence(NamedTuple):
    """Three arrays, whose sums of squares are variances of the value.

    They come from drawing the labels, from drawing the instances, and from both at once. The first
    two each include the third.
    """

    units: Array
    """The labels, or sets of labels, by numbers that are the same in every trial."""
    by_label: Array
    by_block: Array
    by_cell: Array
    block_sizes: Array

    def less(self, other: "Influence") -> "Influence":
        """That of the difference between two methods on one split."""
        return self._replace(
            by_label=self.by_label - other.by_label,
            by_block=self.by_block - other.by_block,
            by_cell=self.by_cell - other.by_cell,
        )


def blocks_of(names: Iterable[str]) -> Array:
    """A block for each instance, from its group or else its id, and so the same in every trial."""
    return np.array([zlib.crc32(name.encode()) % BLOCKS for name in names], np.intp)


def influence_of(metric: Metric, rankings: Rankings, labels: Array, blocks: Array) -> Influence:
    units, table = leave_out(metric, rankings, labels, blocks)
    sizes = np.bincount(blocks, minlength=BLOCKS)
    whole, no_label, no_block = table[-1, -1], table[:-1, -1], table[-1, :-1]
    by_label, label_scale = _deviations(no_label, np.ones(len(units), bool))
    by_block, block_scale = _deviations(no_block, sizes > 0)
    crossed = table[:-1, :-1] - no_label[:, None] - no_block + whole
    # Where only some cells are known, they stand for the others.
    known = np.isfinite(crossed)
    cell_scale = label_scale * block_scale * np.sqrt(known.size / max(1, known.sum()))
    return Influence(units, by_label, by_block, np.where(known, crossed, 0) * cell_scale, sizes)


def _deviations(values: Array, present: Array) -> tuple[Array, float]:
    counted = present & np.isfinite(values)
    if (count := int(counted.sum())) < 2:
        return np.zeros(len(values)), 0.0
    scale = float(np.sqrt((count - 1) / count))
    return np.where(counted, values[counted].mean() - values, 0) * scale, scale
