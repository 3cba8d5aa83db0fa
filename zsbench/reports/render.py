"""A result writes itself as tables for a terminal, or as Markdown, LaTeX, CSV or JSON."""

import csv
import io
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from zsbench._utils.errors import unknown
from zsbench._utils.escaping import escape_cell, escape_markdown, printable
from zsbench.reports.latex import latex_tables
from zsbench.reports.tables import UNDEFINED, Cell, Table, filled

if TYPE_CHECKING:
    import pandas as pd

PAGE_WIDTH = 100
_GAP = 2
_FOLD_NAMES_AT = 24
_NUMBER = re.compile(r"([-+]?(?:0|[1-9][\d,]*)(?:\.\d+)?)(?: ± ([\d.]+))?([*△▽]*)")

Record = Mapping[str, Any]


class Tabular(ABC):
    """A result that shows itself as tables, in a terminal or a notebook, and gives its records."""

    @abstractmethod
    def tables(self) -> Sequence[Table]: ...

    @abstractmethod
    def records(self) -> Sequence[Record]:
        """The same numbers for programs, with the fields of the command's JSON."""

    @property
    def frame(self) -> "pd.DataFrame":
        import pandas as pd  # It takes longer to import than a stored study does to print.

        return pd.DataFrame(self.records())

    def table(self, format: str = "table", width: int = PAGE_WIDTH, styled: bool = False) -> str:
        """As `table`, `markdown`, `latex`, `csv` or `json`."""
        writers = {
            "table": lambda: _for_terminal(_key_once(self.tables()), width, styled),
            "markdown": lambda: "\n".join(map(markdown_table, _key_once(self.tables()))),
            "latex": lambda: latex_tables(self.tables()),
            "csv": lambda: _csv(self.records()),
            "json": lambda: _json(self.records()),
        }
        if format not in writers:
            raise unknown("format", format, writers)
        return writers[format]()

    def __repr__(self) -> str:
        return self.table()

    def _repr_markdown_(self) -> str:
        return self.table("markdown")


def _key_once(tables: Sequence[Table]) -> list[Table]:
    shown: list[Table] = []
    said: set[str] = set()
    for table in tables:
        shown.append(replace(table, key=[line for line in table.key if line not in said]))
        said.update(table.key)
    return shown


def _for_terminal(tables: Sequence[Table], width: int, styled: bool) -> str:
    console = Console(width=width, force_terminal=styled, force_jupyter=False, highlight=False)
    with console.capture() as capture:
        for table in tables:
            console.print(Text(printable(table.title), "bold"))
            for columns in _pages(table, width):
                console.print(_part(table, columns))
            for note in table.all_notes:
                console.print(Text(printable(note), "dim"))
            console.print()
    return "\n".join(line.rstrip() for line in capture.get().rstrip().splitlines()) + "\n"


def _widths(table: Table) -> list[int]:
    lines = [[cell.text for cell in line] for block in table.blocks for line in block]
    lines += filter(None, [table.headings, table.groups])
    return [max(map(cell_len, column)) for column in zip(*lines, strict=True)]


def _pages(table: Table, width: int) -> Iterator[list[int]]:
    """Columns in sets that fit the width, each of which repeats the stubs."""
    widths = _widths(table)
    stubs = list(range(table.stubs))
    room = width - sum(min(widths[stub], _FOLD_NAMES_AT) + _GAP for stub in stubs) + _GAP
    page: list[int] = []
    for column in range(table.stubs, len(widths)):
        if page and sum(widths[c] + _GAP for c in [*page, column]) > room:
            yield stubs + page
            page = []
        page.append(column)
    yield stubs + page


def _part(table: Table, columns: list[int]) -> rich.table.Table:
    part = rich.table.Table(box=box.HORIZONTALS, padding=(0, 0, 0, 1), pad_edge=False)
    part.show_edge = False
    for column in columns:
        texts = (own[column] for own in (table.groups, table.headings) if own)
        heading = Text("\n".join(map(printable, texts)))
        if column < table.stubs:
            part.add_column(heading, overflow="fold")
        else:
            part.add_column(heading, justify="right", no_wrap=True)
    for block in table.blocks:
        for line in block:
            shown = (line[column] for column in columns)
            part.add_row(*(Text(printable(c.text), "bold" if c.bold else "") for c in shown))
        part.add_section()
    return part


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


def markdown_table(table: Table) -> str:
    from tabulate import tabulate  # Slow to import, and most commands need none.

    def text(cell: Cell) -> str:
        return f"**{escape_markdown(cell.text)}**" if cell.bold else escape_markdown(cell.text)

    lines = [list(map(text, line)) for block in table.blocks for line in block]
    aligned = ["left" if c < table.stubs else "right" for c in range(len(table.headings))]
    grid = tabulate(
        lines,
        list(map(escape_markdown, table.full_headings)),
        tablefmt="pipe",
        colalign=aligned if lines else None,
        disable_numparse=True,
    )
    notes = "".join(f"\n{escape_markdown(note)}" for note in table.all_notes)
    return f"### {escape_markdown(table.title)}\n\n{grid}\n{notes}".rstrip() + "\n"


def csv_table(table: Table) -> str:
    """The table as it is shown, for a spreadsheet. An SEM and any marks get their own columns."""
    lines = [line for block in table.blocks for line in filled(block)]
    columns: list[list[Any]] = []
    for place, heading in enumerate(table.full_headings):
        texts = [line[place].text for line in lines]
        found = [_NUMBER.fullmatch(text) if place >= table.stubs else None for text in texts]
        numbers = (
            json.loads(own[1].replace(",", "").lstrip("+")) if own else text
            for own, text in zip(found, texts, strict=True)
        )
        columns.append([heading, *("" if own == UNDEFINED else own for own in numbers)])
        for part, name in ((2, "SEM"), (3, "marks")):
            if any(extra := [own[part] if own else None for own in found]):
                columns.append([f"{heading} {name}", *extra])
    header, *rows = zip(*columns, strict=True)
    return csv_text(header, rows)
