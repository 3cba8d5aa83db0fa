"""One run: a method trains on one split and scores its test instances."""

import logging
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from zsbench._utils.concurrency import stopwatch
from zsbench._utils.errors import (
    PLUGIN_FAULTS,
    InputError,
    Unsupported,
    describe_error,
    where_raised,
)
from zsbench._utils.files import cache_folder
from zsbench._utils.formats import pack
from zsbench._utils.hashing import digest
from zsbench.calibration import Calibration, calibrate, own_calibration
from zsbench.core.arrays import PRESENT, Array
from zsbench.core.dataset import Dataset
from zsbench.core.function import keeper
from zsbench.core.instances import Instances
from zsbench.core.method import Method, fit_method, score_matrices
from zsbench.core.parameters import parameters
from zsbench.core.preprocessing import unit_length
from zsbench.core.split import Draw, Split, without_left_out
from zsbench.core.task import Labels, OnLog, Precision, make_task
from zsbench.metrics.average_precision import label_precisions
from zsbench.registry.resolve import Choice
from zsbench.registry.specs import format_value
from zsbench.store.outcomes import Outcome, Setting, SplitSummary
from zsbench.store.provenance import provenance
from zsbench.store.recording import Recording
from zsbench.store.runs import KEY_DIGITS, PLANNED_DIGITS, Details, RunInfo, Store, StoredRun, Truth
from zsbench.store.watching import tell, unwatched, watch, watched_fit
from zsbench.study.datasets import DatasetRef
from zsbench.study.machine import Machine
from zsbench.study.measures import Measure, own_plugins, take_measures
from zsbench.study.shared_scores import SharedScores, Sharing
from zsbench.study.tuning.search import Search, Trial, Tuning, tune

log = logging.getLogger(__name__)

SAMPLES = 4

_MOST_CELLS_WITH_REGIONS = 10_000_000
_SCORES_AT_ONCE = 1 << 24


def gather_details(method: Method, test: Instances, labels: Labels, truth: Truth) -> Details:
    rows = _sample_rows(truth)
    steps = _step_scores(method, test.take(rows), labels)
    return Details(_nearest_seen(labels), rows, steps, *_regions(method, test, labels))


def _nearest_seen(labels: Labels) -> Array:
    """Each label's cosine to the nearest other seen one, without holding all pairs at once."""
    words, seen = unit_length(labels.embeddings), np.flatnonzero(labels.seen)
    nearest = np.full(len(words), -1, np.float32)
    size = max(1, _SCORES_AT_ONCE // len(words))
    for start in range(0, len(seen), size):
        some = seen[start : start + size]
        cosines = words[some] @ words.T
        cosines[np.arange(len(some)), some] = -1
        np.maximum(nearest, cosines.max(axis=0), out=nearest)
    return nearest


def _regions(method: Method, test: Instances, labels: Labels) -> tuple[Array, ...]:
    """Each cell's best region and the grid, if the regions have one and the method scores them."""
    regions = test.regions
    if regions is None or not regions.grid or len(test) * len(labels) > _MOST_CELLS_WITH_REGIONS:
        return ()
    best = np.empty((len(test), len(labels)), np.min_scalar_type(regions.steps))
    size = max(1, _SCORES_AT_ONCE // (regions.steps * len(labels)))
    with _optional(method, "score_regions"):
        for start in range(0, len(test), size):
            rows = slice(start, start + size)
            best[rows] = np.argmax(method.score_regions(test.take(rows), labels), axis=1)
        return best, np.array(regions.grid)
    return ()


def _sample_rows(truth: Truth) -> Array:
    """The first rows with both an unseen and a seen label, if there are such. Never by score."""
    has_unseen, has_seen = (
        truth.sparse_targets.take(columns=side).count(PRESENT, axis=1) > 0
        for side in (~truth.seen, truth.seen)
    )
    interest = 2 * has_unseen + has_seen
    return np.argsort(-interest, kind="stable")[:SAMPLES]


def _step_scores(method: Method, samples: Instances, labels: Labels) -> Array:
    with _optional(method, "score_steps"):
        if samples.steps > 1:
            scores = np.asarray(method.score_steps(samples, labels), np.float32)
            if scores.shape != (len(samples), samples.steps, len(labels)):
                raise ValueError(f"its shape {scores.shape} is not (instances, steps, labels)")
            return scores
    return np.empty(0, np.float32)


@contextmanager
def _optional(method: Method, function: str) -> Iterator[None]:
    """A picture is not worth a finished training."""
    try:
        yield
    except Unsupported:
        pass
    except PLUGIN_FAULTS as error:
        log.warning("%s.%s failed: %s", type(method).__name__, function, describe_error(error))


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """A setting and a trial, as a picklable description. Its result depends on nothing else."""

    setting: Setting
    dataset: DatasetRef
    inputs: str
    """A digest of the label vectors and the views that the method is given."""
    draw: Draw
    split: Split
    split_summary: SplitSummary
    method: Choice[Method]
    method_identity: str
    seed: int
    """The method's own."""
    precision: Precision
    tuning: Tuning | None
    threads: int | None
    device: str
    keep_scores: bool
    decide: bool = False
    sharing: Sharing | None = None
    """For a method that is a function, or holds one."""

    @cached_property
    def key_parts(self) -> dict[str, str]:
        """All that is known to shape the scores before the run, by the words that name it."""
        parts = {
            "the dataset": self.dataset.fingerprint,
            "the label vectors or views": self.inputs,
            "the split": self.split_summary.fingerprint,
            "the seed": str(self.seed),
            "the precision": self.precision,
            "the method or its parameters": self.method_identity,
            "the tuning": self.tuning.identity() if self.tuning else "",
        }
        return (parts | {"--decide": "on"}) if self.decide else parts

    @cached_property
    def key(self) -> str:
        """The start of the key under which the run is stored."""
        return digest(self.key_parts)[:PLANNED_DIGITS]

    @property
    def plugins(self) -> list[object]:
        """Those whose code can change the scores."""
        return [self.method.plugin, *(self.tuning.metrics if self.tuning else ())]

    @property
    def ignores_shots(self) -> bool:
        return self.split.revealed is not None and not self.method.plugin.uses_shots

    @property
    def machine(self) -> Machine:
        return Machine(self.threads, self.precision, self.device)

    @property
    def title(self) -> str:
        where = f"{self.setting.dataset}, {self.setting.protocol}, trial {self.draw.trial}"
        view = f" with {self.setting.view}" if self.setting.view else ""
        return f"{self.method.name}{view} on {where}"

    def load_dataset(self) -> Dataset:
        """The dataset, with the views that the method is given and no others."""
        dataset, reads = self.dataset.load(), self.method.plugin.reads_views
        if dataset.inputs_digest(self.setting.view, reads, self.setting.embedding) != self.inputs:
            raise InputError(
                f"dataset {self.dataset.source.spec} has changed since the study began"
            )
        return dataset.through(self.setting.view, reads)

    def header(self) -> dict[str, Any]:
        """The fields that say which run a record is about."""
        return dict(self.setting, name=self.method.name, trial=self.draw.trial, key=self.key)

    def outcome(self, **result: Any) -> Outcome:
        result.setdefault("open_vocabulary", bool(self.method.plugin.open_vocabulary))
        result["ignores_shots"] = self.ignores_shots
        return Outcome(**self.header() | result, split=self.split_summary)


class Job(NamedTuple):
    run: Run
    measures: Sequence[Measure]
    on_log: OnLog
    store: Store | None


class Unfinished(NamedTuple):
    status: Literal["failed", "skipped"]
    reason: str
    raised: bool = False
    """Whether it failed by an exception, and not by the death of its process."""


RunResult = RunInfo | Unfinished | InputError
"""The record of a run that is now stored, or why there is none. An error is the store's."""
RunResults = Generator[tuple[int, RunResult], None, None]
Executor = Callable[[Sequence[Job]], RunResults]
"""Yields each job's position and result, in any order. Closing it stops the rest."""
LoadMeasures = Callable[[], Sequence[Measure]]
"""It is called only once there are scores, so that a metric's module cannot change them."""


def attempt(
    run: Run, load_measures: LoadMeasures, on_log: OnLog, store: Store | None
) -> RunResult | StoredRun:
    """A run stores itself where it can, which spares a copy of its scores."""
    try:
        on_log({})
        with (
            redirect_stdout(sys.stderr),
            _sharing_scores(run, on_log, store),
            watched_fit(run.key, run.title, run.dataset.load()),
        ):
            finished = execute(run, load_measures, on_log)
    except Unsupported as reason:
        return Unfinished("skipped", str(reason))
    except PLUGIN_FAULTS as error:
        return Unfinished("failed", describe_error(error) + where_raised(error), raised=True)
    try:
        with unwatched():
            return store.keep(finished) if store else finished
    except InputError as error:
        return InputError(str(error))


@contextmanager
def _sharing_scores(run: Run, on_log: OnLog, store: Store | None) -> Iterator[None]:
    """A Dask worker has no store, so the runs on one machine share its cache."""
    shared = None
    if sharing := run.sharing:
        with unwatched():
            root = store.batches_folder.absolute() if store else cache_folder("batches")
        tested = run.dataset.load().instances.take(sharing.rows)
        own = None if run.tuning else (run.method.plugin, run.method_identity)
        shared = SharedScores(root, sharing, run.plugins, own, tested, run.seed, on_log)
    token = keeper.set(shared)
    try:
        yield
    finally:
        keeper.reset(token)


def execute(run: Run, load_measures: LoadMeasures, on_log: OnLog) -> StoredRun | RunInfo:
    """Tune, train, score and measure. Whatever the method raises is passed on."""
    dataset, split = without_left_out(run.load_dataset(), run.split)
    embedding = run.setting.embedding
    curve: list[dict[str, float]] = []

    def log(values: dict[str, float]) -> None:
        curve.append(values)
        on_log(values)

    elapsed = stopwatch()
    tuned, candidates = Search({}, [])
    if run.tuning:
        tell(Recording.add_plugins, run.plugins)
        trial = Trial(run.method.plugin, dataset, embedding, run.seed, run.machine, run.decide)
        tuned, candidates = tune(trial, run.tuning, on_log)
    tune_seconds = elapsed()

    with run.machine.in_use() as machine:
        options = {"seed": run.seed, "precision": run.precision, "device": machine["device"]}
        task = make_task(dataset, embedding, split, on_log=log, **options)
        elapsed = stopwatch()
        method = fit_method(run.method.plugin, task, **tuned)
        fit_seconds = elapsed()
        labels, calibration = task.labels, own_calibration(method)
        if run.decide:  # Before the method has met a test instance.
            calibration = calibrate(method, task, new_labels=not labels.seen.all()) or Calibration()
        del task  # Its copies of the features are not needed for scoring.
        state, state_arrays = _state_for_repeats(method)

        elapsed = stopwatch()
        test = dataset.instances.take(split.test)
        matrices = score_matrices(method, test, labels, run.seed)
        scores = next(matrices)
        score_seconds = elapsed()
        truth = Truth(dataset.sparse_targets.take(split.test), dataset.labels, split.seen)
        details = gather_details(method, test, labels, truth) if run.keep_scores else None
        dependencies = tell(Recording.dependencies)
        with watch(tell(Recording.another)) if dependencies else nullcontext():
            measures = load_measures()
            tell(Recording.add_plugins, own_plugins(measures))
            values = take_measures(measures, chain([scores], matrices), truth, calibration)
            measure_dependencies = tell(Recording.dependencies) if own_plugins(measures) else None

    info = RunInfo(
        **dict(run.setting.model_copy(update={"dataset": run.dataset.source.spec})),
        key=(run.key + digest(dependencies))[:KEY_DIGITS],
        key_parts=run.key_parts,
        dependencies=dependencies,
        measure_dependencies=measure_dependencies,
        parameters={k: format_value(v) for k, v in (parameters(run.method.plugin) | tuned).items()},
        seed=run.draw.seed,
        trial=run.draw.trial,
        method_seed=run.seed,
        repeats=max(1, method.repeats),
        floor=bool(method.floor),
        transductive=bool(method.transductive),
        open_vocabulary=_is_open(method, dataset, embedding),
        fit_seconds=fit_seconds,
        score_seconds=score_seconds,
        tune_seconds=tune_seconds,
        tuned=tuned or None,
        candidates=candidates,
        curve=curve,
        provenance=provenance(type(method), **machine),
        values=values,
        calibration=calibration,
        state=state,
    )
    if details is None:
        return info
    details = details._replace(label_precisions=label_precisions(scores, truth.sparse_targets))
    return StoredRun(info, scores, test.ids, truth, details, state_arrays, test.groups)


def _is_open(method: Method, dataset: Dataset, embedding: str) -> bool:
    """A method that does not say is strictly zero-shot only if it had no way not to be."""
    if method.open_vocabulary is not None:
        return bool(method.open_vocabulary)
    given = dataset.instances
    spaces = {own.space for own in (given, *given.views.values()) if own.space}
    # Centred label vectors have no space, but they still point much as the features do.
    of_labels = dataset.embedding_spaces.get(dataset.label_vectors(embedding).name)
    encoders = tell(Recording.names_of, "model") or ()
    return bool(spaces & {of_labels, *encoders} or tell(Recording.content_of_sources))


def _state_for_repeats(method: Method) -> tuple[Any, dict[str, Array]]:
    """Only the first repeat's scores are stored, and `replay` makes the others from this."""
    arrays: dict[str, Array] = {}
    if method.repeats > 1:
        with suppress(TypeError):  # Without a state, a new metric trains it again.
            state = pack(method.state(), arrays)
            return state, {name: array.copy() for name, array in arrays.items()}
    return None, {}
