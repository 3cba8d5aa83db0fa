"""Settles what is searched for a method: its own space, its paper's, or a study file's."""

from collections.abc import Mapping
from typing import Any, Literal

from zsbench._utils.errors import InputError, plugin_code
from zsbench.core.method import Method, Range, Space
from zsbench.registry.choices import Choice
from zsbench.registry.parameters import read_parameter
from zsbench.registry.specs import format_value

SpaceName = Literal["own", "paper"]


def space_of(method: Choice[Method], name: SpaceName) -> Space:
    """The space to search, with its values checked. A parameter that the user gave is fixed."""
    if method.request.space is not None:
        if fixed := method.given & set(method.request.space):
            raise InputError(f"{method.spec} fixes {', '.join(sorted(fixed))}, which `space` lists")
        return _checked(method, method.request.space)
    with plugin_code(f"method {method.spec} has a bad search space"):
        try:
            plugin = method.plugin
            declared = _checked(
                method, plugin.paper_space if name == "paper" else plugin.search_space
            )
        except InputError as error:
            raise ValueError(error) from None  # The plugin's fault, and not the user's.
    return {key: values for key, values in declared.items() if key not in method.given}


def _checked(method: Choice[Method], space: Mapping[str, Any]) -> Space:
    return {key: _dimension(method, key, space[key]) for key in sorted(space)}


def _dimension(method: Choice[Method], key: str, values: Any) -> list[Any] | Range:
    def typed(value: Any) -> Any:
        return read_parameter(type(method.plugin), method.spec, key, format_value(value))

    if isinstance(values, Mapping):
        try:
            values = Range(**values)
        except (TypeError, ValueError) as error:
            raise InputError(f"{method.spec}: cannot read the range of {key}: {error}") from None
    if isinstance(values, Range):
        return Range(typed(values.low), typed(values.high), values.log)
    if not isinstance(values, list | tuple | range) or not values:
        raise InputError(
            f"{method.spec}: the space of {key} must be a list of values or a range "
            f"{{low, high, log}}, not {values!r}"
        )
    return list({repr(value): value for value in map(typed, values)}.values())
