"""Selection rules: what a candidate trains on, and on what it is judged.

A rule reads only a split's training and validation rows, and only their seen labels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from zsbench.core.arrays import PRESENT, Array
from zsbench.core.dataset import Dataset
from zsbench.core.draw import Draw
from zsbench.core.errors import InputError
from zsbench.core.split import Split, rows_by_rule
from zsbench.splits.protocols import usual_unseen_count

Selection = Literal["validation", "held-out-labels"]


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """Candidates fit on a split, and are judged by I-MAP on its `test` rows and these columns."""

    split: Split
    columns: Array


def validation(outer: Split, dataset: Dataset, draw: Draw) -> Rehearsal:
    """Wang and Chen's rule: the seen labels of the validation rows."""
    return Rehearsal(Split(outer.train, outer.val, outer.val, outer.seen), outer.seen)


def held_out_labels(outer: Split, dataset: Dataset, draw: Draw) -> Rehearsal:
    """Some seen labels stand in for unseen ones, under the protocol's own rule for rows.

    They are judged on the validation rows, and on the training rows that the rule takes out.
    """
    rows = np.union1d(outer.train, outer.val)
    targets = dataset.targets[np.ix_(rows, outer.seen)]
    names = np.array(dataset.labels)[outer.seen]
    order = draw.order(names.tolist(), "held-out labels")
    # A label with no positive could not tell one candidate from another.
    order = order[(targets == PRESENT).any(axis=0)[order]]
    if len(order) < 3:
        raise InputError("it needs three seen labels with a positive: two to hold out, one to keep")
    count = round(len(names) * np.mean(~outer.seen)) or usual_unseen_count(targets, outer.row_rule)
    held = np.isin(np.arange(len(names)), order[: np.clip(count, 2, len(order) - 1)])

    kept = rows[rows_by_rule(outer.row_rule, targets, ~held)]
    train, val = np.intersect1d(outer.train, kept), np.intersect1d(outer.val, kept)
    columns = np.isin(dataset.labels, names[held])
    return Rehearsal(Split(train, val, np.setdiff1d(rows, train), outer.seen & ~columns), columns)


RULES: dict[str, Callable[[Split, Dataset, Draw], Rehearsal]] = {
    "validation": validation,
    "held-out-labels": held_out_labels,
}


def rehearse(rule: Selection, outer: Split, dataset: Dataset, draw: Draw) -> Rehearsal:
    """A rule's rehearsal, once it is known to be usable."""
    rehearsal = RULES[rule](outer, dataset, draw)
    inner = rehearsal.split
    if not (dataset.targets[np.ix_(inner.train, inner.seen)] == PRESENT).any():
        raise InputError("it leaves no labelled instance to train on")
    if not (dataset.targets[np.ix_(inner.test, rehearsal.columns)] == PRESENT).any():
        raise InputError("no validation instance has a label to judge by: choose a larger val=")
    return rehearsal
