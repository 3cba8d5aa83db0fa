"""A seeded search, one candidate after another, on Optuna."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from zsbench.core.errors import PLUGIN_FAULTS, Unsupported, describe_error
from zsbench.core.spaces import Range, Space
from zsbench.study.tuning.selection import Rehearsal

if TYPE_CHECKING:
    import optuna

_REPEATS_BEFORE_RANDOM = 3


@dataclass(frozen=True, eq=False)
class Tuning:
    space: Space
    budget: int
    rehearsal: Rehearsal


class Candidate(BaseModel):
    parameters: dict[str, Any]
    value: float | None = None
    error: str | None = None


def search(
    tuning: Tuning, usual: Mapping[str, Any], seed: int, judge: Callable[[dict[str, Any]], float]
) -> list[Candidate]:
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
            parameters = {key: _suggest(trial, key, values) for key, values in space.items()}
            if repr(parameters) in tried:
                repeats += 1
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                continue
            repeats = 0
            candidate = tried[repr(parameters)] = Candidate(parameters=parameters)
            try:
                candidate.value = judge(parameters)
            except PLUGIN_FAULTS as error:
                candidate.error = describe_error(error)
                fault = fault if isinstance(error, Unsupported) and fault else error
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


def _coordinates(space: Space, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those parameters that lie in the space, as Optuna knows them."""
    found: dict[str, Any] = {}
    for key, values in space.items():
        value = parameters[key]
        if not isinstance(values, Range):
            found |= {key: values.index(value)} if value in values else {}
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
