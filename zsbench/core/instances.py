"""The rows of features that a method trains on or scores, and other views of those rows."""

import copy
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from zsbench._utils.errors import InputError, some, unknown
from zsbench.core import checks
from zsbench.core.arrays import Array, StoredArray, read_only, real_array
from zsbench.core.sources import GivenSources, SourceKind, Sources

Axis = Literal["time", "regions"]

_BLOCK_VALUES = 1 << 22
_WINDOW_BYTES = 1 << 28

FEATURES = "features"
"""What `--view` calls a dataset's own features."""

ViewsRead = Literal["none", "regions", "any"]


class Instances:
    """Sequences of feature vectors, with their ids. Vector data is sequences of one step.

    `len()`, `steps` and `dim` are n, T and d. The values are as stored, so any scaling is the
    method's choice. `ids`, `groups` and `lengths` have each instance's id, group and number of
    valid steps, and `space` is the encoder that made the features, or None.

    `axis` says whether the steps are `"time"` or `"regions"`, and `grid` has the regions' rows and
    columns. `views` maps each view's name to `Instances` over the same rows.
    """

    def __init__(
        self,
        features: StoredArray,
        ids: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        space: str | None = None,
        axis: Axis = "time",
        grid: tuple[int, int] | None = None,
        views: "Mapping[str, Instances] | None" = None,
        sources: GivenSources | Sources | None = None,
    ) -> None:
        self.columns: tuple[str, ...] | None = None
        """The features' names, if they came in a pandas frame."""
        if hasattr(features, "iloc"):
            features, own_ids, self.columns = _from_frame(features)
            ids = own_ids if ids is None else ids
        elif not hasattr(features, "shape"):
            features = real_array(features, "features")  # type: ignore[arg-type]
        if len(features.shape) not in (2, 3):
            raise InputError(f"features must have shape (n, d) or (n, T, d), not {features.shape}")
        count = features.shape[0]
        self._features = features
        self._rows = np.arange(count)
        self._pooled: Array | None = None
        self.steps = features.shape[1] if len(features.shape) == 3 else 1
        self.dim = features.shape[-1]
        self.ids = read_only(self._rows if ids is None else ids, str)
        self.lengths = read_only(np.full(count, self.steps) if lengths is None else lengths, int)
        self.groups = None if groups is None else read_only(groups, str)
        self.space, self.axis, self.grid = space, axis, grid
        is_checked = sources is None or isinstance(sources, Sources)
        self.kept_sources: Sources | None = sources if is_checked else Sources.of(sources)  # type: ignore[assignment, arg-type]
        """As the dataset keeps them. A method reads `sources`."""
        if self.kept_sources is not None and len(self.kept_sources) != count:
            raise InputError(
                f"there are {len(self.kept_sources):,} sources, but {count:,} rows of features"
            )
        self.views = dict(views or {})
        for name, view in self.views.items():
            if len(view) != count:
                raise InputError(f"view {name} has {len(view):,} rows, but features have {count:,}")

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"Instances({len(self)} rows, {self.steps} steps, {self.dim} features)"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in which the features are stored."""
        return self._features.dtype

    @property
    def chunk_rows(self) -> int:
        """How many rows their storage reads for any one of them."""
        return getattr(self._features, "chunk_rows", 1)

    @property
    def sources(self) -> Array | None:
        """Each instance's text, or the path of its picture or video, if the dataset keeps them."""
        if self.kept_sources is None:
            return None
        sys.audit("zsbench.sources.read", self.kept_sources)  # The run now depends on them.
        return self.kept_sources.ready

    @property
    def source_kind(self) -> SourceKind | None:
        """Whether `sources` are texts or paths."""
        return None if self.kept_sources is None else self.kept_sources.kind

    @property
    def pooled(self) -> Array:
        """The (n, d) float32 mean over each instance's valid steps."""
        if self._pooled is None:
            pooled = np.empty((len(self), self.dim), np.float32)
            for rows, x in self.blocks():
                pooled[rows] = x.sum(axis=1, dtype=np.float64) / self.lengths[rows, None]
            pooled.flags.writeable = False
            self._pooled = pooled
        return self._pooled

    @property
    def regions(self) -> "Instances | None":
        """These instances if their steps are regions, or else their view of regions, if any.

        The view must be in the same space. Of several, the one that is named `regions` wins.
        """
        if self.axis == "regions":
            return self
        names = sorted(self.views, key=lambda name: (name != "regions", name))
        views = (self.views[name] for name in names)
        return next((v for v in views if v.axis == "regions" and v.space == self.space), None)

    def with_views(self, views: "Mapping[str, Instances]") -> Self:
        changed = copy.copy(self)
        changed.views = dict(views)
        return changed

    def with_columns(self, places: list[int]) -> Self:
        """Some of the features, in a new order. They must be in memory."""
        changed = self.take(slice(None))
        changed._features = self._features[..., places]
        changed.dim, changed.columns = len(places), None
        return changed

    def take(self, rows: ArrayLike | slice) -> Self:
        """The instances at some positions, under a boolean mask or in a slice."""
        index = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        if not isinstance(index, slice) and index.size == 0:
            index = slice(0)
        taken = copy.copy(self)
        taken._rows = self._rows[index]
        taken._pooled = None
        taken.ids = read_only(self.ids[index])
        taken.lengths = read_only(self.lengths[index])
        taken.groups = None if self.groups is None else read_only(self.groups[index])
        taken.kept_sources = None if self.kept_sources is None else self.kept_sources.take(index)
        taken.views = {name: view.take(index) for name, view in self.views.items()}
        return taken

    def batches(self, size: int, seed: int | None = None) -> Iterator[tuple[Array, Array, Array]]:
        """Yield (rows, x, lengths), shuffled if given a seed.

        `rows` are positions in these instances, and `x` is a new (b, T, d) float32 array whose
        padding is zero.
        """
        for rows, x, lengths in self.stored_batches(size, seed):
            yield rows, x.astype(np.float32, copy=False), lengths

    def stored_batches(
        self, size: int, seed: int | None = None
    ) -> Iterator[tuple[Array, Array, Array]]:
        """As `batches`, with `x` in the type of its storage."""
        if size < 1:
            raise ValueError(f"a batch holds at least one instance, not {size}")
        for window in self._windows(size, None if seed is None else np.random.default_rng(seed)):
            stored = self._read(window)
            for start in range(0, len(window), size):
                part = slice(start, start + size)
                x = stored[part].copy() if len(window) > size else stored
                yield window[part], x, self.lengths[window[part]]

    def _windows(self, size: int, rng: np.random.Generator | None) -> list[Array]:
        """The rows in the order of their batches, cut into the parts that are read at once.

        A file's chunk is read whole for any one of its rows. So chunks are shuffled, and rows
        then only within a window of many chunks.
        """
        count, chunk_rows = len(self), self.chunk_rows
        if chunk_rows == 1:
            order = np.arange(count) if rng is None else rng.permutation(count)
            return [order[start : start + size] for start in range(0, count, size)]
        order = np.arange(count)
        if rng:
            turns = rng.permutation(self._features.shape[0] // chunk_rows + 1)
            order = np.argsort(turns[self._rows // chunk_rows], kind="stable")
        span = size * max(1, _WINDOW_BYTES // (size * self.steps * self.dim * self.dtype.itemsize))
        windows = [order[start : start + span] for start in range(0, count, span)]
        return [rng.permutation(window) for window in windows] if rng else windows

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """Yield (rows, x) once over all instances, in the order and type of their storage."""
        order = np.argsort(self._rows, kind="stable")
        size = max(1, _BLOCK_VALUES // (self.steps * self.dim))
        size = max(size, self.chunk_rows)
        for start in range(0, len(self), size):
            rows = order[start : start + size]
            yield rows, self._read(rows)

    def detached(self) -> Self:
        """A copy whose memory holds no other instance. Streamed features stay in their file."""
        detached = self.take(slice(None))
        if isinstance(self._features, np.ndarray):
            detached._features = self._features[self._rows]
            detached._rows = np.arange(len(self))
        elif getattr(self._features, "fits_in_memory", False):
            detached._features = _RowsOnFirstUse(self._features, self._rows)
            detached._rows = np.arange(len(self))
        detached.views = {name: view.detached() for name, view in self.views.items()}
        return detached

    def _read(self, rows: Array) -> Array:
        x = self._features[self._rows[rows]].reshape(len(rows), self.steps, self.dim)
        x[np.arange(self.steps) >= self.lengths[rows, None]] = 0
        return x


def _from_frame(frame: Any) -> tuple[Array, Array, tuple[str, ...] | None]:
    """Its numbers, its `id` column or else its index, and its columns' names if it has any."""
    if frame.ndim != 2:
        raise InputError("features must be a frame with a row for each instance, not a series")
    keys = [column for column in frame.columns if str(column).casefold() == "id"]
    ids, frame = frame[keys[0]] if keys else frame.index, frame.drop(columns=keys)
    if texts := [column for column, kind in frame.dtypes.items() if kind.kind not in "biuf"]:
        raise InputError(f"features must be numbers, but these columns are not: {some(texts)}")
    numbered = list(frame.columns) == list(range(frame.shape[1]))
    names = None if numbered else tuple(map(str, frame.columns))
    return frame.to_numpy(np.float32, na_value=np.nan), np.asarray(ids), names


class _RowsOnFirstUse:
    """Some rows of a file, which are all loaded when any of them is first read."""

    def __init__(self, source: StoredArray, rows: Array) -> None:
        self._source, self._rows = source, rows
        self.shape, self.dtype = (len(rows), *source.shape[1:]), source.dtype

    @cached_property
    def _loaded(self) -> Array:
        return self._source[self._rows]

    def __getitem__(self, rows: Array) -> Array:
        return self._loaded[rows]


@dataclass(frozen=True, eq=False)
class View:
    """An (n, d) or (n, T, d) array, with the attributes that it has in a dataset file."""

    features: StoredArray
    space: str | None = None
    axis: Axis = "time"
    grid: Sequence[int] | None = None


def checked_view(name: str, given: View | StoredArray, main: Instances) -> Instances:
    """A view over the rows of `main`. Its values are not read."""
    view, what = given if isinstance(given, View) else View(given), f"views[{name!r}]"
    if name == FEATURES or not name or "/" in name:
        raise InputError(f"a view cannot be named {name!r}")
    features = checks.features(view.features, what)
    shape = features.shape
    if shape[0] != len(main):
        raise InputError(f"{what} has {shape[0]:,} rows, but features have {len(main):,}")
    if view.axis not in get_args(Axis):
        raise unknown(f"{what} axis", str(view.axis), get_args(Axis))
    steps = shape[1] if len(shape) == 3 else 1
    same_steps = view.axis == "time" and steps == main.steps
    return Instances(
        features,
        main.ids,
        main.lengths if same_steps else None,
        main.groups,
        space=view.space,
        axis=view.axis,
        grid=None if view.grid is None else _checked_grid(view.grid, steps, what),
    )


def _checked_grid(grid: Sequence[int], steps: int, what: str) -> tuple[int, int]:
    sides = np.ravel(grid)
    whole = sides.dtype.kind in "iuf" and len(sides) == 2 and all(sides >= 1) and not any(sides % 1)
    if not whole or math.prod(sides) != steps:
        raise InputError(
            f"the grid of {what} must be the rows and columns of its {steps} regions, "
            f"not {sides.tolist()}"
        )
    return int(sides[0]), int(sides[1])


def check_spaces(
    main: Instances, embeddings: Mapping[str, Array], spaces: Mapping[str, str]
) -> None:
    """Features and label vectors that claim one space must be of one size."""
    entries = {FEATURES: main, **{f"views[{name!r}]": view for name, view in main.views.items()}}
    for embedding, space in spaces.items():
        if embedding not in embeddings:
            raise unknown("embedding", embedding, embeddings)
        size = embeddings[embedding].shape[1]
        for entry, instances in entries.items():
            if instances.space == space and instances.dim != size:
                raise InputError(
                    f"{entry} and embeddings[{embedding!r}] both have the space {space}, but their "
                    f"vectors' sizes differ: {instances.dim:,} and {size:,}"
                )


def views_read(instances: Instances, reads: ViewsRead) -> dict[str, Instances]:
    """The views that a method is given."""
    if reads == "none":
        return {}
    if reads == "regions":
        return {name: view for name, view in instances.views.items() if view is instances.regions}
    return dict(instances.views)


def regions_name(view: str) -> str:
    """What the regions of a view, or of a dataset's own features, are called."""
    return "regions" if view == FEATURES else f"{view}-regions"


def through_view(instances: Instances, view: str | None, reads: ViewsRead) -> Instances:
    """Instances as a method gets them: with a view in place of their features, if one is named."""
    if view is not None:
        others = {name: other for name, other in instances.views.items() if name != view}
        if (own := others.get(regions_name(view))) is not None and own.axis == "regions":
            # Other regions in its space may be of other pictures.
            rivals = [n for n, v in others.items() if v.axis == "regions" and v.space == own.space]
            others = {n: v for n, v in others.items() if v is own or n not in rivals}
        sources, instances = instances.kept_sources, instances.views[view].with_views(others)
        instances.kept_sources = sources
    return instances.with_views(views_read(instances, reads))
