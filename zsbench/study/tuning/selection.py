"""Selection rules: what a candidate trains on, and on what it is judged.

A rule reads only a split's training and validation rows, and only their seen labels.
"""

from typing import Literal

import numpy as np

from zsbench._utils.errors import InputError
from zsbench.core.arrays import PRESENT, Array
from zsbench.core.dataset import Dataset
from zsbench.core.split import Draw, Split, rows_by_rule
from zsbench.splits.protocols import usual_unseen_count

Selection = Literal["validation", "held-out-labels"]


TuningSplit = tuple[Split, Array]
"""The split on which candidates fit, and a mask of the labels on which they are judged."""


def validation(outer: Split, dataset: Dataset, draw: Draw) -> TuningSplit:
    """Wang and Chen's rule: the seen labels of the validation rows."""
    return Split(outer.train, outer.val, outer.val, outer.seen), outer.seen


def held_out_labels(outer: Split, dataset: Dataset, draw: Draw) -> TuningSplit:
    """Some seen labels stand in for unseen ones, under the protocol's own rule for rows.

    They are judged on the validation rows, and on the training rows that the rule takes out.
    """
    rows = np.union1d(outer.train, outer.val)
    targets = dataset.sparse_targets.take(rows, outer.seen)
    names = np.array(dataset.labels)[outer.seen]
    order = draw.order(names.tolist(), "held-out labels")
    # A label with no positive could not tell one candidate from another.
    order = order[targets.count(PRESENT, axis=0)[order] > 0]
    if len(order) < 3:
        raise InputError("it needs three seen labels with a positive: two to hold out, one to keep")
    count = round(len(names) * np.mean(~outer.seen)) or usual_unseen_count(targets, outer.row_rule)
    held = np.isin(np.arange(len(names)), order[: np.clip(count, 2, len(order) - 1)])

    kept = rows[rows_by_rule(outer.row_rule, targets, ~held)]
    train, val = np.intersect1d(outer.train, kept), np.intersect1d(outer.val, kept)
    columns = np.isin(dataset.labels, names[held])
    return Split(train, val, np.setdiff1d(rows, train), outer.seen & ~columns), columns


RULES = {"validation": validation, "held-out-labels": held_out_labels}


def draw_tuning_split(rule: Selection, outer: Split, dataset: Dataset, draw: Draw) -> TuningSplit:
    """A rule's split, once it is known to be usable."""
    where = f"cannot tune by {rule} on {dataset.name or 'the dataset'}, trial {draw.trial}"
    try:
        inner, columns = RULES[rule](outer, dataset, draw)
        if not dataset.sparse_targets.take(inner.train, inner.seen).count(PRESENT):
            raise InputError("it leaves no labelled instance to train on")
        if not dataset.sparse_targets.take(inner.test, columns).count(PRESENT):
            raise InputError("no validation instance has a label to judge by: choose a larger val=")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return inner, columns
