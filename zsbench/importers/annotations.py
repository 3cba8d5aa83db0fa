"""Which instance has which label, and the three forms of table that say so."""

import ast
import dataclasses
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from zsbench._utils.errors import InputError, unknown
from zsbench.core.arrays import ABSENT, IGNORED, PRESENT, Array
from zsbench.core.label_words import folded
from zsbench.core.targets import SparseTargets
from zsbench.importers.readers.names import check_unique, natural, quoted
from zsbench.importers.readers.table import TableFile

log = logging.getLogger(__name__)

MinusOne = Literal["absent", "ignored"]

PART_COLUMNS = ("partition", "split")
_PARTS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_MARKS = {"0", "1", "-1", "+1", "0.0", "1.0", "-1.0"}


@dataclass(frozen=True, eq=False)
class Annotations:
    ids: list[str]
    labels: list[str]
    targets: SparseTargets
    partition: list[str] | None = None
    groups: list[str] | None = None
    has_columns: bool = True
    """Whether the source lists the labels in an order, or only mentions those that are present."""
    published_unseen: list[str] | None = None

    @classmethod
    def of_sets(
        cls,
        present: Mapping[str, Iterable[str]],
        labels: Sequence[str],
        partition: list[str] | None = None,
        groups: list[str] | None = None,
    ) -> Self:
        columns = {label: column for column, label in enumerate(labels)}
        rows, places = [], []
        for row, (instance, names) in enumerate(present.items()):
            for name in names:
                if name not in columns:
                    raise InputError(f"instance {instance}: {unknown('label', name, labels)}")
                rows.append(row)
                places.append(columns[name])
        targets = SparseTargets.of_cells(rows, places, PRESENT, (len(present), len(labels)))
        return cls(list(present), list(labels), targets, partition, groups)

    def take_rows(self, rows: Sequence[int]) -> Self:
        return dataclasses.replace(
            self,
            ids=[self.ids[row] for row in rows],
            targets=self.targets.take(list(rows)),
            partition=self.partition and [self.partition[row] for row in rows],
            groups=self.groups and [self.groups[row] for row in rows],
        )

    def take_labels(self, columns: Sequence[int]) -> Self:
        labels = [self.labels[column] for column in columns]
        kept = set(labels)
        unseen = [name for name in self.published_unseen or () if name in kept] or None
        targets = self.targets.take(columns=list(columns))
        return dataclasses.replace(self, labels=labels, targets=targets, published_unseen=unseen)


def read_annotations(
    path: Path, separator: str | None = None, minus_one: MinusOne | None = None
) -> Annotations:
    """A table with a column for each label, a column that lists them, or a row for each pair."""
    table = TableFile(path, "id")
    key = table.require("id")
    part, group = table.find("partition"), table.find("group")
    split = table.find("split")
    if not part and split and {cell.lower() for cell in table.sample(split)} <= set(_PARTS):
        part = split
    listing = table.find("labels", "label")
    _check_not_labels(table, listing, group, key, part)
    if listing:
        return _from_lists(table, key, listing, part, group, separator)
    labels = table.numeric_columns(key, part, group)
    texts: dict[str, list[str]] = defaultdict(list)
    blocks = []
    for rows in table.blocks(numbers=labels, dtype=np.float32, filled=[key, part, group]):
        blocks.append(_marks(rows.numbers, rows.texts[key], labels, path))
        for column, cells in rows.texts.items():
            texts[column] += cells
    check_unique(texts[key], "ids", path)
    return Annotations(
        texts[key],
        labels,
        _targets_of(SparseTargets.stacked(blocks), path, minus_one),
        _parts(texts[part], path) if part else None,
        texts[group] if group else None,
    )


def _marks(marks: Array, ids: Sequence[str], labels: Sequence[str], where: Path) -> SparseTargets:
    if len(strays := np.argwhere((marks != 1) & (marks != 0) & (marks != -1))):
        row, column = strays[0]
        raise InputError(
            f"{where}: id {ids[row]!r} has {marks[row, column]:g} under {labels[column]!r}. A "
            "label's column holds 1 (present), 0 (absent) or -1; remove a column that is no label"
        )
    return SparseTargets.of_dense(marks.astype(np.int8))


def _targets_of(marks: SparseTargets, where: Path, minus_one: MinusOne | None) -> SparseTargets:
    """Targets from 1, 0 and -1, where -1 means absent to some and ignored to others."""
    zeros, minus_ones = marks.count(0), marks.count(-1)
    if minus_one is None and 0 < zeros <= minus_ones:
        raise InputError(
            f"{where} has -1 in {minus_ones:,} cells and 0 in {zeros:,}, so -1 may mean absent. "
            "Use --minus-one absent (0 is then ignored, as in VOC) or --minus-one ignored"
        )
    if minus_one == "absent" or (minus_one is None and not zeros):
        return marks.replaced({-1: ABSENT, 0: IGNORED})
    return marks


def _check_not_labels(
    table: TableFile, listing: str | None, group: str | None, *others: str | None
) -> None:
    """A label may be called `group` or `label`, and must not be taken for that column."""
    for column in filter(None, [listing or group]):
        rest = [c for c in table.columns if c not in (column, *others)]
        if table.sample(column) <= _MARKS and any(table.sample(c) <= _MARKS for c in rest):
            raise InputError(
                f"{table.path}: column {column!r} holds only 0 and 1, as a label's would, but "
                "that name has a meaning of its own. Rename the label, or write its values as words"
            )


def _from_lists(
    table: TableFile,
    key: str,
    listing: str,
    part: str | None,
    group: str | None,
    separator: str | None,
) -> Annotations:
    path = table.path
    texts = table.read([listing], filled=[key, part, group]).texts
    ids, cells = texts[key], texts[listing]
    mark = separator or _separator(cells, listing, path)
    lists = [_listed(cell, mark, path) for cell in cells]
    spelling = _spellings(Counter(name for names in lists for name in names), path)
    if not spelling:
        raise InputError(f"{path} names no label under {listing!r}")
    _check_no_verdicts(table, key, listing, part, group)
    present: dict[str, list[str]] = {}
    for instance, names in zip(ids, lists, strict=True):
        present.setdefault(instance, []).extend(spelling[name] for name in names)
    annotations = Annotations.of_sets(
        present,
        sorted(set(spelling.values()), key=natural),
        _one_each(ids, _parts(texts[part], path), part, path) if part else None,
        _one_each(ids, texts[group], group, path) if group else None,
    )
    return dataclasses.replace(annotations, has_columns=False)


def _check_no_verdicts(table: TableFile, *used: str | None) -> None:
    """Some tables also list absent pairs, and tell them apart in a further column."""
    for column in table.columns:
        verdict = column.casefold() in ("value", "present", "target", "confidence")
        if verdict and column not in used and table.sample(column) & {"0", "0.0", "-1"}:
            raise InputError(
                f"{table.path}: every row counts as a present label, but column {column!r} seems "
                "to mark some as absent. Remove those rows, or the column"
            )


def _separator(cells: list[str], column: str, path: Path) -> str:
    plain = [cell for cell in cells if not cell.startswith("[")]
    several = column.casefold() == "labels"
    for mark in ";|," if several else ";|":
        if any(mark in cell for cell in plain):
            return mark
    alone = set(plain)
    if joined := next((c for c in plain if "," in c and alone >= set(re.split(", *", c))), None):
        raise InputError(
            f"{path}: {joined!r} may be one label or several. Use --separator , if commas separate "
            "labels, or --separator ';' if they do not"
        )
    if several and (spaced := next((cell for cell in plain if " " in cell), None)):
        raise InputError(
            f"{path}: {spaced!r} may be one label or several. Use --separator ' ' if spaces "
            "separate labels, or name the column `label` if each cell holds one"
        )
    return ";"


def _listed(cell: str, separator: str, path: Path) -> list[str]:
    names: Iterable[object] = cell.split(separator)
    if cell.startswith("[") and cell.endswith("]"):  # A list that pandas or JSON wrote.
        try:
            names = ast.literal_eval(cell.replace("' '", "', '"))
        except (ValueError, SyntaxError):
            raise InputError(f"{path}: write {cell!r} without brackets, as a;b") from None
    return [text for name in names if (text := str(name).strip())]


def _spellings(counts: Counter[str], path: Path) -> dict[str, str]:
    """Each name's commonest spelling, so that `Cat` and `cat` are one label."""
    usual = {folded(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    spelling = {name: usual[folded(name)] for name in counts}
    if others := sorted(name for name in counts if spelling[name] != name):
        log.warning("%s: read as other spellings of a label: %s", path, quoted(others))
    return spelling


def _one_each(ids: list[str], values: list[str], column: str, path: Path) -> list[str]:
    first: dict[str, str] = {}
    for instance, value in zip(ids, values, strict=True):
        if first.setdefault(instance, value) != value:
            raise InputError(
                f"{path}: id {instance!r} has both {first[instance]!r} and {value!r} as {column}"
            )
    return list(first.values())


def _parts(cells: list[str], path: Path) -> list[str]:
    if strays := [cell for cell in cells if cell.lower() not in _PARTS]:
        raise InputError(f"{path}: {unknown('partition', strays[0], ['train', 'val', 'test'])}")
    return [_PARTS[cell.lower()] for cell in cells]
