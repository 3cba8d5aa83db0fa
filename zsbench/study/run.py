"""One run: a method trains on one split and scores its test instances."""

import pdb
import sys
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

from zsbench._utils.errors import PLUGIN_FAULTS, InputError, Unsupported, describe_error
from zsbench._utils.formats import pack
from zsbench._utils.hashing import digest
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset
from zsbench.core.method import Method, fit_method, score_matrices
from zsbench.core.parameters import parameters
from zsbench.core.split import Draw, Split, without_left_out
from zsbench.core.task import OnLog, Precision, make_task
from zsbench.registry.choices import Choice
from zsbench.registry.specs import format_value
from zsbench.store.keys import tuning_identity
from zsbench.store.outcomes import Outcome, Setting, SplitSummary
from zsbench.store.provenance import provenance
from zsbench.store.runs import RunInfo, StoredRun
from zsbench.store.truth import Truth
from zsbench.study.datasets import DatasetRef
from zsbench.study.details import gather_details
from zsbench.study.measures import Measure, take_measures
from zsbench.study.tuning.search import Tuning, best_of, tune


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

    @cached_property
    def key(self) -> str:
        return digest(
            self.dataset.fingerprint,
            self.inputs,
            self.split_summary.fingerprint,
            self.seed,
            self.precision,
            self.method_identity,
            self.tuning and tuning_identity(*self.tuning),
        )[:32]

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
        return Outcome(**self.header(), split=self.split_summary, **result)


class Job(NamedTuple):
    run: Run
    measures: Sequence[Measure]
    on_log: OnLog


class Unfinished(NamedTuple):
    status: Literal["failed", "skipped"]
    reason: str


RunResult = StoredRun | RunInfo | Unfinished
"""A finished run is its record alone if its scores are not kept."""
RunResults = Generator[tuple[int, RunResult], None, None]
Executor = Callable[[Sequence[Job]], RunResults]
"""Yields each job's position and result, in any order. Closing it stops the rest."""


def attempt(job: Job, debug: bool = False) -> RunResult:
    try:
        job.on_log({})
        with redirect_stdout(sys.stderr):
            return execute(*job)
    except Unsupported as reason:
        return Unfinished("skipped", str(reason))
    except PLUGIN_FAULTS as error:
        if debug:
            traceback.print_exception(error)
            pdb.post_mortem(error.__traceback__)
        return Unfinished("failed", describe_error(error) + _where_raised(error))


def in_this_process(jobs: Sequence[Job], debug: bool = False) -> RunResults:
    for index, job in enumerate(jobs):
        yield index, attempt(job, debug)


def execute(run: Run, measures: Sequence[Measure], on_log: OnLog) -> StoredRun | RunInfo:
    """Tune, train, score and measure. Whatever the method raises is passed on."""
    # Loading torch before the first fit means that a method which imports it late is seeded too.
    from zsbench.training.runtime import runtime

    dataset, split = without_left_out(run.load_dataset(), run.split)
    embedding = run.setting.embedding
    curve: list[dict[str, float]] = []

    def log(values: dict[str, float]) -> None:
        curve.append(values)
        on_log(values)

    with runtime(run.threads, run.precision, run.device) as machine:
        options = {"seed": run.seed, "precision": run.precision, "device": machine["device"]}
        started = time.perf_counter()
        candidates = []
        if run.tuning:
            candidates = tune(run.method.plugin, run.tuning, dataset, embedding, on_log, **options)
        tuned = best_of(candidates).parameters if candidates else {}
        tune_seconds = time.perf_counter() - started

        task = make_task(dataset, embedding, split, on_log=log, **options)
        started = time.perf_counter()
        method = fit_method(run.method.plugin, task, **tuned)
        fit_seconds = time.perf_counter() - started
        labels = task.labels
        del task  # Its copies of the features are not needed for scoring.
        state, state_arrays = _state_for_repeats(method)

        started = time.perf_counter()
        test = dataset.instances.take(split.test)
        matrices = score_matrices(method, test, labels, run.seed)
        scores = next(matrices)
        score_seconds = time.perf_counter() - started
        truth = Truth(dataset.sparse_targets.take(split.test), dataset.labels, split.seen)
        values = take_measures(measures, chain([scores], matrices), truth)
        details = gather_details(method, test, labels, truth) if run.keep_scores else None

    info = RunInfo(
        **dict(run.setting.model_copy(update={"dataset": run.dataset.source.spec})),
        key=run.key,
        parameters={k: format_value(v) for k, v in (parameters(run.method.plugin) | tuned).items()},
        seed=run.draw.seed,
        trial=run.draw.trial,
        method_seed=run.seed,
        repeats=max(1, method.repeats),
        floor=bool(method.floor),
        transductive=bool(method.transductive),
        open_vocabulary=bool(method.open_vocabulary),
        fit_seconds=fit_seconds,
        score_seconds=score_seconds,
        tune_seconds=tune_seconds,
        tuned=tuned or None,
        candidates=candidates,
        curve=curve,
        provenance=provenance(type(method), **machine),
        values=values,
        state=state,
    )
    if details is None:
        return info
    return StoredRun(info, scores, test.ids, truth, details, state_arrays)


def _state_for_repeats(method: Method) -> tuple[Any, dict[str, Array]]:
    """Only the first repeat's scores are stored, and `replay` makes the others from this."""
    arrays: dict[str, Array] = {}
    if method.repeats > 1:
        with suppress(TypeError):  # Without a state, a new metric trains it again.
            state = pack(method.state(), arrays)
            return state, {name: array.copy() for name, array in arrays.items()}
    return None, {}


def _where_raised(error: BaseException) -> str:
    """The deepest line in the folder of the method's own code."""
    harness = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(harness)]
    if not outside:
        return ""
    home = Path(outside[0].filename).parent
    frame = [frame for frame in outside if Path(frame.filename).parent == home][-1]
    return f" ({Path(frame.filename).name}, line {frame.lineno})"
