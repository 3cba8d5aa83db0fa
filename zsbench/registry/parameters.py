"""Makes plugins from the texts of their parameters, which are checked against the fields' types."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

from pydantic import PlainValidator, PydanticUserError, TypeAdapter, ValidationError, ValidationInfo

from zsbench._utils.errors import InputError, plugin_code, unknown
from zsbench.core.method import Method
from zsbench.core.metric import Metric
from zsbench.core.parameters import defaults, fresh, parameter_at, parameters, required
from zsbench.registry import discovery
from zsbench.registry.functions import class_of, is_function
from zsbench.registry.plugin_files import parse_file_spec
from zsbench.registry.specs import format_spec, format_value, parse_spec, parse_value

P = TypeVar("P")

_KEYWORDS = {"none": None, "true": True, "false": False}
_LONGEST_SHOWN = 200

MOST_INSIDE = 16

_HAS_PARAMETERS = re.compile(r"[\w+-]+:\s*\w+\s*=")


def changed_parameters(plugin: object) -> dict[str, Any]:
    usual = defaults(type(plugin))
    return {
        name: value
        for name, value in parameters(plugin).items()
        if usual.get(name, dataclasses.MISSING) is dataclasses.MISSING
        or format_value(value) != format_value(usual[name])
    }


def build(cls: type[P], name: str, texts: Mapping[str, str], folder: Path = Path()) -> P:
    """Make a plugin from its parameters' texts. Relative paths start from `folder`."""
    values = {key: read_parameter(cls, name, key, text, folder) for key, text in texts.items()}
    if missing := [key for key in required(cls) if key not in values]:
        raise InputError(f"{name} needs {', '.join(missing)}: write {name}:{missing[0]}=VALUE")
    with plugin_code(f"{name} failed to start"):
        try:
            return cls(**values)
        except ValueError as error:
            raise InputError(f"{name}: {error}") from error


def read_parameter(cls: type, name: str, key: str, text: str, folder: Path = Path()) -> Any:
    """The value that a text stands for, as the type that the field declares."""
    if key not in defaults(cls):
        raise unknown(f"{name} parameter", key, defaults(cls))
    parsed = parse_value(text)
    adapter = _adapter(cls, key)
    if adapter is None:
        return parsed
    errors = []
    for reading in _readings(parsed, text):
        try:
            # Strict JSON lets a list be a tuple and a word be a path, but never 1.5 be an int.
            written = json.dumps(reading, default=str)
            value = adapter.validate_json(written, strict=True, context={"folder": folder})
        except ValidationError as error:
            errors.append(error)
        else:
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{name}: {key}={text} is not valid: should be a finite number")
            return folder / value.expanduser() if isinstance(value, Path) else value
    raise _invalid(name, key, text, errors[0])


def typed_parameters(plugin: object, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters that were stored as JSON, as the types that their fields declare."""
    name = type(plugin).__name__
    return {key: read_nested(plugin, name, key, format_value(own)) for key, own in stored.items()}


def read_nested(plugin: object, name: str, path: str, text: str) -> Any:
    """As `read_parameter`, where `method.c` is the parameter c of the parameter `method`."""
    outer, _, key = path.rpartition(".")
    try:
        owner = parameter_at(plugin, outer) if outer else plugin
    except (AttributeError, IndexError, KeyError, TypeError):
        raise InputError(f"{name} has no method inside it at {outer}") from None
    return read_parameter(type(owner), name, key, text)


def _readings(parsed: Any, text: str) -> list[Any]:
    """What a text may mean, likeliest first. Python's None, True and .5 are not TOML."""
    readings = [_KEYWORDS.get(text.lower(), parsed), text]
    with suppress(ValueError):
        readings.append(float(text))
    return readings


def checked(plugin: P, name: str) -> P:
    """A plugin that was made in Python, with its parameters held to the types of its fields."""
    values = parameters(plugin)
    for key, value in values.items():
        if adapter := _adapter(type(plugin), key):
            try:
                typed = adapter.validate_python(value)
            except ValidationError as error:
                raise _invalid(name, key, format_value(value), error) from None
            plain = isinstance(typed, int | float | tuple | Path)
            if plain or isinstance(value, str) or dataclasses.is_dataclass(typed):
                values[key] = typed
    return fresh(plugin, **values)


def _adapter(cls: type, key: str) -> TypeAdapter[Any] | None:
    """A checker for a field, unless its annotation is one that pydantic cannot know."""
    with suppress(NameError, KeyError, PydanticUserError):
        return TypeAdapter(get_type_hints(cls, include_extras=True)[key])
    return None


def _invalid(name: str, key: str, text: str, error: ValidationError) -> InputError:
    wanted = dict.fromkeys(
        problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
        for problem in error.errors()
    )
    shown = text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."
    return InputError(f"{name}: {key}={shown} is not valid: {' or '.join(wanted)}")


def _read(value: Any, info: ValidationInfo) -> Method:
    if is_function(value) and not isinstance(value, Method):
        value = class_of(value)()
    if isinstance(value, Method):
        return checked(value, discovery.name_of("method", type(value)))
    if not isinstance(value, str):
        raise InputError("should be a method's spec")
    # A saved model holds its parameters as specs, and loading one must not run a file's code.
    if parse_file_spec(value):
        raise InputError("a method inside another must be installed, or be an object from Python")
    name, texts = parse_spec(value)
    if _depth_of(value) >= MOST_INSIDE:
        raise InputError(f"methods are nested more than {MOST_INSIDE} deep, which is the limit")
    folder = (info.context or {}).get("folder", Path())
    return build(discovery.find("method", name).load(Method), name, texts, folder)


def _depth_of(spec: str) -> int:
    """How many specs with parameters lie one inside another. Counting stops past the limit."""
    level, depth = [spec] if _HAS_PARAMETERS.match(spec) else [], 0
    while level and depth <= MOST_INSIDE:
        values = [parse_value(text) for own in level for text in parse_spec(own)[1].values()]
        items = [item for own in values for item in (own if isinstance(own, list) else [own])]
        level = [item for item in items if isinstance(item, str) and _HAS_PARAMETERS.match(item)]
        depth += 1
    return depth


@format_value.register(Method)
@format_value.register(Metric)
def _format(plugin: Method | Metric) -> str:
    name = discovery.name_of("method" if isinstance(plugin, Method) else "metric", type(plugin))
    return format_value(format_spec(name, changed_parameters(plugin)))


InnerMethod = Annotated[Method, PlainValidator(_read)]
