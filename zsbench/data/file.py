"""The dataset file: one HDF5 file, which users may also write with plain h5py."""

import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import platformdirs
from pydantic import ValidationError

from zsbench._utils.errors import InputError
from zsbench._utils.files import atomic_path
from zsbench._utils.formats import check_format
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset, DatasetSource, Recipe

FORMAT, VERSION = "zsbench-dataset", 1
STREAM_ABOVE_BYTES = 1 << 30

_REQUIRED = ("features", "targets", "labels", "ids", "embeddings")
_OPTIONAL = ("lengths", "partition", "groups", "similarities")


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
            )
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def _entry(self, file: h5py.File, name: str) -> Any:
        entry = file[name]
        if name in ("embeddings", "similarities") and isinstance(entry, h5py.Group):
            return {key: self._entry(file, f"{name}/{key}") for key in entry}
        if not isinstance(entry, h5py.Dataset):
            raise InputError(f"{name} must be an array, not a group")
        if name == "features" and entry.nbytes > STREAM_ABOVE_BYTES:
            return StreamedFeatures(self.path, entry.shape, entry.dtype, (entry.chunks or (1,))[0])
        return np.asarray(entry[()])


@dataclass(frozen=True)
class StreamedFeatures:
    """Features that stay in their file, from which each batch is read."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int = 1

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
            features = file["features"]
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
    row_shape = (instances.dim,) if instances.steps == 1 else (instances.steps, instances.dim)
    texts = {
        "labels": dataset.labels,
        "ids": dataset.ids,
        "groups": dataset.groups,
        "partition": dataset.partition,
    }
    with atomic_path(Path(path)) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(format=FORMAT, version=VERSION, name=dataset.name)
        file.attrs.update(description=dataset.description, synthetic=dataset.synthetic)
        if dataset.recipe:
            file.attrs["recipe"] = dataset.recipe.model_dump_json(exclude_defaults=True)
        features = file.create_dataset("features", (len(dataset), *row_shape), instances.dtype)
        for rows, x in instances.blocks():
            order = np.argsort(rows)
            features[rows[order]] = x[order].reshape(-1, *row_shape)
        file.create_dataset("targets", data=dataset.targets, compression="gzip")
        if instances.steps > 1:
            file["lengths"] = instances.lengths
        for name, values in texts.items():
            if values is not None:
                file.create_dataset(name, data=list(map(str, values)), dtype=h5py.string_dtype())
        for name, matrix in dataset.embeddings.items():
            file[f"embeddings/{name}"] = matrix
        file["embeddings"].attrs["default"] = dataset.default_embedding
        for name, matrix in dataset.similarities.items():
            file[f"similarities/{name}"] = matrix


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


def _attributes(node: h5py.HLObject) -> dict[str, Any]:
    """Attributes as Python values. MATLAB and R write scalars as arrays, and text as bytes."""
    plain = {}
    for name, stored in node.attrs.items():
        value = np.asarray(stored).item() if np.size(stored) == 1 else np.asarray(stored).tolist()
        plain[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return plain
