"""The digests from which keys are made. Each covers all that can change a result."""

import dataclasses
import os
import uuid
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from zsbench._utils.hashing import digest, file_digest
from zsbench.core.arrays import Array
from zsbench.core.method import Range, Space
from zsbench.core.parameters import parameters
from zsbench.core.split import Split
from zsbench.store.source_digest import harness_digest, source_digest

# The parts of zsbench that shape what a method learns. Early stopping reads the metrics.
_TRAINING_CODE = ("core", "training", "metrics", "study/run.py", "_utils/hashing.py")
_MEASURING_CODE = ("core/metric.py", "metrics", "scenarios.py", "study/measures.py")


def method_identity(method: object) -> str:
    return digest(_identity(method), harness_digest(*_TRAINING_CODE))


def tuning_identity(space: Space, budget: int, split: Split, columns: Array) -> str:
    searched = {key: vars(v) if isinstance(v, Range) else _content(v) for key, v in space.items()}
    return digest(searched, budget, split.fingerprint(), columns, harness_digest("study/tuning"))


def measure_identity(scenario: object, metric: object) -> str:
    return digest(_identity(scenario), _identity(metric), harness_digest(*_MEASURING_CODE))


def _identity(plugin: object) -> str:
    """A digest of a plugin's code and parameters; where either is unknown, one that is unique."""
    try:
        return digest(_content(plugin, is_plugin=True))
    except TypeError:
        return uuid.uuid4().hex


def _content(value: Any, is_plugin: bool = False) -> Any:
    """A parameter as `digest` takes it. One that names a file stands for the file's content."""
    if is_plugin or (dataclasses.is_dataclass(value) and not isinstance(value, type)):
        cls = type(value)
        source = source_digest(cls)
        if source is None:
            raise TypeError(f"{cls.__name__} has no source")
        return [cls.__module__, cls.__qualname__, source, _content(parameters(value))]
    if isinstance(value, Enum):
        return _content(value.value)
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        # A separator or a dot, given as a word, would name the whole disk or working folder.
        named = not isinstance(value, str) or text.strip("./\\")
        exists = named and os.path.exists(text)  # noqa: PTH110 - Path's raises on long text
        return {"content": file_digest(Path(text))} if exists else text
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    if isinstance(value, Mapping):
        return {repr(key): _content(item) for key, item in value.items()}
    return value
