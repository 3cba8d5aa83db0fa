"""Rows that a study file quotes from papers, which no test or rank uses."""

from typing import Any

from zsbench.registry.choices import Choice, choose
from zsbench.store.keys import measure_identity
from zsbench.store.manifest import QuotedRow
from zsbench.study.definition import Study


def quoted_rows(study: Study, protocols: list[Choice[Any]]) -> list[QuotedRow]:
    """A figure goes by its measure's key, so it stands only under the same conventions."""
    if study.dev or not protocols:
        return []
    rows = []
    for entry in study.published:
        values = {
            measure_identity(
                choose("scenario", scenario).plugin, choose("metric", metric).plugin
            ): value
            for scenario, by_metric in entry.values.items()
            for metric, value in by_metric.items()
        }
        rows.append(
            QuotedRow(
                name=entry.name, source=entry.source, protocol=protocols[0].name, percents=values
            )
        )
    return rows
