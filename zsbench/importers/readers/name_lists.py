"""Lists of names or ids: one on a line, or in a table's column."""

import re
from pathlib import Path

from zsbench._utils.errors import InputError, some
from zsbench.importers.readers.files import inner_suffix, open_text, reading
from zsbench.importers.readers.frames import holds_frame
from zsbench.importers.readers.headers import LINES_ABOVE_HEADER, text_of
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
    with reading(path), open_text(path) as file:
        lines = [line.strip() for line in file]
    if not any(lines):
        raise InputError(f"{path} is empty")
    is_table = inner_suffix(path) in (".csv", ".tsv")
    if heading := _heading_among(lines[:LINES_ABOVE_HEADER], keys, is_table):
        return _from_table(TableFile(path, *keys, heading), keys)
    cells = (line.rstrip(",;\t") if is_table else line for line in lines)
    return [text_of(c[1:-1] if re.fullmatch('"[^"]*"', c) else c) for c in cells if c]


def _heading_among(lines: list[str], keys: tuple[str, ...], is_table: bool) -> str | None:
    """A heading stands first, below a title, or beside others. Anywhere else, it is a name."""
    may_be_header = True
    for line in lines:
        cells = [text for cell in re.split("[,;\t]", line) if (text := text_of(cell).strip('"'))]
        if may_be_header or (is_table and len(cells) > 1):
            for cell in cells:
                if cell.casefold() in keys or (is_table and _is_heading(cell, keys)):
                    return cell
        may_be_header = not cells or line.startswith(("#", "sep="))
        if cells and not is_table:
            break
    return None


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
