"""A job as a request for a worker: load the dataset, import the method, and make the run."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from zsbench._utils.errors import InputError
from zsbench._utils.imports import location_of
from zsbench.core.method import Method
from zsbench.core.task import OnLog
from zsbench.registry.resolve import Choice
from zsbench.store.provenance import origin_of, plugin_versions, provenance
from zsbench.store.recording import Recording
from zsbench.store.runs import Store
from zsbench.store.watching import tell, unwatched, watch
from zsbench.study.datasets import DatasetRef
from zsbench.study.machine import may_use_gpu, seed_imports
from zsbench.study.processes.pickling import Pickled
from zsbench.study.processes.server import SLOW_IMPORTS, Stage
from zsbench.study.processes.worker import Request, Worker
from zsbench.study.trial import Job, Run, attempt


@dataclass
class Requests:
    """It pickles what a study's runs share only once. What cannot be pickled raises."""

    _dataset: Stage | None = None
    _methods: dict[Any, Stage] = field(default_factory=dict)
    _measures: Pickled | None = None

    def of(self, job: Job) -> Request:
        run = job.run
        if self._dataset is None or self._dataset.key != run.dataset.content:
            self._dataset = Stage(run.dataset.content, partial(_load, Pickled.of(run.dataset)))
        key = run.dataset.content, run.method.spec, run.setting.view
        if key not in self._methods:
            versions = plugin_versions(type(run.method.plugin))
            arguments = Pickled.of(run.method), versions, run.setting.view, run.setting.embedding
            self._methods[key] = Stage(key, partial(_import, *arguments))
        self._measures = self._measures or Pickled.of(job.measures)
        own = {f.name: getattr(run, f.name) for f in fields(run)}
        del own["dataset"], own["method"]
        make = partial(_make_run, Pickled.of(own), self._measures, job.store)
        return Request([self._dataset, self._methods[key]], make)


def expect_imports(jobs: Sequence[Job]) -> None:
    """Candidates are forks too, and each would import again what the fork server lacks."""
    if any(job.run.tuning for job in jobs):
        Worker.expect("optuna", "scipy.special", "torch", "torch._dynamo")
    if any(job.run.decide for job in jobs):
        Worker.expect("scipy.optimize")
    if any(may_use_gpu(device) for device in {job.run.device for job in jobs}):
        Worker.expect("torch")
    Worker.expect(*(SLOW_IMPORTS.keys() & sys.modules.keys()))


def _load(pickled: Pickled) -> DatasetRef:
    """A dataset plugin's modules are then forgotten, so that a method imports its own."""
    modules, path, environment = set(sys.modules), list(sys.path), dict(os.environ)
    dataset: DatasetRef = pickled.load()
    dataset.load()
    for name in sys.modules.keys() - modules:
        place = location_of(getattr(sys.modules[name], "__spec__", None))
        if place and os.sep in place and origin_of(place) == "own":
            del sys.modules[name]
    sys.path[:] = path
    os.environ.clear()
    os.environ.update(environment)
    return dataset


def _import(
    pickled: Pickled,
    versions: dict[str, str],
    view: str | None,
    embedding: str,
    dataset: DatasetRef,
) -> Choice[Method]:
    watch(Recording(), dataset.load())
    seed_imports()
    method: Choice[Method] = pickled.load()
    tell(Recording.add_plugins, [method.plugin])
    with unwatched():
        here = plugin_versions(type(method.plugin))
        for name, version in versions.items():
            if here.get(name) != version:
                raise InputError(f"it has {name} {here.get(name)}, but the caller has {version}")
        # The runs then find the digests of the views, and the commits, already taken.
        dataset.load().inputs_digest(view, method.plugin.reads_views, embedding)
        provenance(type(method.plugin))
    tell(Recording.dependencies)  # Each run then has only its own to add.
    return method


def _make_run(
    own: Pickled,
    measures: Pickled,
    store: Store | None,
    on_log: OnLog,
    dataset: DatasetRef,
    method: Choice[Method],
) -> Any:
    return attempt(Run(dataset=dataset, method=method, **own.load()), measures.load, on_log, store)
