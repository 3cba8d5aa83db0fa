"""One run: a method trains on one split and scores its test instances."""

import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import chain, count
from statistics import fmean
from typing import Any

import numpy as np

from zsbench._utils.formats import pack, unpack
from zsbench._utils.hashing import derive_seed, digest
from zsbench.core.arrays import IGNORED, PRESENT, Array, read_only
from zsbench.core.dataset import Dataset
from zsbench.core.draw import Draw
from zsbench.core.instances import Instances
from zsbench.core.method import Method
from zsbench.core.metric import apply_metric, checked_scores
from zsbench.core.split import Split
from zsbench.core.task import Labels, Precision, Task
from zsbench.metrics.average_precision import InstanceMAP
from zsbench.registry.choices import Choice
from zsbench.registry.parameters import fresh, parameters, typed_parameters
from zsbench.registry.specs import format_value
from zsbench.store.keys import tuning_identity
from zsbench.store.provenance import provenance
from zsbench.store.runs import RunInfo, StoredRun
from zsbench.study.datasets import DatasetRef
from zsbench.study.details import gather_details
from zsbench.study.measures import Measure, Truth, take_measures
from zsbench.study.tuning.search import Candidate, Tuning, best_of, search

OnLog = Callable[[dict[str, float]], None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """A picklable description. Running it depends on nothing else."""

    dataset: DatasetRef
    embedding: str
    protocol: str
    draw: Draw
    split: Split
    method: Choice[Method]
    method_identity: str
    precision: Precision
    threads: int | None
    device: str = "cpu"
    tuning: Tuning | None = None
    reseed: int = 0
    """Above 0, gives the method another seed on the same split."""

    @property
    def seed(self) -> int:
        return method_seed(self.draw, self.reseed)

    @cached_property
    def key(self) -> str:
        return digest(
            self.dataset.fingerprint,
            self.dataset.embeddings[self.embedding],
            self.split.fingerprint(),
            self.seed,
            self.precision,
            self.method_identity,
            self.tuning and tuning_identity(self.tuning),
        )[:32]


def method_seed(draw: Draw, reseed: int = 0) -> int:
    return derive_seed(draw.seed, draw.trial, f"method{reseed or ''}")


def execute(run: Run, measures: Sequence[Measure], on_log: OnLog) -> StoredRun:
    """Train, score and measure. Whatever the method raises is passed on."""
    dataset, split = run.dataset.load(), run.split
    curve: list[dict[str, float]] = []

    def log(values: dict[str, float]) -> None:
        curve.append(values)
        on_log(values)

    with _runtime(run) as settings:
        given = {"seed": run.seed, "precision": run.precision, "device": settings["device"]}
        started = time.perf_counter()
        candidates = _tune(run, run.tuning, given, on_log) if run.tuning else []
        tune_seconds = time.perf_counter() - started
        tuned = best_of(candidates).parameters if candidates else {}
        labels = labels_of(dataset, run.embedding, split.seen)
        seed = run.seed
        task = make_task(dataset, split, labels, on_log=log, **given)
        seed_everything(seed)
        method = fresh(run.method.plugin, **tuned)
        started = time.perf_counter()
        method.fit(task)
        info = RunInfo(
            fit_seconds=time.perf_counter() - started,
            tune_seconds=tune_seconds,
            tuned=tuned or None,
            candidates=candidates,
            key=run.key,
            dataset=run.dataset.source.spec,
            protocol=run.protocol,
            method=run.method.spec,
            parameters={
                k: format_value(v) for k, v in (parameters(run.method.plugin) | tuned).items()
            },
            embedding=run.embedding,
            seed=run.draw.seed,
            trial=run.draw.trial,
            method_seed=seed,
            repeats=max(1, method.repeats),
            floor=bool(method.floor),
            transductive=bool(method.transductive),
            curve=curve,
            provenance=provenance(type(method), **settings),
        )
        del task
        state_arrays: dict[str, Array] = {}
        if info.repeats > 1:
            with suppress(TypeError):  # Without a state, a new metric trains it again.
                info.state = pack(method.state(), state_arrays)
                state_arrays = {name: array.copy() for name, array in state_arrays.items()}

        started = time.perf_counter()
        matrices = score_matrices(method, dataset.instances.take(split.test), labels, seed)
        first = next(matrices).copy()
        info.score_seconds = time.perf_counter() - started
        truth = Truth(dataset.targets[split.test], dataset.labels, split.seen)
        info.values = take_measures(measures, chain([first], matrices), truth)
        details = gather_details(method, dataset.instances.take(split.test), labels, truth)
    return StoredRun(info, first, dataset.ids[split.test], truth, details, state_arrays)


def _tune(run: Run, tuning: Tuning, given: dict[str, Any], on_log: OnLog) -> list[Candidate]:
    """Search inside the run's own trial: one trial's seen labels are another's unseen."""
    dataset, seed = run.dataset.load(), run.seed
    split, columns = tuning.rehearsal.split, tuning.rehearsal.columns
    labels = labels_of(dataset, run.embedding, split.seen)
    judged = dataset.instances.take(split.test).detached()
    targets = dataset.targets[np.ix_(split.test, columns)]
    numbers = count(1)

    def judge(changes: dict[str, Any]) -> float:
        number = next(numbers)

        def log(values: dict[str, float]) -> None:
            on_log({"candidate": number, **values})

        log({})
        task = make_task(dataset, split, labels, on_log=log, **given)
        seed_everything(seed)
        method = fresh(run.method.plugin, **changes)
        method.fit(task)
        matrices = score_matrices(method, judged, labels, seed)
        return fmean(apply_metric(InstanceMAP(), m[:, columns], targets) or 0.0 for m in matrices)

    return search(tuning, parameters(run.method.plugin), derive_seed(seed, "search"), judge)


def replay(stored: StoredRun, method: Method, dataset: Dataset) -> Iterator[Array]:
    """The score matrices of a method with repeats, regenerated from its state and seeds."""
    info = stored.info
    method = fresh(method, **typed_parameters(method, info.tuned or {}))
    method.load_state(unpack(info.state, stored.state_arrays))
    test = dataset.instances.take(np.searchsorted(dataset.ids, stored.ids))
    labels = labels_of(dataset, info.embedding, stored.truth.seen)
    return score_matrices(method, test, labels, info.method_seed)


def labels_of(dataset: Dataset, embedding: str, seen: Array) -> Labels:
    return Labels(dataset.labels, dataset.embeddings[embedding], seen, dataset.similarities)


def make_task(dataset: Dataset, split: Split, labels: Labels, **settings: Any) -> Task:
    """Copy out of a dataset what a method may see, and nothing more."""
    train, val = (dataset.targets[np.ix_(rows, split.seen)] for rows in (split.train, split.val))
    return Task(
        train=dataset.instances.take(split.train).detached(),
        val=dataset.instances.take(split.val).detached(),
        train_targets=read_only(train == PRESENT),
        val_targets=read_only(val == PRESENT),
        train_ignored=read_only(train == IGNORED),
        val_ignored=read_only(val == IGNORED),
        labels=labels,
        **settings,
    )


def score_matrices(method: Method, test: Instances, labels: Labels, seed: int) -> Iterator[Array]:
    for repeat in range(max(1, method.repeats)):
        seed_everything(derive_seed(seed, "score", repeat))
        scores = checked_scores(method.score(test, labels), (len(test), len(labels)))
        if not np.isfinite(scores).all():
            raise ValueError(f"{np.isinf(scores).sum()} of the {scores.size} scores are infinite")
        yield scores


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _runtime(run: Run) -> AbstractContextManager[dict[str, Any]]:
    # Loading torch before the first fit means that a method which imports it late is seeded too.
    return import_module("zsbench.training.runtime").runtime(run.threads, run.precision, run.device)
