"""Scores that another program made, and the true labels to which they are joined."""

import dataclasses
import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zsbench._utils.errors import InputError, unknown
from zsbench.core.arrays import ABSENT, IGNORED, Array, real_array
from zsbench.core.split import Draw, cells_digest, method_seed
from zsbench.core.targets import SparseTargets, checked_targets
from zsbench.core.task import Task
from zsbench.importers.annotations import Annotations
from zsbench.importers.exports.reading import read_export, read_labels
from zsbench.importers.io.arrays import open_arrays
from zsbench.importers.io.cells import (
    LISTS,
    VECTOR,
    is_list,
    is_number,
    names_in,
    parsed_list,
    text_of,
)
from zsbench.importers.io.files import parsing_once, suffix
from zsbench.importers.io.names import (
    check_not_rewritten,
    check_unique,
    match_ids,
    match_labels,
    quoted,
    unmatched,
)
from zsbench.importers.io.table import SAVED_INDEX, TableFile, id_column
from zsbench.importers.labels.columns import TableOptions
from zsbench.importers.sources.tables import holds_codes
from zsbench.registry.resolve import choose, load_source
from zsbench.splits.file import SplitRecord, saved_splits

log = logging.getLogger(__name__)

_LABELS = ("labels", "label", "classes", "class", "tags", "tag", "predictions", "ranking")
_SCORES = (
    *("scores", "score", "probabilities", "probability", "probs", "prob"),
    *("confidences", "confidence", "logits", "logit", "value"),
)

Pair = tuple[str, str, float]


@dataclass(frozen=True, eq=False)
class Scores:
    """A matrix of scores, with names if its file has them."""

    path: Path
    values: Array
    ids: list[str] | None = None
    labels: list[str] | None = None
    floor: float | None = None
    """The score of a label that the file leaves out, if it lists only each id's best labels."""

    @classmethod
    def read(cls, path: Path, id_column: str | None = None) -> "Scores":
        if suffix(path) == ".npy":
            return cls(path, _read_matrix(path))
        return _of_table(path, id_column)

    def named(self, ids: Sequence[str], labels: Sequence[str]) -> "Scores":
        """With these names, if it has none of its own."""
        if self.ids is not None:
            return self
        if self.values.shape != (len(ids), len(labels)):
            raise InputError(
                f"{self.path} has shape {self.values.shape}, but there are {len(ids):,} instances "
                f"and {len(labels):,} labels"
            )
        return Scores(self.path, self.values, list(ids), list(labels))

    def joined(
        self,
        ids: Sequence[str],
        labels: Sequence[str],
        needed: Array | None = None,
        other_ids: bool = False,
    ) -> Array:
        """The (ids, labels) matrix. A label outside the mask `needed` may be absent, and is 0."""
        if self.ids is None or self.labels is None:
            return self.named(ids, labels).values
        rows, columns = match_ids(ids, self.ids), match_labels(labels, self.labels)
        lacking, spare = unmatched(ids, self.ids, rows)
        check_not_rewritten(lacking, spare)
        self._report("ids", lacking, spare if lacking or not other_ids else [])
        lacking, spare = unmatched(labels, self.labels, columns)
        optional = set() if needed is None else set(np.array(labels)[~needed])
        if self.floor is not None and not spare:  # Beside a spare name, it may be misspelt.
            optional = set(lacking)
        self._report("labels", [name for name in lacking if name not in optional], spare)
        matrix = np.full(
            (len(ids), len(labels)), self.floor or 0, np.result_type(self.values, np.float32)
        )
        matrix[:, list(columns)] = self.values[np.ix_(list(rows.values()), list(columns.values()))]
        return matrix

    def _report(self, what: str, lacking: list[str], spare: list[str]) -> None:
        """A missing score is an error, since leaving out the hard cases would flatter a method."""
        if lacking:
            instead = f". It has {quoted(spare)} instead" if spare else ""
            raise InputError(
                f"{self.path} has no scores for {len(lacking):,} {what}: {quoted(lacking)}{instead}"
            )
        if spare:
            log.warning(
                "%s has scores for %d other %s, which are left out: %s",
                *(self.path, len(spare), what, quoted(spare)),
            )


def read_scores(
    path: str | os.PathLike[str],
    ids: Sequence[str],
    labels: Sequence[str],
    *,
    other_ids: bool = False,
) -> Array:
    """(ids, labels) scores: from a table, joined by name, or from a .npy file in that order.

    A warning names the table's other ids, unless `other_ids` says that they are expected.
    """
    return Scores.read(Path(path)).joined(ids, labels, other_ids=other_ids)


def _of_table(path: Path, named: str | None) -> Scores:
    table = TableFile(path, "id", named or "id")
    if named and table.has_unnamed_first:  # The name may be meant for the targets alone.
        named = table.find(named)
    key = id_column(table, named) or ""
    label, score = table.find(*_LABELS), table.find(*_SCORES)
    others = [column for column in table.columns if column != key]
    if not (label or score) and all(map(table.holds_text, others)):
        label = others[0] if len(others) == 1 and _holds_lists(table, others[0]) else None
    if score and _holds_lists(table, score):
        _account_for_rest(table, key, label, score)
        return _of_lists(table, key, label, score)
    if label and _holds_lists(table, label) and all(map(table.holds_text, others)):
        _account_for_rest(table, key, label, None)
        return _of_lists(table, key, None, label)
    if label and (value := score or table.find("rank")):
        rest = [c for c in others if c not in (label, value, table.find("rank"))]
        if _repeats(table, key) or (table.holds_text(label) and all(map(table.holds_text, rest))):
            _account_for_rest(table, key, label, score)
            return _of_rows(table, key, label, value, sign=1 if score else -1)
    # Beside a column for each label, these two are the best label and its score.
    best = [label, score] if label and score and table.holds_text(label) else []
    if best:
        log.warning("%s: left out the columns %s, which are no labels", path, quoted(best))
    labels = table.numeric_columns(key, *best)
    rows = table.read(numbers=labels, filled=[key])
    check_unique(rows.texts[key], "ids", path)
    return Scores(path, rows.numbers, rows.texts[key], labels)


def _account_for_rest(table: TableFile, key: str, label: str | None, score: str | None) -> None:
    """A mere order of labels must not stand in for scores under a name that is not known here."""
    used = (key, label, score, table.find("rank"))
    rest = [c for c in table.columns if c not in used and not SAVED_INDEX.fullmatch(c)]
    for column in () if score else rest:
        listed = (
            c == VECTOR or is_list(c) or re.search(r"\S[;|]\S", c) for c in table.sample(column)
        )
        if not table.holds_text(column) or any(listed):
            raise InputError(
                f"{table.path} may have its scores under {column!r}. If so, head that column "
                "`scores`, with the highest for the best label, and if not, remove it"
            )
    if rest:
        log.warning("%s: left out the columns %s", table.path, quoted(rest))


def _holds_lists(table: TableFile, column: str) -> bool:
    cells = table.sample(column)
    return any(c == VECTOR or is_list(c) or re.search("[;|]", c) for c in cells)


def _repeats(table: TableFile, key: str) -> bool:
    ids = table.read(filled=[key]).texts[key]
    return len(set(ids)) < len(ids)


def _of_rows(table: TableFile, key: str, label: str, value: str, sign: int) -> Scores:
    rows = table.read(numbers=[value], filled=[key, label])
    ids = rows.texts[key]
    counts = Counter(ids)
    most = max(counts.values())
    # Rows that were lost must not pass for labels that were ranked last.
    if short := [name for name, count in counts.items() if count < most]:
        raise InputError(
            f"{table.path} scores {most} labels for some ids, but fewer for {quoted(short)}"
        )
    pairs = list(zip(ids, rows.texts[label], sign * rows.numbers[:, 0], strict=True))
    return _matrix(table.path, list(counts), pairs)


def _of_lists(table: TableFile, key: str, label: str | None, column: str) -> Scores:
    """`column` has the scores of the labels under `label`, or else names its labels itself."""
    rows = table.read(filled=[key], stored=[label, column] if label else [column])
    ids = rows.texts[key]
    check_unique(ids, "ids", table.path)
    pairs: list[Pair] = []
    for row, (line, cell) in enumerate(zip(rows.lines, rows.stored[column], strict=True)):
        try:
            if label is None:
                own = _named_scores(cell)
            else:
                names, values = names_in(_items(rows.stored[label][row])), _items(cell)
                if len(names) != len(values):
                    raise ValueError(f"there are {len(values)} scores for {len(names)} labels")
                own = list(zip(names, values, strict=True))
            pairs += [(ids[row], text_of(name), float(value)) for name, value in own]
        except (TypeError, ValueError) as reason:
            raise table.error(line, column, f"cannot read the scores: {reason}") from None
    return _matrix(table.path, ids, pairs)


def _items(cell: Any) -> Any:
    if is_list(cell):
        return parsed_list(cell)
    return [item.strip() for item in re.split("[;|]", text_of(cell)) if item.strip()]


def _named_scores(cell: Any) -> list[tuple[Any, Any]]:
    """From a mapping, from records or pairs of a label and its score, or from a bare ranking."""
    items = _items(cell)
    if isinstance(items, dict):
        return list(items.items())
    first = next(iter(items), None)
    if isinstance(first, dict):
        return [(_entry(record, _LABELS), _entry(record, _SCORES)) for record in items]
    if isinstance(first, LISTS):
        return [(name, value) for name, value in items]
    names = [name for name in map(text_of, items) if name]
    if any("." in name and is_number(name) for name in names):
        raise ValueError("no column `labels` says which label each is for")
    return [(name, -rank) for rank, name in enumerate(names, 1)]


def _entry(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    if (key := next((key for key in keys if key in record), None)) is None:
        raise ValueError(f"a record has no `{keys[1]}`")
    return record[key]


def _matrix(path: Path, ids: list[str], pairs: list[Pair]) -> Scores:
    if not pairs:
        raise InputError(f"{path} scores no label")
    labels = sorted({label for _, label, _ in pairs})
    rows, columns = ({name: place for place, name in enumerate(own)} for own in (ids, labels))
    lowest = min(value for _, _, value in pairs)
    floor = 0 if lowest > 0 else 2 * lowest - 1
    values = np.full((len(ids), len(labels)), floor, np.float64)
    scored = np.zeros(values.shape, bool)
    for name, label, value in pairs:
        cell = rows[name], columns[label]
        if scored[cell]:
            raise InputError(f"{path} scores {label!r} twice for id {name!r}")
        values[cell], scored[cell] = value, True
    if scored.all():
        return Scores(path, values, ids, labels)
    log.warning("%s lists only some labels for an id. The others are tied below them", path)
    return Scores(path, values, ids, labels, floor)


def _read_matrix(path: Path) -> Array:
    with open_arrays(path) as arrays:
        matrix = real_array(arrays["features"][()], str(path))
    if matrix.ndim != 2:
        raise InputError(f"{path} must have shape (instances, labels), not {matrix.shape}")
    return matrix


def split_of_task(folder: str | os.PathLike[str], task: Task) -> tuple[Path, SplitRecord] | None:
    """The file, among those that `data split` wrote in or below a folder, with a task's split."""
    unseen = set(task.labels.take(~task.labels.seen).names)
    mine = [unseen, set(task.train.ids.tolist()), set(task.val.ids.tolist())]
    splits = saved_splits(Path(folder))
    if not splits:
        raise InputError(f"{folder} holds no split-0.json: write the splits with `data split`")
    same = [(p, r) for p, r in splits.items() if [set(r.unseen), set(r.train), set(r.val)] == mine]
    same = [(p, r) for p, r in same if cells_digest(r.cells) == task.cells_digest]
    # Trials can share a split, and then only the seed tells them apart.
    seeded = [(p, r) for p, r in same if method_seed(Draw(r.seed, r.trial)) == task.seed] or same
    if len(seeded) > 1:
        raise InputError(
            f"{seeded[0][0]} and {seeded[1][0]} both hold this split: run with the seed that "
            "wrote them, on a folder that has each trial once"
        )
    return next(iter(seeded), None)


@parsing_once()
def read_targets(targets: str, options: TableOptions, scores: Scores) -> Annotations:
    path = Path(targets).expanduser()
    if suffix(path) == ".h5" or not (path.suffix or path.is_file()):
        dataset = load_source(choose("dataset", targets))
        parts = None if dataset.partition is None else dataset.partition.tolist()
        groups = None if dataset.groups is None else dataset.groups.tolist()
        return Annotations(
            dataset.ids.tolist(), list(dataset.labels), dataset.sparse_targets, parts, groups
        )
    if suffix(path) == ".npy":
        truth = _named_like(scores, _checked(_read_matrix(path), path), path)
    else:
        options = dataclasses.replace(options, minus_one="ignored")
        truth = read_labels(path, read_export(path), options)
        _checked(truth.targets, path)
        if not truth.ids:
            raise InputError(f"{path} has no ids: save the targets as a table or as a .npy file")
    if truth.tool is None and truth.targets.count(IGNORED) > truth.targets.count(ABSENT):
        log.warning("%s has more -1 than 0. Here -1 means ignored, and 0 absent", path)
    return truth if truth.has_columns else _with_absent_labels(truth, scores)


def _checked(targets: Array | SparseTargets, path: Path) -> SparseTargets:
    try:
        return checked_targets(targets)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _named_like(scores: Scores, matrix: SparseTargets, path: Path) -> Annotations:
    if matrix.shape != scores.values.shape:
        raise InputError(
            f"{path} has shape {matrix.shape}, and {scores.path} {scores.values.shape}"
        )
    if scores.ids is not None:
        log.warning("%s has no names: it is taken in the order of %s", path, scores.path)
    rows, columns = (list(map(str, range(size))) for size in matrix.shape)
    return Annotations(scores.ids or rows, scores.labels or columns, matrix)


def _with_absent_labels(truth: Annotations, scores: Scores) -> Annotations:
    """Lists cannot mention a label that no instance has, but it still competes in the ranking."""
    if scores.labels is None:
        raise InputError(f"{scores.path} has no names, so the targets need a column for each label")
    _, absent = unmatched(truth.labels, scores.labels, match_labels(truth.labels, scores.labels))
    if len(absent) == len(scores.labels):
        return truth  # The scores go by other names, which joining them reports.
    # A row number or a fold that was saved beside the scores would outrank every label.
    columns = dict(zip(scores.labels, scores.values.T, strict=True))
    absent = [name for name in absent if not holds_codes(name, columns[name])]
    if absent:
        log.warning("no instance has these scored labels: %s", quoted(absent))
    targets = dataclasses.replace(truth.targets, width=len(truth.labels) + len(absent))
    return dataclasses.replace(truth, labels=truth.labels + absent, targets=targets)


def scored_rows(truth: Annotations, all_scores: Sequence[Scores]) -> Annotations:
    """The test partition, if no file scores another instance; and else all instances."""
    test = [row for row, part in enumerate(truth.partition or []) if part == "test"]

    def of_the_test_rows(scores: Scores) -> bool:
        if scores.ids is None:
            return len(scores.values) == len(test)
        return set(match_ids(truth.ids, scores.ids)) <= set(test)

    return truth.take_rows(test) if test and all(map(of_the_test_rows, all_scores)) else truth


def split_test_rows(truth: Annotations, test: list[str], split: Path) -> Annotations:
    rows = match_ids(test, truth.ids)
    if lacking := unmatched(test, truth.ids, rows)[0]:
        raise InputError(f"{split} has test ids that the targets lack: {quoted(lacking)}")
    return truth.take_rows(list(rows.values()))


def seen_mask(labels: list[str], unseen: list[str], where: Path | None, by_number: bool) -> Array:
    unseen = list(dict.fromkeys(unseen))
    columns = match_labels(unseen, labels)
    if strays := unmatched(unseen, labels, columns)[0]:
        hint = " The columns of .npy files go by number, from 0." if by_number else ""
        raise InputError(f"{where}: {unknown('label', strays[0], labels)}{hint}")
    return ~np.isin(np.arange(len(labels)), list(columns.values()))
