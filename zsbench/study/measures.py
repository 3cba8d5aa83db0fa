"""From new or stored scores to numbers: scenarios choose cells, metrics read them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from zsbench._utils.errors import InputError, PluginError, plugin_code
from zsbench._utils.formats import unpack
from zsbench._utils.lists import grouped
from zsbench.calibration import Calibration, deciding
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset
from zsbench.core.method import Method, score_matrices
from zsbench.core.metric import Metric
from zsbench.core.parameters import fresh
from zsbench.core.scenario import Scenario
from zsbench.core.task import labels_of
from zsbench.metrics.base import Decide, Rankings, announce, innermost, measurement
from zsbench.registry import discovery
from zsbench.registry.parameters import typed_parameters
from zsbench.registry.resolve import Choice, Request, choose, choose_all
from zsbench.scenarios import chosen_cells
from zsbench.store.dependencies import Present
from zsbench.store.keys import anchors_of, measure_identity
from zsbench.store.manifest import Manifest
from zsbench.store.outcomes import MeasureRecord, Outcome, SplitSummary, Value
from zsbench.store.runs import RunInfo, Store, StoredRun, Truth
from zsbench.study.config import Study, read_study
from zsbench.study.datasets import DatasetRef, recorded_source
from zsbench.study.refusals import refuse_raw_scores, require_both_sides

ScoreAgain = Callable[[StoredRun], Iterable[Array]]
"""Gives the scores of all of a run's repeats, of which the store has only the first."""

_BUILT_IN = ("zsbench.metrics.", "zsbench.scenarios")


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
    unwrapped = (innermost(p) if isinstance(p, Metric) else p for p in plugins)
    return [p for p in unwrapped if not type(p).__module__.startswith(_BUILT_IN)]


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


def require_both_sides_in(measures: list[Measure], splits: list[SplitSummary]) -> None:
    if splits:
        metrics, scenarios = [m.metric for m in measures], [m.scenario for m in measures]
        require_both_sides(metrics, scenarios, any(split.unseen for split in splits))


def _heading(metric: Choice[Metric], metrics: list[Choice[Metric]]) -> str:
    """A metric's display name; else its own heading, unless another metric has that too."""
    sharing = [other for other in metrics if other.plugin.heading == metric.plugin.heading]
    if metric.name != metric.spec or len(sharing) > 1:
        return metric.name
    return metric.plugin.heading or metric.spec


def take_measures(
    measures: Sequence[Measure],
    score_matrices: Iterable[Array],
    truth: Truth,
    calibration: Calibration | None = None,
) -> dict[str, Value]:
    """Each measure by its key, averaged over the matrices. A broken plugin loses only its own."""
    repeats: dict[str, list[Value]] = {measure.key: [] for measure in measures}
    for scores in score_matrices:
        decide = deciding(calibration, scores, truth.labels, truth.seen)
        for same_scenario in grouped(measures, lambda measure: measure.scenario.spec):
            rankings: Rankings | None = None
            for measure in same_scenario:
                try:
                    rankings = rankings or _rankings_for(same_scenario, scores, truth, decide)
                    value = _value(measure.metric, rankings)
                except (PluginError, InputError) as error:
                    value = Value(error=str(error))
                repeats[measure.key].append(value)
    return {key: _mean(values) for key, values in repeats.items()}


def _rankings_for(
    measures: list[Measure], scores: Array, truth: Truth, decide: Decide | None
) -> Rankings:
    scenario = measures[0].scenario
    rankings = chosen_cells(
        scenario.plugin,
        scenario.spec,
        scores,
        truth.sparse_targets,
        truth.labels,
        truth.seen,
        decide,
    )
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


def lacking(info: RunInfo, measures: Sequence[Measure], present: Present) -> list[Measure]:
    """Those with no value that can be trusted. `present` is seen from the measures' plugins."""
    edited = present.first_change(info.measure_dependencies)
    return [
        measure
        for measure in measures
        if measure.key not in info.values
        or info.values[measure.key].error
        or (edited and own_plugins([measure]))
    ]


def present_for(measures: Sequence[Measure]) -> Present:
    return Present(anchors_of(own_plugins(measures)))


def with_measures(
    store: Store, info: RunInfo, missing: Sequence[Measure], score_again: ScoreAgain
) -> RunInfo:
    """A stored run's record with values for more measures."""
    if not missing:
        return info
    stored = store.read(info.key)
    if info.repeats == 1:
        values = take_measures(missing, [stored.scores], stored.truth, info.calibration)
    elif info.state is None:
        raise InputError(f"{info.method} has repeats and no state() from which to score again")
    else:
        with plugin_code(f"{info.method} cannot score again", InputError):
            values = take_measures(missing, score_again(stored), stored.truth, info.calibration)
    # What a plugin read in this process is not recorded, so its values are not kept.
    kept = {m.key: values[m.key] for m in missing if not own_plugins([m])}
    if kept:
        with suppress(InputError):  # A read-only store can still be reported on.
            store.write(replace(stored, info=_with_values(info, kept)))
    return _with_values(info, values)


def _with_values(info: RunInfo, values: dict[str, Value]) -> RunInfo:
    return info.model_copy(update={"values": info.values | values})


def outcome_fields(info: RunInfo, measures: Sequence[Measure]) -> dict[str, Any]:
    """What the outcome of a finished run takes from its stored record."""
    return {
        "key": info.key,
        "floor": info.floor,
        "transductive": info.transductive,
        "open_vocabulary": info.open_vocabulary,
        "reads_sources": any(own.kind == "sources" for own in info.dependencies or ()),
        "tuned": info.tuned,
        "seconds": info.tune_seconds + info.fit_seconds + info.score_seconds,
        "fit_seconds": info.tune_seconds + info.fit_seconds,
        "threads": info.provenance.get("threads"),
        "device": info.provenance.get("device"),
        "values": {measure.key: info.values[measure.key] for measure in measures},
    }


def remeasure(manifest: Manifest, store: Store, scenarios: Any, metrics: Any) -> Manifest:
    """A stored study under other scenarios or metrics. A kind that is None stays as it was."""
    asked = {
        "scenarios": scenarios or [measure.scenario for measure in manifest.measures] or None,
        "metrics": metrics or [measure.metric for measure in manifest.measures] or None,
    }
    study = read_study(None, asked)
    named = [*(study.scenarios if scenarios else []), *(study.metrics if metrics else [])]
    # The user's own plugin may have been edited since, so its values are not taken as they are.
    if _all_built_in(named) and (kept := _already_measured(study, manifest.measures)):
        return manifest.model_copy(update={"measures": kept})

    @cache
    def load(name: str) -> Dataset:
        known = manifest.datasets[name]
        now = DatasetRef.of(recorded_source(known, manifest.dev), manifest.dev)
        return replace(now, fingerprint=known.fingerprint, embeddings=known.embeddings).load()

    def score_again(outcome: Outcome, stored: StoredRun) -> Iterator[Array]:
        try:
            spec = manifest.method_specs.get(outcome.method, outcome.method)
            request = Request(spec, folder=Path(manifest.folders.get("methods", "")))
            method = choose("method", request).plugin
            dataset = load(outcome.dataset)
            dataset = dataset.through(dataset.view_name(outcome.view), method.reads_views)
            return replay(stored, method, dataset)
        except InputError as error:
            raise InputError(
                f"a new metric needs {outcome.method} to score its repeats again, but: {error}"
            ) from None

    def measured(outcome: Outcome) -> Outcome:
        if outcome.status != "done":
            return outcome
        info = store.read_info(outcome.key)
        missing = lacking(info, measures, present)
        info = with_measures(store, info, missing, partial(score_again, outcome))
        return outcome.model_copy(update=outcome_fields(info, measures))

    broken = list(manifest.broken_plugins)
    measures = choose_measures(study, broken)
    if metrics:
        require_both_sides_in(measures, [outcome.split for outcome in manifest.outcomes])
        if not manifest.decide:
            specs = (outcome.method for outcome in manifest.outcomes)
            refuse_raw_scores([measure.metric.plugin for measure in measures], specs)
    present = present_for(measures)
    outcomes = [measured(outcome) for outcome in manifest.outcomes]
    records = [measure.record for measure in measures]
    changes = {"measures": records, "outcomes": outcomes, "broken_plugins": broken}
    return manifest.model_copy(update=changes)


def _all_built_in(requests: list[Request]) -> bool:
    entries = discovery.entries("scenario") + discovery.entries("metric")
    own = {entry.name for entry in entries if entry.distribution == "zsbench"}
    return all(str(r.value).partition(":")[0] in own and not r.name for r in requests)


def _already_measured(study: Study, stored: list[MeasureRecord]) -> list[MeasureRecord]:
    """The stored measures that a study asks for, or none if it asks for any other."""
    known = {(measure.scenario, measure.metric): measure for measure in stored}
    pairs = dict.fromkeys((s.value, m.value) for s, m in product(study.scenarios, study.metrics))
    return [known[pair] for pair in pairs] if pairs.keys() <= known.keys() else []


def replay(stored: StoredRun, method: Method, dataset: Dataset) -> Iterator[Array]:
    """The score matrices of a method with repeats, regenerated from its state and seeds."""
    info = stored.info
    method = fresh(method, **typed_parameters(method, info.tuned or {}))
    method.load_state(unpack(info.state, stored.state_arrays))
    dataset = dataset.with_labels(np.isin(dataset.labels, stored.truth.labels))
    test = dataset.instances.take(np.searchsorted(dataset.ids, stored.ids))
    labels = labels_of(dataset, info.embedding, stored.truth.seen)
    matrices = score_matrices(method, test, labels, info.method_seed)
    if not np.allclose(first := next(matrices), stored.scores, rtol=1e-4, atol=1e-6):
        raise InputError(f"{info.method} no longer gives its stored scores: its code has changed")
    return chain([first], matrices)
