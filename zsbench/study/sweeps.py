"""A sweep is one method under every combination of some parameters' values."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from zsbench._utils.errors import InputError
from zsbench.core.parameters import defaults, fresh
from zsbench.registry.choices import Choice, Request, choose_all
from zsbench.registry.file_specs import parse_file_spec
from zsbench.registry.specs import format_value, parse_spec, parse_value
from zsbench.study.limits import MOST_VARIANTS, require_at_most

Sweep = Mapping[str, Sequence[Any]]


def parse_sweeps(texts: Sequence[str]) -> dict[str, Any]:
    """From options such as `gamma=0,1,10`."""
    sweep = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        if not (key and listed):
            raise InputError(f"write --sweep as PARAMETER=VALUE,VALUE, not {text!r}")
        if key in sweep:
            raise InputError(f"--sweep gives {key} twice")
        sweep[key] = parse_value(f"[{listed}]")
    return sweep


def swept(requests: Sequence[Request], sweep: Any) -> list[Request]:
    """Each method under the values of those parameters that it has."""
    if not isinstance(sweep, Mapping) or not all(
        isinstance(v, list | tuple) and v for v in sweep.values()
    ):
        raise InputError(f"a sweep has a list of values for each parameter, not {sweep!r}")
    methods = choose_all("method", requests)
    if strays := [k for k in sweep if not any(k in defaults(type(m.plugin)) for m in methods)]:
        names = ", ".join(method.spec for method in methods)
        raise InputError(f"cannot sweep {strays[0]}, which is no parameter of {names}")
    return [request for method in methods for request in _variants(method, sweep)]


def _variants(method: Choice[Any], sweep: Sweep) -> list[Request]:
    own = [key for key in sweep if key in defaults(type(method.plugin))]
    if fixed := method.given.intersection(own):
        raise InputError(f"{method.spec} fixes {min(fixed)}, which the sweep lists")
    if not own:
        return [method.request]
    count = math.prod(len(sweep[key]) for key in own)
    require_at_most(f"the variants of {method.spec} in the sweep", count, MOST_VARIANTS)
    variants = []
    for values in product(*(sweep[key] for key in own)):
        changes = dict(zip(own, values, strict=True))
        listed = ",".join(f"{key}={format_value(value)}" for key, value in changes.items())
        if isinstance(spec := method.request.value, str):
            has_parameters = (parse_file_spec(spec) or parse_spec(spec))[-1]
            value = f"{spec.strip().rstrip(':,')}{',' if has_parameters else ':'}{listed}"
        else:
            value = fresh(method.plugin, **changes)
        name = method.request.name and f"{method.request.name} ({listed})"
        variants.append(dataclasses.replace(method.request, value=value, name=name))
    return variants
