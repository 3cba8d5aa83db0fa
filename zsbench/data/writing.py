"""Writes the dataset file."""

import math
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from zsbench._utils.files import atomic_path
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset
from zsbench.core.instances import Instances
from zsbench.core.recipe import Wording
from zsbench.core.targets import SparseTargets, row_blocks
from zsbench.data.reading import FORMAT, SPARSE_PARTS, attributes_of, recipe_of

SPARSE_ABOVE_CELLS = 500_000_000
"""Smaller targets are a compressed matrix, in a file of version 1 that any release opens."""


class NewEmbedding(NamedTuple):
    matrix: Array
    space: str | None
    source: str
    wording: Wording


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
    for name in SPARSE_PARTS:
        group[name] = getattr(targets, name)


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
            if recipe := recipe_of(attributes_of(file).get("recipe", "{}")):
                recipe.embeddings |= {name: new.source for name, new in added.items()}
                recipe.wordings |= {name: new.wording for name, new in added.items()}
                file.attrs["recipe"] = recipe.model_dump_json(exclude_defaults=True)
