"""The run store: a file for each finished run, and one for each split's targets."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.files import require_writable
from zsbench._utils.formats import NewerFormat, open_archive, write_archive
from zsbench._utils.hashing import digest
from zsbench.calibration import Calibration, deciding
from zsbench.core.arrays import Array, read_only_view
from zsbench.core.targets import SparseTargets
from zsbench.store.dependencies import Dependency
from zsbench.store.outcomes import Frozen, Setting, Value

TARGETS_FORMAT, TARGETS_VERSION = "zsbench-targets", 1

FORMAT, VERSION = "zsbench-run", 3
PLANNED_DIGITS, KEY_DIGITS = 20, 32
"""A key starts with a digest of what was planned, and ends in one of what the run then read."""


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
        header = {"format": TARGETS_FORMAT, "version": TARGETS_VERSION, "key": key, **form}
        write_archive(targets_path(folder, key), header, arrays)
    return key


def read_targets(folder: Path, key: str) -> SparseTargets:
    with open_archive(targets_path(folder, key), TARGETS_FORMAT, TARGETS_VERSION) as (
        header,
        arrays,
    ):
        if header["key"] != key:
            raise ValueError("it holds another split")
        listed = arrays["starts"], arrays["columns"], arrays["values"]
        return SparseTargets(*listed, header["width"], header["unlisted"])


def verify_targets(folder: Path, key: str) -> None:
    with open_archive(targets_path(folder, key), TARGETS_FORMAT, TARGETS_VERSION, verify=True) as (
        header,
        _,
    ):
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


class Candidate(Frozen):
    """One set of parameters that tuning tried."""

    parameters: dict[str, Any]
    value: float | None = None
    error: str | None = None
    gains: list[float] = []
    """Over the defaults, in each metric that tuning maximises."""
    errors: list[float] = []
    """The standard errors of those gains."""
    eligible: bool = True
    """Whether it could be chosen: it is the defaults, or it beats them by more than the noise."""


class NoScores(InputError):
    """Only a run's metrics were kept."""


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
    label_precisions: Array = np.empty(0)
    """Each label's AP, or NaN. It is empty in a run that was stored before release 0.3.0."""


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
    calibration: Calibration | None = None
    """Under `--decide`, what turns its scores into probabilities, and those into yes or no."""
    state: Any = None
    """For a method with repeats, the packed state from which its scores are regenerated."""
    has_scores: bool = True
    targets: str | None = None
    """The key of its split's targets. In version 1, each run's file holds a copy instead."""
    key_parts: dict[str, str] = {}
    """What was known before the run, by the words that name each part to the user."""
    dependencies: tuple[Dependency, ...] | None = None
    """What the method imported and read, if that was recorded."""
    measure_dependencies: tuple[Dependency, ...] | None = None
    """The same for the scenarios and metrics that are not zsbench's own."""


@dataclass(frozen=True, eq=False)
class StoredRun:
    """A finished run. For a method with repeats, `scores` is the first of them."""

    info: RunInfo
    scores: Array
    ids: Array
    truth: Truth
    details: Details
    state_arrays: dict[str, Array] = field(default_factory=dict)
    groups: Array | None = None

    @property
    def probabilities(self) -> Array | None:
        """What `--decide` makes of `scores`, with NaN for labels that it could not calibrate."""
        decide = deciding(self.info.calibration, self.scores, self.truth.labels, self.truth.seen)
        return decide()[0] if decide else None


@dataclass(frozen=True)
class Store:
    folder: Path

    def path(self, key: str) -> Path:
        return self.folder / "store" / f"{key}.npz"

    def keys_by_plan(self) -> dict[str, list[str]]:
        """The stored runs' keys by their planned parts, the latest first."""
        found: dict[str, list[str]] = {}
        for path in self.path("*").parent.glob("*.npz"):
            found.setdefault(path.stem[:PLANNED_DIGITS], []).append(path.stem)
        for keys in (keys for keys in found.values() if len(keys) > 1):
            keys.sort(key=lambda key: self.path(key).stat().st_mtime_ns, reverse=True)
        return found

    @property
    def targets_folder(self) -> Path:
        return self.folder / "targets"

    @property
    def batches_folder(self) -> Path:
        """Of the scores that functions have given, batch by batch."""
        return self.folder / "batches"

    def prepare(self) -> None:
        """Find out before training whether results could be kept."""
        for name in ("store", "manifests"):
            require_writable(self.folder / name)

    def write(self, run: StoredRun) -> None:
        arrays = {
            "scores": run.scores,
            "ids": run.ids,
            "labels": np.array(run.truth.labels),
            "seen": run.truth.seen,
            **run.details._asdict(),
            **run.state_arrays,
        }
        if run.groups is not None:
            arrays["groups"] = run.groups
        targets = write_targets(self.targets_folder, run.truth.sparse_targets)
        self._write(run.info.model_copy(update={"targets": targets}), arrays)

    def keep(self, run: StoredRun | RunInfo) -> RunInfo:
        """Store a finished run, which is its record alone if its scores are not kept."""
        if isinstance(run, StoredRun):
            self.write(run)
            return run.info
        self._write(run.model_copy(update={"has_scores": False, "state": None}), {})
        return run

    def _write(self, info: RunInfo, arrays: dict[str, Array]) -> None:
        header = info.model_dump(mode="json") | {"version": VERSION}
        write_archive(self.path(info.key), header, arrays)

    def find(self, key: str) -> RunInfo | None:
        """A run's record, if the run is stored and can be opened."""
        try:
            return self.read_info(key)
        except NewerFormat:
            raise
        except InputError:
            return None

    def read_info(self, key: str, verify: bool = False) -> RunInfo:
        """`verify` also tests the checksums of the run's arrays and of its targets."""
        with open_archive(self.path(key), FORMAT, VERSION, verify) as (header, _):
            info = _checked_info(header, key)
        if info.targets and not (path := targets_path(self.targets_folder, info.targets)).exists():
            raise InputError(f"{self.path(key)} needs {path}, which is missing")
        if info.targets and verify:
            verify_targets(self.targets_folder, info.targets)
        return info

    def read(self, key: str) -> StoredRun:
        with open_archive(self.path(key), FORMAT, VERSION) as (header, arrays):
            info = _checked_info(header, key)
            if not info.has_scores:
                raise NoScores(
                    f"this needs the scores of {info.method}, and only its metrics were kept: "
                    "run the study again with --keep-scores"
                )
            if info.targets:
                targets = read_targets(self.targets_folder, info.targets)
            else:
                targets = SparseTargets.of_dense(arrays["targets"])
            return StoredRun(
                info,
                arrays["scores"],
                arrays["ids"],
                Truth(targets, tuple(arrays["labels"].tolist()), arrays["seen"]),
                Details(**{name: arrays[name] for name in Details._fields if name in arrays}),
                {name: arrays[name] for name in arrays if name.startswith("array")},
                arrays.get("groups"),
            )


def _checked_info(header: Any, key: str) -> RunInfo:
    info = RunInfo.model_validate(header)
    if info.key != key:
        raise ValueError("it holds another run")
    return info
