"""A user's examples of labels that the dataset does not annotate, and how they join a task."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.files import AnyPath, expanded
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array
from zsbench.core.dataset import Dataset
from zsbench.core.instances import Instances, ViewsRead
from zsbench.core.split import Split
from zsbench.core.targets import SparseTargets
from zsbench.core.task import Task, folded
from zsbench.data.stacked import Stacked, stacked_sources
from zsbench.importers.features import FeatureOptions
from zsbench.importers.io.cells import text_of, verdict_of
from zsbench.importers.io.names import find_name, match_ids, match_labels, quoted, unmatched
from zsbench.importers.io.table import TableFile
from zsbench.models.form import InputForm, in_form
from zsbench.models.inputs import Inputs
from zsbench.models.reading import read_instances

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_KINDS = ("id", "path", "text")


@dataclass(frozen=True)
class Shots:
    """Whether some examples have some labels."""

    where: str
    kind: str
    """Whether the examples are ids of the dataset, paths or texts."""
    answers: dict[tuple[str, str], int]
    """By example and label."""

    @classmethod
    def read(cls, given: "AnyPath | pd.DataFrame") -> Self:
        if isinstance(given, str | os.PathLike):
            file = expanded(given)
            table = TableFile(file, "label")
            where, folder, columns = str(file), file.parent, table.read(table.columns).texts
        elif hasattr(given, "columns"):
            where, folder = "the frame of shots", Path()
            columns = {str(name): list(map(text_of, cells)) for name, cells in given.items()}
        else:
            raise InputError("shots are a table's file or a pandas frame")
        key, label = find_name(columns, *_KINDS), find_name(columns, "label")
        if not (key and label):
            raise InputError(
                f"{where} needs the column `label`, and one of `id`, `path` and `text`: it has "
                f"{quoted(columns)}"
            )
        present = find_name(columns, "present")
        if unused := [name for name in columns if name not in (key, label, present)]:
            log.warning("%s: these columns are not used: %s", where, quoted(unused))
        marks = columns[present] if present else ["yes"] * len(columns[key])

        answers: dict[tuple[str, str], int] = {}
        spellings: dict[str, str] = {}
        for row, (example, name, mark) in enumerate(
            zip(columns[key], columns[label], marks, strict=True), 1
        ):
            if not (example and name):
                raise InputError(f"{where}: row {row} has no {label if example else key}")
            if (answer := verdict_of(mark)) not in (PRESENT, ABSENT):
                raise InputError(f"{where}: `{present}` is yes or no, but row {row} has {mark!r}")
            if key.casefold() == "path":
                example = os.path.normpath(folder / expanded(example))
            cell = example, spellings.setdefault(folded(name), name)
            if answers.setdefault(cell, answer) != answer:
                raise InputError(f"{where} says both yes and no to {name!r} for {example!r}")
        if not answers:
            raise InputError(f"{where} has no row")
        return cls(where, key.casefold(), answers)

    @property
    def examples(self) -> list[str]:
        return list(dict.fromkeys(example for example, _ in self.answers))

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for _, label in self.answers))

    def in_split(self, dataset: Dataset, split: Split) -> Split:
        """Only the annotated labels stay seen, and every example is a training row."""
        known = np.append(split.train, split.val)
        seen = dataset.sparse_targets.take(known).count(PRESENT, axis=0) > 0
        places = match_labels(self.labels, dataset.labels).values()
        if annotated := [dataset.labels[place] for place in places if seen[place]]:
            raise InputError(
                f"{self.where} has shots of {quoted(annotated)}, which the dataset annotates "
                "already. Shots are for other labels: add these examples to the dataset instead"
            )
        rows = self._rows(dataset.instances) if self.kind == "id" else known[:0]
        train = np.union1d(split.train, rows)
        val, test = np.setdiff1d(split.val, rows), np.setdiff1d(split.test, rows)
        return replace(split, train=train, val=val, test=test, seen=seen)

    def in_task(self, task: Task, dataset: Dataset, form: InputForm, reads: ViewsRead) -> Task:
        """The task must be that of `in_split`, and have the shots' labels."""
        if self.kind == "id":
            places = {name: place for place, name in enumerate(task.train.ids.tolist())}
            rows = [places[name] for name in dataset.ids[self._rows(dataset.instances)].tolist()]
        else:
            rows = list(range(len(task.train), len(task.train) + len(self.examples)))
            task = self._with_examples(task, form, reads)
        row_of = dict(zip(self.examples, rows, strict=True))
        found = match_labels(self.labels, task.labels.names)
        column_of = {label: found[place] for place, label in enumerate(self.labels)}
        cells = [(row_of[e], column_of[label], own) for (e, label), own in self.answers.items()]
        own_rows, columns, values = np.array(cells).T
        shape = len(task.train), len(task.labels)
        return task.replace(shots=SparseTargets.of_cells(own_rows, columns, values, shape, IGNORED))

    def _rows(self, instances: Instances) -> Array:
        examples, ids = self.examples, instances.ids.tolist()
        places = match_ids(examples, ids)
        if lacking := unmatched(examples, ids, places)[0]:
            raise InputError(
                f"{self.where} has ids that the dataset lacks: {quoted(lacking)}. For examples "
                "from outside it, name the column `path` or `text`"
            )
        return np.array([places[place] for place in range(len(examples))])

    def _with_examples(self, task: Task, form: InputForm, reads: ViewsRead) -> Task:
        """They become the last training rows, of which no seen label is known."""
        if self.kind == "text":
            inputs = Inputs(texts=self.examples, features=FeatureOptions())
        else:
            paths = list(map(Path, self.examples))
            if lacking := [str(path) for path in paths if not os.path.isfile(path)]:  # noqa: PTH113
                raise InputError(f"{self.where} names what is no file: {quoted(lacking)}")
            inputs = Inputs(paths=paths, features=FeatureOptions(), one_each=True)
        with read_instances(inputs, form) as (found, _):
            if len(found) != len(self.examples):
                raise InputError(f"each {self.kind} in {self.where} must be one instance")
            train = _followed_by(task.train, in_form(found, form, reads))
        unknown = np.full((len(found), task.sparse_train.width), IGNORED, np.int8)
        targets = [task.sparse_train, SparseTargets.of_dense(unknown, task.sparse_train.unlisted)]
        return task.replace(train=train, sparse_train=SparseTargets.stacked(targets))


def _followed_by(train: Instances, new: Instances) -> Instances:
    """The new instances are copied, since their file does not last."""
    if lacking := [name for name in train.views if name not in new.views]:
        raise InputError(f"the method reads views that the shots lack: {quoted(lacking)}")
    copied = Instances(Stacked([new])[np.arange(len(new))], lengths=new.lengths)
    ids = [f"shot/{name}" for name in new.ids]
    return Instances(
        Stacked([train, copied]),
        np.append(train.ids, ids),
        np.append(train.lengths, new.lengths),
        None if train.groups is None else np.append(train.groups, ids),
        space=train.space,
        axis=train.axis,
        grid=train.grid,
        views={name: _followed_by(view, new.views[name]) for name, view in train.views.items()},
        sources=stacked_sources(train, new),
    ).detached()
