"""A row is one setting under one measure: its trials' values, with their mean and SEM."""

import math
from statistics import fmean, stdev
from typing import Any

from zsbench.store.manifest import StudyRecord
from zsbench.store.outcomes import (
    Frozen,
    MeasureRecord,
    Outcome,
    Setting,
    Status,
    by_benchmark,
    by_method,
)


class RowKey(Setting):
    """What a row is about."""

    scenario: str
    metric: str


class Row(Frozen):
    """A record of `--format json`, in its order. Values are fractions, and None if undefined."""

    dataset: str
    protocol: str
    method: str
    scenario: str
    metric: str
    mean: float | None
    sem: float | None
    values: list[float | None]
    left_out: list[int]
    name: str
    embedding: str
    seed: int
    tuned: list[dict[str, Any] | None] | None
    """The values that tuning chose in each trial, or None for a method that was not tuned."""
    dev: bool
    precision: str
    synthetic: bool
    floor: bool
    transductive: bool
    status: Status
    reason: str | None
    view: str | None = None
    open_vocabulary: bool
    ignores_shots: bool = False


def rows_of(
    outcomes: list[Outcome], measures: list[MeasureRecord], study: StudyRecord
) -> list[Row]:
    return [
        summarise(trials, measure, study)
        for rivals in by_benchmark(outcomes)
        for trials in by_method(rivals)
        for measure in measures
    ]


def mean_and_sem(values: list[float]) -> tuple[float, float | None]:
    return fmean(values), stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None


def summarise(trials: list[Outcome], measure: MeasureRecord, study: StudyRecord) -> Row:
    found = [trial.value_of(measure) for trial in trials]
    defined = [value.value for value in found if value.value is not None]
    faults = [trial.reason for trial in trials if trial.status == "failed"]
    faults += [value.error for value in found if value.error]
    skips = [trial.reason for trial in trials if trial.status == "skipped"]
    tuned = [dict(trial.tuned) if trial.tuned else None for trial in trials]
    first = trials[0]
    mean, sem = mean_and_sem(defined) if defined else (None, None)
    return Row(
        **dict(Setting.of(first)),
        scenario=measure.scenario,
        metric=measure.metric,
        mean=mean,
        sem=sem,
        values=[value.value for value in found],
        left_out=[value.left_out for value in found],
        name=first.name,
        seed=study.seed,
        tuned=tuned if any(tuned) else None,
        dev=study.dev,
        precision=study.precision,
        synthetic=study.datasets[first.dataset].synthetic,
        floor=any(trial.floor for trial in trials),
        transductive=any(trial.transductive for trial in trials),
        open_vocabulary=any(trial.open_vocabulary for trial in trials),
        ignores_shots=any(trial.ignores_shots for trial in trials),
        status="failed" if faults else "skipped" if skips else "done",
        reason=next(iter(faults + skips), None),
    )
