"""From score matrices to numbers: a scenario chooses the columns and a metric reads them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from zsbench._utils.errors import InputError, PluginError, plugin_code
from zsbench._utils.grouping import grouped
from zsbench.core.arrays import Array
from zsbench.core.metric import Metric
from zsbench.core.scenario import Scenario
from zsbench.metrics.ignored import CountingIgnored
from zsbench.metrics.measuring import announce, measurement
from zsbench.metrics.ranks import Rankings
from zsbench.registry.choices import Choice, choose_all
from zsbench.reports.resampling import chosen_cells
from zsbench.store.keys import measure_identity
from zsbench.store.outcomes import MeasureRecord, Value
from zsbench.store.truth import Truth
from zsbench.study.definition import Study


@dataclass(frozen=True)
class Measure:
    """One metric under one scenario."""

    scenario: Choice[Scenario]
    metric: Choice[Metric]
    record: MeasureRecord

    @property
    def key(self) -> str:
        return self.record.key


def own_plugins(measures: Iterable[Measure]) -> list[object]:
    """The scenarios and metrics that are not zsbench's, whose code a measure's key lacks."""
    plugins = (choice.plugin for m in measures for choice in (m.scenario, m.metric))
    unwrapped = (p.metric if isinstance(p, CountingIgnored) else p for p in plugins)
    return [plugin for plugin in unwrapped if not type(plugin).__module__.startswith("zsbench.")]


def choose_measures(study: Study, broken: list[str] | None = None) -> list[Measure]:
    """Every metric under every scenario. A broken plugin is added to `broken`, if given."""
    scenarios = choose_all("scenario", study.scenarios, broken)
    metrics = choose_all("metric", study.metrics, broken)
    measures = []
    for scenario, metric in product(scenarios, metrics):
        record = MeasureRecord(
            key=measure_identity(scenario.plugin, metric.plugin),
            scenario=scenario.spec,
            metric=metric.spec,
            heading=_heading(metric, metrics),
            higher_is_better=metric.plugin.higher_is_better,
        )
        measures.append(Measure(scenario, metric, record))
    return measures


def _heading(metric: Choice[Metric], metrics: list[Choice[Metric]]) -> str:
    """A metric's display name; else its own heading, unless another metric has that too."""
    sharing = [other for other in metrics if other.plugin.heading == metric.plugin.heading]
    if metric.name != metric.spec or len(sharing) > 1:
        return metric.name
    return metric.plugin.heading or metric.spec


def take_measures(
    measures: Sequence[Measure], score_matrices: Iterable[Array], truth: Truth
) -> dict[str, Value]:
    """Each measure by its key, averaged over the matrices. A broken plugin loses only its own."""
    repeats: dict[str, list[Value]] = {measure.key: [] for measure in measures}
    for scores in score_matrices:
        for same_scenario in grouped(measures, lambda measure: measure.scenario.spec):
            rankings: Rankings | None = None
            for measure in same_scenario:
                try:
                    rankings = rankings or _rankings_for(same_scenario, scores, truth)
                    value = _value(measure.metric, rankings)
                except (PluginError, InputError) as error:
                    value = Value(error=str(error))
                repeats[measure.key].append(value)
    return {key: _mean(values) for key, values in repeats.items()}


def _rankings_for(measures: list[Measure], scores: Array, truth: Truth) -> Rankings:
    rankings = chosen_cells(measures[0].scenario, scores, truth)
    for measure in measures:
        announce(measure.metric.plugin, rankings)
    return rankings


def _value(metric: Choice[Metric], rankings: Rankings) -> Value:
    instances, labels = rankings.targets.shape
    if not (instances and labels):
        return Value()
    with plugin_code(f"metric {metric.spec} failed"):
        found = measurement(metric.plugin, rankings)
        return Value(**found._asdict(), instances=instances, labels=labels)


def _mean(repeats: list[Value]) -> Value:
    if failed := [repeat for repeat in repeats if repeat.error]:
        return failed[-1]
    defined = [repeat.value for repeat in repeats if repeat.value is not None]
    return repeats[0].model_copy(update={"value": fmean(defined) if defined else None})
