"""Expands a study into runs. All bad input is found here, before anything trains."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.core.draw import Draw
from zsbench.core.errors import InputError, PluginError
from zsbench.core.method import Method
from zsbench.core.spaces import Space
from zsbench.core.split import Protocol, Split, draw_split
from zsbench.data.file import DatasetFile
from zsbench.registry.choices import Choice, Item, MissingDataset, choose_all, distinct_name
from zsbench.registry.parameters import fresh
from zsbench.splits.file import SavedSplits
from zsbench.store.keys import method_identity
from zsbench.store.manifest import DatasetRecord, Manifest, MeasureRecord, Outcome, TuningRecord
from zsbench.store.outcomes import SplitSummary
from zsbench.study.datasets import DatasetRef
from zsbench.study.definition import Study
from zsbench.study.measures import Measure, cross
from zsbench.study.run import Run
from zsbench.study.tuning.search import Tuning
from zsbench.study.tuning.selection import rehearse
from zsbench.study.tuning.spaces import space_of

log = logging.getLogger(__name__)


@dataclass
class Plan:
    """The runs, each with the outcome that it will fill in."""

    manifest: Manifest
    measures: list[Measure] = field(default_factory=list)
    runs: list[tuple[Run, Outcome]] = field(default_factory=list)


def plan_study(
    study: Study, threads: int | None = None, reseed: int = 0, device: str = "cpu"
) -> Plan:
    plan = Plan(
        Manifest(title=study.title, seed=study.seed, dev=study.dev, precision=study.precision)
    )
    broken = plan.manifest.broken_plugins
    sources = _choose_datasets(study, broken)
    protocols: list[Choice[Protocol]] = choose_all("protocol", study.protocols, broken)
    plan.measures = plan_measures(study.scenarios, study.metrics, plan.manifest)
    entrants = _entrants(study, broken)
    if study.tune:
        plan.manifest.tuning = TuningRecord(budget=study.tune_budget, selection=study.selection)

    for source in sources:
        try:
            ref = DatasetRef.of(source, study.dev)
        except PluginError as error:
            broken.append(str(error))
            continue
        dataset = ref.load()
        name = _record_dataset(plan.manifest, ref, dataset)
        embeddings = map(dataset.embedding_name, study.embeddings or [dataset.default_embedding])
        splits = _splits(study, protocols, dataset, broken)
        for embedding, (protocol, draw, split) in product(dict.fromkeys(embeddings), splits):
            summary = SplitSummary.of(split, dataset)
            tunings = _tunings(study, entrants, split, dataset, draw)
            for entrant, tuning in zip(entrants, tunings, strict=True):
                run = Run(
                    dataset=ref,
                    embedding=embedding,
                    protocol=protocol,
                    draw=draw,
                    split=split,
                    method=entrant.method,
                    method_identity=entrant.identity,
                    precision=study.precision,
                    threads=threads,
                    device=device,
                    tuning=tuning,
                    reseed=reseed,
                )
                plan.runs.append((run, _outcome_of(run, name, summary)))
    plan.manifest.outcomes = [outcome for _, outcome in plan.runs]
    return plan


class Entrant(NamedTuple):
    """A method, with what is the same in all its runs. An empty space means no tuning."""

    method: Choice[Method]
    identity: str
    space: Space


def _entrants(study: Study, broken: list[str]) -> list[Entrant]:
    entrants = []
    for method in choose_all("method", study.methods, broken, study.tune):
        try:
            space = space_of(method, study.tune_space) if study.tune else {}
        except PluginError as error:
            broken.append(str(error))
        else:
            entrants.append(Entrant(method, method_identity(method.plugin), space))
    return entrants


def _tunings(
    study: Study, entrants: list[Entrant], split: Split, dataset: Dataset, draw: Draw
) -> list[Tuning | None]:
    """All methods rehearse on the same rows and labels, with the same budget."""
    if not any(entrant.space for entrant in entrants):
        return [None] * len(entrants)
    try:
        rehearsal = rehearse(study.selection, split, dataset, draw)
    except InputError as error:
        where = f"{dataset.name or 'the dataset'}, trial {draw.trial}"
        raise InputError(f"cannot tune by {study.selection} on {where}: {error}") from None
    return [Tuning(e.space, study.tune_budget, rehearsal) if e.space else None for e in entrants]


def plan_measures(
    scenarios: Sequence[Item], metrics: Sequence[Item], manifest: Manifest
) -> list[Measure]:
    """Every metric under every scenario, which also become the manifest's measures."""
    broken = manifest.broken_plugins
    measures = cross(
        choose_all("scenario", scenarios, broken), choose_all("metric", metrics, broken)
    )
    manifest.measures = [
        MeasureRecord(
            key=measure.key,
            scenario=measure.scenario.spec,
            metric=measure.metric.spec,
            heading=_heading(measure, measures),
            higher_is_better=measure.metric.plugin.higher_is_better,
        )
        for measure in measures
    ]
    return measures


def _heading(measure: Measure, measures: list[Measure]) -> str:
    """A metric's display name; else its own heading, unless another metric has that too."""
    metric = measure.metric
    sharing = {m.metric.spec for m in measures if m.metric.plugin.heading == metric.plugin.heading}
    if metric.name != metric.spec or len(sharing) > 1:
        return metric.name
    return metric.plugin.heading or metric.spec


def _choose_datasets(study: Study, broken: list[str]) -> list[Choice[DatasetSource]]:
    try:
        return choose_all("dataset", study.datasets, broken)
    except MissingDataset as error:
        raise InputError(f"{error}\n{study.missing_data}".strip()) from None


def dataset_name(source: Choice[DatasetSource], dataset: Dataset) -> str:
    """A display name if there is one; else a file's own name, or a plugin's spec."""
    from_file = isinstance(source.plugin, DatasetFile) and source.name == source.spec
    return dataset.name if from_file else source.name


def _record_dataset(manifest: Manifest, ref: DatasetRef, dataset: Dataset) -> str:
    source = ref.source
    name = dataset_name(source, dataset)
    if name in manifest.datasets:
        name = distinct_name(source.spec, list(manifest.datasets))
    manifest.datasets[name] = DatasetRecord(
        source=str(source.plugin.path) if isinstance(source.plugin, DatasetFile) else source.spec,
        fingerprint=ref.fingerprint,
        embeddings=ref.embeddings,
        synthetic=dataset.synthetic,
    )
    if ref.dev and not dataset.test_put_away:
        log.warning("%s has no test partition for --dev to put away: all its rows are used", name)
    return name


def _splits(
    study: Study, protocols: list[Choice[Protocol]], dataset: Dataset, broken: list[str]
) -> Iterator[tuple[str, Draw, Split]]:
    for protocol in protocols:
        try:
            yield from [(protocol.name, *drawn) for drawn in trial_splits(study, protocol, dataset)]
        except PluginError as error:
            broken.append(str(error))


def trial_splits(
    study: Study, protocol: Choice[Protocol], dataset: Dataset
) -> Iterator[tuple[Draw, Split]]:
    trials = study.trials
    if isinstance(protocol.plugin, SavedSplits) and "trials" not in study.model_fields_set:
        trials = protocol.plugin.trials()
    for trial in range(trials):
        draw = Draw(study.seed, trial)
        yield draw, draw_split(fresh(protocol.plugin), protocol.spec, dataset, draw)


def _outcome_of(run: Run, dataset: str, split: SplitSummary) -> Outcome:
    return Outcome(
        dataset=dataset,
        embedding=run.embedding,
        protocol=run.protocol,
        method=run.method.spec,
        name=run.method.name,
        trial=run.draw.trial,
        key=run.key,
        split=split,
    )
