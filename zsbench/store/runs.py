"""The run store: one self-contained file for each finished run, named by its key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from zsbench._utils.formats import open_archive, require_writable, write_archive
from zsbench.core.arrays import Array
from zsbench.study.details import Details
from zsbench.study.measures import Truth, Value
from zsbench.study.tuning.search import Candidate

FORMAT, VERSION = "zsbench-run", 1


class RunInfo(BaseModel):
    """All of a stored run but its arrays."""

    format: str = FORMAT
    version: int = VERSION
    key: str
    dataset: str
    protocol: str
    method: str
    parameters: dict[str, str]
    embedding: str
    seed: int
    trial: int
    method_seed: int
    repeats: int
    floor: bool
    transductive: bool
    fit_seconds: float
    score_seconds: float = 0.0
    tune_seconds: float = 0.0
    tuned: dict[str, Any] | None = None
    """The values that tuning chose."""
    candidates: list[Candidate] = []
    curve: list[dict[str, float]]
    provenance: dict[str, Any]
    values: dict[str, Value] = {}
    state: Any = None
    """For a method with repeats, the packed state from which its scores are regenerated."""


@dataclass(eq=False)
class StoredRun:
    """A finished run. For a method with repeats, `scores` is the first of them."""

    info: RunInfo
    scores: Array
    ids: Array
    truth: Truth
    details: Details
    state_arrays: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Store:
    folder: Path

    def path(self, key: str) -> Path:
        return self.folder / "store" / f"{key}.npz"

    def prepare(self) -> None:
        """Find out before training whether results could be kept."""
        for name in ("store", "manifests"):
            require_writable(self.folder / name)

    def write(self, run: StoredRun) -> None:
        arrays = {
            "scores": run.scores,
            "ids": run.ids,
            "targets": run.truth.targets,
            "labels": np.array(run.truth.labels),
            "seen": run.truth.seen,
            **run.details._asdict(),
            **run.state_arrays,
        }
        write_archive(self.path(run.info.key), run.info.model_dump(mode="json"), arrays)

    def read_info(self, key: str) -> RunInfo:
        with open_archive(self.path(key), FORMAT, VERSION) as (header, _):
            return _checked_info(header, key)

    def read(self, key: str) -> StoredRun:
        with open_archive(self.path(key), FORMAT, VERSION) as (header, arrays):
            return StoredRun(
                _checked_info(header, key),
                arrays["scores"],
                arrays["ids"],
                Truth(arrays["targets"], tuple(arrays["labels"].tolist()), arrays["seen"]),
                Details(*(arrays[name] for name in Details._fields)),
                {name: arrays[name] for name in arrays if name.startswith("array")},
            )


def _checked_info(header: Any, key: str) -> RunInfo:
    info = RunInfo.model_validate(header)
    if info.key != key:
        raise ValueError("it holds another run")
    return info
