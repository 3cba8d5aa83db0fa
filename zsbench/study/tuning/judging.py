"""Fits one candidate on one tuning split, in a fork, and measures it."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from zsbench._utils.errors import PLUGIN_FAULTS, Unsupported, describe_error
from zsbench._utils.forking import ProcessDied, call_in_fork
from zsbench.core.dataset import Dataset
from zsbench.core.method import Method, fit_method, score_matrices
from zsbench.core.metric import Metric
from zsbench.core.task import OnLog, make_task
from zsbench.metrics.influence import Influence, blocks_of, influence_of
from zsbench.metrics.measuring import measurement
from zsbench.metrics.ranks import Rankings
from zsbench.store.recording import Recording
from zsbench.store.watching import current_recording, finished_recording
from zsbench.study.machine import Machine
from zsbench.study.tuning.selection import TuningSplit


class Trial(NamedTuple):
    """All that the candidates of one run share."""

    method: Method
    dataset: Dataset
    embedding: str
    seed: int
    machine: Machine


class Marks(NamedTuple):
    """For each metric, a value and what it owes to each label and instance."""

    values: list[float]
    influences: list[Influence]


class Fault(NamedTuple):
    reason: str
    kind: type[BaseException]


def marks_apart(
    trial: Trial, split: TuningSplit, metrics: Sequence[Metric], changes: dict[str, Any], log: OnLog
) -> Marks | Fault:
    """This process stays clean for the real fit, and learns what the candidate has read."""
    try:
        result, recording = call_in_fork(partial(_attempt, trial, split, metrics, changes), log)
    except ProcessDied as death:
        return Fault(str(death), ProcessDied)
    if recording and (own := current_recording()):
        own.absorb(recording)
    return result


def marks_of(
    trial: Trial, split: TuningSplit, metrics: Sequence[Metric], changes: dict[str, Any], log: OnLog
) -> Marks:
    dataset, (rows, columns), machine = trial.dataset, split, trial.machine
    with machine.in_use() as settings:
        options = {"seed": trial.seed, "precision": machine.precision, "device": settings["device"]}
        task = make_task(dataset, trial.embedding, rows, on_log=log, **options)
        fitted = fit_method(trial.method, task, **changes)
        judged = dataset.instances.take(rows.test).detached()
        targets = dataset.sparse_targets.take(rows.test)
        blocks = blocks_of((judged.ids if judged.groups is None else judged.groups).tolist())
        values, influences = [], list[Influence]()
        for scores in score_matrices(fitted, judged, task.labels, task.seed):
            ranked, labels = Rankings.of(scores, targets, columns), np.flatnonzero(columns)
            values.append([measurement(metric, ranked).value or 0.0 for metric in metrics])
            influences = influences or [influence_of(m, ranked, labels, blocks) for m in metrics]
    return Marks(list(map(fmean, zip(*values, strict=True))), influences)


def _attempt(*arguments: Any) -> tuple[Marks | Fault, Recording | None]:
    result: Marks | Fault
    try:
        result = marks_of(*arguments)
    except PLUGIN_FAULTS as error:
        kind = Unsupported if isinstance(error, Unsupported) else Exception
        result = Fault(describe_error(error), kind)
    return result, finished_recording()
