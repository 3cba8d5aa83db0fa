"""The dataset file: one HDF5 file, which users may also write with plain h5py."""

import math
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import platformdirs
from pydantic import ValidationError

from zsbench._utils.errors import InputError
from zsbench._utils.files import atomic_path
from zsbench._utils.formats import check_format
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.core.instances import Instances
from zsbench.core.recipe import Recipe, Wording
from zsbench.core.targets import SparseTargets, row_blocks
from zsbench.core.views import View

FORMAT, VERSION = "zsbench-dataset", 2
STREAM_ABOVE_BYTES = 1 << 30
SPARSE_ABOVE_CELLS = 500_000_000
"""Smaller targets are a compressed matrix, in a file of version 1 that any release opens."""

_REQUIRED = ("features", "targets", "labels", "ids", "embeddings")
_SPARSE_PARTS = ("starts", "columns", "values")
_OPTIONAL = ("lengths", "partition", "groups", "similarities", "published_unseen")


class NewEmbedding(NamedTuple):
    matrix: Array
    space: str | None
    source: str
    wording: Wording


@dataclass
class DatasetFile(DatasetSource):
    """A dataset in zsbench's own format."""

    path: Path

    def load(self) -> Dataset:
        try:
            with h5py.File(self.path, "r") as file:
                header = _attributes(file)
                check_format(self.path, header, FORMAT, VERSION)
                return self._read(file, header)
        except OSError as error:
            raise InputError(f"cannot read {self.path} as an HDF5 dataset file: {error}") from None

    def _read(self, file: h5py.File, header: dict[str, Any]) -> Dataset:
        try:
            if missing := [name for name in _REQUIRED if file.get(name) is None]:
                raise InputError(f"the file has no {' and no '.join(missing)}")
            present = [name for name in _REQUIRED + _OPTIONAL if file.get(name) is not None]
            default = _attributes(file["embeddings"]).get("default")
            return Dataset(
                **{name: self._entry(file, name) for name in present},
                default_embedding=None if default is None else str(default),
                name=str(header.get("name") or self.path.stem),
                description=str(header.get("description", "")),
                synthetic=bool(header.get("synthetic")),
                recipe=_recipe(header.get("recipe")),
                space=_space(file["features"]),
                views={name: self._view(entry) for name, entry in _members(file, "views").items()},
                embedding_spaces={
                    name: space
                    for name, entry in _members(file, "embeddings").items()
                    if (space := _space(entry))
                },
            )
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def _entry(self, file: h5py.File, name: str) -> Any:
        entry = file[name]
        if name in ("embeddings", "similarities") and isinstance(entry, h5py.Group):
            return {key: self._entry(file, f"{name}/{key}") for key in entry}
        if name == "targets":
            return _sparse_targets(entry) if isinstance(entry, h5py.Group) else entry
        if not isinstance(entry, h5py.Dataset):
            raise InputError(f"{name} must be an array, not a group")
        if name == "features" and entry.nbytes > STREAM_ABOVE_BYTES:
            return self._streamed(entry)
        return np.asarray(entry[()])

    def _view(self, entry: h5py.HLObject) -> View:
        if not isinstance(entry, h5py.Dataset):
            raise InputError(f"{entry.name.lstrip('/')} must be an array, not a group")
        stated = _attributes(entry)
        axis = stated.get("axis", "time")
        return View(self._streamed(entry), _space(entry), axis, stated.get("grid"))

    def _streamed(self, entry: h5py.Dataset) -> "StreamedFeatures":
        chunk_rows = (entry.chunks or (1,))[0]
        path = Path(entry.file.filename)  # Another file, if the entry is a link to one.
        return StreamedFeatures(path, entry.shape or (), entry.dtype, chunk_rows, entry.name)


@dataclass(frozen=True)
class StreamedFeatures:
    """Features that stay in their file, from which each batch is read."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int = 1
    entry: str = "features"

    @property
    def fits_in_memory(self) -> bool:
        return math.prod(self.shape) * self.dtype.itemsize <= STREAM_ABOVE_BYTES

    def __getitem__(self, rows: Array) -> Array:
        wanted, places = np.unique(rows, return_inverse=True)
        x = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        # Runs of neighbours are read as slices, which h5py does far faster than lists of rows.
        # All that is wanted of one chunk is one slice, so that no chunk is unpacked twice.
        if self.chunk_rows > 1:
            starts = np.flatnonzero(np.diff(wanted // self.chunk_rows, prepend=-1))
        else:
            starts = np.flatnonzero(np.diff(wanted, prepend=-2) > 1)
        with h5py.File(self.path, "r") as file:
            features = file[self.entry]
            for start, stop in pairwise([*starts, len(wanted)]):
                first, last = wanted[start], wanted[stop - 1]
                if last - first < stop - start:
                    features.read_direct(x, np.s_[first : last + 1], np.s_[start:stop])
                else:
                    x[start:stop] = features[first : last + 1][wanted[start:stop] - first]
        return x if np.array_equal(wanted, rows) else x[places]


def save_dataset(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    """Write a dataset file. An existing file is replaced only once the new one is whole."""
    instances = dataset.instances
    texts = {
        "labels": dataset.labels,
        "ids": dataset.ids,
        "groups": dataset.groups,
        "partition": dataset.partition,
        "published_unseen": dataset.published_unseen,
    }
    sparse = math.prod(dataset.sparse_targets.shape) > SPARSE_ABOVE_CELLS
    with atomic_path(Path(path)) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(format=FORMAT, version=2 if sparse else 1, name=dataset.name)
        file.attrs.update(description=dataset.description, synthetic=dataset.synthetic)
        if dataset.recipe:
            file.attrs["recipe"] = dataset.recipe.model_dump_json(exclude_defaults=True)
        _write_features(file, "features", instances)
        for name, view in instances.views.items():
            entry = _write_features(file, f"views/{name}", view)
            entry.attrs["axis"] = view.axis
            if view.grid:
                entry.attrs["grid"] = view.grid
        (_write_sparse_targets if sparse else _write_dense_targets)(file, dataset.sparse_targets)
        if instances.steps > 1:
            file["lengths"] = instances.lengths
        for name, values in texts.items():
            if values is not None:
                file.create_dataset(name, data=list(map(str, values)), dtype=h5py.string_dtype())
        for name, matrix in dataset.embeddings.items():
            _write_embedding(file, name, matrix, dataset.embedding_spaces.get(name))
        file["embeddings"].attrs["default"] = dataset.default_embedding
        for name, matrix in dataset.similarities.items():
            file[f"similarities/{name}"] = matrix


def _write_dense_targets(file: h5py.File, targets: SparseTargets) -> None:
    chunk = (min(len(targets), row_blocks(targets.shape)[0].stop), targets.width)
    entry = file.create_dataset("targets", targets.shape, np.int8, chunks=chunk, compression="gzip")
    for rows, block in targets.dense_blocks():
        entry[rows] = block


def _write_sparse_targets(file: h5py.File, targets: SparseTargets) -> None:
    group = file.create_group("targets")
    group.attrs["unlisted"] = targets.unlisted
    for name in _SPARSE_PARTS:
        group[name] = getattr(targets, name)


def _sparse_targets(group: h5py.Group) -> SparseTargets:
    parts = []
    for name in _SPARSE_PARTS:
        part = group.get(name)
        if not (isinstance(part, h5py.Dataset) and part.ndim == 1):
            raise InputError(f"targets must be an array, or a group with the list targets/{name}")
        parts.append(part[()])
    starts, columns, values = parts
    unlisted = _attributes(group).get("unlisted", 0)
    return SparseTargets(starts, columns, values, len(group.parent["labels"]), unlisted)


def _write_features(file: h5py.File, name: str, instances: Instances) -> h5py.Dataset:
    row_shape = (instances.dim,) if instances.steps == 1 else (instances.steps, instances.dim)
    entry = file.create_dataset(name, (len(instances), *row_shape), instances.dtype)
    for rows, x in instances.blocks():
        order = np.argsort(rows)
        entry[rows[order]] = x[order].reshape(-1, *row_shape)
    if instances.space:
        entry.attrs["space"] = instances.space
    return entry


def _write_embedding(file: h5py.File, name: str, matrix: Array, space: str | None) -> None:
    entry = file.create_dataset(f"embeddings/{name}", data=matrix)
    if space:
        entry.attrs["space"] = space


def copy_with_embeddings(
    source: Path, out: Path, added: Mapping[str, NewEmbedding], default: str
) -> None:
    """The file is copied and not written anew, so that it keeps its user's own entries too."""
    with atomic_path(out) as temporary:
        shutil.copyfile(source, temporary)
        with h5py.File(temporary, "r+") as file:
            file["embeddings"].attrs["default"] = default
            for name, new in added.items():
                _write_embedding(file, name, new.matrix, new.space)
            if recipe := _recipe(_attributes(file).get("recipe", "{}")):
                recipe.embeddings |= {name: new.source for name, new in added.items()}
                recipe.wordings |= {name: new.wording for name, new in added.items()}
                file.attrs["recipe"] = recipe.model_dump_json(exclude_defaults=True)


def is_dataset_file(path: Path) -> bool:
    with suppress(OSError), h5py.File(path, "r") as file:
        return _attributes(file).get("format") == FORMAT
    return False


def data_folders() -> list[Path]:
    """The folders whose dataset files go by name, the first of which wins."""
    listed = os.environ.get("ZSBENCH_DATA", "").split(os.pathsep)
    chosen = [Path(folder).expanduser() for folder in listed if folder]
    return [*chosen, platformdirs.user_data_path("zsbench")]


def named_files() -> dict[str, Path]:
    return {f.stem: f for folder in reversed(data_folders()) for f in sorted(folder.glob("*.h5"))}


def _recipe(stored: Any) -> Recipe | None:
    """None also for a user's own attribute of that name, which must not stop the file loading."""
    try:
        return Recipe.model_validate_json(str(stored))
    except ValidationError:
        return None


def _members(file: h5py.File, name: str) -> dict[str, Any]:
    """A group's entries. A user's own array of that name must not stop the file loading."""
    group = file.get(name)
    return {key: group[key] for key in group} if isinstance(group, h5py.Group) else {}


def _space(node: h5py.HLObject) -> str | None:
    return str(_attributes(node).get("space", "")).strip() or None


def _attributes(node: h5py.HLObject) -> dict[str, Any]:
    """Attributes as Python values. MATLAB and R write scalars as arrays, and text as bytes."""
    plain = {}
    for name, stored in node.attrs.items():
        value = np.asarray(stored).item() if np.size(stored) == 1 else np.asarray(stored).tolist()
        plain[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return plain
