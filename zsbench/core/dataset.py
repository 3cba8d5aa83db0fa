"""A checked dataset in memory, and the interface of the plugins that provide one."""

import copy
import hashlib
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, PlainSerializer

from zsbench._utils.errors import InputError, unknown
from zsbench._utils.escaping import readable
from zsbench._utils.hashing import digest, identity_of_blocks
from zsbench.core import checks
from zsbench.core.arrays import Array, StoredArray, read_only, read_only_view
from zsbench.core.instances import (
    FEATURES,
    Instances,
    View,
    ViewsRead,
    check_spaces,
    checked_view,
    through_view,
)
from zsbench.core.sources import GivenSources, SourceKind, Sources
from zsbench.core.targets import SparseTargets, checked_targets

StepsAxis = Literal["first", "last"]

CENTRED = ":centre=true"


class Wording(BaseModel):
    """How labels were put into words for one embedding."""

    prompts: list[str] | None = None
    """None leaves the choice to the encoder."""
    aliases: dict[str, str] = {}


class Signature(BaseModel):
    """A sketch of the vectors that an encoder gave for fixed inputs."""

    values: list[float]
    rounding: float
    """The share by which another device may move them, at their precision."""

    def matches(self, other: "Signature") -> bool:
        allowed = max(self.rounding, other.rounding) * math.hypot(*self.values)
        same_size = len(self.values) == len(other.values)
        return same_size and math.dist(self.values, other.values) <= allowed


class Recipe(BaseModel):
    embeddings: dict[str, str] = {}
    """The file or the encoder from which each embedding came."""
    aliases: dict[str, str] = {}
    wordings: dict[str, Wording] = {}
    backbone: str | None = None
    """A model of the hub is `NAME@COMMIT`, here and in every space. Older files have `NAME`."""
    weights: dict[str, str] = {}
    """A digest of the weights of each backbone that was run, by its name."""
    signatures: dict[str, Signature] = {}
    """In place of that, for a backbone that is a plugin."""
    own_processor: bool = False
    """Whether a joint backbone prepared pictures in its own way, and not by resizing them whole.

    For a sentence encoder, whether it applied its own prompt and its own cut of the dimensions.
    """
    centre_crop: bool = False
    region_span: float | None = None
    """A region's share of the picture's width and height."""
    view_framings: dict[str, tuple[bool, float | None]] = {}
    """Those last two for each further view that has regions, and for the view of its regions."""
    pictures: list[Annotated[str, PlainSerializer(readable)]] = []
    """The folders or archives that the pictures were read from."""
    text_column: str | None = None
    whole_texts: bool = False
    """Whether a long text was read in windows, which are its steps. Otherwise it was cut."""
    fps: float | None = None
    feature_key: str | None = None
    steps_axis: StepsAxis | None = None
    axes: list[str] | None = None
    grid: tuple[int, int] | None = None
    """Of the patches among `axes`."""
    id_column: str | None = None
    columns: list[str] | None = None
    """The features' names in their source's order, where they have any. A dataset sorts them."""

    def wording(self, embedding: str) -> Wording:
        return self.wordings.get(embedding) or Wording(aliases=self.aliases)


class LabelVectors(NamedTuple):
    """One embedding, as a run takes it."""

    name: str
    """Of the entry in the dataset."""
    matrix: Array
    space: str | None
    wording: Wording
    mean: Array | None = None
    """What centring took from each vector."""


class Dataset:
    """Features, targets and label vectors. The arguments are the entries of a dataset file.

    Rows are put in the order of their ids, so the order in which they came changes nothing.
    Without `ids` and `labels`, rows and labels are numbered, or named as in a pandas frame.

    Only `features`, `targets` and `embeddings` are needed, and the last may be one matrix, or a
    dict of each label's vector. Lists, tensors and frames will do for arrays, and frames meet by
    their index and their columns. `targets` may also be a sparse matrix of SciPy's or
    `SparseTargets`, in which form the dataset holds them as `sparse_targets`.

    `space` and `embedding_spaces` name the encoders, and `views` maps names to `View` objects.
    `sources` count as paths if they are `Path` objects or name files that exist, and `source_kind`
    settles it.
    """

    def __init__(
        self,
        *,
        features: ArrayLike | StoredArray,
        targets: ArrayLike | SparseTargets,
        embeddings: ArrayLike | Mapping[str, ArrayLike],
        labels: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        default_embedding: str | None = None,
        lengths: ArrayLike | None = None,
        partition: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        similarities: Mapping[str, ArrayLike] | None = None,
        name: str = "",
        description: str = "",
        synthetic: bool = False,
        data_kind: str = "",
        recipe: Recipe | None = None,
        space: str | None = None,
        views: Mapping[str, View | StoredArray] | None = None,
        embedding_spaces: Mapping[str, str] | None = None,
        published_unseen: ArrayLike | None = None,
        sources: GivenSources | Sources | None = None,
        source_kind: SourceKind | None = None,
    ) -> None:
        features, targets, ids, labels = checks.from_frames(features, targets, ids, labels)
        features, targets = checks.features(features), checked_targets(targets)
        count = features.shape[0]
        ids = checks.unique_names(_numbered(count) if ids is None else ids, "ids", count)
        labels = _numbered(targets.shape[1]) if labels is None else labels
        self.labels = tuple(checks.unique_names(labels, "labels").tolist())
        width = len(self.labels)
        if targets.shape != (count, width):
            raise InputError(
                f"targets have shape {targets.shape}, but there are {count} rows of features "
                f"and {width} labels"
            )
        if not (sources is None or isinstance(sources, Sources)):
            sources = Sources.of(sources, source_kind)
        order = np.argsort(ids)
        main = Instances(
            features,
            ids,
            None if lengths is None else checks.lengths(lengths, features.shape),
            None if groups is None else checks.names(groups, "groups", count),
            space=space,
            sources=sources,
        )
        others = {name: checked_view(name, view, main) for name, view in (views or {}).items()}
        self.instances = main.with_views(others).take(order)
        self.sparse_targets = targets.take(order)
        self._dense_targets: Array | None = None
        self.partition = None
        if partition is not None:
            self.partition = read_only(checks.partition(partition, count)[order])
        self.published_unseen = (
            None
            if published_unseen is None
            else checks.published_unseen(published_unseen, self.labels)
        )
        self.embeddings = checks.embeddings(embeddings, self.labels)
        self.similarities = checks.similarities(similarities, self.labels)
        self.default_embedding = checks.default_embedding(default_embedding, self.embeddings)
        self.embedding_spaces = dict(embedding_spaces or {})
        check_spaces(self.instances, self.embeddings, self.embedding_spaces)
        self.name, self.description, self.synthetic = name, description, synthetic
        self.data_kind = data_kind
        """Such as "pictures" or "text". A leaderboard ranks within each kind too."""
        self.recipe = recipe
        self.test_put_away = False
        self.tested_on: Dataset | None = None
        """Where two datasets are joined for `--test-on`, the second one's part."""
        self.row_digests = _row_digests(self.instances, "features")
        self._view_digests: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self.instances)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self)} instances, {len(self.labels)} labels)"

    @property
    def targets(self) -> Array:
        """The (n, L) int8 matrix, which is made when it is first asked for."""
        if self._dense_targets is None:
            self._dense_targets = read_only_view(self.sparse_targets.dense())
        return self._dense_targets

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
        """The usual spelling of `NAME` or `NAME:centre=true`. None means the default."""
        if name is None or name in self.embeddings:
            return name or self.default_embedding
        entry, colon, option = (part.strip() for part in name.partition(":"))
        if entry not in self.embeddings:
            raise unknown(f"{self.name} embedding".strip(), entry, self.embeddings)
        centre = re.fullmatch(r"centre *= *(true|false)", option.lower())
        if colon and not centre:
            raise InputError(f"cannot read {name!r}: write {entry} or {entry}{CENTRED}")
        return entry + CENTRED if centre and centre[1] == "true" else entry

    def label_vectors(self, embedding: str) -> LabelVectors:
        """The vectors that a name from `embedding_name` stands for. Centred ones have no space."""
        name = embedding if embedding in self.embeddings else embedding.removesuffix(CENTRED)
        matrix, wording = self.embeddings[name], (self.recipe or Recipe()).wording(name)
        if name == embedding:
            return LabelVectors(name, matrix, self.embedding_spaces.get(name), wording)
        mean = matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
        return LabelVectors(name, matrix - mean, None, wording, mean)

    def view_name(self, name: str | None) -> str | None:
        """The name of a view that exists, or None for the dataset's own features."""
        if name is None or name == FEATURES:
            return None
        if name not in self.instances.views:
            raise unknown(f"{self.name} view".strip(), name, [FEATURES, *self.instances.views])
        return name

    def through(self, view: str | None, reads: ViewsRead) -> Self:
        """The dataset from which a method's task and test instances are taken."""
        given = copy.copy(self)
        given.instances = through_view(self.instances, view, reads)
        return given

    def view_digest(self, name: str) -> str:
        """A digest of a view's content, which takes one pass over it, and finds any NaN."""
        if name not in self._view_digests:
            view = self.instances.views[name]
            rows = _row_digests(view, f"the features in views/{name}")
            self._view_digests[name] = digest(rows, view.steps, view.space, view.axis, view.grid)
        return self._view_digests[name]

    def inputs_digest(self, view: str | None, reads: ViewsRead, embedding: str) -> str:
        """A digest of what a method is given beyond what `fingerprint` covers."""
        given, vectors = through_view(self.instances, view, reads), self.label_vectors(embedding)
        return digest(
            view and self.view_digest(view),
            given.space,
            {name: self.view_digest(name) for name in given.views},
            [vectors.matrix, vectors.space, vectors.wording.aliases],
        )

    def fingerprint(self) -> str:
        """A digest of the content, without the embeddings, views and sources: a run reads few."""
        blocks = (block for _, block in self.sparse_targets.dense_blocks())
        targets = identity_of_blocks(blocks, np.int8, self.sparse_targets.shape)
        per_row = [self.row_digests, targets, self.ids, self.groups, self.partition]
        return digest(*per_row, self.instances.steps, self.labels, self.similarities)

    def with_labels(self, kept: Array) -> Self:
        """The dataset with only the labels under a mask."""
        rest = copy.copy(self)
        rest.labels = tuple(compress(self.labels, kept))
        rest.sparse_targets, rest._dense_targets = self.sparse_targets.take(columns=kept), None
        rest.published_unseen = None
        rest.embeddings = {name: read_only(own[kept]) for name, own in self.embeddings.items()}
        rest.similarities = {
            n: read_only(m[np.ix_(kept, kept)]) for n, m in self.similarities.items()
        }
        return rest

    def with_rows(self, kept: Array) -> Self:
        """The dataset with only the instances under a mask."""
        rest = copy.copy(self)
        rest.instances = self.instances.take(kept)
        rest.sparse_targets, rest._dense_targets = self.sparse_targets.take(kept), None
        rest.partition = None if self.partition is None else read_only(self.partition[kept])
        rest.row_digests = self.row_digests[kept]
        rest._view_digests = {}
        return rest

    def without_test(self) -> Self:
        """The dataset with its `test` partition put away."""
        if self.partition is None or self.test_put_away:
            return self
        kept = self.partition != "test"
        if not kept.any():
            raise InputError("--dev leaves nothing: every instance is in the test partition")
        rest = self.with_rows(kept)
        rest.test_put_away = not kept.all()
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


def _numbered(count: int) -> list[str]:
    """Names that sort as their numbers do."""
    return [str(number).zfill(len(str(count - 1))) for number in range(count)]


def _row_digests(instances: Instances, what: str) -> Array:
    """A digest of each row's valid steps. This is also the one pass that looks for NaN."""
    digests = np.empty((len(instances), 32), np.uint8)
    dtype = instances.dtype.newbyteorder("<")
    for rows, x in instances.blocks():
        checks.check_finite(x, instances.ids[rows], what)
        for row, steps in zip(rows, np.ascontiguousarray(x, dtype), strict=True):
            hashed = hashlib.sha256(dtype.str.encode())
            hashed.update(steps[: instances.lengths[row]])
            digests[row] = np.frombuffer(hashed.digest(), np.uint8)
    return digests
