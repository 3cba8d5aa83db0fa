"""Stand-ins for arrays, which read or expand only the part that is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zsbench.core.arrays import Array, StoredArray


@dataclass(frozen=True)
class LazyArray:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Any], Array]

    def __getitem__(self, index: Any) -> Array:
        return self.read(index)


@dataclass(frozen=True)
class Cells:
    """An array of numbers for each instance, as in a MATLAB cell array."""

    items: list[StoredArray]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.items),)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.items[0].dtype

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]


def transposed(array: StoredArray) -> StoredArray:
    if isinstance(array, SparseRows):
        return SparseRows(array.matrix.T)

    def read(index: Any) -> Array:
        parts = index if isinstance(index, tuple) else (index,)
        return np.asarray(array[(..., *parts[::-1])]).T

    return LazyArray(array.shape[::-1], array.dtype, read)


class SparseRows:
    """A matrix of SciPy's, whose rows are made dense as they are read."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.tocsr()
        self.matrix.check_format()  # Indices from a damaged file would crash the process.
        self.shape, self.dtype = matrix.shape, matrix.dtype

    def __getitem__(self, index: Any) -> Array:
        whole = isinstance(index, tuple) and not index
        return (self.matrix if whole else self.matrix[index]).toarray()
