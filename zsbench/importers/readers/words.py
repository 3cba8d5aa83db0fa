"""Word vectors in GloVe's, word2vec's and fastText's files. Only the needed words are kept."""

import codecs
import logging
import re
from collections.abc import Collection, Iterator
from itertools import chain, takewhile
from pathlib import Path
from typing import IO

import numpy as np

from zsbench._utils.errors import InputError
from zsbench.core.arrays import Array
from zsbench.importers.readers.files import inner_suffix, open_bytes, reading

log = logging.getLogger(__name__)

_HEADER = re.compile(rb"\s*(\d+)[ \t]+(\d+)\s*")
_LONGEST_LINE = 1 << 20


def holds_words(path: Path) -> bool:
    """Whether a file starts as word vectors do, and not as a table with a header."""
    if inner_suffix(path) in (".csv", ".tsv"):
        return False
    with reading(path), open_bytes(path) as file:
        first = _first_line(file)
    return (
        inner_suffix(path) != ".txt"
        or bool(_trailing_numbers(first))
        or not re.search(b"[,;\t]", first)
    )


def read_words(path: Path, wanted: Collection[str]) -> dict[str, Array]:
    tokens = {word.encode() for word in wanted}
    vectors: dict[str, Array] = {}
    with reading(path), open_bytes(path) as file:
        read = _binary if inner_suffix(path) == ".bin" else _text
        for token, vector in read(path, file, tokens):
            word = token.decode()
            if not np.isfinite(vector).all():
                raise InputError(f"{path}: the vector of {word!r} holds NaN or an infinite value")
            if not np.array_equal(vectors.setdefault(word, vector), vector):
                log.warning("%s has two vectors for %r: the first is used", path, word)
    return vectors


def _text(path: Path, file: IO[bytes], wanted: set[bytes]) -> Iterator[tuple[bytes, Array]]:
    first = _first_line(file)
    header = _HEADER.fullmatch(first)
    dim = int(header[2]) if header else _trailing_numbers(first)
    if not dim or b"\r" in first.strip():
        raise InputError(
            f"{path} does not start with a word and its numbers on a line, as GloVe and .vec "
            "files in UTF-8 do. A binary word2vec file must be named .bin, and a table .csv"
        )
    starts = {token.split()[0] for token in wanted if token.strip()}
    count = 0
    for line in file if header else chain([first], file):
        count += not line.isspace()
        if line.isspace() or line.split(None, 1)[0] not in starts:
            continue
        # From the right, since a token may hold spaces.
        token, *numbers = line.strip().rsplit(None, dim)
        if len(numbers) < dim or (token not in wanted and _trailing_numbers(token) > 1):
            word = line.split()[0].decode()
            raise InputError(f"{path}: the line of {word!r} does not have the usual {dim} numbers")
        if token in wanted:
            if _trailing_numbers(line) < dim:
                raise InputError(f"{path}: the line of {token.decode()!r} has text for a number")
            yield token, np.array(numbers, np.float32)
    if header and count < int(header[1]):
        log.warning("%s announces %d words, but has %d", path, int(header[1]), count)


def _binary(path: Path, file: IO[bytes], wanted: set[bytes]) -> Iterator[tuple[bytes, Array]]:
    if not (header := _HEADER.fullmatch(file.readline(100))):
        raise InputError(f"{path} is not in word2vec's binary form. Of fastText, use the .vec file")
    count, size = int(header[1]), 4 * int(header[2])
    buffer, start = b"", 0
    for number in range(count):
        while (space := buffer.find(b" ", start)) < 0 or len(buffer) < space + 1 + size:
            more = file.read(_LONGEST_LINE)
            if not more or len(buffer) - start > _LONGEST_LINE + size:
                raise InputError(f"{path} is cut short or damaged at word {number + 1} of {count}")
            buffer, start = buffer[start:] + more, 0
        token, start = buffer[start:space].lstrip(b"\n"), space + 1 + size
        if token in wanted:
            yield token, np.frombuffer(buffer[space + 1 : start], "<f4")


def _first_line(file: IO[bytes]) -> bytes:
    lines = iter(lambda: file.readline(_LONGEST_LINE), b"")
    return next((t for line in lines if (t := line.removeprefix(codecs.BOM_UTF8)).strip()), b"")


def _trailing_numbers(line: bytes) -> int:
    """How many numbers end a line. Its first field is a word, even if that is `1999`."""
    return sum(1 for _ in takewhile(_is_number, line.split()[:0:-1]))


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
