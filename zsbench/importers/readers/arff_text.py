"""Rewrites what Weka accepts in an ARFF file into the narrower form that liac-arff reads."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from zsbench._utils.errors import InputError
from zsbench.importers.readers.cell_lists import QUOTED

log = logging.getLogger(__name__)

_UP_TO_A_COMMENT = re.compile(rf"(?:{QUOTED}|[^%])*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_WEIGHT = re.compile(r"(?<=[^\s,])[\s,]+\{\s*([\d.eE+-]+)\s*\}$")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class ArffText:
    """Attributes are renamed by position, since the library misreads some names."""

    def __init__(self, path: Path) -> None:
        self.path, self.title = path, ""
        self.names: list[str] = []
        self._warned = False

    def lines(self, file: Iterable[str]) -> Iterator[str]:
        """One for each line of the file, so that the library's errors name the right one."""
        in_data = False
        for line in file:
            if "%" in line:
                line = _UP_TO_A_COMMENT.findall(line)[0]
            line = line.strip()
            yield self._row(line) if in_data else self._declaration(line)
            in_data = in_data or line.lower().startswith("@data")

    def _declaration(self, line: str) -> str:
        if line.lower().startswith("@relation"):
            self.title = _unquoted(line[len("@relation") :].strip())
            return "@relation renamed"
        if not (attribute := _ATTRIBUTE.fullmatch(line)):
            return line
        name, kind = _unquoted(attribute[1]), attribute[2]
        if name in self.names:
            raise InputError(f"{self.path} has two attributes named {name!r}")
        if kind.lower().startswith("relational"):
            raise InputError(
                f"{self.path}: the attribute {name!r} is relational, which is not read"
            )
        if kind.startswith("{") and kind.endswith("}"):
            kind = f"{{{','.join(_values(kind[1:-1]))}}}"
        elif kind.lower().startswith("date") or name.lower() == "id":  # A float rounds a long id.
            kind = "string"
        elif kind.lower().startswith(("numeric", "real", "integer")):  # A range may follow.
            kind = "numeric"
        self.names.append(name)
        return f"@attribute a{len(self.names)} {kind}"

    def _row(self, line: str) -> str:
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            line = line[: weight.start()]
            if weight[1].rstrip("0.") != "1" and not self._warned:
                log.warning("%s gives its rows weights, which are left out", self.path)
                self._warned = True
        if line.startswith("{"):
            return line.replace("\t", " ")
        return ",".join(_values(line)) if re.search(r"\s", line) else line


def _values(text: str) -> list[str]:
    """Commas and white space both separate. Two commas in a row keep their empty value."""
    return re.findall(rf"{QUOTED}|[^\s,]+|(?<=,)(?=\s*,)", text)


def _unquoted(text: str) -> str:
    if not re.fullmatch(QUOTED, text):
        return text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])
