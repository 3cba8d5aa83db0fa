"""Some rows and columns of a score matrix, which are read a block at a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from zsbench.core.arrays import Array

_TILE_ROWS = 512  # Of a block that is transposed, this much stays in the cache.


@dataclass(frozen=True, eq=False)
class ScoreGrid:
    """A line is what is ranked at once: a row of the matrix, or a column if `by_column`."""

    matrix: Array
    rows: Array
    columns: Array
    by_column: bool = False

    @classmethod
    def of(cls, matrix: Array, rows: Array | None = None, columns: Array | None = None) -> Self:
        """The cells under two masks. None is all."""
        return cls(
            matrix,
            np.arange(len(matrix)) if rows is None else np.flatnonzero(rows),
            np.arange(matrix.shape[1]) if columns is None else np.flatnonzero(columns),
        )

    @property
    def length(self) -> int:
        """Of a line."""
        return len(self.rows if self.by_column else self.columns)

    def transposed(self) -> Self:
        return replace(self, by_column=not self.by_column)

    def dense(self) -> Array:
        """The chosen cells, with no copy if they are the whole matrix."""
        scores = self.matrix
        if len(self.columns) < scores.shape[1]:
            scores = scores.take(self.columns, axis=1)
        if len(self.rows) < len(scores):
            scores = scores[self.rows]
        return scores

    def at(self, rows: Array, columns: Array) -> Array:
        """Some cells, by their places among the chosen rows and columns."""
        return self.matrix[self.rows[rows], self.columns[columns]]

    def read_rows(self, places: Array | slice, columns: Array | None = None) -> Array:
        """Some of the chosen rows. It may be a view of the matrix."""
        all_rows = len(self.rows) == len(self.matrix)
        columns = self.columns if columns is None else columns
        # numpy reads a run of columns many times as fast as a list of them.
        span = self.matrix[places if all_rows else self.rows[places], columns[0] : columns[-1] + 1]
        return span if span.shape[1] == len(columns) else span.take(columns - columns[0], axis=1)

    def copy_lines(self, lines: Array, buffer: Array) -> Array:
        """A (lines, length) copy, which may be in `buffer`. Columns must come in their order."""
        if not self.by_column:
            return self.read_rows(lines)
        block, columns = buffer[: len(lines)], self.columns[lines]
        for start in range(0, self.length, _TILE_ROWS):
            tile = slice(start, start + _TILE_ROWS)
            block[:, tile] = self.read_rows(tile, columns).T
        return block
