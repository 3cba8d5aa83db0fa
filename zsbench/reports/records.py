"""Records as JSON and CSV, for other programs."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from zsbench._utils.escaping import escape_cell

Record = Mapping[str, Any]


def as_json(records: Iterable[Record]) -> str:
    return "[\n" + ",\n".join(json.dumps(record, allow_nan=False) for record in records) + "\n]\n"


def as_csv(records: Sequence[Record]) -> str:
    return csv_text(list(records[0]), (record.values() for record in records)) if records else ""


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return escape_cell(value)
    return json.dumps(value) if isinstance(value, list | bool) else value
