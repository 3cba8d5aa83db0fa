"""Finds plugins through entry points, and keeps what one does on loading from the others."""

import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from zsbench._utils.concurrency import SHORT_SPIN
from zsbench._utils.errors import InputError, PluginError, plugin_code, unknown
from zsbench._utils.hashing import is_settled
from zsbench.registry.functions import class_of, is_function

_added_folders: list[str] = []
_changed_variables: dict[str, tuple[str | None, str | None]] = {}

_GROUPS = "zsbench."


@contextmanager
def loading_plugin() -> Iterator[None]:
    """Note what the block changes, so that another plugin's process does not inherit it."""
    path, environment, own = list(sys.path), dict(os.environ), own_environment()
    try:
        yield
    finally:
        _added_folders.extend(folder for folder in sys.path if folder not in path)
        for name in {*environment, *os.environ}:
            if environment.get(name) != os.environ.get(name):
                _changed_variables[name] = own.get(name), os.environ.get(name)


def own_path() -> list[str]:
    path = list(sys.path)
    for folder in set(_added_folders).intersection(path):
        path.remove(folder)
    return [os.path.abspath(folder) for folder in path]  # noqa: PTH100 - links stay as they are


def own_environment() -> dict[str, str]:
    environment: dict[str, str | None] = dict(os.environ)
    for name, (before, after) in _changed_variables.items():
        if environment.get(name) == after:
            environment[name] = before
    return {name: value for name, value in environment.items() if value is not None}


def run_environment() -> dict[str, str]:
    """The environment in which a run starts."""
    # With this variable, asking for a GPU leaves CUDA usable in a fork.
    usual = SHORT_SPIN | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    # A set of names then has one order in every run, whatever the user or Dask has chosen.
    return usual | own_environment() | {"PYTHONHASHSEED": "0"}


@dataclass(frozen=True)
class Entry:
    """One registered name."""

    kind: str
    name: str
    module: str
    attribute: str
    distribution: str
    version: str

    def load(self, base: type) -> type:
        """Import the plugin's class, which must derive from `base`."""
        failing = f"{self.kind} {self.name} failed to load"
        try:
            with plugin_code(failing), loading_plugin():
                found = reduce(getattr, self.attribute.split("."), import_module(self.module))
        except InputError as error:
            raise PluginError(f"{failing}: {error}") from error
        if self.kind == "method" and is_function(found):
            return class_of(found)
        if not (inspect.isclass(found) and issubclass(found, base)):
            raise PluginError(
                f"{failing}: {self.module}:{self.attribute} is not a subclass of "
                f"zsbench.{base.__name__}"
            )
        return found


def entries(kind: str) -> list[Entry]:
    """The plugins of a kind (method, dataset, protocol, scenario or metric), by name."""
    by_distribution: dict[str, list[Entry]] = {}
    for folder in sys.path:
        by_distribution = _entries_in(folder) | by_distribution  # The first on the path wins.
    found = (entry for own in by_distribution.values() for entry in own if entry.kind == kind)
    distinct = {(entry.name, entry.module, entry.attribute): entry for entry in found}
    return sorted(distinct.values(), key=lambda entry: (entry.name, entry.distribution))


def _entries_in(folder: str) -> dict[str, list[Entry]]:
    """Installing changes a folder's time, so one that has long been unchanged is read once."""
    try:
        changed_at = Path(folder).stat().st_mtime_ns
    except OSError:
        return {}
    read = _read_entries if is_settled(changed_at) else _read_entries.__wrapped__
    return read(Path(folder).absolute(), changed_at)


@cache
def _read_entries(folder: Path, changed_at: int) -> dict[str, list[Entry]]:
    found = {}
    for owner in distributions(path=[str(folder)]):
        # Parsing the entry points of every library would take most of a stored study's time.
        if f"[{_GROUPS}" in (owner.read_text("entry_points.txt") or ""):
            name, version = owner.name.replace("-", "_"), owner.version or ""
            found[name] = [
                Entry(p.group[len(_GROUPS) : -1], p.name, p.module, p.attr or "", name, version)
                for p in owner.entry_points
                if p.group.startswith(_GROUPS)
            ]
    return found


def find(kind: str, name: str) -> Entry:
    available = entries(kind)
    matches = [entry for entry in available if entry.name == name]
    if not matches:
        raise unknown(kind, name, [entry.name for entry in available])
    if len(matches) > 1:
        claimants = " and ".join(entry.distribution for entry in matches)
        raise InputError(f"{claimants} each register a {kind} named {name!r}: uninstall one")
    return matches[0]


def name_of(kind: str, cls: type) -> str:
    """The name under which a class is registered, or else the class's own."""
    for entry in entries(kind):
        exported = f"{cls.__module__}.".startswith(f"{entry.module}.")
        if exported and entry.attribute == cls.__qualname__:
            return entry.name
    return cls.__name__
