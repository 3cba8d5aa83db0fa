"""Which instance has which label, without a byte for each cell."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zsbench._utils.concurrency import in_threads
from zsbench._utils.errors import InputError, some
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array, read_only_view, real_array

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False, repr=False)
class SparseTargets:
    """An (n, L) matrix of 1 (present), 0 (absent) and -1 (ignored), as compressed sparse rows.

    Row i lists the cells `columns[starts[i]:starts[i + 1]]`, in order, with their `values`. All
    other cells are `unlisted`: absent in most datasets, and ignored where few were verified.
    """

    starts: Array
    columns: Array
    values: Array
    width: int
    unlisted: int = ABSENT

    def __post_init__(self) -> None:
        for name, dtype in [("starts", np.int64), ("columns", np.int32), ("values", np.int8)]:
            given = real_array(getattr(self, name), f"the `{name}` of sparse targets")
            with np.errstate(invalid="ignore"):
                held = given.astype(dtype, copy=False)
            if held is not given and not np.array_equal(held, given):
                raise InputError(f"sparse targets have `{name}` of {some(given[held != given])}")
            object.__setattr__(self, name, read_only_view(held))

    @classmethod
    def of_cells(
        cls, rows: Any, columns: Any, values: Any, shape: tuple[int, int], unlisted: int = ABSENT
    ) -> "SparseTargets":
        """From cells in any order. Of a cell that is given twice, the first value counts."""
        places = np.asarray(rows, np.int64) * shape[1] + np.asarray(columns, np.int64)
        values = np.broadcast_to(values, places.shape)
        places, firsts = np.unique(places, return_index=True)
        listed = values[firsts] != unlisted
        return cls._of_places(places[listed], values[firsts][listed], shape, unlisted)

    @classmethod
    def of_dense(cls, matrix: Array, unlisted: int | None = None) -> "SparseTargets":
        """From valid values. By default, the commoner of absent and ignored is not listed."""
        if unlisted is None:
            mostly_ignored = matrix.min(initial=0) == IGNORED and (
                np.count_nonzero(matrix == IGNORED) > np.count_nonzero(matrix == ABSENT)
            )
            unlisted = IGNORED if mostly_ignored else ABSENT
        flat = matrix.ravel()
        places = np.flatnonzero(flat != unlisted)
        return cls._of_places(places, flat[places], matrix.shape, unlisted)

    @classmethod
    def _of_places(
        cls, places: Array, values: Array, shape: tuple[int, ...], unlisted: int
    ) -> "SparseTargets":
        count, width = shape
        starts = np.searchsorted(places, np.arange(count + 1) * width)
        return cls(starts, places % max(1, width), values, width, unlisted)

    @classmethod
    def stacked(cls, parts: Iterable["SparseTargets"]) -> "SparseTargets":
        """One or more matrices of one width, each below the one before."""
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
        unlisted = max((ABSENT, IGNORED), key=lambda value: sum(p.count(value) for p in parts))
        parts = [
            part if part.unlisted == unlisted else cls.of_dense(part.dense(), unlisted)
            for part in parts
        ]
        return cls(
            _starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.values for part in parts]),
            parts[0].width,
            unlisted,
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __repr__(self) -> str:
        return f"SparseTargets({len(self)} rows, {self.width} labels, {len(self.values)} listed)"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def rows(self) -> Array:
        """The row of each listed cell."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def take(self, rows: Any = None, columns: Any = None) -> "SparseTargets":
        """A copy of some rows and of distinct columns, each as positions, a mask or a slice."""
        taken = self if rows is None else self._take_rows(rows)
        return taken if columns is None else taken._take_columns(np.arange(self.width)[columns])

    def _take_rows(self, rows: Any) -> "SparseTargets":
        firsts = self.starts[:-1][rows]
        lengths = self.starts[1:][rows] - firsts
        starts = _starts_of(lengths)
        cells = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
        return replace(self, starts=starts, columns=self.columns[cells], values=self.values[cells])

    def _take_columns(self, chosen: Array) -> "SparseTargets":
        renumbered = np.full(self.width, -1, np.int32)
        renumbered[chosen] = np.arange(len(chosen))
        columns = renumbered[self.columns]
        kept = np.flatnonzero(columns >= 0)
        starts = np.searchsorted(kept, self.starts)
        if np.any(np.diff(chosen) < 0):
            kept = kept[np.lexsort([columns[kept], self.rows[kept]])]
        return SparseTargets(starts, columns[kept], self.values[kept], len(chosen), self.unlisted)

    def transposed(self) -> "SparseTargets":
        """The (L, n) matrix."""
        # numpy sorts 16-bit keys in linear time.
        order = np.argsort(self.columns.astype(np.min_scalar_type(self.width)), kind="stable")
        starts = _starts_of(np.bincount(self.columns, minlength=self.width))
        listed = self.rows[order], self.values[order]
        return SparseTargets(starts, *listed, len(self), self.unlisted)

    def replaced(self, changes: Mapping[int, int]) -> "SparseTargets":
        """With other values in place of some."""
        table = np.array([changes.get(value, value) for value in (IGNORED, ABSENT, PRESENT)])
        values, unlisted = table[self.values + 1], int(table[self.unlisted + 1])
        kept = np.flatnonzero(values != unlisted)
        starts = np.searchsorted(kept, self.starts)
        return SparseTargets(starts, self.columns[kept], values[kept], self.width, unlisted)

    def cells(self, value: int) -> tuple[Array, Array]:
        """The rows and columns that hold a value, in the order of the rows."""
        if value == self.unlisted:
            rows, columns = np.nonzero(self.dense() == value)
            return rows, columns
        chosen = self.values == value
        return self.rows[chosen], self.columns[chosen]

    def count(self, value: int, axis: int | None = None) -> Any:
        """How many cells have a value: in all, for each label (axis 0) or for each instance (1)."""
        is_unlisted = value == self.unlisted
        counted = np.ones(len(self.values), bool) if is_unlisted else self.values == value
        found: Any
        if axis is None:
            found, whole = int(np.count_nonzero(counted)), len(self) * self.width
        elif axis == 0:
            found, whole = np.bincount(self.columns[counted], minlength=self.width), len(self)
        else:
            found, whole = np.diff(_starts_of(counted)[self.starts]), self.width
        return whole - found if is_unlisted else found

    def positives(self) -> Any:
        """A float32 `scipy.sparse.csr_array` with 1 in each present cell."""
        from scipy.sparse import csr_array  # Slow to import, and most commands need none.

        rows, columns = self.cells(PRESENT)
        return csr_array((np.ones(len(rows), np.float32), (rows, columns)), self.shape)

    def dense(self) -> Array:
        """The whole int8 matrix."""
        matrix = np.full(self.shape, self.unlisted, np.int8)
        matrix[self.rows, self.columns] = self.values
        return matrix

    def dense_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield (rows, matrix) for a few MB of rows at a time."""
        for rows in row_blocks(self.shape):
            yield rows, self.take(rows).dense()


def row_blocks(shape: tuple[int, ...], multiple: int = 1) -> list[slice]:
    """At least one run of rows, which together cover a matrix."""
    size = multiple * max(1, _BLOCK_CELLS // max(1, multiple * shape[1]))
    return [slice(start, start + size) for start in range(0, max(1, shape[0]), size)]


def _starts_of(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def checked_targets(given: Any) -> SparseTargets:
    targets = sparse_form(given)
    if targets.count(IGNORED) and targets.count(PRESENT) and not targets.count(ABSENT):
        raise InputError(
            "targets hold -1 and no 0, which is the +1/-1 form. Here -1 means ignored, so every "
            "method would score 100%: write absent labels as 0"
        )
    return targets


def sparse_form(given: Any) -> SparseTargets:
    """Of a matrix that is dense, sparse, or an array in an open HDF5 file."""
    if isinstance(given, SparseTargets):
        _check_structure(given)
        targets = given
    elif hasattr(given, "tocoo"):  # One of SciPy's.
        _check_shape(given.shape)
        listed = given.tocoo(copy=True)
        listed.sum_duplicates()
        targets = SparseTargets.of_cells(listed.row, listed.col, _valid(listed.data), given.shape)
    else:
        matrix = given if hasattr(given, "chunks") else real_array(given, "targets")
        _check_shape(matrix.shape)
        chunk_rows = getattr(matrix, "chunks", None) or (1,)
        blocks = row_blocks(matrix.shape, chunk_rows[0])
        parts = in_threads(lambda rows: SparseTargets.of_dense(_valid(matrix[rows])), blocks)
        targets = SparseTargets.stacked(parts)
    return targets


def _check_shape(shape: tuple[int, ...] | None) -> None:
    if len(shape or ()) != 2:
        raise InputError(f"targets must have shape (instances, labels), not {shape}")


def _valid(given: Any) -> Array:
    """Values as int8, if they are all 1, 0 or -1."""
    values = real_array(given, "targets")
    whole = values.dtype.kind != "f" or np.array_equal(values, np.trunc(values))
    lowest, highest = values.min(initial=0), values.max(initial=0)
    if not (whole and float(lowest) >= IGNORED and float(highest) <= PRESENT):
        strays = np.setdiff1d(values, [PRESENT, ABSENT, IGNORED])
        raise InputError(
            f"targets must be 1 (present), 0 (absent) or -1 (ignored), but hold {some(strays)}"
        )
    return values.astype(np.int8, copy=False)


def _check_structure(targets: SparseTargets) -> None:
    starts, columns = targets.starts, targets.columns
    _valid(targets.values)
    if targets.unlisted not in (ABSENT, IGNORED):
        raise InputError(f"sparse targets have `unlisted` of 0 or -1, not {targets.unlisted!r}")
    if not (len(starts) and starts[0] == 0 and np.all(np.diff(starts) >= 0)):
        raise InputError("sparse targets must have `starts` that rise from 0")
    if not starts[-1] == len(columns) == len(targets.values):
        raise InputError("sparse targets must have as many `columns` and `values` as `starts` says")
    if np.any((columns < 0) | (columns >= targets.width)):
        raise InputError(f"sparse targets must have `columns` from 0 to {targets.width - 1}")
    if np.any(np.diff(targets.rows * targets.width + columns) <= 0):
        raise InputError("sparse targets must list each row's `columns` in order, and once each")
    if np.any(targets.values == targets.unlisted):
        raise InputError(f"sparse targets must not list the `unlisted` value, {targets.unlisted}")
