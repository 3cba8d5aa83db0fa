"""A manifest lists one command's runs and values, so that a report never mixes two commands."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from zsbench._utils.errors import InputError, unknown
from zsbench._utils.formats import read_json, write_json
from zsbench.core.task import Precision
from zsbench.core.views import FEATURES
from zsbench.store.outcomes import Benchmark, Frozen, MeasureRecord, Outcome

Layout = Literal["blocks", "paper"]


class TuningRecord(Frozen):
    budget: int
    selection: str


class DatasetRecord(Frozen):
    source: str
    """A spec or an absolute path, from which the dataset can be loaded again."""
    fingerprint: str
    embeddings: dict[str, str]
    synthetic: bool
    feature_spaces: dict[str, str | None] = {}
    """Of `features`, and of each view."""
    embedding_spaces: dict[str, str] = {}
    pictures: list[str] = []
    centre_crop: bool = False
    region_span: float | None = None

    def joint_space(self, benchmark: Benchmark) -> str | None:
        space = self.embedding_spaces.get(benchmark.embedding)
        return space if space == self.feature_spaces.get(benchmark.view or FEATURES) else None


class QuotedRow(Frozen):
    """Figures from elsewhere, by the keys of their measures."""

    name: str
    source: str
    protocol: str
    percents: dict[str, float]


class StudyRecord(Frozen):
    """What all of a study's runs have in common, which tables state beside their scores."""

    title: str = ""
    seed: int
    dev: bool
    precision: Precision
    tuning: TuningRecord | None = None
    datasets: Mapping[str, DatasetRecord] = {}
    layout: Layout = "blocks"
    quoted: list[QuotedRow] = []
    protocol_specs: dict[str, str] = {}
    """Of the protocols that go by other names."""
    folders: dict[str, str] = {}
    """Where the paths in `methods` and `protocols` start, if not in the working folder."""


class Manifest(StudyRecord):
    format: str = "zsbench-manifest"
    version: int = 1
    measures: list[MeasureRecord] = []
    outcomes: list[Outcome] = []
    broken_plugins: list[str] = []
    """Faults that came before any run, such as a failed import."""


def write_manifest(folder: Path, manifest: Manifest) -> None:
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:4]}"
    write_json(folder / "manifests" / f"{name}.json", manifest)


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
    return read_json(paths[stem], Manifest)
