"""Mean and SEM over trials: one row for each method, scenario and metric in each setting."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, TypeVar

from zsbench.store.manifest import Manifest, MeasureRecord, Outcome, Status
from zsbench.study.measures import Value

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """A record of `--format json`. Values are fractions, and None where undefined."""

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


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Items with equal keys together, in the order in which the keys first come."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def settings(manifest: Manifest) -> list[list[Outcome]]:
    """The outcomes of each (dataset, embedding, protocol), within which methods compete."""
    return grouped(manifest.outcomes, lambda o: (o.dataset, o.embedding, o.protocol))


def all_rows(manifest: Manifest) -> list[Row]:
    return [
        summarise(manifest, trials, measure)
        for setting in settings(manifest)
        for trials in grouped(setting, lambda outcome: outcome.method)
        for measure in manifest.measures
    ]


def summarise(manifest: Manifest, trials: list[Outcome], measure: MeasureRecord) -> Row:
    found = [trial.values.get(measure.key, Value()) for trial in trials]
    defined = [value.value for value in found if value.value is not None]
    faults = [t.reason for t in trials if t.status == "failed"] + [
        v.error for v in found if v.error
    ]
    skips = [trial.reason for trial in trials if trial.status == "skipped"]
    first = trials[0]
    return Row(
        dataset=first.dataset,
        protocol=first.protocol,
        method=first.method,
        scenario=measure.scenario,
        metric=measure.metric,
        mean=fmean(defined) if defined else None,
        sem=stdev(defined) / math.sqrt(len(defined)) if len(defined) > 1 else None,
        values=[value.value for value in found],
        left_out=[value.left_out for value in found],
        name=first.name,
        embedding=first.embedding,
        seed=manifest.seed,
        tuned=[trial.tuned for trial in trials] if any(t.tuned for t in trials) else None,
        dev=manifest.dev,
        precision=manifest.precision,
        synthetic=manifest.datasets[first.dataset].synthetic,
        floor=any(trial.floor for trial in trials),
        transductive=any(trial.transductive for trial in trials),
        status="failed" if faults else "skipped" if skips else "done",
        reason=next(iter(faults + skips), None),
    )
