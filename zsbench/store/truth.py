"""What scores are judged against. All runs on a split share one file of its targets."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from zsbench._utils.errors import InputError
from zsbench._utils.formats import NewerFormat, open_archive, write_archive
from zsbench._utils.hashing import digest
from zsbench.core.arrays import Array, read_only_view
from zsbench.core.targets import SparseTargets

FORMAT, VERSION = "zsbench-targets", 1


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


def targets_path(folder: Path, key: str) -> Path:
    return folder / f"{key}.npz"


def write_targets(folder: Path, targets: SparseTargets) -> str:
    """Store the targets unless a sound copy is there, and give the key of their content."""
    arrays = {"starts": targets.starts, "columns": targets.columns, "values": targets.values}
    form = {"width": targets.width, "unlisted": targets.unlisted}
    key = digest(arrays, form)[:32]
    if not _is_sound(folder, key):
        header = {"format": FORMAT, "version": VERSION, "key": key, **form}
        write_archive(targets_path(folder, key), header, arrays)
    return key


def read_targets(folder: Path, key: str) -> SparseTargets:
    with open_archive(targets_path(folder, key), FORMAT, VERSION) as (header, arrays):
        if header["key"] != key:
            raise ValueError("it holds another split")
        listed = arrays["starts"], arrays["columns"], arrays["values"]
        return SparseTargets(*listed, header["width"], header["unlisted"])


def verify_targets(folder: Path, key: str) -> None:
    with open_archive(targets_path(folder, key), FORMAT, VERSION, verify=True) as (header, _):
        if header["key"] != key:
            raise ValueError("it holds another split")


def _is_sound(folder: Path, key: str) -> bool:
    try:
        verify_targets(folder, key)
    except NewerFormat:
        raise
    except InputError:
        return False
    return True
