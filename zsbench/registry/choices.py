"""Turns what the user chose (a spec, a path or an object) into a plugin that is ready to use."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from zsbench.core.dataset import Dataset, DatasetSource, InMemory
from zsbench.core.errors import InputError, PluginError, unknown
from zsbench.core.method import Method
from zsbench.core.metric import Metric
from zsbench.core.split import Protocol
from zsbench.data.file import DatasetFile, data_folders, named_files
from zsbench.registry import discovery as registry
from zsbench.registry.file_specs import load_class, parse_file_spec
from zsbench.registry.parameters import build, changed_parameters, checked, parameters, required
from zsbench.registry.specs import format_spec, parse_spec
from zsbench.scenarios import Scenario
from zsbench.splits.file import SavedSplits

P = TypeVar("P")

BASES: dict[str, type] = {
    "method": Method,
    "dataset": DatasetSource,
    "protocol": Protocol,
    "scenario": Scenario,
    "metric": Metric,
}


class MissingDataset(InputError):
    """No plugin and no file has this dataset's name."""


@dataclass(frozen=True)
class Item:
    """One thing that the user chose, and the folder from which its relative paths start."""

    value: Any
    name: str | None = None
    folder: Path = dataclasses.field(default_factory=Path)
    space: Mapping[str, Any] | None = None
    """For a method, a search space that replaces its own."""


@dataclass(frozen=True)
class Choice(Generic[P]):
    """A plugin, its spec with only the parameters that the user gave, and its name in tables."""

    plugin: P
    spec: str
    name: str
    given: frozenset[str]
    item: Item


def choose(kind: str, item: Item) -> Choice[Any]:
    if isinstance(item.value, str | os.PathLike):
        spec = os.fspath(item.value).strip()
        plugin, given = _from_text(kind, spec, item.folder)
    else:
        plugin, spec, given = _from_object(kind, item.value)
    return Choice(plugin, spec, item.name or spec, frozenset(given), item)


def choose_all(
    kind: str, items: Iterable[Item], failures: list[str], tuned: bool = False
) -> list[Choice[Any]]:
    """Each distinct plugin once, in the order given. A broken one is added to `failures`.

    Under tuning, giving a parameter its default value fixes it, which makes another choice.
    """
    chosen: list[Choice[Any]] = []
    for item in _expand(kind, items):
        try:
            choice = choose(kind, item)
        except PluginError as error:
            failures.append(str(error))
            continue
        rivals = (other for other in chosen if not tuned or other.given == choice.given)
        if not any(_same(choice, other) for other in rivals):
            name = distinct_name(choice.name, [other.name for other in chosen])
            spec = distinct_name(choice.spec, [other.spec for other in chosen])
            chosen.append(dataclasses.replace(choice, name=name, spec=spec))
    return chosen


def distinct_name(name: str, taken: list[str]) -> str:
    """Two different things under one name would be averaged into one row."""
    candidates = [name, *(f"{name} #{number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)


def _expand(kind: str, items: Iterable[Item]) -> Iterable[Item]:
    for item in items:
        if isinstance(item.value, str) and item.value == "all":
            yield from (Item(e.name) for e in registry.entries(kind) if _needs_no_parameter(e))
        else:
            yield item


def _needs_no_parameter(entry: registry.Entry) -> bool:
    try:
        return not required(entry.load(BASES[entry.kind]))
    except PluginError:
        return True  # So that choosing it reports the fault.


def _from_text(kind: str, spec: str, folder: Path) -> tuple[Any, Iterable[str]]:
    path = folder / os.path.expanduser(spec)  # noqa: PTH111 - Path's raises on an unknown ~name
    if unpackaged := parse_file_spec(spec):
        file, name, texts = unpackaged
        return build(load_class(folder / file, name, BASES[kind]), name, texts, folder), texts
    if kind == "protocol" and SavedSplits.holds(path):
        return SavedSplits(path), ()
    if kind == "dataset" and (data := _dataset_file(spec, path)):
        return DatasetFile(data.resolve()), ()
    name, texts = parse_spec(spec)
    return build(registry.find(kind, name).load(BASES[kind]), name, texts, folder), texts


def _dataset_file(spec: str, path: Path) -> Path | None:
    """The file that a dataset spec means, or None if it means a plugin."""
    plugins = [entry.name for entry in registry.entries("dataset")]
    name = spec.partition(":")[0].strip()
    if os.path.isfile(path):  # noqa: PTH113 - Path's raises on a spec too long for a file name
        return path
    if name in plugins:
        return None
    files = named_files()
    if spec in files:
        return files[spec]
    if Path(spec).suffix or Path(spec).name != spec:
        raise MissingDataset(f"there is no dataset file at {path}")
    folders = ", ".join(map(str, data_folders()))
    error = unknown("dataset", name, [*plugins, *files])
    raise MissingDataset(f"{error} Files named NAME.h5 are looked for in {folders}.")


def _from_object(kind: str, plugin: Any) -> tuple[Any, str, Iterable[str]]:
    if kind == "dataset" and isinstance(plugin, Dataset):
        return InMemory(plugin), plugin.name or "dataset", ()
    if isinstance(plugin, type) and issubclass(plugin, BASES[kind]):
        plugin = build(plugin, plugin.__name__, {})
    if not isinstance(plugin, BASES[kind]):
        raise InputError(
            f"a {kind} is a spec or a zsbench.{BASES[kind].__name__}, not {type(plugin).__name__}"
        )
    name = registry.name_of(kind, type(plugin))
    given = changed_parameters(plugin)
    return checked(plugin, name), format_spec(name, given), given


def _same(one: Choice[Any], other: Choice[Any]) -> bool:
    """Whether two plugins have one canonical form. A count of 1 is not a fraction of 1.0."""
    if type(one.plugin) is not type(other.plugin) or one.item.space != other.item.space:
        return False
    mine, theirs = parameters(one.plugin), parameters(other.plugin)
    try:
        return mine == theirs and repr(mine) == repr(theirs)
    except (ValueError, RuntimeError):  # Arrays have no single truth value.
        return False
