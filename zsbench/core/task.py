"""All that a method may know while it trains."""

import atexit
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, SupportsFloat

import numpy as np

from zsbench._utils.errors import Unsupported
from zsbench.core.arrays import IGNORED, PRESENT, Array, read_only, read_only_view
from zsbench.core.cells import among, first_positives, only, values_at
from zsbench.core.dataset import Dataset
from zsbench.core.instances import Instances
from zsbench.core.split import Split, cells_digest, rows_by_rule
from zsbench.core.targets import SparseTargets

# Names in VOC, Breakfast and the Mulan and MEKA files that no rule could take apart or mend.
_PHRASES = {
    "diningtable": "dining table",
    "pottedplant": "potted plant",
    "tvmonitor": "tv monitor",
    "add saltnpepper": "add salt and pepper",
    "add teabag": "add tea bag",
    "stirfry egg": "stir fry egg",
    "amazed-suprised": "amazed surprised",
    "angry-aggresive": "angry aggressive",
    "relaxing-clam": "relaxing calm",
}

Precision = Literal["float32", "bfloat16"]
OnLog = Callable[[dict[str, float]], None]

FOLDER_PREFIX = "zsbench-fit-"
FOLDERS_VARIABLE = "ZSBENCH_FIT_FOLDERS"
"""A worker sets it, so that it can delete the folders of a run that was killed."""

_NO_SHOTS = SparseTargets.of_dense(np.empty((0, 0), np.int8), IGNORED)


def folded(name: str) -> str:
    """A label's name without what people vary: letter case, and a space or an underscore."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def without_mid(label: str) -> str:
    """Open Images' labels that share a name end in their MIDs, as `Snowshoe (/m/0l_yv)` does."""
    return re.sub(r" \(/[mg]/\w+\)$", "", label)


def plain_words(label: str, aliases: Mapping[str, str]) -> str:
    """`put_egg2plate` is `put egg to plate`, unless `aliases` has its folded name."""
    if phrase := aliases.get(folded(label)) or _PHRASES.get(folded(label)):
        return phrase.replace("_", " ")
    spaced = re.sub(r"(?<=[a-z]{2})2(?=[a-z]{2})", " to ", without_mid(label).replace("_", " "))
    return re.sub(r"(?<=[A-Za-z][a-z])([A-Z])(?=[a-z])", lambda m: f" {m[1].lower()}", spaced)


@dataclass(frozen=True, eq=False)
class Labels:
    """Labels' names, their (L, m) vectors, which are seen, and named (L, L) similarities.

    They are the attributes `names`, `embeddings`, `seen` (a boolean mask) and `similarities`.
    """

    names: tuple[str, ...]
    embeddings: Array
    seen: Array
    similarities: Mapping[str, Array] = field(default_factory=dict)
    space: str | None = None
    """The encoder that made the vectors."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The user's own words for labels, from which `phrases` are made."""

    def __post_init__(self) -> None:
        copies = {
            "names": tuple(map(str, self.names)),
            "embeddings": read_only(self.embeddings, np.float32),
            "seen": read_only(self.seen, bool),
            "similarities": {k: read_only(v, np.float32) for k, v in self.similarities.items()},
            "aliases": dict(self.aliases),
        }
        for name, value in copies.items():
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def phrases(self) -> list[str]:
        """Each label in the words that were embedded: its description, or its name taken apart."""
        return [plain_words(name, self.aliases) for name in self.names]

    def take(self, columns: Array) -> "Labels":
        """The labels at some positions, or under a boolean mask."""
        columns = np.arange(len(self))[columns]
        return Labels(
            tuple(self.names[column] for column in columns),
            self.embeddings[columns],
            self.seen[columns],
            {name: matrix[np.ix_(columns, columns)] for name, matrix in self.similarities.items()},
            self.space,
            self.aliases,
        )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Task:
    """A training problem. It holds no test instance, and of the unseen labels only the shots.

    The targets have one column for each seen label, in the order of `labels`. The four boolean
    matrices are made when they are first read. An ignored cell is False in `train_targets`.
    """

    train: Instances
    """The training instances."""
    val: Instances
    """The validation instances, which may be none. A method may train on them too."""
    sparse_train: SparseTargets
    """The training targets, for a method that should run where a dense matrix does not fit."""
    sparse_val: SparseTargets
    """The validation targets in the same form."""
    labels: Labels
    """All labels, seen and unseen, in the dataset's order."""
    seed: int = 0
    """The run's seed, with which Python, numpy and torch have been seeded."""
    device: str = "cpu"
    """The device to train on. `precision` is that of `--precision`."""
    precision: Precision = "float32"
    on_log: OnLog | None = None
    label_first: bool = False
    """The rows that have an unseen label were set apart to be the test rows, as under `lfs`."""
    shots: SparseTargets = _NO_SHOTS
    """The unseen labels' revealed cells, with a row for each of `train` and a column for each of
    `labels`: 1 for a shot, 0 for a revealed absence, and -1 in all other cells."""
    cells_digest: str = ""
    """Tells apart splits that differ only in the cells that they hide or reveal."""

    def __post_init__(self) -> None:
        shape = len(self.train), len(self.labels)
        if not self.has_shots:
            starts = np.broadcast_to(np.int64(0), shape[0] + 1)
            object.__setattr__(self, "shots", replace(_NO_SHOTS, starts=starts, width=shape[1]))
        elif self.shots.shape != shape:
            raise ValueError(f"shots must have shape {shape}, not {self.shots.shape}")
        elif self.shots.unlisted != IGNORED:
            object.__setattr__(self, "shots", SparseTargets.of_dense(self.shots.dense(), IGNORED))

    @property
    def has_shots(self) -> bool:
        return bool(self.shots.count(IGNORED) < len(self.shots) * self.shots.width)

    def __repr__(self) -> str:
        return f"Task({len(self.train)} train, {len(self.val)} val, {len(self.labels)} labels)"

    @cached_property
    def folder(self) -> Path:
        """An empty folder for this fit's checkpoints, which is deleted when its process ends."""
        made = tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=os.environ.get(FOLDERS_VARIABLE))
        atexit.register(shutil.rmtree, made, ignore_errors=True)
        return Path(made)

    @cached_property
    def train_targets(self) -> Array:
        """A boolean matrix that is True where a training instance has a seen label."""
        return read_only_view(self.sparse_train.dense() == PRESENT)

    @cached_property
    def train_ignored(self) -> Array:
        """A boolean matrix of the same shape that is True at the ignored cells."""
        return read_only_view(self.sparse_train.dense() == IGNORED)

    @cached_property
    def val_targets(self) -> Array:
        """As `train_targets`, for the validation instances."""
        return read_only_view(self.sparse_val.dense() == PRESENT)

    @cached_property
    def val_ignored(self) -> Array:
        """As `train_ignored`, for the validation instances."""
        return read_only_view(self.sparse_val.dense() == IGNORED)

    def replace(self, **changes: Any) -> Self:
        """A copy with some entries changed, which may be the boolean matrices.

        The shots follow their rows by id, and their labels by name.
        """
        for part in ("train", "val"):
            names = f"{part}_targets", f"{part}_ignored"
            if changes.keys() & names:
                present, ignored = (changes.pop(name, getattr(self, name)) for name in names)
                dense = np.where(ignored, np.int8(IGNORED), present).astype(np.int8)
                changes[f"sparse_{part}"] = SparseTargets.of_dense(dense)
        if self.has_shots and "shots" not in changes and changes.keys() & {"train", "labels"}:
            train, labels = changes.get("train", self.train), changes.get("labels", self.labels)
            changes["shots"] = self._shots_among(train, labels)
        return replace(self, **changes)

    def _shots_among(self, train: Instances, labels: Labels) -> SparseTargets:
        shots, rows = self.shots, self.shots.rows
        # Instances that were made anew from these rows' features have lost their ids.
        if len(train) != len(self.train) or np.isin(train.ids, self.train.ids).all():
            rows = _places(self.train.ids[rows].tolist(), train.ids.tolist())
        columns = _places(self.labels.names, labels.names)[shots.columns]
        kept = (rows >= 0) & (columns >= 0)
        return only(rows[kept], columns[kept], shots.values[kept], (len(train), len(labels)))

    def without_shots(self) -> Self:
        return self.replace(shots=_NO_SHOTS)

    def holding_out(self, held: Array) -> Self:
        """A copy in which the seen labels under a mask, over the targets' columns, are unseen.

        Each gets as many shots as this task's few-shot labels have on average, or all that it has.
        """
        places = np.flatnonzero(self.labels.seen)[held]
        seen = self.labels.seen.copy()
        seen[places] = False
        train, val = (own.take(columns=~held) for own in (self.sparse_train, self.sparse_val))
        inner = self.with_targets(train, val).replace(labels=replace(self.labels, seen=seen))
        if not self.has_shots:
            return inner
        names, count = self.labels.take(places).names, usual_shots(self.shots)
        targets = self.sparse_train.take(columns=held)
        rows, columns = first_positives(targets, self.train.ids, names, count, f"{self.seed}/held")
        own = inner.shots
        shots = only(
            np.append(own.rows, rows),
            np.append(own.columns, places[columns]),
            np.append(own.values, np.full(len(rows), PRESENT)),
            own.shape,
        )
        return inner.replace(shots=shots)

    def with_targets(self, train: SparseTargets, val: SparseTargets) -> Self:
        return self.replace(sparse_train=train, sparse_val=val)

    def log(self, **values: SupportsFloat) -> None:
        """Add a point to the learning curve, and show it as progress."""
        if self.on_log:
            self.on_log({name: float(value) for name, value in values.items()})


def usual_shots(shots: SparseTargets) -> int:
    """The mean number of shots of the labels that have any."""
    counts = shots.count(PRESENT, axis=0)
    return round(counts.sum() / max(1, np.count_nonzero(counts)))


def _places(names: Sequence[str], others: Sequence[str]) -> Array:
    """Where each name stands, or -1."""
    found = {name: place for place, name in enumerate(others)}
    return np.array([found.get(name, -1) for name in names], np.intp)


def labels_of(dataset: Dataset, embedding: str, seen: Array) -> Labels:
    vectors = dataset.label_vectors(embedding)
    aliases = vectors.wording.aliases
    return Labels(
        dataset.labels, vectors.matrix, seen, dataset.similarities, vectors.space, aliases
    )


def require_joint_space(instances: Instances, labels: Labels) -> str:
    """The space in which features and label vectors can be compared, or else `Unsupported`."""
    if instances.space is None or instances.space != labels.space:
        raise Unsupported(
            "it needs features and label vectors in one joint space, but their spaces are "
            f"{instances.space or 'not stated'} and {labels.space or 'not stated'}"
        )
    return instances.space


def require_size(
    task: Task, labels: int | None = None, cells: int | None = None, why: str = ""
) -> None:
    """Raise `Unsupported` past a number of labels, or of training instances times seen labels.

    `why` ends the message, as in "it holds a matrix over all pairs of labels".
    """
    count, seen = len(task.train), int(task.labels.seen.sum())
    if labels is not None and len(task.labels) > labels:
        found = f"{labels:,} labels, and there are {len(task.labels):,}"
    elif cells is not None and count * seen > cells:
        found = (
            f"{cells:,} training cells, and there are {count:,} instances of {seen:,} seen labels"
        )
    else:
        return
    raise Unsupported(f"its limit is {found}: {why}" if why else f"its limit is {found}")


def make_task(dataset: Dataset, embedding: str, split: Split, **options: Any) -> Task:
    """Copy out of a dataset what a method may see, and nothing more."""
    return Task(
        train=dataset.instances.take(split.train).detached(),
        val=dataset.instances.take(split.val).detached(),
        sparse_train=split.known(dataset, split.train, split.seen),
        sparse_val=split.known(dataset, split.val, split.seen),
        labels=labels_of(dataset, embedding, split.seen),
        label_first=_is_label_first(dataset, split),
        shots=shots_of(dataset, split),
        cells_digest=cells_digest(split.cells_by_name(dataset)),
        **options,
    )


def shots_of(dataset: Dataset, split: Split) -> SparseTargets:
    if split.revealed is None:
        return _NO_SHOTS
    rows, columns = among(split.revealed, split.train)
    values = values_at(dataset.sparse_targets, split.revealed)
    return only(rows, columns, values, (len(split.train), len(dataset.labels)))


def _is_label_first(dataset: Dataset, split: Split) -> bool:
    """Read off the split, so that it holds for a saved one and for a plugin's protocol too."""
    if split.row_rule != "clean" or len(split.test) == 0:
        return False
    tested = dataset.sparse_targets.take(split.test)
    return not rows_by_rule("clean", tested, split.seen, split.left_out).any()
