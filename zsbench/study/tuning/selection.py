"""Selection rules: what a candidate trains on, and on what it is judged.

A rule reads only a split's training and validation rows, and only their seen labels' cells
that are not hidden.
"""

from contextlib import suppress
from typing import Literal

import numpy as np

from zsbench._utils.errors import InputError
from zsbench.core.arrays import PRESENT, Array
from zsbench.core.cells import first_positives
from zsbench.core.dataset import Dataset
from zsbench.core.split import Draw, Split, rows_by_rule
from zsbench.core.task import shots_of, usual_shots
from zsbench.splits.leaks import with_twins
from zsbench.splits.protocols import usual_unseen_count

Selection = Literal["auto", "validation", "held-out-labels"]

MOST_DRAWS = 4


TuningSplit = tuple[Split, Array]
"""The split on which candidates fit, and a mask of the labels on which they are judged."""


def validation(outer: Split) -> TuningSplit:
    """Wang and Chen's rule: the seen labels of the validation rows."""
    return _inner(outer, outer.train, outer.val, outer.val, outer.seen, outer.revealed), outer.seen


def held_out_labels(outer: Split, dataset: Dataset, draw: Draw, number: int) -> TuningSplit:
    """Some seen labels stand in for unseen ones, under the protocol's own rule for rows.

    They are judged on the validation rows, and on the training rows that the rule takes out.
    Draws of successive `number` take the labels in turn, and shuffle them anew when they run out.
    They get as many shots as the unseen labels have.
    """
    rows = np.union1d(outer.train, outer.val)
    targets = outer.known_positives(dataset, rows, outer.seen)
    names = np.array(dataset.labels)[outer.seen]
    # A label with no positive could not tell one candidate from another.
    usable = targets.count(PRESENT, axis=0) > 0
    if usable.sum() < 3:
        raise InputError("it needs three seen labels with a positive: two to hold out, one to keep")
    count = round(len(names) * np.mean(~outer.seen)) or usual_unseen_count(targets, outer.row_rule)
    count = int(np.clip(count, 2, usable.sum() - 1))
    shuffle, turn = divmod(number, int(usable.sum()) // count)
    order = draw.order(names.tolist(), f"held-out labels{shuffle or ''}")
    held = np.isin(np.arange(len(names)), order[usable[order]][turn * count :][:count])
    if outer.twins_together:
        held = with_twins(names.tolist(), held)

    kept = rows[rows_by_rule(outer.row_rule, targets, ~held)]
    train, val = np.intersect1d(outer.train, kept), np.intersect1d(outer.val, kept)
    columns = np.isin(dataset.labels, names[held])
    shots = None
    if outer.revealed is not None:
        # Under `clean`, no row that is kept has a held-out label, so the shots come back.
        pool = outer.train if outer.row_rule == "clean" else train
        known = targets.take(np.searchsorted(rows, pool), held)
        count = usual_shots(shots_of(dataset, outer))
        key = f"{draw.seed}/{draw.trial}/held-out shots"
        found = first_positives(known, dataset.ids[pool], names[held], count, key)
        shots = np.array([pool[found[0]], np.flatnonzero(columns)[found[1]]])
        train = np.union1d(train, shots[0])
        shots = np.hstack([shots, outer.revealed[:, np.isin(outer.revealed[0], train)]])
    judged = np.setdiff1d(rows, train)
    return _inner(outer, train, val, judged, outer.seen & ~columns, shots), columns


def _inner(
    outer: Split, train: Array, val: Array, judged: Array, seen: Array, shots: Array | None
) -> Split:
    return Split(
        train, val, judged, seen, revealed=shots, hidden=outer.hidden, annotated=outer.annotated
    )


def draw_tuning_splits(
    rule: Selection, outer: Split, dataset: Dataset, draw: Draw
) -> list[TuningSplit]:
    """A rule's usable splits. `auto` holds labels out where the study's own split does."""
    if rule == "auto":
        with suppress(InputError):
            if not outer.seen.all():
                return draw_tuning_splits("held-out-labels", outer, dataset, draw)
        return draw_tuning_splits("validation", outer, dataset, draw)
    where = f"cannot tune by {rule} on {dataset.name or 'the dataset'}, trial {draw.trial}"
    try:
        drawn = [validation(outer)]
        if rule == "held-out-labels":
            drawn = [held_out_labels(outer, dataset, draw, n) for n in range(MOST_DRAWS)]
        faults = [_fault_of(split, dataset) for split in drawn]
        if all(faults):
            raise InputError(faults[0])
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    usable = (split for split, fault in zip(drawn, faults, strict=True) if not fault)
    return list({columns.tobytes(): (inner, columns) for inner, columns in usable}.values())


def _fault_of(split: TuningSplit, dataset: Dataset) -> str | None:
    inner, columns = split
    if not inner.known_positives(dataset, inner.train, inner.seen).count(PRESENT):
        return "it leaves no labelled instance to train on"
    if not inner.known_positives(dataset, inner.test, columns).count(PRESENT):
        return "no validation instance has a label to judge by: choose a larger val="
    return None
