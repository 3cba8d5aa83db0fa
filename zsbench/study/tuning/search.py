"""A seeded search, one candidate after another, on Optuna."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from zsbench._utils.errors import PLUGIN_FAULTS, PluginError, Unsupported, describe_error
from zsbench._utils.forking import ProcessDied, call_in_fork
from zsbench._utils.hashing import derive_seed
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset
from zsbench.core.method import Method, Range, Space, fit_method, score_matrices
from zsbench.core.parameters import parameters
from zsbench.core.split import Split
from zsbench.core.task import OnLog, make_task
from zsbench.metrics.average_precision import InstanceMAP
from zsbench.metrics.ranks import Rankings
from zsbench.store.recording import Recording
from zsbench.store.runs import Candidate
from zsbench.store.watching import current_recording, finished_recording
from zsbench.study.machine import Machine

if TYPE_CHECKING:
    import optuna

_REPEATS_BEFORE_RANDOM = 3

Judge = Callable[[int, dict[str, Any]], Candidate]
"""From a candidate's number and parameters to how it did."""


class Trial(NamedTuple):
    """All that the candidates of one run share."""

    method: Method
    dataset: Dataset
    embedding: str
    seed: int
    machine: Machine


class Tuning(NamedTuple):
    """A search inside one trial, since one trial's seen labels are another's unseen."""

    space: Space
    budget: int
    split: Split
    columns: Array


def tune(trial: Trial, tuning: Tuning, on_log: OnLog) -> list[Candidate]:
    """Fit and judge candidates, each in a fork, so that this process stays clean for the real fit.

    A candidate that fails spends its place in the budget. If all fail, so does the search.
    """
    broken: list[Candidate] = []

    def judge(number: int, changes: dict[str, Any]) -> Candidate:
        def log(values: dict[str, float]) -> None:
            on_log({"candidate": number, **values})

        log({})
        try:
            attempt = partial(_attempt, trial, tuning, changes)
            candidate, is_broken, recording = call_in_fork(attempt, log)
        except ProcessDied as death:
            return Candidate(parameters=changes, error=str(death))
        if recording and (own := current_recording()):
            own.absorb(recording)
        if is_broken:
            broken.append(candidate)
        return candidate

    tried = _search(tuning, parameters(trial.method), derive_seed(trial.seed, "search"), judge)
    if all(candidate.error for candidate in tried):
        fault = broken[-1] if broken else tried[0]
        if not str(fault.error).startswith("its process"):
            _value(trial, tuning, fault.parameters, on_log)  # To raise the error itself.
        raise PluginError(fault.error)
    return tried


def _attempt(
    trial: Trial, tuning: Tuning, changes: dict[str, Any], on_log: OnLog
) -> tuple[Candidate, bool, Recording | None]:
    """How a candidate did, whether it broke, and what it imported and read."""
    try:
        value, error, is_broken = _value(trial, tuning, changes, on_log), None, False
    except PLUGIN_FAULTS as fault:
        value, error, is_broken = None, describe_error(fault), not isinstance(fault, Unsupported)
    return Candidate(parameters=changes, value=value, error=error), is_broken, finished_recording()


def _value(trial: Trial, tuning: Tuning, changes: dict[str, Any], on_log: OnLog) -> float:
    dataset, split = trial.dataset, tuning.split
    with trial.machine.in_use() as machine:
        options = {
            "seed": trial.seed,
            "precision": machine["precision"],
            "device": machine["device"],
        }
        task = make_task(dataset, trial.embedding, split, on_log=on_log, **options)
        fitted = fit_method(trial.method, task, **changes)
        judged = dataset.instances.take(split.test).detached()
        targets = dataset.sparse_targets.take(split.test)
        matrices = score_matrices(fitted, judged, task.labels, task.seed)
        rankings = (Rankings.of(scores, targets, tuning.columns) for scores in matrices)
        return fmean(InstanceMAP().of_rankings(ranked) or 0.0 for ranked in rankings)


def _search(tuning: Tuning, usual: Mapping[str, Any], seed: int, judge: Judge) -> list[Candidate]:
    """Judge `budget` distinct candidates, or all if there are fewer. The first is `usual`."""
    import optuna  # Only a run that tunes pays for this.

    space = tuning.space
    # Optuna's usual ten random trials would leave a small budget nothing to adapt with.
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(3, tuning.budget // 3))
    anywhere = optuna.samplers.RandomSampler(seed)
    tried: dict[str, Candidate] = {}
    repeats = 0
    with _quiet_optuna():
        study = optuna.create_study(direction="maximize")
        study.enqueue_trial(_coordinates(space, usual))
        while len(tried) < min(tuning.budget, _size(space)):
            study.sampler = sampler if repeats < _REPEATS_BEFORE_RANDOM else anywhere
            trial = study.ask()
            changes = {key: _suggest(trial, key, values) for key, values in space.items()}
            if repr(changes) in tried:
                repeats += 1
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                continue
            repeats = 0
            candidate = tried[repr(changes)] = judge(len(tried) + 1, changes)
            study.tell(trial, candidate.value or 0.0)
    return list(tried.values())


def best_of(candidates: list[Candidate]) -> Candidate:
    """The earliest wins a tie, so the defaults stand unless something beats them."""
    return max(candidates, key=lambda c: -math.inf if c.value is None else c.value)


def _suggest(trial: "optuna.Trial", key: str, values: Any) -> Any:
    if not isinstance(values, Range):
        # Optuna takes only scalars, so it chooses a position in the list.
        return values[trial.suggest_categorical(key, range(len(values)))]
    if _is_whole(values):
        return trial.suggest_int(key, int(values.low), int(values.high), log=values.log)
    return trial.suggest_float(key, values.low, values.high, log=values.log)


def _coordinates(space: Space, usual: Mapping[str, Any]) -> dict[str, Any]:
    """Those parameters that lie in the space, as Optuna knows them."""
    found: dict[str, Any] = {}
    for key, values in space.items():
        value = usual[key]
        if not isinstance(values, Range):
            if value in values:
                found[key] = values.index(value)
        elif isinstance(value, int | float) and values.low <= value <= values.high:
            found[key] = value
    return found


def _is_whole(values: Range) -> bool:
    return isinstance(values.low, int) and isinstance(values.high, int)


def _size(space: Space) -> float:
    return math.prod(
        (v.high - v.low + 1 if _is_whole(v) else math.inf) if isinstance(v, Range) else len(v)
        for v in space.values()
    )


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    import optuna

    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
