"""One choice of format for everything that prints numbers."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from zsbench._utils.errors import unknown
from zsbench._utils.escaping import escape_cell, escape_latex, escape_markdown
from zsbench.reports import terminal
from zsbench.reports.tables import Cell, Table

PAGE_WIDTH = 100
_LATEX_NOTE = "% Needs \\usepackage{booktabs}\n"

Record = Mapping[str, Any]


def write(
    format: str,
    tables: Callable[[], Sequence[Table]],
    records: Callable[[], Sequence[Record]],
    width: int = PAGE_WIDTH,
    styled: bool = False,
) -> str:
    """Tables for people, or the same numbers as records for programs."""
    writers = {
        "table": lambda: terminal.render(tables(), width, styled),
        "markdown": lambda: "\n".join(map(_markdown_table, tables())),
        "latex": lambda: _LATEX_NOTE + "\n".join(map(_latex_table, tables())),
        "csv": lambda: _csv(records()),
        "json": lambda: _json(records()),
    }
    if format not in writers:
        raise unknown("format", format, writers)
    return writers[format]()


def _json(records: Iterable[Record]) -> str:
    return "[\n" + ",\n".join(json.dumps(record, allow_nan=False) for record in records) + "\n]\n"


def _csv(records: Sequence[Record]) -> str:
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


def _markdown_table(table: Table) -> str:
    from tabulate import tabulate  # Slow to import, and most commands need none.

    def text(cell: Cell) -> str:
        return f"**{escape_markdown(cell.text)}**" if cell.bold else escape_markdown(cell.text)

    lines = [list(map(text, line)) for block in table.blocks for line in block]
    aligned = ["left" if c < table.stubs else "right" for c in range(len(table.headings))]
    grid = tabulate(
        lines,
        list(map(escape_markdown, table.headings)),
        tablefmt="pipe",
        colalign=aligned if lines else None,
        disable_numparse=True,
    )
    notes = "".join(f"\n{escape_markdown(note)}" for note in table.notes)
    return f"### {escape_markdown(table.title)}\n\n{grid}\n{notes}".rstrip() + "\n"


def _latex_table(table: Table) -> str:
    def line(cells: Sequence[Cell]) -> str:
        texts = ((escape_latex(cell.text), cell.bold) for cell in cells)
        return " & ".join(rf"\textbf{{{text}}}" if bold else text for text, bold in texts) + r" \\"

    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escape_latex(' '.join([f'{table.title}.', *table.notes]))}}}",
        rf"\begin{{tabular}}{{{'l' * table.stubs}{'r' * (len(table.headings) - table.stubs)}}}",
        r"\toprule",
        line(list(map(Cell, table.headings))),
    ]
    for block in table.blocks:
        lines += [r"\midrule", *map(line, block)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
