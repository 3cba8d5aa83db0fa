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


def parameter_at(plugin: Any, path: str) -> Any:
    """`methods.1.c` is the parameter c of the second plugin in the parameter `methods`."""
    for step in path.split("."):
        plugin = plugin[int(step)] if step.isdigit() else parameters(plugin)[step]
    return plugin


def fresh(plugin: P, **changes: Any) -> P:
    """A new plugin with the same parameters, which shares no state with the old one.

    A change may be named by a path, as in `parameter_at`.
    """
    cls = type(plugin)
    if not defaults(cls):
        return copy.deepcopy(plugin)
    values = parameters(plugin)
    for path, value in changes.items():
        name, _, rest = path.partition(".")
        values[name] = _changed(values[name], rest, value) if rest else value
    return cls(**copy.deepcopy(values))


def _changed(inner: Any, path: str, value: Any) -> Any:
    if not isinstance(inner, list | tuple):
        return fresh(inner, **{path: value})
    place, _, rest = path.partition(".")
    members = list(inner)
    members[int(place)] = _changed(inner[int(place)], rest, value)
    return type(inner)(members)
