"""Tables for a terminal. No number is ever cut short or wrapped."""

from collections.abc import Iterator, Sequence

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from zsbench._utils.escaping import printable
from zsbench.reports.tables import Table

_GAP = 2
_FOLD_NAMES_AT = 24


def render(tables: Sequence[Table], width: int, styled: bool) -> str:
    console = Console(width=width, force_terminal=styled, force_jupyter=False, highlight=False)
    with console.capture() as capture:
        for table in tables:
            console.print(Text(printable(table.title), "bold"))
            for columns in _pages(table, width):
                console.print(_part(table, columns))
            for note in table.notes:
                console.print(Text(printable(note), "dim"))
            console.print()
    return "\n".join(line.rstrip() for line in capture.get().rstrip().splitlines()) + "\n"


def _widths(table: Table) -> list[int]:
    lines = [[cell.text for cell in line] for block in table.blocks for line in block]
    return [max(map(cell_len, column)) for column in zip(table.headings, *lines, strict=True)]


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
        heading = Text(printable(table.headings[column]))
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
