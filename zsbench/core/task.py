"""All that a method may know while it trains."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, SupportsFloat

import numpy as np

from zsbench._utils.errors import Unsupported
from zsbench.core.arrays import IGNORED, PRESENT, Array, read_only
from zsbench.core.dataset import Dataset
from zsbench.core.instances import Instances
from zsbench.core.label_words import plain_words
from zsbench.core.split import Split

Precision = Literal["float32", "bfloat16"]
OnLog = Callable[[dict[str, float]], None]


@dataclass(frozen=True, eq=False)
class Labels:
    """Labels' names, their (L, m) vectors, which are seen, and named (L, L) similarities."""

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """A training problem. It holds no test instance and no unseen label's annotation.

    The four boolean matrices have one column for each seen label, in the order of `labels`.
    An ignored cell is False in the targets.
    """

    train: Instances
    val: Instances
    train_targets: Array
    val_targets: Array
    train_ignored: Array
    val_ignored: Array
    labels: Labels
    seed: int = 0
    device: str = "cpu"
    precision: Precision = "float32"
    on_log: OnLog | None = None

    def log(self, **values: SupportsFloat) -> None:
        """Add a point to the run's learning curve, and show it as progress."""
        if self.on_log:
            self.on_log({name: float(value) for name, value in values.items()})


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


def make_task(dataset: Dataset, embedding: str, split: Split, **options: Any) -> Task:
    """Copy out of a dataset what a method may see, and nothing more."""
    train = dataset.targets[np.ix_(split.train, split.seen)]
    val = dataset.targets[np.ix_(split.val, split.seen)]
    return Task(
        train=dataset.instances.take(split.train).detached(),
        val=dataset.instances.take(split.val).detached(),
        train_targets=read_only(train == PRESENT),
        val_targets=read_only(val == PRESENT),
        train_ignored=read_only(train == IGNORED),
        val_ignored=read_only(val == IGNORED),
        labels=labels_of(dataset, embedding, split.seen),
        **options,
    )
