"""What a store holds: for a plan, and on the disk."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zsbench._utils.formats import NewerFormat, read_json
from zsbench.core.errors import InputError
from zsbench.reports.result_tables import Cell, Table, setting_title
from zsbench.reports.rows import grouped
from zsbench.store.manifest import Manifest, manifest_paths
from zsbench.store.runs import Store

_ABANDONED_SECONDS = 3600  # A younger temporary file may be another command's, in mid-write.


def dry_run(manifest: Manifest, store: Store, force: bool) -> list[dict[str, Any]]:
    """A record for each planned run, which says whether it would be reused."""
    fields = {"dataset", "embedding", "protocol", "method", "name", "trial", "key"}
    return [
        outcome.model_dump(include=fields) | {"stored": not force and _holds(store, outcome.key)}
        for outcome in manifest.outcomes
    ]


def dry_run_tables(manifest: Manifest, records: list[dict[str, Any]]) -> list[Table]:
    def line(trials: list[dict[str, Any]]) -> list[Cell]:
        stored = sum(record["stored"] for record in trials)
        return [Cell(trials[0]["name"]), Cell(str(stored)), Cell(str(len(trials) - stored))]

    tables = [
        Table(
            setting_title(manifest, *_setting(same[0])),
            ["Method", "Stored", "To run"],
            [list(map(line, grouped(same, lambda record: record["method"])))],
        )
        for same in grouped(records, _setting)
    ]
    stored = sum(record["stored"] for record in records)
    for table in tables[-1:]:
        table.notes.append(f"In all, {len(records) - stored} to run and {stored} stored.")
    return tables


def _setting(record: dict[str, Any]) -> tuple[str, str, str]:
    return record["dataset"], record["embedding"], record["protocol"]


def _holds(store: Store, key: str) -> bool:
    try:
        return store.read_info(key).key == key
    except NewerFormat:
        raise
    except InputError:
        return False


@dataclass(frozen=True)
class Usage:
    """A store's files, sorted by whether its latest commands need them."""

    kept: list[Path]
    older_runs: list[Path]
    older_manifests: list[Path]
    abandoned: list[Path]

    @classmethod
    def of(cls, store: Store, keep: int) -> "Usage":
        runs = sorted(store.path("*").parent.glob(f"{'[0-9a-f]' * 32}.npz"))
        manifests = list(manifest_paths(store.folder).values())
        if not (runs or manifests):
            raise InputError(f"{store.folder} is not a run store")
        latest = manifests[-keep:]
        keys = {o.key for path in latest for o in read_json(path, Manifest).outcomes}
        stale = time.time() - _ABANDONED_SECONDS
        temporary = store.path("*").parent.glob(".*.tmp")
        return cls(
            kept=[*latest, *(run for run in runs if run.stem in keys)],
            older_runs=[run for run in runs if run.stem not in keys],
            older_manifests=manifests[:-keep],
            abandoned=[path for path in temporary if path.stat().st_mtime < stale],
        )

    def table(self, title: str) -> Table:
        kinds = {
            "Needed by the latest commands": self.kept,
            "Runs of older or unfinished commands": self.older_runs,
            "Older manifests": self.older_manifests,
            "Interrupted writes": self.abandoned,
        }
        lines = [
            [Cell(kind), Cell(f"{len(paths):,}"), Cell(f"{_megabytes(paths):,.1f}")]
            for kind, paths in kinds.items()
        ]
        return Table(title, ["Kind", "Files", "MB"], [lines])

    def prune(self) -> float:
        """Delete all that is not kept, and give its size in MB."""
        doomed = [*self.older_manifests, *self.older_runs, *self.abandoned]
        size = _megabytes(doomed)
        for path in doomed:
            with suppress(FileNotFoundError):
                path.unlink()
        return size


def _megabytes(paths: list[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 1e6
