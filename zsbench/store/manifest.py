"""A manifest lists one command's runs and values, so that a report never mixes two commands."""

import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from zsbench._utils.formats import read_json, write_json
from zsbench.core.errors import InputError, unknown
from zsbench.core.task import Precision
from zsbench.store.outcomes import SplitSummary
from zsbench.study.measures import Value

Status = Literal["done", "failed", "skipped"]


class MeasureRecord(BaseModel):
    key: str
    scenario: str
    metric: str
    heading: str
    higher_is_better: bool


class TuningRecord(BaseModel):
    budget: int
    selection: str


class DatasetRecord(BaseModel):
    source: str
    """A spec or an absolute path, from which the dataset can be loaded again."""
    fingerprint: str
    embeddings: dict[str, str]
    synthetic: bool


class Outcome(BaseModel):
    """How one run ended."""

    dataset: str
    embedding: str
    protocol: str
    method: str
    name: str
    trial: int
    key: str
    split: SplitSummary
    status: Status = "done"
    reason: str | None = None
    reused: bool = False
    floor: bool = False
    transductive: bool = False
    tuned: dict[str, Any] | None = None
    seconds: float | None = None
    threads: int | None = None
    values: dict[str, Value] = {}


class Manifest(BaseModel):
    format: str = "zsbench-manifest"
    version: int = 1
    title: str = ""
    seed: int
    dev: bool
    precision: Precision
    tuning: TuningRecord | None = None
    datasets: dict[str, DatasetRecord] = {}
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
