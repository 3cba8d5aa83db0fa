"""Small copies of a task, made from its training rows, in which the answers are known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import zsbench
from zsbench import Array

_MOST_REHEARSALS = 8
_ENOUGH_CELLS = 1 << 20
_ROW_FOLDS = 4


class Rehearsal(NamedTuple):
    """Some taught labels act as unseen ones, and some rows as test rows."""

    taught: Array
    held: Array
    """Masks over the task's taught labels."""
    train: Array
    test: Array
    """Positions among the rows."""


def rehearsals(task: zsbench.Task, targets: Array, groups: Array | None) -> Iterator[Rehearsal]:
    """Hold labels out in turn, and rows as the task's own protocol does.

    `targets` are the taught labels' on some training rows, and `groups` are those rows' groups.
    """
    rng = np.random.default_rng(task.seed)
    rows, width = targets.shape
    count = max(1, min(int(np.sum(~task.labels.seen)) or width // 4, width // 3))
    units = np.arange(rows)
    if groups is not None and len(np.unique(groups)) >= _ROW_FOLDS:
        units = np.unique(groups, return_inverse=True)[1]
    row_folds = rng.permutation(units.max() + 1)[units] % _ROW_FOLDS

    cells, places = 0, np.arange(width)
    for number in range(_MOST_REHEARSALS):
        if (turn := number % (width // count)) == 0:
            places = rng.permutation(width)
        held = places // count == turn
        tested = row_folds == number % _ROW_FOLDS
        if task.label_first:  # Under partial labels, nearly every row has an ignored cell.
            tested = (targets[:, held] == 1).any(axis=1)
        taught = ~held & (targets[~tested] == 1).any(axis=0)
        if taught.any() and tested.any() and np.sum(~tested) > 1:
            test = rng.permutation(np.flatnonzero(tested))[: _ENOUGH_CELLS // width]
            yield Rehearsal(taught, held, np.flatnonzero(~tested), test)
            cells += len(test) * width
        if cells > _ENOUGH_CELLS // 2:
            return
