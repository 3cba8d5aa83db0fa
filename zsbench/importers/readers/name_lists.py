"""Lists of names or ids: one on a line, or in a table's column."""

import re
from pathlib import Path

from zsbench._utils.errors import InputError, some
from zsbench.importers.readers.files import inner_suffix, read_lines
from zsbench.importers.readers.frames import holds_frame
from zsbench.importers.readers.headers import text_of
from zsbench.importers.readers.table import TableFile

_LABEL_HEADINGS = re.compile(
    r"(unseen|seen|new|candidate|display)?[ _-]?"
    r"(labels?|tags?|class(es)?|categor(y|ies)|concepts?|topics?|genres?|keywords?|names?)"
    r"([ _-]?names?)?",
    re.IGNORECASE,
)
_ID_HEADINGS = re.compile(r"(\w+[ _-])?(ids?|names?|paths?)|(image|video)id|file(names?)?", re.I)


def read_names(path: Path, *keys: str) -> list[str]:
    """`keys` are the headings that the column may have."""
    if holds_frame(path):
        return _from_table(TableFile(path, *keys), keys)
    if not (lines := read_lines(path)):
        raise InputError(f"{path} is empty")
    is_table = inner_suffix(path) in (".csv", ".tsv")
    first = [text_of(cell).strip('"') for cell in re.split("[,;\t]", lines[0])]
    if is_table or {cell.casefold() for cell in first} & set(keys):
        table = TableFile(path, *keys)
        if table.find(*keys) or (is_table and any(_is_heading(cell, keys) for cell in first)):
            return _from_table(table, keys)
    cells = (line.rstrip(",;\t") if is_table else line for line in lines)
    return [text_of(c[1:-1] if re.fullmatch('"[^"]*"', c) else c) for c in cells if c]


def _is_heading(cell: str, keys: tuple[str, ...]) -> bool:
    return bool((_LABEL_HEADINGS if "label" in keys else _ID_HEADINGS).fullmatch(cell))


def _from_table(table: TableFile, keys: tuple[str, ...]) -> list[str]:
    named = table.find(*keys)
    columns = [named] if named else [c for c in table.columns if _is_heading(c, keys)]
    if len(columns) == 1:
        return table.read(filled=columns).texts[columns[0]]
    if len(table.columns) > 1:
        raise InputError(
            f"{table.path} has the columns {some(table.columns)}: head the one to read `{keys[0]}`"
        )
    return table.first_column()
