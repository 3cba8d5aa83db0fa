"""A method as another method's parameter, as in `calibrated:method=eszsl`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from zsbench._utils.errors import InputError
from zsbench.core.method import Method
from zsbench.registry import discovery
from zsbench.registry.file_specs import parse_file_spec
from zsbench.registry.parameters import build, changed_parameters, checked
from zsbench.registry.specs import format_spec, format_value, parse_spec


def _read(value: Any, info: ValidationInfo) -> Method:
    if isinstance(value, Method):
        return checked(value, discovery.name_of("method", type(value)))
    if not isinstance(value, str):
        raise InputError("should be a method's spec")
    # A saved model holds its parameters as specs, and loading one must not run a file's code.
    if parse_file_spec(value):
        raise InputError("a method inside another must be installed, or be an object from Python")
    name, texts = parse_spec(value)
    folder = (info.context or {}).get("folder", Path())
    return build(discovery.find("method", name).load(Method), name, texts, folder)


@format_value.register(Method)
def _format(method: Method) -> str:
    name = discovery.name_of("method", type(method))
    return format_value(format_spec(name, changed_parameters(method)))


InnerMethod = Annotated[Method, PlainValidator(_read)]
