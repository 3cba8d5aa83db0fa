"""How much a metric's value owes to each label and each block of instances, by the jackknife."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from zsbench.core.arrays import Array
from zsbench.core.metric import Metric
from zsbench.metrics.leaving_out import BLOCKS, leave_out
from zsbench.metrics.ranks import Rankings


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
