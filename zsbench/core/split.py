"""A split, the randomness from which it is drawn, and the interface of the protocols."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress
from typing import Any, Literal

import numpy as np

from zsbench._utils.errors import InputError, plugin_code, some
from zsbench._utils.hashing import derive_seed, digest
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array, read_only
from zsbench.core.cells import CellShare, among, by_name, cell_set, first_positives, ignoring
from zsbench.core.dataset import Dataset
from zsbench.core.targets import SparseTargets

RowRule = Literal["all", "labelled", "clean"]


@dataclass(frozen=True)
class Draw:
    """All the chance in one trial. Each `purpose` is a separate stream.

    Orders come from hashing names, so they depend on no library's random stream and stay the same
    from release to release.
    """

    seed: int
    trial: int

    def order(self, names: Iterable[str], purpose: str) -> Array:
        """A permutation of the names' positions, which depends on the names and not their order."""
        prefix = f"{self._key(purpose)}/"
        tickets = [hashlib.sha256(f"{prefix}{name}".encode()).digest() for name in names]
        return np.array(sorted(range(len(tickets)), key=tickets.__getitem__), np.intp)

    def rng(self, purpose: str) -> np.random.Generator:
        """A generator that depends on the seed, the trial and the purpose, which is any word."""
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
        return rows[np.argsort(order)[members] < taken]

    def share(self, share: float, purpose: str) -> CellShare | None:
        """For `Split.annotated`: each cell has this chance, and a larger share holds a smaller."""
        return None if share == 1 else CellShare(share, self._key(purpose))

    def positives(
        self, dataset: Dataset, rows: Array, labels: Array, count: int, purpose: str
    ) -> Array:
        """For `Split.revealed`: `count` of `rows` that have each of `labels`, or all that do.

        Both are positions or masks. The cells of a larger count hold those of a smaller.
        """
        rows, labels = np.arange(len(dataset))[rows], np.arange(len(dataset.labels))[labels]
        targets = dataset.sparse_targets.take(rows, labels)
        names = [dataset.labels[label] for label in labels]
        found = first_positives(targets, dataset.ids[rows], names, count, self._key(purpose))
        return np.array([rows[found[0]], labels[found[1]]])

    def _key(self, purpose: str) -> str:
        return f"{self.seed}/{self.trial}/{purpose}"


def method_seed(draw: Draw, reseed: int = 0) -> int:
    """The seed of a trial's methods. A `reseed` above 0 gives another one on the same split."""
    return derive_seed(draw.seed, draw.trial, f"method{reseed or ''}")


@dataclass(frozen=True, eq=False)
class Split:
    """Three sets of a dataset's rows, each given as positions or as a mask, and the seen labels.

    `row_rule` records which rows were fit to train on, so that tuning can hold labels out in
    the same way. `left_out` is a mask of the labels that take no part at all, seen or unseen.
    With `twins_together`, tuning holds out a label's plurals and other spellings along with it.

    `hidden` and `revealed` are cells, each given as a boolean (instances, labels) mask, a SciPy
    matrix, or a pair of rows and columns. Test rows are always judged on all their cells.
    """

    train: Array
    val: Array
    test: Array
    seen: Array
    row_rule: RowRule = "all"
    left_out: Array | None = None
    twins_together: bool = False
    _: KW_ONLY
    revealed: Any = None
    """Cells of unseen labels in training rows, which a method gets as `task.shots`."""
    hidden: Any = None
    """Cells of seen labels, which training, validation and tuning get as ignored."""
    annotated: CellShare | None = None
    """From `Draw.share`. The seen labels' cells outside it are hidden too."""

    def __post_init__(self) -> None:
        for part in ("train", "val", "test"):
            rows = np.asarray(getattr(self, part))
            rows = np.flatnonzero(rows) if rows.dtype == bool else np.sort(rows)
            object.__setattr__(self, part, read_only(rows, np.int64))
        object.__setattr__(self, "seen", read_only(self.seen))
        if self.left_out is not None:
            left_out = read_only(self.left_out)
            object.__setattr__(self, "left_out", left_out if left_out.any() else None)
        for kind in ("revealed", "hidden"):
            if (given := getattr(self, kind)) is not None:
                cells = cell_set(given)
                if self.left_out is not None:
                    cells = read_only(cells[:, ~np.isin(cells[1], np.flatnonzero(self.left_out))])
                object.__setattr__(self, kind, cells if cells.size else None)

    @property
    def unseen(self) -> Array:
        return ~self.seen if self.left_out is None else ~(self.seen | self.left_out)

    @property
    def hides_cells(self) -> bool:
        return self.hidden is not None or self.annotated is not None

    def fingerprint(self) -> str:
        extra: list[Any] = [] if self.left_out is None else [self.left_out]
        if self.hides_cells or self.revealed is not None:
            extra += [self.revealed, self.hidden, self.annotated and vars(self.annotated)]
        return digest(self.train, self.val, self.test, self.seen, *extra)

    def known(self, dataset: Dataset, rows: Array, labels: Array | None = None) -> SparseTargets:
        """The targets of some rising rows and a mask of labels, with the hidden cells ignored."""
        return self._hide(dataset.sparse_targets.take(rows), dataset, rows, labels)

    def known_positives(self, dataset: Dataset, rows: Array, labels: Array) -> SparseTargets:
        """As `known`, to count and choose by. If cells are hidden, all but positives are absent."""
        targets = dataset.sparse_targets.take(rows)
        if not self.hides_cells:
            return targets.take(columns=labels)
        positives = self._hide(targets.replaced({ABSENT: IGNORED}), dataset, rows, labels)
        return positives.replaced({IGNORED: ABSENT})

    def _hide(
        self, targets: SparseTargets, dataset: Dataset, rows: Array, labels: Array | None
    ) -> SparseTargets:
        if self.hidden is not None:
            targets = ignoring(targets, among(self.hidden, rows))
        targets = targets.take(columns=labels)
        if self.annotated is None:
            return targets
        names = dataset.labels if labels is None else compress(dataset.labels, labels)
        return self.annotated.of(targets, dataset.ids[rows], names)

    def cells_by_name(self, dataset: Dataset) -> dict[str, Any]:
        """Those of its three fields of cells that it has, as a split file holds them."""
        named = {
            "revealed": by_name(self.revealed, dataset.ids, dataset.labels),
            "hidden": by_name(self.hidden, dataset.ids, dataset.labels),
            "annotated": self.annotated and vars(self.annotated),
        }
        return {kind: cells for kind, cells in named.items() if cells}


def cells_digest(named: dict[str, Any]) -> str:
    """Of cells by name, in any order. It is empty if there are none."""
    ordered = {
        kind: cells if kind == "annotated" else {k: sorted(set(v)) for k, v in cells.items() if v}
        for kind, cells in named.items()
    }
    ordered = {kind: cells for kind, cells in ordered.items() if cells}
    return digest(ordered) if ordered else ""


def without_left_out(dataset: Dataset, split: Split) -> tuple[Dataset, Split]:
    """The dataset and the split over the labels that take part."""
    if split.left_out is None:
        return dataset, split
    kept = ~split.left_out
    columns = np.cumsum(kept) - 1
    revealed, hidden = (
        None if cells is None else (cells[0], columns[cells[1]])
        for cells in (split.revealed, split.hidden)
    )
    split = replace(split, seen=split.seen[kept], left_out=None, revealed=revealed, hidden=hidden)
    return dataset.with_labels(kept), split


class Protocol(ABC):
    """A dataclass whose fields are its parameters."""

    @abstractmethod
    def split(self, dataset: Dataset, draw: Draw) -> Split:
        """One trial's split. Raise `InputError` if the dataset does not allow one."""


def rows_by_rule(
    rule: RowRule, targets: SparseTargets, seen: Array, left_out: Array | None = None
) -> Array:
    """A mask of the rows that may be trained on. An ignored cell may hide an unseen label."""
    if rule == "labelled":
        return targets.take(columns=seen).count(PRESENT, axis=1) > 0
    if rule == "clean":
        unseen = ~seen if left_out is None else ~(seen | left_out)
        return targets.take(columns=unseen).count(ABSENT, axis=1) == unseen.sum()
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
        _check_cells(split, dataset)
        if not split.known_positives(dataset, split.train, split.seen).count(PRESENT):
            what = "a seen label that is not hidden" if split.hides_cells else "a seen label"
            raise InputError(f"no training instance has {what}, so nothing can be learnt")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return split


def _check_form(split: Split, dataset: Dataset) -> None:
    if not isinstance(split, Split):
        raise TypeError(f"split() must return a zsbench.Split, not {type(split).__name__}")
    if split.seen.dtype != bool or split.seen.shape != (len(dataset.labels),):
        raise ValueError("`seen` must be a boolean mask over all labels")
    if (left_out := split.left_out) is not None and (
        left_out.dtype != bool or left_out.shape != split.seen.shape or any(left_out & split.seen)
    ):
        raise ValueError(
            "`left_out` must be a boolean mask over all labels, with none that is seen"
        )
    rows = np.concatenate([split.train, split.val, split.test])
    if len(rows) and (rows.min() < 0 or rows.max() >= len(dataset)):
        raise ValueError("a row is outside the dataset")
    if np.bincount(rows).max(initial=0) > 1:
        raise ValueError("a row is used twice: train, val and test must not overlap")
    for kind in ("revealed", "hidden"):
        cells = getattr(split, kind)
        if cells is not None and np.any((cells.T < 0) | (dataset.sparse_targets.shape <= cells.T)):
            raise ValueError(f"a cell of `{kind}` is outside the dataset")
    if not isinstance(split.annotated, CellShare | None):
        raise TypeError("`annotated` must come from `draw.share(share, purpose)`")


def _check_cells(split: Split, dataset: Dataset) -> None:
    labels = np.array(dataset.labels)
    if split.revealed is not None:
        rows, columns = split.revealed
        if strays := dataset.ids[np.setdiff1d(rows, split.train)].tolist():
            raise InputError(f"only training rows can have revealed cells, unlike {some(strays)}")
        if strays := labels[np.unique(columns[split.seen[columns]])].tolist():
            raise InputError(f"only unseen labels can have revealed cells, unlike {some(strays)}")
        if split.hidden is not None:
            places = (np.dot([len(labels), 1], own) for own in (split.revealed, split.hidden))
            if strays := labels[np.unique(columns[np.isin(*places)])].tolist():
                raise InputError(f"cells of {some(strays)} are both hidden and revealed")
    if split.annotated is not None:
        shape = len(split.train) + len(split.val), int(split.seen.sum())
        split.annotated.check_size(dataset.sparse_targets, *shape)
