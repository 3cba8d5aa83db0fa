"""The cells that a split hides or reveals, and how they are drawn by hash."""

import hashlib
from collections.abc import Iterable

import numpy as np

from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.targets import SparseTargets


def tickets(names: Iterable[str], key: str) -> Array:
    """An odd 64-bit number for each name. A cell's ticket is its row's times its label's."""
    hashes = b"".join(hashlib.sha256(f"{key}/{name}".encode()).digest()[:8] for name in names)
    return np.frombuffer(hashes, ">u8").astype(np.uint64) | np.uint64(1)


def first_positives(
    targets: SparseTargets, ids: Array, labels: Iterable[str], count: int, key: str
) -> tuple[Array, Array]:
    """The rows and columns of each label's `count` lowest tickets, among its present cells."""
    rows, columns = targets.cells(PRESENT)
    distinct, places = np.unique(rows, return_inverse=True)
    of_rows = tickets(ids[distinct].tolist(), f"{key}/id")
    order = np.lexsort([of_rows[places] * tickets(labels, f"{key}/label")[columns], columns])
    rows, columns = rows[order], columns[order]
    first = np.arange(len(columns)) - np.searchsorted(columns, columns) < count
    return rows[first], columns[first]


def only(rows: Array, columns: Array, values: Array | int, shape: tuple[int, int]) -> SparseTargets:
    """Targets in which all other cells are ignored."""
    return SparseTargets.of_cells(rows, columns, values, shape, IGNORED)
