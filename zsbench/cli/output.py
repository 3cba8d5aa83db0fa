"""One table, or its records, in the format that was asked for."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from zsbench.cli import options
from zsbench.text import escape_cell

if TYPE_CHECKING:
    from zsbench.tables.layout import Table


def table_text(table: "Table", output_format: str) -> str:
    from zsbench.tables import documents, terminal

    if output_format == "table":
        return terminal.render([table], **options.screen())
    return (documents.markdown if output_format == "markdown" else documents.latex)([table])


def json_text(records: Iterable[Mapping[str, Any]]) -> str:
    return "[\n" + ",\n".join(json.dumps(record, allow_nan=False) for record in records) + "\n]\n"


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
