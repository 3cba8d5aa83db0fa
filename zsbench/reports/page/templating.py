"""Fills in a page's template. What users wrote is escaped."""

from collections.abc import Callable, Mapping
from typing import Any

import jinja2


def render(template: str, filters: Mapping[str, Callable[..., Any]], **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("zsbench.reports.page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(filters)
    return templates.get_template(template).render(**values)
