"""The one reader of users' tables, and of lists of names."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from zsbench._utils.errors import InputError, some
from zsbench.core.arrays import Array
from zsbench.importers.io.cells import TRUTH, is_number, number_of, text_of, verdict_of
from zsbench.importers.io.delimited import (
    LINES_ABOVE_HEADER,
    Header,
    header_of_rows,
    header_of_text,
    is_header,
    split_lines,
)
from zsbench.importers.io.files import inner_suffix, open_text, reading
from zsbench.importers.io.frames import holds_frame, is_workbook, read_frame, read_sheet
from zsbench.importers.io.names import find_name

log = logging.getLogger(__name__)

_CHUNK_CELLS = 1 << 20
_FENCE = "```"
_NUMERIC = ("floating", "integer", "mixed-integer-float", "boolean")  # As pandas calls them.
SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?")  # What pandas calls a saved row number.
# With two different marks, as in 1,234.5, there is no doubt which is which.
_GROUPED = re.compile(
    r"(?P<whole>[+-]?\d{1,3}(?P<gap>[.,'\s])\d{3}((?P=gap)\d{3})*)(?!(?P=gap))[.,](?P<fraction>\d+)"
)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_LABEL_HEADINGS = re.compile(
    r"(unseen|seen|new|candidate|display)?[ _-]?"
    r"(labels?|tags?|class(es)?|categor(y|ies)|concepts?|topics?|genres?|keywords?|names?)"
    r"([ _-]?names?)?",
    re.IGNORECASE,
)
_ID_HEADINGS = re.compile(r"(\w+[ _-])?(ids?|names?|paths?)|(image|video)id|file(names?)?", re.I)


@dataclass(frozen=True)
class Rows:
    texts: dict[str, list[str]]
    numbers: Array
    lines: Array
    stored: dict[str, list[Any]]
    """Cells as the file has them, so that a list stays a list."""


class TableFile:
    """A table of any format, whose header is the line that names one of `keys`.

    Without such a line, the header is the first line that is as wide as the table, and there is
    none if that line holds only numbers after its first cell.
    """

    def __init__(self, path: Path, *keys: str, sheet: str | None = None) -> None:
        self.path = path
        self._frame: pd.DataFrame | None = None
        self._sheet: list[list[str]] | None = None
        keys = tuple(key.casefold() for key in keys)
        self._header = header = self._open(keys, sheet)
        self.has_header = not header.lines or is_header(header.cells, keys)
        names = header.cells
        if not self.has_header:
            names = [name and str(number) for number, name in enumerate(names, 1)]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"{path} has more than one column named {some(map(repr, repeated))}")
        self._places = {name: place for place, name in enumerate(names) if name}
        if not names[0]:
            self._places[""] = 0
        self.columns = [name for name in names if name]
        self._marks: dict[str, tuple[int, str]] = {}
        """For `.` and `,`, the line and the text of the first number that has it."""
        # A file with semicolons comes from where the comma is the decimal mark.
        self._decimal = {"," if header.separator == ";" else "."}

    def _open(self, keys: Sequence[str], sheet: str | None) -> Header:
        if is_workbook(self.path):
            self._sheet = read_sheet(self.path, keys, sheet)
            return header_of_rows(self.path, self._sheet[:LINES_ABOVE_HEADER], keys)
        if holds_frame(self.path):
            self._frame = read_frame(self.path, keys)
            if self._frame.empty:
                raise InputError(f"{self.path} is empty")
            return Header(list(map(text_of, self._frame.columns)), range(0))
        with reading(self.path), open_text(self.path) as file:
            return header_of_text(self.path, list(islice(file, LINES_ABOVE_HEADER)), keys)

    @property
    def has_unnamed_first(self) -> bool:
        """As where pandas or R wrote the rows' names. That column's name here is the empty one."""
        return self.has_header and "" in self._places and self.sample("") != {""}

    def first_column(self) -> list[str]:
        """Of a list that has no header, and whose first entry was taken for one."""
        cells = self.read(filled=self.columns[:1]).texts[self.columns[0]]
        return [self.columns[0], *cells] if self.has_header and self._header.lines else cells

    def find(self, *names: str | None) -> str | None:
        """The column with the first of these names that there is, in any letter case."""
        return find_name(self.columns, *names)

    def require(self, *names: str, remedy: str = "") -> str:
        if (column := self.find(*names)) is None:
            found = some(self.columns, 8) if self.has_header else "no header"
            raise InputError(
                f"{self.path} needs a column named `{names[0]}`: it has {found}{remedy}"
            )
        return column

    def key_column(self, *names: str) -> str:
        """The column with one of these names, or else the first with text. It may have no name."""
        columns = sorted(self._places, key=self._places.__getitem__)
        worded = (c for c in columns if not all(map(is_number, self.sample(c))))
        return self.find(*names) or next(worded, columns[0])

    def sample(self, column: str) -> set[str]:
        """The distinct cells near the top of a column."""
        return set(column_texts(self._first_chunk[column]))

    def holds_marks(self, column: str) -> bool:
        """Whether the cells near its top are all yes, no or empty."""
        cells = self._first_chunk[column]
        texts = self.sample(column) if cells.dtype == object else map(text_of, np.unique(cells))
        return all(verdict_of(text) is not None for text in texts if text)

    def holds_text(self, column: str) -> bool:
        if (cells := self._first_chunk[column]).dtype != object:
            return False
        # A column of numbers that are written wrongly must be an error, and not passed over.
        return not any(map(_looks_numeric, map(text_of, cells))) and any(map(text_of, cells))

    def numeric_columns(self, *others: str | None) -> list[str]:
        """The columns apart from `others`, less those that hold text alone, such as notes."""
        columns = [c for c in self.columns if c not in others and not SAVED_INDEX.fullmatch(c)]
        texts = [column for column in columns if self.holds_text(column)]
        if len(texts) == len(columns):
            raise InputError(f"{self.path} has no column of numbers among {some(self.columns, 8)}")
        if texts:
            log.warning("%s: left out columns that hold no number: %s", self.path, some(texts))
        return [column for column in columns if column not in texts]

    def read(
        self,
        texts: Sequence[str | None] = (),
        numbers: Sequence[str] = (),
        dtype: type[np.floating] = np.float64,
        filled: Sequence[str | None] = (),
        stored: Sequence[str] = (),
    ) -> Rows:
        """Columns as text, as a matrix or as they are stored. No cell in `filled` may be empty."""
        read: dict[str, list[str]] = {c: [] for c in (*filled, *texts) if c is not None}
        kept: dict[str, list[Any]] = {column: [] for column in stored}
        matrices, all_lines = [], []
        for lines, cells in self.chunks(filled):
            for column, own in read.items():
                own += column_texts(cells[column])
            for column, own in kept.items():
                own += (text_of(cell) if isinstance(cell, str) else cell for cell in cells[column])
            # Whoever needs finite values checks for them.
            with reading(self.path, OverflowError), np.errstate(over="ignore"):
                matrices.append(self._numbers(lines, cells, numbers).astype(dtype))
            all_lines.append(lines)
        self._check_decimal_marks()
        return Rows(read, np.concatenate(matrices), np.concatenate(all_lines), kept)

    @cached_property
    def _first_chunk(self) -> dict[str, Array]:
        return next(self.chunks())[1]

    def chunks(self, filled: Sequence[str | None] = ()) -> Iterator[tuple[Array, dict[str, Array]]]:
        """The line numbers and the columns of some rows at a time, less those that hold no data."""
        named, found = set(self._places.values()), False
        for lines, columns in self._parsed():
            for cells in (own for place, own in enumerate(columns) if place not in named):
                if len(strays := np.flatnonzero(np.array(column_texts(cells), object))):
                    raise InputError(
                        f"{self.path}, line {lines[strays[0]]}: {text_of(cells[strays[0]])!r} is "
                        f"under no column's name. Text that holds {self._header.separator!r} must "
                        "be in quotes"
                    )
            if not (kept := self._rows_of_data(lines, columns)).any():
                continue
            found = True
            lines, chunk = lines[kept], {c: columns[p][kept] for c, p in self._places.items()}
            for column in (column for column in filled if column is not None):
                if "" in (texts := column_texts(chunk[column])):
                    raise self.error(lines[texts.index("")], column, "the cell is empty")
            yield lines, chunk
        if not found:
            raise InputError(f"{self.path} has no rows below its header")

    def _rows_of_data(self, lines: Array, columns: list[Array]) -> Array:
        """Not the blank ones, Markdown's fence, or the headers of files joined end to end."""
        names = [name.casefold() for name in self._header.cells]
        if not self.has_header or all(is_number(name) for name in names if name):
            names = []
        known, firsts = {"", _FENCE, *names}, column_texts(columns[0])
        suspects = {first for first in set(firsts) if _as_name(first) in known}
        kept = np.ones(len(lines), bool)
        for row in (row for row, first in enumerate(firsts) if first in suspects):
            cells = [text_of(own[row]) for own in columns[: len(self._header.cells)]]
            own = list(map(_as_name, cells))
            if own == names or "".join(cells) in ("", _FENCE):
                kept[row] = False
            elif sorted(own) == sorted(names):
                raise InputError(
                    f"{self.path}, line {lines[row]}: a second header, with the columns in another "
                    "order. Join the tables by their columns' names"
                )
        return kept

    def _parsed(self) -> Iterator[tuple[Array, list[Array]]]:
        """Text has one column more than its header, for the rest of a row that is too long."""
        width = len(self._header.cells)
        size = max(100, _CHUNK_CELLS // width)
        if self._frame is not None:
            columns = [_stored(column) for _, column in self._frame.items()]
            lines = np.arange(len(self._frame)) + 1
            for start in range(0, len(lines), size):
                yield lines[start : start + size], [own[start : start + size] for own in columns]
            return
        rows = self._rows_of_text()
        while True:
            numbers, cells = [], []
            for number, row in islice(rows, size):
                numbers.append(number)
                if len(row) > width:
                    row[width:] = [" ".join(row[width:])]
                cells += row
                cells += [""] * (width + 1 - len(row))
            if not numbers:
                return
            yield np.array(numbers), list(np.array(cells, object).reshape(-1, width + 1).T)

    def _rows_of_text(self) -> Iterator[tuple[int, list[str]]]:
        header = self._header
        skipped = header.lines.stop if self.has_header else header.lines.start
        if self._sheet is not None:
            yield from islice(enumerate(self._sheet, 1), skipped, None)
            return
        with reading(self.path), open_text(self.path) as file:
            below = islice(enumerate(file, 1), skipped, None)
            yield from split_lines(self.path, below, header.separator, len(header.cells))

    def _numbers(self, lines: Array, cells: dict[str, Array], columns: Sequence[str]) -> Array:
        """A number that is stored as one is copied. Only the other cells are parsed."""
        values = np.empty((len(lines), len(columns)))
        written = {}
        for place, own in enumerate(cells[column] for column in columns):
            kind = infer_dtype(own, skipna=False)
            if kind in _NUMERIC and not pd.isna(own).any():
                values[:, place] = own
            else:
                written[place] = own if kind == "string" else column_texts(own)
        if written:
            texts = np.array(list(written.values()), object).T
            values[:, list(written)] = self._parse(lines, texts, [columns[p] for p in written])
        return values

    def _parse(self, lines: Array, cells: Array, columns: list[str]) -> Array:
        values = np.empty(cells.shape)
        for row, (line, texts) in enumerate(zip(lines, cells, strict=True)):
            joined = "".join(texts)
            if "." in joined and not ("." in self._marks and "." in self._decimal):
                self._note_marks(line, ".", texts)
            try:
                values[row] = np.nan if "_" in joined else texts  # Python reads 1_0 as 10.
            except ValueError:
                values[row] = np.nan
            if np.isnan(values[row]).any():
                values[row] = [self._number(line, *c) for c in zip(columns, texts, strict=True)]
        return values

    def _number(self, line: int, column: str, cell: str) -> float:
        text = cell.strip()
        if text.lower() in TRUTH:
            return TRUTH[text.lower()]
        if grouped := _GROUPED.fullmatch(text):
            return float(re.sub(r"[^\d-]", "", grouped["whole"]) + "." + grouped["fraction"])
        if (number := number_of(text)) is None:
            problem = f"{text!r} is not a number" if text else "the cell is empty"
            raise self.error(line, column, problem)
        self._note_marks(line, ",", [text])
        return number

    def _note_marks(self, line: int, mark: str, texts: Iterable[str]) -> None:
        for text in texts:
            if mark in text and not _GROUPED.fullmatch(text.strip()):
                self._marks.setdefault(mark, (line, text))
                if not _THOUSANDS.fullmatch(text.strip()):
                    self._decimal.add(mark)

    def _check_decimal_marks(self) -> None:
        for mark, (line, text) in self._marks.items():
            others = [found for other, found in self._marks.items() if other != mark]
            if others or mark not in self._decimal:
                beside = ", as line {} has {!r}".format(*others[0]) if others else ""
                raise InputError(
                    f"{self.path}, line {line}: the {mark!r} in {text!r} may mark decimals or "
                    f"thousands{beside}. Write numbers with one decimal mark and no thousands mark"
                )

    def error(self, line: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}, column {column!r}: {problem}")


def _stored(column: pd.Series) -> Array:
    """numpy's own numbers, or else objects. As floats, a nullable column's long ids would round."""
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return column.to_numpy(None if is_plain else object)


def column_texts(cells: Array) -> list[str]:
    """Of a column. Most repeat their values, so each distinct one is worked out once."""
    values = cells.tolist()
    if cells.dtype == object and infer_dtype(cells, skipna=False) != "string":
        return list(map(text_of, values))
    texts = {value: text_of(value) for value in set(values)}
    return [texts[value] for value in values]


def _as_name(text: str) -> str:
    return text.lstrip("\ufeff").strip().strip('"').casefold()


def _looks_numeric(text: str) -> bool:
    miswritten = re.fullmatch(r"[\d\s.,'%+−-]*\d[\d\s.,%]*|nan|#.*[!?]|#n/a", text.lower())
    return bool(miswritten) or is_number(text) or text.lower() in TRUTH


def id_column(table: TableFile, named: str | None, optional: bool = False) -> str | None:
    """The column that the user named, or `id`, or the rows' names that pandas or R wrote."""
    if not (named or table.find("id")):
        if table.has_unnamed_first:
            return ""
        if optional:
            return None
    return table.require(named or "id", "id", remedy=". Name the column of ids with --id-column")


def row_numbers(count: int) -> list[str]:
    """Ids for rows that have none, which sort as the rows stand."""
    return [f"{row:07}" for row in range(count)]


def read_names(path: Path, *keys: str) -> list[str]:
    """`keys` are the headings that the column may have."""
    if holds_frame(path):
        return _from_table(TableFile(path, *keys), keys)
    with reading(path), open_text(path) as file:
        lines = [line.strip() for line in file if not line.startswith(_FENCE)]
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
