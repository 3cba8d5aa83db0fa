"""Expands a study into runs. All bad input is found here, before anything trains."""

import logging
import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from zsbench._utils.errors import InputError, PluginError, some
from zsbench._utils.lists import grouped
from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.core.method import Method, Space
from zsbench.core.metric import Metric
from zsbench.core.parameters import fresh
from zsbench.core.split import Draw, Protocol, Split, draw_split, method_seed, without_left_out
from zsbench.metrics.base import needs_both_sides
from zsbench.registry.resolve import Choice, MissingDataset, choose, choose_all, distinct_name
from zsbench.splits.file import SavedSplits
from zsbench.splits.leaks import Leak, find_leaks
from zsbench.store.keys import measure_identity, method_identity
from zsbench.store.manifest import DatasetRecord, LeakRecord, Manifest, QuotedRow, StudyRecord
from zsbench.store.outcomes import Benchmark, Outcome, Setting, SplitSummary
from zsbench.store.runs import Store
from zsbench.study.config import MOST_RUNS, Study, require_at_most
from zsbench.study.datasets import DatasetRef, Transfer, dataset_name
from zsbench.study.measures import Measure, choose_measures, require_both_sides_in
from zsbench.study.pairing import variants
from zsbench.study.refusals import refuse_raw_scores
from zsbench.study.transfer import draw_transfer
from zsbench.study.trial import Run
from zsbench.study.tuning.search import Tuning
from zsbench.study.tuning.selection import draw_tuning_splits
from zsbench.study.tuning.spaces import space_of

_BYTES_A_SCORE = 4
_BYTES_A_NAME = 80  # An id or a label's name of 20 letters.
_BYTES_OF_TARGETS = 150  # For an instance with a few dozen listed cells.
_BYTES_A_RECORD = 20_000

log = logging.getLogger(__name__)


class DiskNeed(NamedTuple):
    needed: int
    free: int

    @classmethod
    def of(cls, runs: Iterable[Run], store: Store, force: bool) -> "DiskNeed":
        """A forced run replaces a stored one, and needs room for both only while it is written."""
        stored = store.keys_by_plan() if force else {}
        added, replaced, splits = 0, 0, {}
        for run in runs:
            split, size = run.split_summary, _BYTES_A_RECORD
            if run.keep_scores:
                labels = split.seen + split.unseen
                size += _BYTES_A_SCORE * split.test * labels + _BYTES_A_NAME * (split.test + labels)
                splits[run.dataset.fingerprint, split.fingerprint] = split.test
            held = 0
            if run.key in stored:
                held = min(size, store.path(stored[run.key][0]).stat().st_size)
            added, replaced = added + size - held, max(replaced, held)
        folder = store.folder.absolute()
        existing = next(place for place in (folder, *folder.parents) if place.exists())
        needed = added + replaced + _BYTES_OF_TARGETS * sum(splits.values())
        return cls(needed, shutil.disk_usage(existing).free)

    @property
    def fits(self) -> bool:
        return self.needed <= self.free

    def __str__(self) -> str:
        text = f"need about {_size(self.needed)} of disk, and {_size(self.free)} is free"
        if self.fits:
            return text
        return f"{text}: choose another --out, or keep only the metrics with --no-scores"

    def require(self) -> None:
        if not self.fits:
            raise InputError(f"the study's runs {self}")


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def quoted_rows(study: Study, protocols: list[Choice[Any]]) -> list[QuotedRow]:
    """A figure goes by its measure's key, so it stands only under the same conventions."""
    if study.dev or not protocols:
        return []
    rows = []
    for entry in study.published:
        values = {
            measure_identity(
                choose("scenario", scenario).plugin, choose("metric", metric).plugin
            ): value
            for scenario, by_metric in entry.values.items()
            for metric, value in by_metric.items()
        }
        rows.append(
            QuotedRow(
                name=entry.name, source=entry.source, protocol=protocols[0].name, percents=values
            )
        )
    return rows


def space_in(study: Study, method: Choice[Method]) -> Space:
    """It is empty for a method that stays as it is."""
    return space_of(method, study.tune_space) if study.tune else {}


def metrics_in(study: Study, broken: list[str] | None = None) -> list[Metric]:
    chosen = choose_all("metric", study.tune_metrics or study.metrics, broken)
    return [metric.plugin for metric in chosen]


def tunings(
    study: Study,
    spaces: Sequence[Space],
    metrics: Sequence[Metric],
    dataset: Dataset,
    split: Split,
    draw: Draw,
) -> list[Tuning | None]:
    """All methods are tuned on the same rows and labels, with the same budget."""
    if not (any(spaces) and metrics):
        return [None] * len(spaces)
    splits = draw_tuning_splits(study.selection, split, dataset, draw)
    inner, judged = splits[0]
    if all(map(needs_both_sides, metrics)) and inner.seen[judged].all():
        raise InputError(
            "tuning by seen against unseen labels needs some to be held out: give --selection "
            "held-out-labels, or another --tune-metric"
        )
    return [
        Tuning(space, study.tune_budget, splits, metrics) if space else None for space in spaces
    ]


@dataclass(frozen=True)
class Plan:
    study: StudyRecord
    measures: list[Measure]
    runs: list[Run]
    broken_plugins: list[str]

    def manifest(self, outcomes: list[Outcome]) -> Manifest:
        return Manifest(
            **dict(self.study),
            measures=[measure.record for measure in self.measures],
            outcomes=outcomes,
            broken_plugins=self.broken_plugins,
        )


class PlannedMethod(NamedTuple):
    """A method, with what is the same in all its runs. An empty space means no tuning."""

    choice: Choice[Method]
    identity: str
    space: Space


def plan_study(
    study: Study, threads: int | None = None, reseed: int = 0, device: str = "cpu"
) -> Plan:
    broken: list[str] = []
    sources = _choose_datasets(study, broken)
    protocols = choose_all("protocol", study.protocols, broken)
    measures = choose_measures(study, broken)
    methods = _plan_methods(study, broken)
    maximised = metrics_in(study, broken) if study.tune else []
    if not study.decide:
        refuse_raw_scores([m.metric.plugin for m in measures], [m.choice.spec for m in methods])
        refuse_raw_scores(maximised, [method.choice.spec for method in methods if method.space])
    sizes = [len(sources), len(protocols), len(methods), len(study.embeddings), len(study.views)]
    require_at_most("the study's runs", study.trials * math.prod(filter(None, sizes)), MOST_RUNS)
    datasets: dict[str, DatasetRecord] = {}
    leaks: list[LeakRecord] = []
    by_name = {own.name: own for own in [*protocols, *(method.choice for method in methods)]}
    for measure in measures:
        by_name |= {
            measure.record.heading: measure.metric,
            measure.record.scenario: measure.scenario,
        }
    runs = []
    for source in sources:
        try:
            ref = DatasetRef.of(source, study.dev)
        except PluginError as error:
            broken.append(str(error))
            continue
        dataset = ref.load()
        name = dataset_name(source, dataset)
        if name in datasets:
            name = distinct_name(source.spec, list(datasets))
        datasets[name], by_name[name] = ref.record(), source
        if study.dev and not dataset.test_put_away:
            log.warning("%s has no test partition for --dev to put away: all rows are used", name)
        inputs = variants(dataset, study.views, study.embeddings, study.cross_spaces)
        splits = list(_all_splits(study, protocols, dataset, broken))
        for trials in grouped(splits, lambda trial: trial[0]):
            protocol, found = trials[0][0], find_leaks(dataset, [split for *_, split in trials])
            _warn_of_leaks(name, protocol, found)
            if pairs := [(leak.unseen, leak.seen) for leak in found if leak.by_name]:
                leaks.append(LeakRecord(dataset=name, protocol=protocol, pairs=pairs))
        inputs_digest = cache(dataset.inputs_digest)
        for (view, embedding), (protocol, draw, split) in product(inputs, splits):
            benchmark = Benchmark(dataset=name, view=view, embedding=embedding, protocol=protocol)
            summary = SplitSummary.of(split, dataset)
            if study.decide and not summary.val:
                raise InputError(
                    f"--decide learns on validation instances, and {protocol} leaves none of "
                    f"{name}: choose a larger val="
                )
            searches: list[Tuning | None] = [None] * len(methods)
            if study.tune:
                spaces = [method.space for method in methods]
                searches = tunings(
                    study, spaces, maximised, *without_left_out(dataset, split), draw
                )
            for method, tuning in zip(methods, searches, strict=True):
                run = Run(
                    setting=Setting(**dict(benchmark), method=method.choice.spec),
                    dataset=ref,
                    inputs=inputs_digest(view, method.choice.plugin.reads_views, embedding),
                    draw=draw,
                    split=split,
                    split_summary=summary,
                    method=method.choice,
                    method_identity=method.identity,
                    seed=method_seed(draw, reseed),
                    precision=study.precision,
                    decide=study.decide,
                    tuning=tuning,
                    threads=threads,
                    device=device,
                    keep_scores=study.keep_scores,
                )
                runs.append(run)
    require_both_sides_in(measures, [run.split_summary for run in runs])
    latex = {name: own.request.latex for name, own in by_name.items() if own.request.latex}
    record = study.record(datasets, quoted_rows(study, protocols), leaks, latex)
    return Plan(record, measures, runs, broken)


def _warn_of_leaks(dataset: str, protocol: str, leaks: list[Leak]) -> None:
    if leaks:
        log.warning(
            "%s, %s: a seen label's plural, spelling or near-synonym is among the unseen labels "
            "(%d in all): %s. `zsbench data info` with -p lists them",
            *(dataset, protocol, len({leak.unseen for leak in leaks})),
            some((f"{leak.unseen} ({leak.seen})" for leak in leaks), 3),
        )


def _choose_datasets(study: Study, broken: list[str]) -> list[Choice[DatasetSource]]:
    try:
        sources = choose_all("dataset", study.datasets, broken)
        if not study.test_on:
            return sources
        target = choose("dataset", study.test_on[0])
        return [Transfer(source, target, study.dev).choice() for source in sources]
    except MissingDataset as error:
        raise InputError(f"{error}\n{study.missing_data}".strip()) from None


def _plan_methods(study: Study, broken: list[str]) -> list[PlannedMethod]:
    methods = []
    for method in choose_all("method", study.methods, broken, study.tune):
        try:
            space = space_in(study, method)
        except PluginError as error:
            broken.append(str(error))
        else:
            methods.append(PlannedMethod(method, method_identity(method.plugin), space))
    return methods


def _all_splits(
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
    drawn = draw_transfer if dataset.tested_on else draw_split
    for trial in range(trials):
        draw = Draw(study.seed, trial)
        yield draw, drawn(fresh(protocol.plugin), protocol.spec, dataset, draw)
