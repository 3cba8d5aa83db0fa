"""The one reader of users' tables. A cell is text until it is asked for as a number."""

import csv
import logging
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from zsbench._utils.errors import InputError, some
from zsbench.core.arrays import Array
from zsbench.importers.readers.files import open_text, reading, suffix

log = logging.getLogger(__name__)

_SEPARATORS = ("\t", ";", "|", ",")  # The comma last, since it may also mark decimals.
_LINES_ABOVE_HEADER = 30
_CHUNK_CELLS = 1 << 20
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_FRACTION = re.compile(r"[+-]?\d*[.,]\d{2,}(e[+-]?\d+)?")
_SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?")  # What pandas calls a saved row number.
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# What zsbench puts before text that a spreadsheet would take for a formula.
_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")


@dataclass(frozen=True)
class Rows:
    texts: dict[str, list[str]]
    numbers: Array


class TableFile:
    """A delimited text file whose header is the line that names one of `keys`.

    Without such a line, the header is the first line that is as wide as the table, and there is
    none if that line holds only numbers after its first cell.
    """

    def __init__(self, path: Path, *keys: str) -> None:
        if suffix(path) in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{path} is a workbook: save its sheet as CSV")
        self.path = path
        with reading(path), open_text(path) as file:
            lines = list(islice(file, _LINES_ABOVE_HEADER))
            self._separator, line, cells = _find_header(path, lines, keys)
        self.has_header = _is_header(cells, keys)
        self._skipped = line + self.has_header
        self._width = len(cells)
        names = [(c if self.has_header else c and str(i + 1)) for i, c in enumerate(cells)]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"{path} has more than one column named {some(map(repr, repeated))}")
        self._places = {name: place for place, name in enumerate(names) if name}
        if not names[0]:
            self._places[""] = 0
        self.columns = [name for name in names if name]
        self._marks: dict[str, tuple[int, str]] = {}
        """For `.` and `,`, the line and the text of the first number that has it."""
        # A file with semicolons comes from where the comma is the decimal mark.
        self._decimal = {"," if self._separator == ";" else "."}

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that there is, in any letter case."""
        return next((c for name in names for c in self.columns if c.casefold() == name), None)

    def require(self, *names: str) -> str:
        if (column := self.find(*names)) is None:
            found = f"it has {some(self.columns, 8) if self.has_header else 'no header'}"
            raise InputError(f"{self.path} needs a column named `{names[0]}`: {found}")
        return column

    def key_column(self, *names: str) -> str:
        """The column with one of these names, or else the first with text. It may have no name."""
        columns = sorted(self._places, key=self._places.__getitem__)
        worded = (c for c in columns if not all(map(_is_number, self.sample(c))))
        return self.find(*names) or next(worded, columns[0])

    def sample(self, column: str) -> set[str]:
        """The distinct cells near the top of a column."""
        return set(map(_text, self._first_chunk[:, self._places[column]]))

    def numeric_columns(self, *others: str | None) -> list[str]:
        """The columns apart from `others`, less those that hold text alone, such as notes."""
        columns = [c for c in self.columns if c not in others and not _SAVED_INDEX.fullmatch(c)]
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
    ) -> Rows:
        """Some columns as text and some as a matrix. No cell in `filled` may be empty."""
        blocks = list(self.blocks(texts, numbers, dtype, filled))
        read = {c: [cell for rows in blocks for cell in rows.texts[c]] for c in blocks[0].texts}
        return Rows(read, np.concatenate([rows.numbers for rows in blocks]))

    def blocks(
        self,
        texts: Sequence[str | None] = (),
        numbers: Sequence[str] = (),
        dtype: type[np.floating] = np.float64,
        filled: Sequence[str | None] = (),
    ) -> Iterator[Rows]:
        """As `read`, a run of rows at a time."""
        for lines, cells in self._chunks():
            read = {}
            for column in (c for c in (*filled, *texts) if c is not None):
                read[column] = list(map(_text, cells[:, self._places[column]]))
                if column in filled and "" in read[column]:
                    raise self._error(lines[read[column].index("")], column, "the cell is empty")
            with np.errstate(over="ignore"):  # Whoever needs finite values checks for them.
                values = self._numbers(lines, cells, numbers).astype(dtype)
            yield Rows(read, values)
        self._check_decimal_marks()

    @cached_property
    def _first_chunk(self) -> Array:
        return next(self._chunks())[1]

    def holds_text(self, column: str) -> bool:
        cells = self._first_chunk[:, self._places[column]]
        # A column of numbers that are written wrongly must be an error, and not passed over.
        numeric = (_is_number(c) or c.lower() in _TRUTH or _looks_numeric(c) for c in cells)
        return not any(numeric) and any(cell.strip() for cell in cells)

    def _chunks(self) -> Iterator[tuple[Array, Array]]:
        """The line numbers and cells of rows that are not blank."""
        unnamed = sorted(set(range(self._width + 1)) - set(self._places.values()))
        rows = 0
        for lines, cells in self._parsed():
            for line, extra in zip(lines, cells[:, unnamed], strict=True):
                if stray := "".join(extra).strip():
                    raise InputError(
                        f"{self.path}, line {line}: {stray!r} is under no column's name. Text "
                        f"that holds {self._separator!r} must be in quotes"
                    )
            kept = [any(map(str.strip, row)) for row in cells]
            if any(kept):
                rows += sum(kept)
                yield lines[kept], cells[kept]
        if not rows:
            raise InputError(f"{self.path} has no rows below its header")

    def _parsed(self) -> Iterator[tuple[Array, Array]]:
        with reading(self.path), open_text(self.path) as file:
            for _ in range(self._skipped):
                file.readline()
            frames = pd.read_csv(
                file,
                sep=self._separator,
                header=None,
                names=range(self._width + 1),  # One more, to catch rows that are too long.
                index_col=False,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(100, _CHUNK_CELLS // self._width),
            )
            while (frame := self._next_frame(frames)) is not None:
                yield frame.index.to_numpy() + self._skipped + 1, frame.to_numpy()

    def _next_frame(self, frames: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
                return next(frames, None)
        except pd.errors.ParserError as error:
            if not (long := re.search(r"in line (\d+), saw (\d+)", str(error))):
                raise
            raise InputError(
                f"{self.path}, line {int(long[1]) + self._skipped}: {long[2]} cells under "
                f"{len(self.columns)} names. Text that holds {self._separator!r} must be in quotes"
            ) from None

    def _numbers(self, lines: Array, cells: Array, columns: Sequence[str]) -> Array:
        values = np.empty((len(cells), len(columns)))
        chosen = cells[:, [self._places[column] for column in columns]]
        for row, (line, texts) in enumerate(zip(lines, chosen, strict=True)):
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
        text = _TRUTH.get(cell.strip().lower(), cell.strip())
        if not _is_number(text):
            problem = f"{cell!r} is not a number" if text else "the cell is empty"
            raise self._error(line, column, problem)
        self._note_marks(line, ",", [text])
        return float(text.replace(",", "."))

    def _note_marks(self, line: int, mark: str, texts: Iterable[str]) -> None:
        for text in texts:
            if mark in text:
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

    def _error(self, line: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}, column {column!r}: {problem}")


def read_names(path: Path, *keys: str) -> list[str]:
    """Names that stand one on a line, or in a table's column."""
    with reading(path), open_text(path) as file:
        lines = [text for line in file if (text := line.strip())]
    if not lines:
        raise InputError(f"{path} is empty")
    cells = {_text(cell).strip('"').casefold() for cell in re.split("[,;\t]", lines[0])}
    if suffix(path) in (".csv", ".tsv") or cells & set(keys):
        table = TableFile(path, *keys)
        if column := table.find(*keys):
            return table.read(filled=[column]).texts[column]
    return [_text(line[1:-1] if re.fullmatch('"[^"]*"', line) else line) for line in lines]


def _find_header(path: Path, lines: list[str], keys: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, and the position and cells of the header."""
    candidates = []
    for separator in _SEPARATORS:
        rows = [_cells_of(line, separator) for line in lines]
        filled = [sum(map(bool, row)) for row in rows]
        for line, row in enumerate(rows):
            # The row of a label that is called `class` is no header.
            keyed = any(cell.casefold() in keys for cell in row) and not any(
                map(_FRACTION.fullmatch, row)
            )
            # A header may leave its first cell empty, but a title leaves all others so.
            if filled[line] and (keyed or filled[line] + (not row[0]) >= max(filled)):
                fitting = sum(len(other) == len(row) for other in rows)
                rank = (keyed, len(row) > 1, keyed * len(row), fitting, -line)
                candidates.append((rank, separator, line, row))
    if not candidates:
        raise InputError(f"{path} is empty")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _cells_of(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # Under a wrong separator, a wide line is one cell, past csv's limit.
        cells = [line]
    return list(map(_text, cells))


def _is_header(cells: list[str], keys: Sequence[str]) -> bool:
    first, *rest = cells
    if not first or first.casefold() in keys or not all(_is_number(c) for c in rest if c):
        return True
    numbered = rest == list(map(str, range(len(rest))))  # As pandas names columns.
    return numbered and not _is_number(first)


def _text(cell: str) -> str:
    return _FORMULA_GUARD.sub("", cell.strip())


def _is_number(cell: str) -> bool:
    try:
        return "_" not in cell and not np.isnan(float(cell.replace(",", ".")))
    except ValueError:
        return False


def _looks_numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[\d\s.,'%+−-]*\d[\d\s.,%]*|nan|#.*[!?]|#n/a", cell.strip().lower()))
