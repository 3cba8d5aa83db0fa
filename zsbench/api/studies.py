"""Runs a study, and reads the results of one."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zsbench._utils.errors import InputError, some
from zsbench._utils.files import AnyPath, expanded, files_under
from zsbench._utils.overwriting import allow_update, guarding_inputs
from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset, DatasetSource
from zsbench.core.method import Method
from zsbench.core.metric import Metric
from zsbench.core.scenario import Scenario
from zsbench.core.split import Protocol
from zsbench.core.task import Precision
from zsbench.registry import discovery
from zsbench.registry.adapters import Estimator
from zsbench.registry.functions import ScoreFunction
from zsbench.reports.results import Results
from zsbench.store.manifest import Layout, read_manifest
from zsbench.store.runs import Store
from zsbench.study.config import MOST_RESEEDS, Study, is_study_key, read_study, require_at_most
from zsbench.study.executors.placement import Device, Placement
from zsbench.study.measures import remeasure
from zsbench.study.plan import plan_study
from zsbench.study.progress import choose_progress
from zsbench.study.runner import run_study
from zsbench.study.tuning.selection import Selection
from zsbench.study.tuning.spaces import SpaceName

log = logging.getLogger(__name__)

Entry = Mapping[str, Any]
"""As in a study file: `spec`, and optionally `name`, `latex`, `space` and `sweep`."""
AnyDataset = AnyPath | Dataset | DatasetSource | type[DatasetSource] | Entry
AnyMethod = str | Method | type[Method] | ScoreFunction | Estimator | Entry
AnyProtocol = AnyPath | Protocol | type[Protocol] | Entry
AnyScenario = str | Scenario | type[Scenario] | Entry
AnyMetric = str | Metric | type[Metric] | Callable[[Array, Array], float | None] | Entry


def run(
    study: AnyPath | None = None,
    *,
    # What is run. A study file's keys are plural, and the command's options are singular.
    dataset: AnyDataset | Sequence[AnyDataset] | None = None,
    datasets: AnyDataset | Sequence[AnyDataset] | None = None,
    test_on: AnyDataset | None = None,
    method: AnyMethod | Sequence[AnyMethod] | None = None,
    methods: AnyMethod | Sequence[AnyMethod] | None = None,
    protocol: AnyProtocol | Sequence[AnyProtocol] | None = None,
    protocols: AnyProtocol | Sequence[AnyProtocol] | None = None,
    scenario: AnyScenario | Sequence[AnyScenario] | None = None,
    scenarios: AnyScenario | Sequence[AnyScenario] | None = None,
    metric: AnyMetric | Sequence[AnyMetric] | None = None,
    metrics: AnyMetric | Sequence[AnyMetric] | None = None,
    embedding: str | Sequence[str] | None = None,
    embeddings: str | Sequence[str] | None = None,
    view: str | Sequence[str] | None = None,
    views: str | Sequence[str] | None = None,
    sweep: Mapping[str, Sequence[object]] | None = None,
    trials: int | None = None,
    until: float | None = None,
    max_trials: int | None = None,
    seed: int | None = None,
    dev: bool | None = None,
    precision: Precision | None = None,
    decide: bool | None = None,
    # Tuning.
    tune: bool | None = None,
    tune_budget: int | None = None,
    tune_space: SpaceName | None = None,
    tune_metric: AnyMetric | Sequence[AnyMetric] | None = None,
    tune_metrics: AnyMetric | Sequence[AnyMetric] | None = None,
    selection: Selection | None = None,
    # Where the runs are made.
    jobs: int | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    device: Device = "auto",
    time_limit: float | None = None,
    worker_timeout: float | None = None,
    pdb: bool = False,
    # What is kept and shown.
    out: AnyPath = "results/runs",
    force: bool = False,
    dry_run: bool = False,
    keep_scores: bool | None = None,
    save_baseline: AnyPath | None = None,
    calibrate: int = 0,
    quiet: bool = False,
    layout: Layout | None = None,
    title: str | None = None,
    description: str | None = None,
    missing_data: str | None = None,
    data_kind: str | None = None,
    published: Sequence[Entry] | None = None,
) -> Results:
    """Cross methods with datasets and protocols, as `zsbench run` does.

    `study` is a TOML file or a built-in study's name, and each keyword that is given replaces its
    choice. With `test_on`, methods train on each dataset and are tested on that one.
    With `decide`, each run learns probabilities and thresholds as `fit` does, for the metrics
    `of1`, `cf1` and `ece`, and for your own.
    With `dry_run`, nothing trains, and the result's tables list what would.
    Bad input raises `InputError`. A plugin's fault does not raise: see `Results.failures`.
    """
    # They are checked together with a study file's own, which they replace.
    choices = {name: value for name, value in locals().items() if is_study_key(name)}
    if calibrate and save_baseline is None:
        raise InputError("--calibrate does nothing without --save-baseline")
    require_at_most("--calibrate", calibrate, MOST_RESEEDS)
    where = {"jobs": jobs, "scheduler": scheduler, "threads": threads, "device": device, "pdb": pdb}
    placement = Placement.of(where | {"time_limit": time_limit, "worker_timeout": worker_timeout})
    store = Store(Path(out).expanduser().absolute())
    baseline = None if save_baseline is None else expanded(save_baseline)
    with guarding_inputs([], [baseline] if baseline else [], files_under):
        chosen = _study_to_run(study, choices)
        if dry_run:
            from zsbench.study.dry_run import DryRun

            return _announced(DryRun(plan_study(chosen), store, force))
        progress = choose_progress(quiet, pdb)
        if baseline is None:
            return _announced(run_study(chosen, store, placement, progress, force)[1])
        from zsbench.gate.check import Gate  # Slow to import, and most commands need none.

        allow_update(baseline)  # One that is there is read for its tolerances.
        gate = Gate(baseline, placement, progress)
        gate.prepare(chosen)  # A bad baseline is found before any training.
        chosen, results = run_study(chosen, store, placement, progress, force)
        gate.save(gate.prepare(chosen), _announced(results), calibrate)
        return results


def _study_to_run(study: AnyPath | None, choices: Mapping[str, Any]) -> Study:
    chosen = read_study(study, choices)
    if not chosen.methods:
        names = some((entry.name for entry in discovery.entries("method")), 30)
        raise InputError(f"choose a method with -m, or all with `-m all`. Available: {names}.")
    if chosen.until:
        from zsbench.study.until import first_round  # scipy is slow to import.

        return first_round(chosen)
    return chosen


def load_results(
    out: AnyPath = "results/runs",
    *,
    manifest: str | None = None,
    scenario: AnyScenario | Sequence[AnyScenario] | None = None,
    metric: AnyMetric | Sequence[AnyMetric] | None = None,
) -> Results:
    """The results of the latest command in a store, or of a named one, as `zsbench report` gives.

    `scenario` and `metric` replace the command's own, and are computed from the stored scores.
    """
    store = Store(Path(out).expanduser().absolute())
    found = read_manifest(Path(out).expanduser(), manifest)
    if scenario or metric:
        found = remeasure(found, store, scenario, metric)
    return _announced(Results(found, store))


def _announced(results: Results) -> Results:
    for warning in results.warnings:
        log.warning("%s", warning)
    for failure in results.failures:
        log.error("%s", failure)
    return results
