"""What scores are judged against. All runs on a split share one file of it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.formats import NewerFormat, open_archive, write_archive
from zsbench._utils.hashing import digest
from zsbench.core.arrays import Array, read_only_view
from zsbench.core.targets import SparseTargets

FORMAT, VERSION = "zsbench-truth", 1


@dataclass(frozen=True, eq=False)
class Truth:
    """The test instances' targets, the labels' names, and which of those were seen."""

    sparse_targets: SparseTargets
    labels: tuple[str, ...]
    seen: Array

    @property
    def targets(self) -> Array:
        """The (instances, labels) int8 matrix, which is made when it is first asked for."""
        return self._dense

    @cached_property
    def _dense(self) -> Array:
        return read_only_view(self.sparse_targets.dense())


def truth_path(folder: Path, key: str) -> Path:
    return folder / f"{key}.npz"


def write_truth(folder: Path, truth: Truth, ids: Array) -> str:
    """Store the truth unless a sound copy is there, and give the key of its content."""
    targets = truth.sparse_targets
    arrays = {
        "ids": ids,
        "labels": np.array(truth.labels),
        "seen": truth.seen,
        "starts": targets.starts,
        "columns": targets.columns,
        "values": targets.values,
    }
    key = digest(arrays, targets.unlisted)[:32]
    if not _is_sound(folder, key):
        header = {"format": FORMAT, "version": VERSION, "key": key, "unlisted": targets.unlisted}
        write_archive(truth_path(folder, key), header, arrays)
    return key


def read_truth(folder: Path, key: str) -> tuple[Truth, Array]:
    """The truth, and the ids of its rows."""
    with open_archive(truth_path(folder, key), FORMAT, VERSION) as (header, arrays):
        if header["key"] != key:
            raise ValueError("it holds another split")
        labels = tuple(arrays["labels"].tolist())
        listed = arrays["starts"], arrays["columns"], arrays["values"]
        targets = SparseTargets(*listed, len(labels), header["unlisted"])
        return Truth(targets, labels, arrays["seen"]), arrays["ids"]


def _is_sound(folder: Path, key: str) -> bool:
    try:
        read_truth(folder, key)
    except NewerFormat:
        raise
    except InputError:
        return False
    return True
