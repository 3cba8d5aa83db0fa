"""From score matrices to numbers: a scenario chooses the columns and a metric reads them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from zsbench.core.arrays import Array
from zsbench.core.errors import InputError, PluginError, plugin_code
from zsbench.core.metric import Metric, apply_metric
from zsbench.registry.choices import Choice
from zsbench.scenarios import Scenario
from zsbench.store.keys import measure_identity


@dataclass(frozen=True)
class Measure:
    scenario: Choice[Scenario]
    metric: Choice[Metric]
    key: str


class Value(BaseModel):
    """What one measure found in one run."""

    value: float | None = None
    labels: int = 0
    """How many columns the scenario chose."""
    left_out: int = 0
    warning: str | None = None
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Truth:
    """What a run's scores are judged against."""

    targets: Array
    labels: tuple[str, ...]
    seen: Array


def cross(
    scenarios: Sequence[Choice[Scenario]], metrics: Sequence[Choice[Metric]]
) -> list[Measure]:
    return [
        Measure(scenario, metric, measure_identity(scenario.plugin, metric.plugin))
        for scenario in scenarios
        for metric in metrics
    ]


def take_measures(
    measures: Sequence[Measure], score_matrices: Iterable[Array], truth: Truth
) -> dict[str, Value]:
    """Each measure by its key, averaged over the matrices. A broken plugin loses only its own."""
    values = {measure.key: Value() for measure in measures}
    samples: dict[str, list[float | None]] = {key: [] for key in values}
    for scores in score_matrices:
        for _, group in groupby(measures, lambda measure: measure.scenario.spec):
            chosen: tuple[Array, Array] | None = None
            for measure in group:
                value, sample = values[measure.key], samples[measure.key]
                try:
                    chosen = chosen or _columns(measure.scenario, scores, truth)
                    with plugin_code(f"metric {measure.metric.spec} failed"):
                        sample.append(apply_metric(measure.metric.plugin, *chosen))
                        if len(sample) == 1 and chosen[1].size:
                            value.labels = chosen[1].shape[1]
                            value.left_out = int(measure.metric.plugin.left_out(chosen[1]))
                            value.warning = measure.metric.plugin.warning(chosen[1])
                except (PluginError, InputError) as error:
                    value.error = str(error)
    for key, value in values.items():
        defined = [number for number in samples[key] if number is not None]
        value.value = fmean(defined) if defined and not value.error else None
    return values


def _columns(scenario: Choice[Scenario], scores: Array, truth: Truth) -> tuple[Array, Array]:
    with plugin_code(f"scenario {scenario.spec} failed"):
        mask = np.asarray(scenario.plugin.columns(truth.labels, truth.seen.copy()))
        if mask.dtype != bool or mask.shape != truth.seen.shape:
            raise ValueError("columns() must return a boolean mask over all labels")
    if mask.all():
        return scores, truth.targets
    return scores.compress(mask, axis=1), truth.targets.compress(mask, axis=1)
