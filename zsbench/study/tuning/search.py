"""Searches a space inside one trial, and leaves the defaults unless a candidate clearly wins."""

import threading
import uuid
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from zsbench._utils.errors import PLUGIN_FAULTS, PluginError, Unsupported, describe_error
from zsbench._utils.hashing import derive_seed, digest
from zsbench.calibration import Calibration, calibrate, deciding, own_calibration
from zsbench.core.dataset import Dataset
from zsbench.core.method import Method, Space, fit_method, score_matrices
from zsbench.core.metric import Metric
from zsbench.core.parameters import parameter_at
from zsbench.core.task import OnLog, make_task
from zsbench.metrics.base import Rankings, measurement, needs_both_sides, reads_probabilities
from zsbench.metrics.jackknife import Influence, blocks_of, influence_of
from zsbench.store.keys import tuning_identity
from zsbench.store.recording import Leak, Recording
from zsbench.store.runs import Candidate
from zsbench.store.watching import current_recording, tell, unwatched, watch, watched_fit
from zsbench.store.writers import Writer
from zsbench.study.machine import Machine
from zsbench.study.processes.worker import ProcessDied, call_apart
from zsbench.study.tuning.selection import TuningSplit
from zsbench.study.tuning.spaces import sample

STANDARD_ERRORS = 1.0
"""By how many a candidate must beat the defaults."""

_DRAWS_IF_SLOW = 2


class Trial(NamedTuple):
    """All that the candidates of one run share."""

    method: Method
    dataset: Dataset
    embedding: str
    seed: int
    machine: Machine
    decide: bool = False
    """A candidate is calibrated, if a metric reads probabilities."""


class Validation(NamedTuple):
    """For each metric, a value and what it owes to each label and instance."""

    values: list[float]
    influences: list[Influence]


class Fault(NamedTuple):
    reason: str
    kind: type[BaseException]


def validate_apart(
    trial: Trial, split: TuningSplit, metrics: Sequence[Metric], changes: dict[str, Any], log: OnLog
) -> Validation | Fault:
    """This process stays clean for the real fit, and learns what the candidate has read."""
    run = getattr(current_recording(), "writer", None) or Writer(uuid.uuid4().hex, "a fit")
    key = digest(run.key, repr(changes), split[0].fingerprint())
    writer = Writer(key, f"a tuning candidate of {run.title}")
    try:
        with unwatched():
            attempt = partial(_attempt, writer, trial, split, metrics, changes)
            result, recording = call_apart(attempt, log, from_here=True)
    except ProcessDied as death:
        return Fault(str(death), ProcessDied)
    if recording.leak:
        raise Leak(recording.leak)
    tell(Recording.absorb, recording)
    return result


def validate(
    trial: Trial, split: TuningSplit, metrics: Sequence[Metric], changes: dict[str, Any], log: OnLog
) -> Validation:
    dataset, (rows, columns), machine = trial.dataset, split, trial.machine
    with machine.in_use() as settings:
        options = {"seed": trial.seed, "precision": machine.precision, "device": settings["device"]}
        task = make_task(dataset, trial.embedding, rows, on_log=log, **options)
        fitted = fit_method(trial.method, task, **changes)
        judged = dataset.instances.take(rows.test).detached()
        targets = rows.known(dataset, rows.test)
        blocks = blocks_of((judged.ids if judged.groups is None else judged.groups).tolist())
        calibration, counted = own_calibration(fitted), None
        if trial.decide and any(map(reads_probabilities, metrics)):
            holds_out = bool(np.any(columns & ~rows.seen))
            if not holds_out:  # The judged rows are the validation rows, so each job gets half.
                counted = blocks % 2 == 0
                task = task.replace(
                    val=task.val.take(~counted), sparse_val=task.sparse_val.take(~counted)
                )
            calibration = calibrate(fitted, task, new_labels=holds_out) or Calibration()
        values, influences = [], list[Influence]()
        for scores in score_matrices(fitted, judged, task.labels, task.seed):
            decide = deciding(calibration, scores, dataset.labels, rows.seen)
            whole = Rankings.of(scores, targets, seen=rows.seen, decide=decide)
            own, both = (whole.take(counted, mask) for mask in (columns, columns | rows.seen))
            ranked = [(metric, both if needs_both_sides(metric) else own) for metric in metrics]
            values.append([measurement(metric, cells).value or 0.0 for metric, cells in ranked])
            influences = influences or [
                influence_of(metric, cells, cells.grid.columns, blocks[cells.grid.rows])
                for metric, cells in ranked
            ]
    return Validation(list(map(fmean, zip(*values, strict=True))), influences)


def _attempt(writer: Writer, trial: Trial, *arguments: Any) -> tuple[Validation | Fault, Recording]:
    result: Validation | Fault
    recording = current_recording() or Recording(thread=0)
    if recording.thread is not None:
        recording.thread = threading.get_ident()  # A fork may go on in a thread of its own.
    try:
        with watch(recording), watched_fit(*writer, trial.dataset):
            result = validate(trial, *arguments)
    except PLUGIN_FAULTS as error:
        kind = Unsupported if isinstance(error, Unsupported) else Exception
        result = Fault(describe_error(error), kind)
    with unwatched():
        return result, recording.finished()


class Tuning(NamedTuple):
    """A search inside one trial, since one trial's seen labels are another's unseen."""

    space: Space
    budget: int
    splits: Sequence[TuningSplit]
    metrics: Sequence[Metric]

    def identity(self) -> str:
        return tuning_identity(self.space, self.splits, self.metrics, self.budget)


class Search(NamedTuple):
    chosen: dict[str, Any]
    candidates: list[Candidate]


def tune(trial: Trial, tuning: Tuning, on_log: OnLog) -> Search:
    """A candidate that fails spends its place in the budget. If all fail, so does the search."""
    splits = tuning.splits[:_DRAWS_IF_SLOW] if trial.method.slow else tuning.splits
    tried: list[tuple[dict[str, Any], list[Validation] | Fault]] = []

    def log(values: dict[str, float]) -> None:
        on_log({"candidate": len(tried) + 1, **values})

    def judge(changes: dict[str, Any]) -> float:
        log({})
        validations: list[Validation] = []
        for split in splits:
            found = validate_apart(trial, split, tuning.metrics, changes, log)
            if isinstance(found, Fault):
                tried.append((changes, found))
                values = [_value(own, tuning) for _, own in tried if isinstance(own, list)]
                return min([0.0, *values])
            validations.append(found)
        tried.append((changes, validations))
        return _value(validations, tuning)

    usual = {path: parameter_at(trial.method, path) for path in tuning.space}
    # A near candidate errs much as the defaults do, so its gain is measured with less noise.
    nearby = tuning.budget // 2
    sample(tuning.space, tuning.budget, usual, derive_seed(trial.seed, "search"), judge, nearby)
    if all(isinstance(found, Fault) for _, found in tried):
        _raise_worst(trial, tuning, tried, on_log)
    first, defaults = tried[0]
    incumbent = defaults if first == usual else None
    candidates = [_candidate(changes, found, incumbent, tuning) for changes, found in tried]
    return Search(best_of(candidates).parameters, candidates)


def best_of(candidates: list[Candidate]) -> Candidate:
    """The best of those that may replace the defaults. The earliest wins a tie."""
    return max((c for c in candidates if c.eligible), key=lambda candidate: candidate.value or 0)


def _signs(tuning: Tuning) -> list[int]:
    return [1 if metric.higher_is_better else -1 for metric in tuning.metrics]


def _value(validations: list[Validation], tuning: Tuning) -> float:
    """The mean over the draws and the metrics."""
    return fmean(np.mean([own.values for own in validations], axis=0) * _signs(tuning))


def _candidate(
    changes: dict[str, Any],
    validations: list[Validation] | Fault,
    defaults: list[Validation] | Fault | None,
    tuning: Tuning,
) -> Candidate:
    from zsbench.reports.statistics import in_general  # scipy is slow to import.

    if isinstance(validations, Fault):
        return Candidate(parameters=changes, error=validations.reason, eligible=False)
    value = _value(validations, tuning)
    if defaults is None or isinstance(defaults, Fault) or validations is defaults:
        return Candidate(parameters=changes, value=value)
    gains, errors = [], []
    for place, sign in enumerate(_signs(tuning)):
        draws = list(zip(validations, defaults, strict=True))
        differences = [own.values[place] - usual.values[place] for own, usual in draws]
        influences = [own.influences[place].less(usual.influences[place]) for own, usual in draws]
        estimate = in_general(differences, influences)
        gains.append(sign * fmean(differences))
        errors.append(estimate.error if estimate else 0.0)
    eligible = min(gains) >= 0 and fmean(gains) > STANDARD_ERRORS * fmean(errors)
    return Candidate(parameters=changes, value=value, gains=gains, errors=errors, eligible=eligible)


def _raise_worst(trial: Trial, tuning: Tuning, tried: list[Any], on_log: OnLog) -> None:
    """The candidate is fitted again here, so that its own exception reaches the debugger."""
    changes, fault = max(reversed(tried), key=lambda own: own[1].kind is not Unsupported)
    for split in tuning.splits if fault.kind is not ProcessDied else ():
        validate(trial, split, tuning.metrics, changes, on_log)
    raise PluginError(fault.reason)
