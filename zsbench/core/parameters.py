"""A plugin's parameters are the fields of its dataclass."""

import copy
import dataclasses
from typing import Any, TypeVar

P = TypeVar("P")


def defaults(cls: type) -> dict[str, Any]:
    """Each parameter's default, or `dataclasses.MISSING` where it has none."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in fields
        if field.init
    }


def required(cls: type) -> list[str]:
    return [name for name, value in defaults(cls).items() if value is dataclasses.MISSING]


def parameters(plugin: object) -> dict[str, Any]:
    if dataclasses.is_dataclass(plugin):
        return {name: getattr(plugin, name) for name in defaults(type(plugin))}
    return dict(vars(plugin))


def fresh(plugin: P, **changes: Any) -> P:
    """A new plugin with the same parameters, which shares no state with the old one."""
    cls = type(plugin)
    if defaults(cls):
        return cls(**copy.deepcopy(parameters(plugin) | changes))
    return copy.deepcopy(plugin)
