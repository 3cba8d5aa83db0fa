"""The digests from which keys are made: of all that is known about a run before it starts."""

import dataclasses
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from zsbench._utils.hashing import digest, file_digest
from zsbench.core.arrays import Array
from zsbench.core.method import Range, Space
from zsbench.core.parameters import defaults, parameters
from zsbench.core.split import Split
from zsbench.registry.file_specs import file_of
from zsbench.store.code_origin import is_importable, script_digest
from zsbench.store.libraries import HARNESS

# The parts of zsbench that shape what a method learns. Early stopping reads the metrics.
_TRAINING_CODE = ("core", "training", "metrics", "study/run.py", "_utils/hashing.py")
_MEASURING_CODE = (
    "core/metric.py",
    "metrics",
    "scenarios.py",
    "study/measures.py",
    "reports/resampling.py",
)
_TUNING_CODE = ("study/tuning", "study/searches.py", "reports/statistics.py")

UNKNOWN = "unknown "


def method_identity(method: object) -> str:
    """A digest of a method's name and parameters. Its code and its files count as dependencies."""
    return _identity(method, movable=True)


def training_identity() -> str:
    return _harness_digest(*_TRAINING_CODE)


def harness_identity() -> str:
    """Two processes that agree on this make the same runs."""
    return digest(
        [_harness_digest(*own) for own in (_TRAINING_CODE, _MEASURING_CODE, _TUNING_CODE)]
    )


def tuning_identity(
    space: Space,
    budget: int,
    splits: Sequence[tuple[Split, Array]],
    metrics: Sequence[object],
    cautious: bool,
) -> str:
    searched = {key: vars(v) if isinstance(v, Range) else _content(v) for key, v in space.items()}
    judged = [(split.fingerprint(), columns) for split, columns in splits]
    maximised = sorted(_identity(metric, movable=True) for metric in metrics)
    return digest(searched, budget, judged, maximised, cautious, _harness_digest(*_TUNING_CODE))


def measure_identity(scenario: object, metric: object) -> str:
    return digest(_identity(scenario), _identity(metric), _harness_digest(*_MEASURING_CODE))


def anchors_of(plugins: Iterable[object]) -> dict[str, str]:
    """The plugins' own files and the paths among their parameters, by names that survive a move."""
    anchors: dict[str, str] = {}
    for value in _parts(list(plugins)):
        paths = [file.path for base in type(value).__mro__ if (file := file_of(base.__module__))]
        for path in [Path(value)] if isinstance(value, os.PathLike) else paths:
            if (whole := os.path.abspath(path)) not in anchors.values():  # noqa: PTH100
                anchors[f"given {len(anchors) + 1}"] = whole
    return anchors


def paths_named_by(plugins: Iterable[object]) -> list[str]:
    """The files and folders that parameters name, which compiled code may open unseen."""
    named = []
    for value in _parts(list(plugins)):
        if isinstance(value, os.PathLike):
            named.append(os.path.abspath(value))  # noqa: PTH100 - links stay as they are
        # A separator or a dot, given as a word, would name the whole disk or working folder.
        elif isinstance(value, str) and value.strip("./\\") and os.path.exists(value):  # noqa: PTH110
            named.append(value)
    return named


def _parts(value: Any, depth: int = 0) -> Iterator[Any]:
    """The members of a list of plugins, and every value at any depth in their parameters."""
    yield value
    if isinstance(value, list | tuple):
        members: Iterable[Any] = value
    elif isinstance(value, Mapping):
        members = value.values()
    else:
        members = _state(value).values() if depth == 1 or _is_record(value) else ()
    for member in members:
        yield from _parts(member, depth + 1)


@cache
def _harness_digest(*parts: str) -> str:
    return digest([file_digest(HARNESS / part) for part in parts])


def _identity(plugin: object, movable: bool = False) -> str:
    """Where a plugin's code or parameters cannot be known, its identity is unique."""
    try:
        return digest(_content(plugin, movable, is_plugin=True))
    except TypeError:
        return UNKNOWN + uuid.uuid4().hex


def _content(value: Any, movable: bool = True, is_plugin: bool = False) -> Any:
    """A parameter as `digest` takes it. A `movable` path counts by its last part alone."""
    if is_plugin or _is_record(value):
        return [_class_name(type(value), movable), _content(_state(value), movable)]
    if isinstance(value, Enum):
        return _content(value.value, movable)
    if isinstance(value, os.PathLike):
        return {"path": Path(value).name if movable else os.fspath(value)}
    if isinstance(value, list | tuple):
        return [_content(item, movable) for item in value]
    if isinstance(value, Mapping):
        return {repr(key): _content(item, movable) for key, item in value.items()}
    return value


def _class_name(cls: type, movable: bool) -> list[str]:
    if cls.__module__ == "__main__" and hasattr(sys.modules["__main__"], "__file__"):
        return [script_digest(cls), cls.__qualname__]
    if not is_importable(cls):
        raise TypeError(f"{cls.__name__} has no source")
    file = file_of(cls.__module__)
    return [file.path.name if file and movable else cls.__module__, cls.__qualname__]


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _state(plugin: Any) -> dict[str, Any]:
    """What `fresh` carries over: the fields, or all attributes where there are no fields."""
    return parameters(plugin) if defaults(type(plugin)) else dict(getattr(plugin, "__dict__", {}))
