"""A checked dataset in memory, and the interface of the plugins that provide one."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from zsbench._utils.errors import InputError, unknown
from zsbench._utils.hashing import digest
from zsbench.core import dataset_checks as checks
from zsbench.core.arrays import Array, StoredArray, checked_targets, read_only
from zsbench.core.instances import Instances

StepsAxis = Literal["first", "last"]


class Recipe(BaseModel):
    """How a dataset was made, so that new inputs and label names can be treated the same way."""

    embeddings: dict[str, str] = {}
    """The file or the encoder from which each embedding came."""
    aliases: dict[str, str] = {}
    backbone: str | None = None
    fps: float | None = None
    feature_key: str | None = None
    steps_axis: StepsAxis | None = None
    columns: list[str] | None = None
    """The features' names in their source's order, where they have any. A dataset sorts them."""


class Dataset:
    """Features, targets and label vectors. The arguments are the entries of a dataset file.

    Rows are put in the order of their ids, so the order in which they came changes nothing.
    """

    def __init__(
        self,
        *,
        features: StoredArray,
        targets: ArrayLike,
        labels: ArrayLike,
        ids: ArrayLike,
        embeddings: Mapping[str, ArrayLike],
        default_embedding: str | None = None,
        lengths: ArrayLike | None = None,
        partition: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        similarities: Mapping[str, ArrayLike] | None = None,
        name: str = "",
        description: str = "",
        synthetic: bool = False,
        recipe: Recipe | None = None,
    ) -> None:
        checks.check_features(features)
        count = features.shape[0]
        ids = checks.unique_names(ids, "ids", count)
        self.labels = tuple(checks.unique_names(labels, "labels").tolist())
        width = len(self.labels)
        targets = checked_targets(targets)
        if targets.shape != (count, width):
            raise InputError(
                f"targets have shape {targets.shape}, but there are {count} rows of features "
                f"and {width} labels"
            )
        order = np.argsort(ids)
        self.instances = Instances(
            features,
            ids,
            None if lengths is None else checks.lengths(lengths, features.shape),
            None if groups is None else checks.names(groups, "groups", count),
        ).take(order)
        self.targets = read_only(targets[order])
        self.partition = None
        if partition is not None:
            self.partition = read_only(checks.partition(partition, count)[order])
        self.embeddings = checks.label_matrices(embeddings, "embeddings", width)
        self.similarities = checks.label_matrices(similarities or {}, "similarities", width, width)
        self.default_embedding = checks.default_embedding(default_embedding, self.embeddings)
        self.name, self.description, self.synthetic = name, description, synthetic
        self.recipe = recipe
        self.test_put_away = False
        self._row_digests = _row_digests(self.instances)

    def __len__(self) -> int:
        return len(self.instances)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self)} instances, {len(self.labels)} labels)"

    @property
    def ids(self) -> Array:
        return self.instances.ids

    @property
    def groups(self) -> Array | None:
        return self.instances.groups

    def rows_in(self, part: str) -> Array:
        """The rows in one part of the collectors' split: train, val or test."""
        return np.flatnonzero([] if self.partition is None else self.partition == part)

    def describe_partition(self) -> str:
        """Such as `45 train, 15 test`, or empty if there is no partition."""
        sizes = {part: len(self.rows_in(part)) for part in checks.PARTS}
        return ", ".join(f"{size:,} {part}" for part, size in sizes.items() if size)

    def embedding_name(self, name: str | None) -> str:
        """The name of an embedding that exists; None means the default."""
        if name is not None and name not in self.embeddings:
            raise unknown(f"{self.name} embedding".strip(), name, self.embeddings)
        return name or self.default_embedding

    def fingerprint(self) -> str:
        """A digest of the content, apart from the embeddings, of which a run reads only one."""
        per_row = [self._row_digests, self.targets, self.ids, self.groups, self.partition]
        return digest(*per_row, self.instances.steps, self.labels, self.similarities)

    def without_test(self) -> Self:
        """The dataset with its `test` partition put away."""
        if self.partition is None:
            return self
        kept = self.partition != "test"
        if not kept.any():
            raise InputError("--dev leaves nothing: every instance is in the test partition")
        rest = copy.copy(self)
        rest.instances = self.instances.take(kept)
        rest.targets = read_only(self.targets[kept])
        rest.partition = read_only(self.partition[kept])
        rest.test_put_away = not kept.all()
        rest._row_digests = self._row_digests[kept]
        return rest


class DatasetSource(ABC):
    """A dataclass whose fields are its parameters. Equal parameters must give equal data."""

    @abstractmethod
    def load(self) -> Dataset:
        """Make or read the dataset. Raise `InputError`, saying what to do, if it is absent."""


@dataclass
class InMemory(DatasetSource):
    """A dataset that the caller already holds."""

    dataset: Dataset

    def load(self) -> Dataset:
        return self.dataset


def _row_digests(instances: Instances) -> Array:
    """A digest of each row's valid steps. This is also the one pass that looks for NaN."""
    digests = np.empty((len(instances), 32), np.uint8)
    dtype = instances.dtype.newbyteorder("<")
    for rows, x in instances.blocks():
        checks.check_finite(x, instances.ids[rows])
        for row, steps in zip(rows, np.ascontiguousarray(x, dtype), strict=True):
            hashed = hashlib.sha256(dtype.str.encode())
            hashed.update(steps[: instances.lengths[row]])
            digests[row] = np.frombuffer(hashed.digest(), np.uint8)
    return digests
