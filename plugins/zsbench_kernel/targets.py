"""The regression's targets, which are dense in theory and sparse in memory."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from zsbench import Array


@dataclass(frozen=True, eq=False)
class Targets:
    """The matrix `scaled` less the row `offset`."""

    scaled: Any
    offset: Array

    @classmethod
    def standardised(cls, positives: Any, deviations: Array) -> Self:
        """From a SciPy matrix of ones."""
        scaled = (positives / deviations).astype(np.float32).tocsr()
        means = positives.sum(axis=0, dtype=np.float64) / positives.shape[0]
        return cls(scaled, (means / deviations).astype(np.float32))

    def take(self, rows: Array) -> Self:
        return replace(self, scaled=self.scaled[rows])

    def dense(self) -> Array:
        return self.scaled.toarray() - self.offset

    def times(self, matrix: Array) -> Array:
        """Y M."""
        return self.scaled @ matrix - self.offset @ matrix

    def products(self, x: Array) -> Array:
        """X'Y."""
        sums = x.sum(axis=0, dtype=np.float64).astype(np.float32)
        return (self.scaled.T @ x).T - np.outer(sums, self.offset)
