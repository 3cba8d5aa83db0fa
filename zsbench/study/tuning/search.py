"""A seeded search, one candidate after another, on Optuna."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from zsbench._utils.errors import PLUGIN_FAULTS, Unsupported, describe_error
from zsbench._utils.hashing import derive_seed
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset
from zsbench.core.method import Method, Range, Space, fit_method, score_matrices
from zsbench.core.parameters import parameters
from zsbench.core.split import Split
from zsbench.core.task import OnLog, make_task
from zsbench.metrics.average_precision import InstanceMAP
from zsbench.metrics.ranks import Rankings
from zsbench.store.runs import Candidate

if TYPE_CHECKING:
    import optuna

_REPEATS_BEFORE_RANDOM = 3

Judge = Callable[[int, dict[str, Any]], float]
"""From a candidate's number and parameters to its value."""


class Tuning(NamedTuple):
    """A search inside one trial, since one trial's seen labels are another's unseen."""

    space: Space
    budget: int
    split: Split
    columns: Array


def tune(
    method: Method, tuning: Tuning, dataset: Dataset, embedding: str, on_log: OnLog, **options: Any
) -> list[Candidate]:
    """Fit and judge candidates for a method's parameters. `options` are those of their tasks."""
    split, columns = tuning.split, tuning.columns
    judged = dataset.instances.take(split.test).detached()
    targets = dataset.sparse_targets.take(split.test)

    def judge(number: int, changes: dict[str, Any]) -> float:
        def log(values: dict[str, float]) -> None:
            on_log({"candidate": number, **values})

        log({})
        task = make_task(dataset, embedding, split, on_log=log, **options)
        fitted = fit_method(method, task, **changes)
        matrices = score_matrices(fitted, judged, task.labels, task.seed)
        rankings = (Rankings.of(scores, targets, columns) for scores in matrices)
        return fmean(InstanceMAP().of_rankings(ranked) or 0.0 for ranked in rankings)

    return _search(tuning, parameters(method), derive_seed(options["seed"], "search"), judge)


def _search(tuning: Tuning, usual: Mapping[str, Any], seed: int, judge: Judge) -> list[Candidate]:
    """Judge `budget` distinct candidates, or all if there are fewer. The first is `usual`.

    A candidate that fails spends its place in the budget. If all fail, so does the search.
    """
    import optuna  # Only a run that tunes pays for this.

    space = tuning.space
    # Optuna's usual ten random trials would leave a small budget nothing to adapt with.
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(3, tuning.budget // 3))
    anywhere = optuna.samplers.RandomSampler(seed)
    tried: dict[str, Candidate] = {}
    fault: BaseException | None = None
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
            try:
                candidate = Candidate(parameters=changes, value=judge(len(tried) + 1, changes))
            except PLUGIN_FAULTS as error:
                candidate = Candidate(parameters=changes, error=describe_error(error))
                if fault is None or not isinstance(error, Unsupported):
                    fault = error
            tried[repr(changes)] = candidate
            study.tell(trial, candidate.value or 0.0)
    if fault and all(candidate.error for candidate in tried.values()):
        raise fault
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
