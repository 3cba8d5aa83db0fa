"""A job as an errand for a lane: load the dataset, import the method, and make the run."""

import os
import sys
from dataclasses import dataclass, field, fields
from functools import partial
from importlib import import_module
from typing import Any

from zsbench._utils.errors import InputError
from zsbench._utils.imports import after_import, location_of
from zsbench.core.method import Method, seed_everything, seed_late_torch
from zsbench.core.task import OnLog
from zsbench.registry import discovery
from zsbench.registry.choices import Choice
from zsbench.store.keys import harness_identity
from zsbench.store.libraries import origin_of
from zsbench.store.outcomes import Frozen
from zsbench.store.provenance import plugin_versions, provenance
from zsbench.store.recording import Recording
from zsbench.store.runs import Store
from zsbench.store.watching import add_plugins, record_into, recording_into
from zsbench.study.datasets import DatasetRef
from zsbench.study.executors.messages import Errand, Step, Work
from zsbench.study.executors.parcels import Parcel
from zsbench.study.run import Job, Run, attempt


@dataclass
class ErrandMaker:
    """It packs what a study's runs share only once. What cannot be pickled raises."""

    _dataset: Step | None = None
    _methods: dict[Any, Step] = field(default_factory=dict)
    _measures: Parcel | None = None

    def errand(self, job: Job) -> Errand:
        run = job.run
        if self._dataset is None or self._dataset.key != run.dataset.content:
            self._dataset = Step(run.dataset.content, partial(_load, Parcel.of(run.dataset)))
        if (key := (run.method.spec, run.setting.view)) not in self._methods:
            self._methods[key] = Step(key, _MethodImport.of(run))
        self._measures = self._measures or Parcel.of(job.measures)
        own = {f.name: getattr(run, f.name) for f in fields(run)}
        del own["dataset"], own["method"]
        work = Work(partial(_make_run, Parcel.of(own), self._measures, job.store))
        return Errand([self._dataset, self._methods[key]], work)


def warm_up() -> None:
    """Do once what every run would otherwise do again."""
    harness_identity()
    provenance(Method)
    for name in (
        "zsbench.data.reading",
        "numpy.random",
        "numpy.ma",
        "threadpoolctl",
        "encodings.cp437",
    ):
        import_module(name)
    for kind in ("dataset", "scenario", "metric"):
        for entry in discovery.entries(kind):
            if entry.module.startswith("zsbench."):
                import_module(entry.module)
    pending = [Frozen]
    while pending:
        pending[-1].model_rebuild()
        pending += pending.pop().__subclasses__()


def _load(parcel: Parcel) -> DatasetRef:
    """A dataset plugin's modules are then forgotten, so that a method imports its own."""
    modules, path, environment = set(sys.modules), list(sys.path), dict(os.environ)
    dataset: DatasetRef = parcel.open()
    dataset.load()
    for name in sys.modules.keys() - modules:
        place = location_of(getattr(sys.modules[name], "__spec__", None))
        if place and os.sep in place and origin_of(place) == "own":
            del sys.modules[name]
    sys.path[:] = path
    os.environ.clear()
    os.environ.update(environment)
    return dataset


@dataclass(frozen=True)
class _MethodImport:
    parcel: Parcel
    view: str | None
    embedding: str
    harness: str
    versions: dict[str, str]

    @classmethod
    def of(cls, run: Run) -> "_MethodImport":
        method = run.method.plugin
        return cls(
            Parcel.of(run.method),
            run.setting.view,
            run.setting.embedding,
            harness_identity(),
            plugin_versions(type(method)),
        )

    def __call__(self, dataset: DatasetRef) -> Choice[Method]:
        record_into(Recording())
        seed_everything(0)  # A module may draw numbers as it loads.
        after_import("torch", lambda _: seed_late_torch())
        method: Choice[Method] = self.parcel.open()
        add_plugins([method.plugin])
        with recording_into(None):
            self._require_the_callers_code(type(method.plugin))
            # The runs then find the digests of the views, and the commits, already taken.
            dataset.load().inputs_digest(self.view, method.plugin.reads_views, self.embedding)
            provenance(type(method.plugin))
        return method

    def _require_the_callers_code(self, method: type) -> None:
        here = plugin_versions(method)
        for name, version in self.versions.items():
            if here.get(name) != version:
                raise InputError(f"it has {name} {here.get(name)}, but the caller has {version}")
        if harness_identity() != self.harness:
            raise InputError("its zsbench is not the caller's: start the older of the two again")


def _make_run(
    own: Parcel,
    measures: Parcel,
    store: Store | None,
    on_log: OnLog,
    dataset: DatasetRef,
    method: Choice[Method],
) -> Any:
    return attempt(Run(dataset=dataset, method=method, **own.open()), measures.open, on_log, store)
