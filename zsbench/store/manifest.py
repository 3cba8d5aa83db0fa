"""Manifests list the runs of each command, and so say what a store still needs."""

import os
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from zsbench._utils.errors import InputError, unknown
from zsbench._utils.formats import read_json, write_json
from zsbench.core.instances import FEATURES
from zsbench.core.task import Precision
from zsbench.data.file import data_folders
from zsbench.registry.specs import is_first_release, old_method, old_protocol
from zsbench.store.outcomes import Benchmark, Frozen, MeasureRecord, Outcome
from zsbench.store.runs import Store

Layout = Literal["blocks", "paper"]

_ABANDONED_SECONDS = 3600  # A younger temporary file may be another command's, in mid-write.


class TuningRecord(Frozen):
    budget: int
    selection: str


class SourceRecord(Frozen):
    source: str
    """A spec or a path, from which the dataset can be loaded again."""
    is_file: bool = False


class DatasetRecord(SourceRecord):
    test_on: SourceRecord | None = None
    """The dataset that was tested on, if `source` was only trained on."""
    note: str = ""
    """What tables say about how the two were joined."""
    fingerprint: str
    embeddings: dict[str, str]
    synthetic: bool
    feature_spaces: dict[str, str | None] = {}
    """Of `features`, and of each view."""
    embedding_spaces: dict[str, str] = {}
    pictures: list[str] = []
    centre_crop: bool = False
    region_span: float | None = None
    view_framings: dict[str, tuple[bool, float | None]] = {}

    def joint_space(self, benchmark: Benchmark) -> str | None:
        space = self.embedding_spaces.get(benchmark.embedding)
        return space if space == self.feature_spaces.get(benchmark.view or FEATURES) else None


class QuotedRow(Frozen):
    """Figures from elsewhere, by the keys of their measures."""

    name: str
    source: str
    protocol: str
    percents: dict[str, float]


class LeakRecord(Frozen):
    """The pairs of an unseen label and a seen form of its name, in any of a protocol's trials."""

    dataset: str
    protocol: str
    pairs: list[tuple[str, str]]


class StudyRecord(Frozen):
    """What all of a study's runs have in common, which tables state beside their scores."""

    title: str = ""
    seed: int
    dev: bool
    precision: Precision
    decide: bool = False
    tuning: TuningRecord | None = None
    datasets: Mapping[str, DatasetRecord] = {}
    layout: Layout = "blocks"
    latex_names: dict[str, str] = {}
    """The LaTeX that was declared for display names."""
    quoted: list[QuotedRow] = []
    leaks: list[LeakRecord] = []
    protocol_specs: dict[str, str] = {}
    """Of the protocols that go by other names."""
    method_specs: dict[str, str] = {}
    """Of the methods whose defaults were not today's."""
    folders: dict[str, str] = {}
    """Where the paths in `methods` and `protocols` start, if not in the working folder."""


class Manifest(StudyRecord):
    format: str = "zsbench-manifest"
    version: int = 2
    measures: list[MeasureRecord] = []
    outcomes: list[Outcome] = []
    broken_plugins: list[str] = []
    """Faults that came before any run, such as a failed import."""
    working_folder: str | None = None
    """In a file, this and all other paths start from the store, so that the store can move."""


class _StoredManifest(Manifest):
    defaults_of: str = "0.1.0"
    """Only version 1 has it."""


def write_manifest(folder: Path, manifest: Manifest) -> None:
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:4]}"
    start = folder.resolve()

    def from_store(path: str) -> str:
        with suppress(ValueError):  # On Windows, no path leads to another drive.
            return Path(os.path.relpath(Path(path).resolve(), start)).as_posix()
        return path

    portable = _with_paths(manifest, from_store, from_store)
    portable = portable.model_copy(update={"working_folder": from_store(".")})
    write_json(folder / "manifests" / f"{name}.json", portable)


def manifest_paths(folder: Path) -> dict[str, Path]:
    """A store's manifests by name, oldest first."""
    return {path.stem: path for path in sorted((folder / "manifests").glob("[0-9]*.json"))}


def read_manifest(folder: Path, name: str | None = None) -> Manifest:
    """The manifest of a name in a store, or else its latest."""
    paths = manifest_paths(folder)
    if not paths:
        raise InputError(f"{folder} holds no results: `zsbench run --out {folder}` makes some")
    stem = max(paths) if name is None else Path(name).name.removesuffix(".json")
    if stem not in paths:
        raise unknown("manifest", stem, reversed(paths))
    stored = read_json(paths[stem], _StoredManifest)
    manifest = Manifest(**dict(stored))
    start = folder.resolve()

    def place(path: str, *others: Path) -> str:
        """From the store; or else from the working folder, if the store has moved alone."""
        from_store = os.path.normpath(start / path)
        worked_in = os.path.normpath(start / (manifest.working_folder or "."))
        places = [Path(from_store), Path(os.path.relpath(from_store, worked_in)), *others]
        return str(next((own.resolve() for own in places if own.exists()), from_store))

    def dataset_place(path: str) -> str:
        folders = [Path(), *data_folders()]
        return place(path, *(folder / Path(path).name for folder in folders))

    manifest = _with_paths(manifest, place, dataset_place)
    return _upgraded(manifest, stored.defaults_of) if manifest.version == 1 else manifest


def _upgraded(manifest: Manifest, defaults_of: str) -> Manifest:
    """With the specs that give today what an earlier release ran."""
    folder, specs = Path(manifest.folders.get("protocols", "")), dict(manifest.protocol_specs)
    for name in {outcome.protocol for outcome in manifest.outcomes}:
        with suppress(InputError):  # The name of a Python object may be no spec.
            specs[name] = old_protocol(specs.get(name, name), folder)
    first = is_first_release(defaults_of)
    methods = {outcome.method: old_method(outcome.method, first) for outcome in manifest.outcomes}
    changes = {"version": 2, "protocol_specs": specs, "method_specs": methods}
    return manifest.model_copy(update=changes)


def _with_paths(
    manifest: Manifest, change: Callable[[str], str], change_dataset: Callable[[str], str]
) -> Manifest:
    datasets = {}
    for name, record in manifest.datasets.items():
        # The first release wrote a file's absolute path, and did not mark it.
        is_file = record.is_file or (
            Path(record.source).is_absolute() and ".py:" not in record.source
        )
        source = change_dataset(record.source) if is_file else record.source
        pictures = list(map(change, record.pictures))
        changes: dict[str, object] = {"source": source, "pictures": pictures}
        if record.test_on and record.test_on.is_file:
            tested = change_dataset(record.test_on.source)
            changes["test_on"] = SourceRecord(source=tested, is_file=True)
        datasets[name] = record.model_copy(update=changes)
    folders = {kind: change(folder) for kind, folder in manifest.folders.items()}
    return manifest.model_copy(update={"datasets": datasets, "folders": folders})


@dataclass(frozen=True)
class Usage:
    """A store's files, sorted by whether its latest commands need them."""

    kept: list[Path]
    older_runs: list[Path]
    older_manifests: list[Path]
    abandoned: list[Path]
    kept_targets: list[Path]
    older_targets: list[Path]
    batches: list[Path]
    """Of functions' scores. A finished run has its own copy."""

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
            batches=sorted(store.batches_folder.glob(f"*/*/{'[0-9a-f]' * 32}.npz")),
            older_manifests=manifests[:-keep],
            abandoned=[path for path in temporary if path.stat().st_mtime < stale],
        )

    def prune(self) -> float:
        """Delete all that is not kept, and give its size in MB."""
        doomed = [*self.older_manifests, *self.older_runs, *self.older_targets, *self.abandoned]
        doomed += self.batches
        size = megabytes(doomed)
        for path in doomed:
            path.unlink(missing_ok=True)
        return size


def megabytes(paths: list[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 1e6
