"""A split, and the interface of the protocols that draw one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from zsbench._utils.hashing import digest
from zsbench.core.arrays import ABSENT, PRESENT, Array, read_only
from zsbench.core.dataset import Dataset
from zsbench.core.draw import Draw
from zsbench.core.errors import InputError, plugin_code

RowRule = Literal["all", "labelled", "clean"]


@dataclass(frozen=True, eq=False)
class Split:
    """Three sets of a dataset's rows, each given as positions or as a mask, and the seen labels.

    `row_rule` records which rows were fit to train on, so that tuning can hold labels out in
    the same way.
    """

    train: Array
    val: Array
    test: Array
    seen: Array
    row_rule: RowRule = "all"

    def __post_init__(self) -> None:
        for part in ("train", "val", "test"):
            rows = np.asarray(getattr(self, part))
            rows = np.flatnonzero(rows) if rows.dtype == bool else np.sort(rows)
            object.__setattr__(self, part, read_only(rows, np.int64))
        object.__setattr__(self, "seen", read_only(self.seen))

    def fingerprint(self) -> str:
        return digest(self.train, self.val, self.test, self.seen)


class Protocol(ABC):
    """A dataclass whose fields are its parameters."""

    @abstractmethod
    def split(self, dataset: Dataset, draw: Draw) -> Split:
        """One trial's split. Raise `InputError` if the dataset does not allow one."""


def rows_by_rule(rule: RowRule, targets: Array, seen: Array) -> Array:
    """A mask of the rows that may be trained on. An ignored cell may hide an unseen label."""
    if rule == "labelled":
        return (targets[:, seen] == PRESENT).any(axis=1)
    if rule == "clean":
        return np.all(targets[:, ~seen] == ABSENT, axis=1)
    return np.ones(len(targets), bool)


def draw_split(protocol: Protocol, name: str, dataset: Dataset, draw: Draw) -> Split:
    """A protocol's split, once it is known to be fair and usable."""
    where = f"{name} on {dataset.name or 'the dataset'}, trial {draw.trial}"
    try:
        with plugin_code(f"protocol {where} failed"):
            split = protocol.split(dataset, draw)
            _check_form(split, dataset)
        if not split.seen.any():
            raise InputError("no label is seen")
        if len(split.train) == 0:
            raise InputError("no instance is left to train on: hold out fewer labels or rows")
        if len(split.test) == 0:
            raise InputError("no instance is left to test on")
        if not (dataset.targets[np.ix_(split.train, split.seen)] == PRESENT).any():
            raise InputError("no training instance has a seen label, so nothing can be learnt")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return split


def _check_form(split: Split, dataset: Dataset) -> None:
    if not isinstance(split, Split):
        raise TypeError(f"split() must return a zsbench.Split, not {type(split).__name__}")
    if split.seen.dtype != bool or split.seen.shape != (len(dataset.labels),):
        raise ValueError("`seen` must be a boolean mask over all labels")
    rows = np.concatenate([split.train, split.val, split.test])
    if len(rows) and (rows.min() < 0 or rows.max() >= len(dataset)):
        raise ValueError("a row is outside the dataset")
    if len(np.unique(rows)) < len(rows):
        raise ValueError("a row is used twice: train, val and test must not overlap")
