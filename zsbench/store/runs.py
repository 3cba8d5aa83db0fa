"""The run store: one self-contained file for each finished run, named by its key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.files import require_writable
from zsbench._utils.formats import NewerFormat, open_archive, write_archive
from zsbench.core.arrays import Array
from zsbench.store.outcomes import Frozen, Setting, Value

FORMAT, VERSION = "zsbench-run", 1


class Candidate(Frozen):
    """One set of parameters that tuning tried."""

    parameters: dict[str, Any]
    value: float | None = None
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Truth:
    """What a run's scores are judged against."""

    targets: Array
    labels: tuple[str, ...]
    seen: Array


class Details(NamedTuple):
    """What a report needs to show a run without its dataset or its method."""

    nearest_seen: Array
    """Each label's cosine to the nearest other seen label."""
    sample_rows: Array
    """A few test rows, which are the same for all methods on a split."""
    step_scores: Array
    """(samples, steps, labels) for those rows, or empty if the method gives none."""
    best_regions: Array = np.empty(0, np.uint8)
    """For each cell of the scores, the region that scored highest; or empty."""
    grid: Array = np.empty(0, int)
    """The rows and columns of those regions."""


class RunInfo(Setting):
    """All of a stored run but its arrays. `dataset` is a spec here, and not a display name."""

    format: str = FORMAT
    version: int = VERSION
    key: str
    parameters: dict[str, str]
    seed: int
    trial: int
    method_seed: int
    repeats: int
    floor: bool
    transductive: bool
    open_vocabulary: bool = False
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


@dataclass(frozen=True, eq=False)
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

    def holds(self, key: str) -> bool:
        """Whether a run is stored and can be opened."""
        try:
            return bool(self.read_info(key))
        except NewerFormat:
            raise
        except InputError:
            return False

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
                Details(**{name: arrays[name] for name in Details._fields if name in arrays}),
                {name: arrays[name] for name in arrays if name.startswith("array")},
            )


def _checked_info(header: Any, key: str) -> RunInfo:
    info = RunInfo.model_validate(header)
    if info.key != key:
        raise ValueError("it holds another run")
    return info
