"""Turns what the user chose (a spec, a path or an object) into a plugin that is ready to use."""

import dataclasses
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from zsbench._utils.errors import InputError, PluginError, plugin_code, unknown
from zsbench.core.dataset import Dataset, DatasetSource, InMemory
from zsbench.core.function import FunctionMethod
from zsbench.core.method import Method
from zsbench.core.metric import Metric
from zsbench.core.parameters import defaults, parameters
from zsbench.core.scenario import Scenario
from zsbench.core.split import Protocol
from zsbench.data.file import DatasetFile, data_folders, named_files
from zsbench.metrics.base import CountingIgnored, needs_both_sides
from zsbench.metrics.generalised import Harmonic
from zsbench.registry import discovery
from zsbench.registry.adapters import Estimator, adapted
from zsbench.registry.functions import class_of, is_function
from zsbench.registry.parameters import build, changed_parameters, checked
from zsbench.registry.plugin_files import load_class, parse_file_spec
from zsbench.registry.specs import format_spec, parse_spec, parse_value
from zsbench.splits.file import SavedSplits

P = TypeVar("P")

BASES: dict[str, type] = {
    "method": Method,
    "dataset": DatasetSource,
    "protocol": Protocol,
    "scenario": Scenario,
    "metric": Metric,
}
_ALSO = {
    "method": ", a function of inputs and names, a scikit-learn regressor",
    "dataset": ", a path, a zsbench.Dataset",
    "metric": ", a function of scores and targets",
}


class MissingDataset(InputError):
    """No plugin and no file has this dataset's name."""


@dataclass(frozen=True)
class Request:
    """A spec, path or object that the user asked for. Its relative paths start from `folder`."""

    value: Any
    name: str | None = None
    folder: Path = dataclasses.field(default_factory=Path)
    space: Mapping[str, Any] | None = None
    """For a method, a search space that replaces its own."""
    latex: str | None = None
    """What stands for its name in LaTeX."""


@dataclass(frozen=True)
class Choice(Generic[P]):
    """A plugin, its spec with only the parameters that the user gave, and its name in tables."""

    plugin: P
    spec: str
    name: str
    given: frozenset[str]
    request: Request


def choose(kind: str, wanted: Any) -> Choice[Any]:
    """The plugin for a spec, a path, a class or an object, which may come in a `Request`."""
    request = wanted if isinstance(wanted, Request) else Request(wanted)
    if isinstance(request.value, str | os.PathLike):
        spec = os.fspath(request.value).strip()
        plugin, given = _from_text(kind, spec, request.folder)
    else:
        plugin, spec, given = _from_object(kind, request.value)
    return Choice(plugin, spec, request.name or spec, frozenset(given), request)


def choose_all(
    kind: str, requests: Iterable[Request], broken: list[str] | None = None, tuned: bool = False
) -> list[Choice[Any]]:
    """Each distinct plugin once, in the order given. A broken one is added to `broken`, if given.

    Under tuning, giving a parameter its default value fixes it, which makes another choice.
    """
    chosen: list[Choice[Any]] = []
    for request in _expand(kind, requests):
        try:
            choice = choose(kind, request)
        except PluginError as error:
            if broken is None:
                raise
            broken.append(str(error))
            continue
        rivals = (other for other in chosen if not tuned or other.given == choice.given)
        if not any(_same(choice, other) for other in rivals):
            name = distinct_name(choice.name, [other.name for other in chosen])
            spec = distinct_name(choice.spec, [other.spec for other in chosen])
            chosen.append(dataclasses.replace(choice, name=name, spec=spec))
    return chosen


def load_source(source: Choice[DatasetSource], dev: bool = False) -> Dataset:
    with plugin_code(f"dataset {source.spec} failed"):
        dataset = source.plugin.load()
        if not isinstance(dataset, Dataset):
            raise TypeError(f"load() must return a zsbench.Dataset, not {type(dataset).__name__}")
    sys.audit("zsbench.dataset.loaded", source.spec, dataset)  # A run must not load its own.
    return dataset.without_test() if dev else dataset


def distinct_name(name: str, taken: list[str]) -> str:
    """Two different things under one name would be averaged into one row."""
    candidates = [name, *(f"{name} #{number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)


def _expand(kind: str, requests: Iterable[Request]) -> Iterable[Request]:
    for request in requests:
        if isinstance(request.value, str) and request.value == "all":
            yield from (Request(e.name) for e in discovery.entries(kind) if _is_among_all(e))
        else:
            yield request


def _is_among_all(entry: discovery.Entry) -> bool:
    """Not if it needs a parameter, probabilities or a certain scenario.

    Nor if it runs a whole model on the sources, which can take days.
    """
    try:
        plugin: object = build(entry.load(BASES[entry.kind]), entry.name, {})
    except InputError:
        return False
    except PluginError:
        return True  # So that choosing it reports the fault.
    if isinstance(plugin, Metric):
        return not (plugin.needs_probabilities or needs_both_sides(plugin))
    return not isinstance(plugin, FunctionMethod)


def _from_text(kind: str, spec: str, folder: Path) -> tuple[Any, Iterable[str]]:
    path = folder / os.path.expanduser(spec)  # noqa: PTH111 - Path's raises on an unknown ~name
    if unpackaged := parse_file_spec(spec):
        file, name, texts = unpackaged
        return _built(load_class(folder / file, name, BASES[kind]), name, texts, folder), texts
    if kind == "protocol" and SavedSplits.holds(path):
        return SavedSplits(path), ()
    if kind == "dataset" and (data := _dataset_file(spec, path)):
        return DatasetFile(data.resolve()), ()
    name, texts = parse_spec(spec)
    return _built(discovery.find(kind, name).load(BASES[kind]), name, texts, folder), texts


def _built(cls: type, name: str, texts: Mapping[str, str], folder: Path) -> Any:
    """Every metric takes `ignored=`, unless it has a parameter of that name itself."""
    if not issubclass(cls, Metric) or "ignored" in defaults(cls):
        return build(cls, name, texts, folder)
    own = dict(texts)
    ignored = str(parse_value(own.pop("ignored", "skip")))
    if cls is Harmonic and own.keys() == {"metric"}:
        metric: Metric = Harmonic(_side_metric(str(parse_value(own["metric"])), folder))
    else:
        metric = build(cls, name, own, folder)
    if ignored not in ("skip", "absent", "present"):
        raise InputError(
            f"{name}: ignored={ignored} is not valid: should be skip, absent or present"
        )
    return metric if ignored == "skip" else CountingIgnored(metric, ignored)


def _side_metric(spec: str, folder: Path) -> Any:
    """The metric of which `harmonic` takes the mean."""
    if parse_file_spec(spec):
        raise InputError("harmonic: a metric inside another must be installed")
    name, texts = parse_spec(spec)
    cls = discovery.find("metric", name).load(Metric)
    if getattr(cls, "needs_both_sides", False):
        raise InputError(f"harmonic: {name} has no value on the seen or the unseen labels alone")
    return _built(cls, name, texts, folder)


def _dataset_file(spec: str, path: Path) -> Path | None:
    """The file that a dataset spec means, or None if it means a plugin."""
    plugins = [entry.name for entry in discovery.entries("dataset")]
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
    if kind == "method" and is_function(plugin) and not isinstance(plugin, Method | Estimator):
        plugin = class_of(plugin)
    if isinstance(plugin, type) and issubclass(plugin, BASES[kind]):
        plugin = build(plugin, plugin.__name__, {})
    if not isinstance(plugin, BASES[kind]):
        if found := adapted(kind, plugin):
            return *found, ()
        raise InputError(
            f"a {kind} is a spec{_ALSO.get(kind, '')} or a zsbench.{BASES[kind].__name__}, "
            f"not {type(plugin).__name__}"
        )
    name = discovery.name_of(kind, type(plugin))
    given = changed_parameters(plugin)
    return checked(plugin, name), format_spec(name, given), given


def _same(one: Choice[Any], other: Choice[Any]) -> bool:
    """Whether two plugins have one canonical form. A count of 1 is not a fraction of 1.0."""
    if type(one.plugin) is not type(other.plugin) or one.request.space != other.request.space:
        return False
    mine, theirs = parameters(one.plugin), parameters(other.plugin)
    try:
        return mine == theirs and repr(mine) == repr(theirs)
    except (ValueError, RuntimeError):  # Arrays have no single truth value.
        return False
