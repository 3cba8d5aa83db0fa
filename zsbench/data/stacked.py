"""One set of instances below another, with no copy of features that are too large for memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zsbench.core.arrays import Array
from zsbench.core.instances import Instances
from zsbench.core.sources import Sources
from zsbench.data.hdf5 import STREAM_ABOVE_BYTES


@dataclass(frozen=True)
class Stacked:
    """The features of one set of instances below another's, padded to the same steps."""

    parts: Sequence[Instances]

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(map(len, self.parts)), max(p.steps for p in self.parts), self.parts[0].dim

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.result_type(*(part.dtype for part in self.parts))

    @property
    def chunk_rows(self) -> int:
        return self.parts[0].chunk_rows

    @property
    def fits_in_memory(self) -> bool:
        return math.prod(self.shape) * self.dtype.itemsize <= STREAM_ABOVE_BYTES

    def __getitem__(self, rows: Array) -> Array:
        x, first = np.zeros((len(rows), *self.shape[1:]), self.dtype), 0
        for part in self.parts:
            places = np.flatnonzero((rows >= first) & (rows < first + len(part)))
            for own, block in part.take(rows[places] - first).blocks():
                x[places[own], : part.steps] = block
            first += len(part)
        return x


def stacked_sources(one: Instances, other: Instances) -> Sources | None:
    if not (one.kept_sources and other.kept_sources and one.source_kind == other.source_kind):
        return None
    parts = one.kept_sources, other.kept_sources
    values = [own.paths() if own.kind == "path" else own.values for own in parts]
    return Sources.of([*values[0], *values[1]], one.source_kind)
