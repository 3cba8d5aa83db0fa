"""A job as bytes, with what another process needs to be sure that it is running the same code."""

import pickle
import sys
from dataclasses import dataclass, field
from pathlib import Path

import cloudpickle

from zsbench._utils.errors import PLUGIN_FAULTS, InputError, describe_error
from zsbench.core.task import OnLog
from zsbench.registry.file_specs import loaded_files
from zsbench.store.keys import method_identity
from zsbench.store.provenance import plugin_versions
from zsbench.study.run import Job, Unfinished

_verified: set[str] = set()


@dataclass(frozen=True)
class PickledJob:
    content: bytes
    folders: list[str]
    """Where unpackaged plugins find the modules beside them."""
    versions: dict[str, str]
    imported: bool
    """Whether the other process imports the method, and so could find other source."""

    def open(self, on_log: OnLog) -> Job:
        sys.path += [folder for folder in self.folders if folder not in sys.path]
        run, measures = pickle.loads(self.content)
        cls: type = type(run.method.plugin)
        here = plugin_versions(cls)
        for name, version in self.versions.items():
            if here.get(name) != version:
                raise InputError(f"it has {name} {here.get(name)}, but the caller has {version}")
        if self.imported and run.method_identity not in _verified:
            if method_identity(run.method.plugin) != run.method_identity:
                raise InputError(f"the code or files of {run.method.spec} are not the caller's")
            _verified.add(run.method_identity)
        return Job(run, measures, on_log)


@dataclass
class JobPickler:
    _imported: dict[str, bool] = field(default_factory=dict)

    def pickled(self, job: Job) -> PickledJob | Unfinished:
        try:
            return self._pickled(job)
        except PLUGIN_FAULTS as error:
            return Unfinished("failed", f"cannot be sent to a process: {describe_error(error)}")

    def _pickled(self, job: Job) -> PickledJob:
        files = loaded_files()
        for module in files:
            cloudpickle.register_pickle_by_value(module)
        method, identity = job.run.method.plugin, job.run.method_identity
        if identity not in self._imported:
            by_value = {"__main__", *(module.__name__ for module in files)}
            sent = any(base.__module__ in by_value for base in type(method).__mro__)
            # A method without source gets a new identity each time that it is asked for.
            self._imported[identity] = not sent and method_identity(method) == identity
        return PickledJob(
            cloudpickle.dumps((job.run, job.measures)),
            [str(Path(module.__file__ or "").parent) for module in files],
            plugin_versions(type(method)),
            self._imported[identity],
        )
