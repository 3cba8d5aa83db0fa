"""Finds a table's header and its separator, below any title."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench._utils.errors import InputError

LINES_ABOVE_HEADER = 30

_SEPARATORS = ("\t", ";", "|", ",")  # The comma last, since it may also mark decimals.
_FRACTION = re.compile(r"[+-]?\d*[.,]\d{2,}(e[+-]?\d+)?")
# What zsbench puts before text that a spreadsheet would take for a formula.
_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")


class Header(NamedTuple):
    cells: list[str]
    lines: range
    """Counted from 0. A name in quotes may go over several."""
    separator: str = ","


def header_of_text(path: Path, lines: list[str], keys: Sequence[str]) -> Header:
    return _likeliest(path, [_rows(lines, separator) for separator in _SEPARATORS], keys)


def header_of_rows(path: Path, rows: list[list[str]], keys: Sequence[str]) -> Header:
    own = [Header(_names(row), range(line, line + 1)) for line, row in enumerate(rows)]
    return _likeliest(path, [own], keys)


def _rows(lines: list[str], separator: str) -> list[Header]:
    rows, start = [], 0
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # Under a wrong separator, a wide line is one cell, past csv's limit.
        for cells in reader:
            rows.append(Header(_names(cells), range(start, reader.line_num), separator))
            start = reader.line_num
    return rows


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"\s*[\r\n]\s*", " ", text_of(cell)) for cell in cells]


def _likeliest(path: Path, readings: list[list[Header]], keys: Sequence[str]) -> Header:
    candidates = []
    for rows in readings:
        filled = [sum(map(bool, row.cells)) for row in rows]
        for row, count in zip(rows, filled, strict=True):
            cells = row.cells
            # The row of a label that is called `class` is no header.
            keyed = any(cell.casefold() in keys for cell in cells)
            keyed = keyed and not any(map(_FRACTION.fullmatch, cells))
            # A header may leave its first cell empty, but a title leaves all others so.
            if count and (keyed or count + (not cells[0]) >= max(filled)):
                fitting = sum(len(other.cells) == len(cells) for other in rows)
                rank = (keyed, len(cells) > 1, keyed * count, fitting, -row.lines.start)
                candidates.append((rank, row))
    if not candidates:
        raise InputError(f"{path} is empty")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def is_header(cells: list[str], keys: Sequence[str]) -> bool:
    first, *rest = cells
    if not first or first.casefold() in keys or not all(is_number(c) for c in rest if c):
        return True
    numbered = rest == list(map(str, range(len(rest))))  # As pandas names columns.
    return numbered and not is_number(first)


def text_of(cell: str) -> str:
    return _FORMULA_GUARD.sub("", cell.strip())


def is_number(cell: str) -> bool:
    try:
        return "_" not in cell and not np.isnan(float(cell.replace(",", ".")))
    except ValueError:
        return False
