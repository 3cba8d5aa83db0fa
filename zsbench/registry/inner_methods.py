"""A method as another method's parameter, as in `calibrated:method=eszsl`."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from zsbench._utils.errors import InputError
from zsbench.core.method import Method
from zsbench.registry import discovery
from zsbench.registry.file_specs import parse_file_spec
from zsbench.registry.parameters import build, changed_parameters, checked
from zsbench.registry.specs import format_spec, format_value, parse_spec, parse_value

MOST_INSIDE = 16

_HAS_PARAMETERS = re.compile(r"[\w+-]+:\s*\w+\s*=")


def _read(value: Any, info: ValidationInfo) -> Method:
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
def _format(method: Method) -> str:
    name = discovery.name_of("method", type(method))
    return format_value(format_spec(name, changed_parameters(method)))


InnerMethod = Annotated[Method, PlainValidator(_read)]
