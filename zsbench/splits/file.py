"""Splits as JSON files of ids and label names, which other programs can read and zsbench rerun."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_serializer, model_validator

from zsbench._utils.errors import InputError, some
from zsbench._utils.formats import read_json, write_json
from zsbench.core.arrays import Array
from zsbench.core.cells import CellShare
from zsbench.core.dataset import Dataset
from zsbench.core.split import Draw, Protocol, RowRule, Split, without_left_out

_PATTERN = "split-*.json"
_CELLS = ("revealed", "hidden", "annotated")


class SplitRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # Ids are often whole numbers.

    format: str = "zsbench-split"
    version: int = 2
    """A split without cells is written as version 1, which every release reads."""
    dataset: str = ""
    protocol: str = ""
    seed: int = 0
    trial: int = 0
    dev: bool = False
    row_rule: RowRule = "all"
    twins_together: bool = False
    labels: list[str] = []
    """In the dataset's order, which is that of the columns of a bare matrix of scores."""
    unseen: list[str]
    left_out: list[str] = []
    train: list[str]
    val: list[str] = []
    test: list[str]
    revealed: dict[str, list[str]] = {}
    hidden: dict[str, list[str]] = {}
    """Both give each label's ids."""
    annotated: CellShare | None = None

    @property
    def cells(self) -> dict[str, Any]:
        """As `Split.cells_by_name`."""
        return self.model_dump(include=set(_CELLS))

    @model_validator(mode="after")
    def _check_version(self) -> Self:
        if self.version < 2 and self.cells:
            raise ValueError(
                f"`{next(iter(self.cells))}` needs version 2, or earlier releases would skip it"
            )
        return self

    @model_serializer(mode="wrap")
    def _without_empty_cells(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value or key not in _CELLS}


def split_path(folder: Path, trial: int) -> Path:
    return folder / f"split-{trial}.json"


def saved_splits(folder: Path) -> dict[Path, SplitRecord]:
    """The split files in a folder and below it."""
    return {path: read_json(path, SplitRecord) for path in sorted(folder.rglob(_PATTERN))}


def record_of(split: Split, dataset: Dataset, draw: Draw, protocol: str, dev: bool) -> SplitRecord:
    everything = dataset.labels
    dataset, split = without_left_out(dataset, split)
    cells = split.cells_by_name(dataset)
    return SplitRecord(
        version=2 if cells else 1,
        dataset=dataset.name,
        protocol=protocol,
        seed=draw.seed,
        trial=draw.trial,
        dev=dev,
        row_rule=split.row_rule,
        twins_together=split.twins_together,
        labels=list(dataset.labels),
        unseen=sorted(np.array(dataset.labels)[~split.seen].tolist()),
        left_out=sorted(set(everything) - set(dataset.labels)),
        train=dataset.ids[split.train].tolist(),
        val=dataset.ids[split.val].tolist(),
        test=dataset.ids[split.test].tolist(),
        **cells,
    )


def write_splits(records: list[SplitRecord], folder: Path, force: bool) -> list[Path]:
    """Make a folder hold exactly these trials. Other splits are kept, unless forced out."""
    wanted = {split_path(folder, record.trial): record for record in records}
    others = [
        path
        for path in sorted(folder.glob(_PATTERN))
        if force or path not in wanted or read_json(path, SplitRecord) != wanted[path]
    ]
    if others and not force:
        raise InputError(f"{others[0]} holds another split: choose a new folder, or use --force")
    for path, record in wanted.items():
        write_json(path, record)
    for path in set(others) - set(wanted):
        path.unlink()
    return list(wanted)


@dataclass
class SavedSplits(Protocol):
    """A folder with a split file for each trial, or one file that all trials use."""

    path: Path

    @staticmethod
    def holds(path: Path) -> bool:
        # os.path, unlike Path, accepts a spec that is too long to be a file name.
        return os.path.isfile(path) or os.path.isfile(split_path(path, 0))  # noqa: PTH113

    def trials(self) -> int:
        return 1 if self.path.is_file() else len(list(self.path.glob(_PATTERN)))

    def split(self, dataset: Dataset, draw: Draw) -> Split:
        path = self.path if self.path.is_file() else split_path(self.path, draw.trial)
        if not path.exists():
            raise InputError(f"there is no {path}: the folder holds {self.trials()} trials")
        record = read_json(path, SplitRecord)
        uses = Counter(record.train + record.val + record.test)
        if repeated := [name for name, count in uses.items() if count > 1]:
            raise InputError(f"{path} lists these ids more than once: {some(repeated)}")
        labels = np.array(dataset.labels)
        unseen, left_out = (
            _mask(own, labels, path, "labels") for own in (record.unseen, record.left_out)
        )
        if both := labels[unseen & left_out].tolist():
            raise InputError(f"{path} has these labels as both unseen and left out: {some(both)}")
        return Split(
            _mask(record.train, dataset.ids, path, "ids"),
            _mask(record.val, dataset.ids, path, "ids"),
            _mask(record.test, dataset.ids, path, "ids"),
            ~(unseen | left_out),
            record.row_rule,
            left_out,
            record.twins_together,
            revealed=_cells(record.revealed, dataset, path),
            hidden=_cells(record.hidden, dataset, path),
            annotated=record.annotated,
        )


def _cells(named: dict[str, list[str]], dataset: Dataset, path: Path) -> tuple[Array, Array] | None:
    if not named:
        return None
    ids = [name for own in named.values() for name in own]
    columns = _places(list(named), np.array(dataset.labels), path, "labels")
    return _places(ids, dataset.ids, path, "ids"), columns.repeat(list(map(len, named.values())))


def _places(wanted: list[str], available: Array, path: Path, what: str) -> Array:
    places = {name: place for place, name in enumerate(available.tolist())}
    if missing := sorted(set(wanted) - places.keys()):
        raise InputError(f"{path} has {what} that the dataset lacks: {some(missing)}")
    return np.array([places[name] for name in wanted], np.intp)


def _mask(wanted: list[str], available: Array, path: Path, what: str) -> Array:
    return np.bincount(_places(wanted, available, path, what), minlength=len(available)) > 0
