"""What the pages share: their templates, in which users' text is escaped, and round ticks."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2


def log_ticks(values: Sequence[float]) -> list[float]:
    """At least two ticks, of which the first and the last enclose all values."""
    low, high = min(values) / 1.05, max(values) * 1.05
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    multiples = (1, 2, 5) if high / low < 50 else (1,)
    ticks = [multiple * 10.0**decade for decade in decades for multiple in multiples]
    first, last = max(t for t in ticks if t <= low), min(t for t in ticks if t >= high)
    return [tick for tick in ticks if first <= tick <= last]


def linear_ticks(values: Sequence[float]) -> list[float]:
    """Up to about seven evenly spaced ticks, of which the first and the last enclose all values."""
    low, high = min(values), max(values)
    least = max(high - low, 1.0) / 5
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(multiple * unit for multiple in (1, 2, 5, 10) if multiple * unit >= least)
    return [n * step for n in range(math.floor(low / step), math.floor(high / step) + 2)]


def render(template: str, filters: Mapping[str, Callable[..., Any]], **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("zsbench.reports.html"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(filters)
    return templates.get_template(template).render(**values)
