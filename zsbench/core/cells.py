"""The cells that a split hides or reveals, and how they are drawn by hash.

A set of cells is a (2, count) array of rows and columns, in the order of the rows.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zsbench._utils.errors import InputError
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array, read_only
from zsbench.core.targets import SparseTargets

MOST_LISTED = 1_000_000_000


def cell_set(given: Any) -> Array:
    """From a boolean (instances, labels) mask, a SciPy matrix, or a pair of rows and columns."""
    if hasattr(given, "tocoo"):
        given = given.nonzero()
    cells = np.asarray(given)
    if cells.dtype == bool and cells.ndim == 2:
        return read_only(np.nonzero(cells), np.int64)
    if cells.ndim != 2 or len(cells) != 2 or (cells.size and cells.dtype.kind not in "iu"):
        raise ValueError(
            "cells are a boolean (instances, labels) mask, or a pair of rows and columns"
        )
    cells = cells[:, np.lexsort(cells[::-1])].astype(np.int64)
    return read_only(cells[:, np.diff(cells, prepend=cells[:, :1] - 1).any(axis=0)])


def by_name(cells: Array | None, ids: Array, labels: Sequence[str]) -> dict[str, list[str]]:
    """The ids of each label's cells."""
    if cells is None:
        return {}
    rows, columns = cells[:, np.argsort(cells[1], kind="stable")]
    distinct, starts = np.unique(columns, return_index=True)
    own = zip(distinct, np.split(ids[rows], starts[1:]), strict=True)
    return {labels[column]: found.tolist() for column, found in own}


def among(cells: Array, rows: Array) -> Array:
    """The cells in some rising rows, which are numbered anew."""
    found, columns = cells[:, np.isin(cells[0], rows)]
    return np.array([np.searchsorted(rows, found), columns])


def values_at(targets: SparseTargets, cells: Array) -> Array:
    rows, places = np.unique(cells[0], return_inverse=True)
    some = targets.take(rows)
    listed, wanted = some.rows * some.width + some.columns, places * some.width + cells[1]
    values = np.full(len(wanted), some.unlisted, np.int8)
    is_listed = np.isin(wanted, listed)
    values[is_listed] = some.values[np.searchsorted(listed, wanted[is_listed])]
    return values


def only(rows: Array, columns: Array, values: Array | int, shape: tuple[int, int]) -> SparseTargets:
    """Targets in which all other cells are ignored."""
    return SparseTargets.of_cells(rows, columns, values, shape, IGNORED)


def ignoring(targets: SparseTargets, cells: Array) -> SparseTargets:
    return SparseTargets.of_cells(
        np.append(cells[0], targets.rows),
        np.append(cells[1], targets.columns),
        np.append(np.full(cells.shape[1], IGNORED, np.int8), targets.values),
        targets.shape,
        targets.unlisted,
    )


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


@dataclass(frozen=True)
class CellShare:
    """The cells whose tickets under `key` are in the lowest `share` of all 64-bit numbers.

    It is a rule and not a list, since a list could have billions of entries in every trial.
    """

    share: float
    key: str

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise ValueError(f"a share of the cells is above 0 and below 1, not {self.share}")

    def of(self, targets: SparseTargets, ids: Array, labels: Iterable[str]) -> SparseTargets:
        """The targets of some instances and labels, with all other cells ignored."""
        of_rows = tickets(ids.tolist(), f"{self.key}/id")
        of_labels = tickets(labels, f"{self.key}/label")
        limit = np.uint64(int(self.share * 2**64))
        if targets.unlisted == IGNORED:
            rows, columns = targets.rows, targets.columns
            kept = of_rows[rows] * of_labels[columns] < limit
            return only(rows[kept], columns[kept], targets.values[kept], targets.shape)
        unlisted = IGNORED if self.share < 0.5 else ABSENT
        parts = []
        for block, matrix in targets.dense_blocks():
            matrix[np.outer(of_rows[block], of_labels) >= limit] = IGNORED
            parts.append(SparseTargets.of_dense(matrix, unlisted))
        return SparseTargets.stacked(parts)

    def check_size(self, targets: SparseTargets, rows: int, labels: int) -> None:
        """Sparse targets list the known cells or the hidden ones, whichever are fewer."""
        listed = round(min(self.share, 1 - self.share) * rows * labels)
        if targets.unlisted == ABSENT and listed > MOST_LISTED:
            raise InputError(
                f"a share of {self.share:g} of {rows:,} instances and {labels:,} labels would "
                f"list {listed:,} cells, and the limit is {MOST_LISTED:,}"
            )
