"""Trains one method once, to keep it: on a split of its own, or as a study's run was trained."""

import copy
import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench._utils.errors import InputError, Unsupported, plugin_code, some, unknown
from zsbench.calibration import calibrate
from zsbench.core.arrays import PRESENT
from zsbench.core.dataset import Dataset, Recipe
from zsbench.core.instances import FEATURES
from zsbench.core.method import Method, fit_method
from zsbench.core.parameters import fresh
from zsbench.core.split import Draw, Protocol, Split, draw_split, method_seed, without_left_out
from zsbench.core.task import OnLog, Precision, make_task
from zsbench.metrics.base import innermost
from zsbench.models.form import ViewRecord
from zsbench.models.labels import AskedLabels, with_new_labels
from zsbench.models.model import Model
from zsbench.models.shots import Shots
from zsbench.models.storage import Training
from zsbench.registry.parameters import typed_parameters
from zsbench.registry.resolve import Choice, Request, choose, load_source
from zsbench.splits.protocols import Supervised
from zsbench.store.manifest import Manifest
from zsbench.store.outcomes import Outcome
from zsbench.store.watching import watched_fit
from zsbench.study.config import Study
from zsbench.study.datasets import recorded_source
from zsbench.study.executors.placement import Device, Placement
from zsbench.study.machine import Machine
from zsbench.study.pairing import embedding_for
from zsbench.study.plan import metrics_in, space_in, tunings
from zsbench.study.processes.worker import Worker, call_apart
from zsbench.study.tuning.search import Trial, tune


class Fit(NamedTuple):
    """What is to be trained, and on what."""

    method: Choice[Method]
    dataset: Dataset
    embedding: str | None
    view: str | None
    draw: Draw
    protocol: Choice[Protocol] | None
    """Without one, every label is seen."""
    all_rows: bool
    tuning: Study | None = None


def checked_machine(threads: int | None, precision: Precision, device: Device) -> Machine:
    Placement.of({"threads": threads, "device": device})
    return Machine(threads, precision, device)


def train(
    fit: Fit,
    asked: AskedLabels,
    shots: Shots | None,
    machine: Machine,
    calibrated: bool,
    on_log: OnLog | None,
) -> Model:
    method, draw, on_log = fit.method, fit.draw, on_log or (lambda values: None)
    if shots:
        _check_takes_shots(fit)
        asked = replace(asked, names=[*asked.names, *shots.labels])
    view = fit.dataset.view_name(fit.view)
    embedding = fit.dataset.embedding_name(fit.embedding or embedding_for(fit.dataset, view))
    fit.dataset.inputs_digest(view, method.plugin.reads_views, embedding)  # It finds any NaN.
    data = fit.dataset.through(view, method.plugin.reads_views)
    if fit.protocol:
        split = draw_split(fit.protocol.plugin, fit.protocol.spec, data, draw)
    else:
        split = _whole(data, draw, fit.all_rows)
    if shots:
        split = shots.in_split(data, split)
    data, split = without_left_out(data, split)
    seed = method_seed(draw)
    training = _training(data, fit.dataset.fingerprint(), embedding, view, seed)
    with (
        machine.in_use() as settings,
        plugin_code(f"method {method.spec} failed"),
        watched_fit(uuid.uuid4().hex, f"a fit of {method.spec}", None),
    ):
        where = {"precision": machine.precision, "device": settings["device"]}
        task = make_task(data, embedding, split, seed=seed, on_log=on_log, **where)
        task, tuned = task.replace(labels=with_new_labels(task.labels, training, asked)), {}
        if shots:
            task = shots.in_task(task, data, training, method.plugin.reads_views)
        try:
            if study := fit.tuning:
                spaces, metrics = [space_in(study, method)], metrics_in(study)
                if plan := tunings(study, spaces, metrics, data, split, draw)[0]:
                    decide = any(innermost(metric).needs_probabilities for metric in metrics)
                    trial = Trial(method.plugin, data, embedding, seed, machine, decide)
                    Worker.expect("optuna", "torch", "torch._dynamo")
                    tuned = call_apart(partial(tune, trial, plan), on_log).chosen
            trained = fit_method(method.plugin, task, **tuned)
        except Unsupported as reason:
            hint = ". Every label is seen here; -p ifs holds some out"
            hint = "" if fit.protocol or shots else hint
            raise InputError(f"{method.spec} cannot train on this: {reason}{hint}") from None
        calibration = calibrate(trained, task) if calibrated and split.seen.any() else None
    return Model(trained, task.labels, training, calibration)


def _check_takes_shots(fit: Fit) -> None:
    if fit.protocol:
        raise InputError(
            "a protocol draws shots itself, as -p ifs:shots=5 does: leave out -p or --shots. With "
            "--from, add --all-labels"
        )
    if not fit.method.plugin.uses_shots:
        raise InputError(
            f"{fit.method.spec} does not learn from shots: choose a method that does, such as "
            "stacked-transfer or linear-probe"
        )


def _training(
    data: Dataset, fingerprint: str, embedding: str, view: str | None, seed: int
) -> Training:
    vectors = data.label_vectors(embedding)
    return Training(
        dataset=data.name,
        fingerprint=fingerprint,
        embedding=vectors.name,
        label_space=data.embedding_spaces.get(vectors.name),
        seed=seed,
        steps=data.instances.steps,
        dim=data.instances.dim,
        recipe=data.recipe or Recipe(),
        view=view,
        space=data.instances.space,
        axis=data.instances.axis,
        grid=data.instances.grid,
        views={name: ViewRecord.of(other) for name, other in data.instances.views.items()},
        label_mean=None if vectors.mean is None else vectors.mean.tolist(),
    )


def _whole(dataset: Dataset, draw: Draw, all_rows: bool) -> Split:
    """The rows of `supervised`, with no test set drawn."""
    if all_rows and dataset.partition is not None:
        partition = np.where(dataset.partition == "test", "train", dataset.partition)
        dataset = copy.copy(dataset)
        dataset.partition = partition
    # With no annotation, as where all that is known is shots, there is nothing to validate on.
    rows = Supervised(test=0) if dataset.sparse_targets.count(PRESENT) else Supervised(0, 0)
    split = rows.split(dataset, draw)
    if len(split.train) == 0:
        raise InputError("no instance is in the train partition: add --all-rows")
    return split


def fit_of_run(
    study: Manifest, wanted: Mapping[str, object], all_labels: bool, all_rows: bool
) -> Fit:
    """How one run was trained. `wanted` has its name, or None, on each axis of the study."""
    outcome = _one_run(study, wanted)
    record, draw = study.datasets[outcome.dataset], Draw(study.seed, outcome.trial)
    if record.test_on and (all_labels or all_rows):
        raise InputError(
            "--all-labels and --all-rows need one dataset, and that study used --test-on: no "
            "instance is annotated for the labels of both"
        )
    dataset = load_source(recorded_source(record, study.dev), study.dev)
    if dataset.fingerprint() != record.fingerprint:
        raise InputError(f"dataset {record.source} has changed since the study")
    spec = study.method_specs.get(outcome.method, outcome.method)
    untuned = choose("method", Request(spec, folder=Path(study.folders.get("methods", "")))).plugin
    tuned = fresh(untuned, **typed_parameters(untuned, dict(outcome.tuned or {})))
    protocol = None
    if not (all_labels or all_rows):
        spec = study.protocol_specs.get(outcome.protocol, outcome.protocol)
        protocol = choose(
            "protocol", Request(spec, folder=Path(study.folders.get("protocols", "")))
        )
        split = draw_split(fresh(protocol.plugin), spec, dataset, draw)
        if split.fingerprint() != outcome.split.fingerprint:
            raise InputError(f"protocol {spec} no longer draws the study's split")
    method = choose("method", tuned)
    return Fit(method, dataset, outcome.embedding, outcome.view, draw, protocol, all_rows)


def _one_run(study: Manifest, wanted: Mapping[str, object]) -> Outcome:
    def names(outcome: Outcome, axis: str) -> list[str]:
        own = getattr(outcome, axis)
        others = {
            "method": [outcome.name],
            "dataset": [study.datasets[outcome.dataset].source],
            "protocol": [study.protocol_specs.get(outcome.protocol, outcome.protocol)],
        }
        return [FEATURES if own is None else str(own), *others.get(axis, [])]

    runs = [outcome for outcome in study.outcomes if outcome.status == "done"]
    if not runs:
        raise InputError("no run of that study finished")
    for axis, value in wanted.items():
        if value is None:
            continue
        spellings = {str(value), str(Path(str(value)).resolve())}
        if not (fitting := [run for run in runs if spellings & set(names(run, axis))]):
            raise unknown(f"{axis} of the study", str(value), (names(r, axis)[0] for r in runs))
        runs = fitting
    for axis in wanted:
        if len(found := dict.fromkeys(names(run, axis)[0] for run in runs)) > 1:
            raise InputError(
                f"the study has several rows: choose one of {some(found)} with --{axis}"
            )
    return runs[0]
