"""How much a metric's value owes to each label and each block of instances.

A table of values has a row for each label left out and a column for each block. Its last row leaves
out no label, and its last column no block. A value that is undefined or was not computed is NaN.
"""

import zlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from zsbench._utils.concurrency import in_threads
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array
from zsbench.core.metric import Metric
from zsbench.core.targets import SparseTargets
from zsbench.metrics.average_precision import InstanceMAP, LabelMAP
from zsbench.metrics.base import CountingIgnored, Rankings, measurement
from zsbench.metrics.counting import ScoreGrid, count_reaching
from zsbench.metrics.top_k import F1, Precision, Recall, TopK

BLOCKS = 30

_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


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


class _Positives:
    """Those of all lines, each line's from the best to the worst."""

    def __init__(self, grid: ScoreGrid, targets: SparseTargets) -> None:
        is_positive = targets.values == PRESENT
        self.line, scores = targets.rows[is_positive], grid.listed(targets)[is_positive]
        rank = count_reaching(grid, targets, self.line, scores)
        keys = self.line * (targets.width + 1) + rank
        order = np.argsort(keys)
        self.place, self.score = targets.columns[is_positive][order], scores[order]
        self.rank, self.lines = rank[order], len(targets)
        self._first, self._end = (np.searchsorted(self.line, self.line, side) for side in _SIDES)
        self._ties = [np.searchsorted(keys[order], keys[order], side) for side in _SIDES]

    def down_to_each(self, values: Array) -> Array:
        """For each positive, the sum of the values of those in its line that rank as high."""
        running = np.append(0, np.cumsum(values))
        return running[self._ties[1]] - running[self._first]

    def up_to_each(self, values: Array) -> Array:
        """The same of those that rank as low."""
        running = np.append(0, np.cumsum(values))
        return running[self._end] - running[self._ties[0]]

    def by_line(self, values: Array) -> Array:
        return np.bincount(self.line, values, self.lines)


def _label_map(metric: LabelMAP, rankings: Rankings, blocks: Array) -> Array:
    """Without a block, each rank falls by that block's cells that reach the positive."""
    found = _Positives(rankings.grid.transposed(), rankings.targets.transposed())

    def without(block: int) -> tuple[Array, Array]:
        own, kept = rankings.take(rows=blocks == block), blocks[found.place] != block
        gone = count_reaching(own.grid.transposed(), own.targets.transposed(), *bars)
        precisions = found.down_to_each(kept) / np.maximum(found.rank - gone, 1)
        return found.by_line(precisions * kept), found.by_line(kept)

    bars = found.line, found.score
    sums, positives = np.transpose(in_threads(without, range(BLOCKS + 1)), (1, 2, 0))
    precisions = sums / np.maximum(positives, 1)
    weights = positives if metric.weighted else (positives > 0) | (metric.empty == "zero")
    return _ratio(*(_without_each(own, axis=0) for own in (precisions * weights, 1.0 * weights)))


def _instance_map(rankings: Rankings, blocks: Array) -> Array:
    parts = in_threads(lambda b: _instance_sums(rankings.take(rows=blocks == b)), range(BLOCKS))
    sums, counts = np.transpose(parts, (1, 2, 0))
    return _ratio(_without_each(sums, axis=1), _without_each(counts, axis=1))


def _instance_sums(rankings: Rankings) -> tuple[Array, Array]:
    """The sum of the instances' APs and their number, without each label and last with all."""
    found, width = _Positives(rankings.grid, rankings.targets), rankings.targets.width
    everyone = np.ones(len(found.line))
    hits, positives = found.down_to_each(everyone), found.by_line(everyone)[found.line]
    precisions, rank_after = hits / found.rank, np.maximum(found.rank - 1, 1)
    totals = found.by_line(precisions)[found.line]
    sums, counts = np.zeros((2, width + 1))

    # Without a negative, the positives that it reaches move up one rank.
    gains = ((hits / rank_after - precisions) / positives).astype(np.float32)
    for rows, scores, truth in rankings.in_pieces():
        own = slice(*np.searchsorted(found.line, [rows.start, rows.stop]))
        negatives = np.where(truth == ABSENT, scores, np.nan)[found.line[own] - rows.start]
        sums[:-1] += np.einsum("p,pl", gains[own], negatives >= found.score[own, None])

    # Without a positive, they lose a hit too, and its own precision goes.
    after = (hits - 1) / rank_after
    left = (totals + found.up_to_each(after - precisions) - after) / np.maximum(positives - 1, 1)
    sums += np.bincount(found.place, left - totals / positives, width + 1)
    counts -= np.bincount(found.place, positives == 1, width + 1)
    return sums + np.sum(precisions / positives), counts + len(np.unique(found.line))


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
