"""A trial's randomness.

Orders come from hashing names, so they depend on no library's random stream and stay the same
from release to release.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from zsbench._utils.hashing import derive_seed
from zsbench.core.arrays import Array


@dataclass(frozen=True)
class Draw:
    """All the chance in one trial. Each `purpose` is a separate stream."""

    seed: int
    trial: int

    def order(self, names: Iterable[str], purpose: str) -> Array:
        """A permutation of the names' positions, which depends on the names and not their order."""
        prefix = f"{self.seed}/{self.trial}/{purpose}/"
        tickets = [hashlib.sha256(f"{prefix}{name}".encode()).digest() for name in names]
        return np.array(sorted(range(len(tickets)), key=tickets.__getitem__), np.intp)

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.seed, self.trial, purpose))

    def rows(self, rows: Array, units: Array, count: int, purpose: str) -> Array:
        """About `count` of `rows`, in whole units, of which at least one is left behind.

        `units` names the unit of every row of the dataset: its group, or else its id.
        """
        names, members, sizes = np.unique(units[rows], return_inverse=True, return_counts=True)
        if count == 0 or len(names) < 2:
            return rows[:0]
        order = self.order(names.tolist(), purpose)
        taken = 1 + np.argmin(np.abs(np.cumsum(sizes[order[:-1]]) - count))
        return rows[np.isin(members, order[:taken])]
