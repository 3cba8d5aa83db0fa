"""Rows as JSON and CSV, in fractions, for other programs."""

import csv
import dataclasses
import io
import json
from collections.abc import Sequence
from typing import Any

from zsbench.tables.rows import Row
from zsbench.text import escape_cell

COLUMNS = [field.name for field in dataclasses.fields(Row)]


def as_json(rows: Sequence[Row]) -> str:
    lines = [json.dumps(dataclasses.asdict(row), allow_nan=False) for row in rows]
    return "[\n" + ",\n".join(lines) + "\n]\n"


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(map(_cell, dataclasses.astuple(row)) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return escape_cell(value)
    return json.dumps(value) if isinstance(value, list | bool) else value
