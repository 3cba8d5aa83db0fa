"""A result that is printed a part at a time, so that no part need be kept."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from rich.cells import cell_len

from zsbench._utils.errors import unknown
from zsbench._utils.escaping import escape_markdown, printable
from zsbench.reports.render import Record, Tabular
from zsbench.reports.tables import Table

FORMATS = ("table", "markdown", "latex", "csv", "json")


@dataclasses.dataclass(repr=False)
class _Only(Tabular):
    only: Table

    def tables(self) -> Sequence[Table]:
        return [self.only]

    def records(self) -> Sequence[Record]:
        return []


class Stream:
    """The parts have one table each, with the same title, headings and notes.

    LaTeX alone waits for the end, since its table has the notes in its caption.
    """

    def __init__(self, echo: Callable[[str], object], format: str, *stubs: Iterable[str]) -> None:
        """`stubs` are all that each of the first columns may hold, which settles its width."""
        if format not in FORMATS:
            raise unknown("format", format, FORMATS)
        self.echo, self.format = echo, format
        self._widths = [max(map(cell_len, map(printable, own))) for own in stubs]
        self._first: Table | None = None
        self._has_records = False

    def write(self, part: Tabular) -> None:
        (table,) = part.tables()
        header, _, rows = part.table("csv").partition("\n") if self.format == "csv" else ("",) * 3
        if self._first is None:
            self._first = dataclasses.replace(table, blocks=[[]])
            self.echo(f"{header}\n" if header else self._head(table))
        if self.format == "csv":
            self.echo(rows)
        elif self.format == "json" and part.records():
            self.echo((",\n" if self._has_records else "") + part.table("json")[2:-3])
            self._has_records = True
        elif self.format == "latex":
            self._first.blocks[0] += table.blocks[0]
        elif self.format != "json":
            self.echo("".join(self._line([cell.text for cell in own]) for own in table.blocks[0]))

    def close(self) -> None:
        """A call that fails never gets here, so its JSON cannot pass for a whole one."""
        assert self._first
        notes = self._first.notes
        if self.format == "json":
            self.echo("\n]\n")
        elif self.format == "latex":
            self.echo(_Only(self._first).table("latex"))
        elif self.format == "markdown":
            self.echo("".join(f"\n{escape_markdown(note)}\n" for note in notes))
        elif self.format == "table":
            self.echo("".join(f"{printable(note)}\n" for note in notes))

    def _head(self, table: Table) -> str:
        if self.format == "markdown":
            rule = "".join(
                "|:--" if n < table.stubs else "|--:" for n in range(len(table.headings))
            )
            return f"### {escape_markdown(table.title)}\n\n{self._line(table.headings)}{rule}|\n"
        if self.format == "table":
            headings = self._line(table.headings)
            return f"{printable(table.title)}\n{headings}{'─' * (cell_len(headings) - 1)}\n"
        return "[\n" if self.format == "json" else ""

    def _line(self, texts: Sequence[str]) -> str:
        assert self._first
        if self.format == "markdown":
            return f"| {' | '.join(map(escape_markdown, texts))} |\n"
        cells = []
        for place, (text, heading) in enumerate(zip(texts, self._first.headings, strict=True)):
            text = printable(text)
            if place < len(self._widths):
                cells.append(text + " " * (max(self._widths[place], len(heading)) - cell_len(text)))
            else:
                cells.append(text.rjust(max(len(heading), 9)))
        return "  ".join(cells).rstrip() + "\n"
