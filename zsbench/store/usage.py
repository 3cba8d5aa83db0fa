"""What a store holds on the disk, and what of it can be deleted."""

import time
from dataclasses import dataclass
from pathlib import Path

from zsbench._utils.errors import InputError
from zsbench._utils.formats import read_json
from zsbench.store.manifest import Manifest, manifest_paths
from zsbench.store.runs import Store

_ABANDONED_SECONDS = 3600  # A younger temporary file may be another command's, in mid-write.


@dataclass(frozen=True)
class Usage:
    """A store's files, sorted by whether its latest commands need them."""

    kept: list[Path]
    older_runs: list[Path]
    older_manifests: list[Path]
    abandoned: list[Path]
    kept_targets: list[Path]
    older_targets: list[Path]

    @classmethod
    def of(cls, store: Store, keep: int) -> "Usage":
        folders = [store.path("*").parent, store.targets_folder]
        runs, targets = (sorted(folder.glob(f"{'[0-9a-f]' * 32}.npz")) for folder in folders)
        manifests = list(manifest_paths(store.folder).values())
        if not (runs or manifests):
            raise InputError(f"{store.folder} is not a run store")
        latest = manifests[-keep:]
        keys = {o.key for path in latest for o in read_json(path, Manifest).outcomes}
        needed = (store.find(run.stem) for run in runs if run.stem in keys)
        shared = {info.targets for info in needed if info}
        stale = time.time() - _ABANDONED_SECONDS
        temporary = (path for folder in folders for path in folder.glob(".*.tmp"))
        return cls(
            kept=[*latest, *(run for run in runs if run.stem in keys)],
            older_runs=[run for run in runs if run.stem not in keys],
            kept_targets=[path for path in targets if path.stem in shared],
            older_targets=[path for path in targets if path.stem not in shared],
            older_manifests=manifests[:-keep],
            abandoned=[path for path in temporary if path.stat().st_mtime < stale],
        )

    def prune(self) -> float:
        """Delete all that is not kept, and give its size in MB."""
        doomed = [*self.older_manifests, *self.older_runs, *self.older_targets, *self.abandoned]
        size = megabytes(doomed)
        for path in doomed:
            path.unlink(missing_ok=True)
        return size


def megabytes(paths: list[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 1e6
