"""Tells installed libraries, which count by their versions, from code that counts by content."""

import importlib.metadata
import os
import platform
import re
import sysconfig
from collections import defaultdict
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path
from typing import Literal

Origin = Literal["python", "harness", "library", "own"]

HARNESS = Path(__file__).parents[1]
PYTHON = "Python"

_PYTHON_FOLDERS = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))
_INSTALLED = re.compile(r"(.*[/\\](?:site|dist)-packages)[/\\]([^/\\]+)")
_TOP_NAME = re.compile(r"^[^/,.\s]+", re.MULTILINE)


def origin_of(file: str) -> Origin:
    """An installed plugin is the user's own code, and so is an editable install."""
    if file.startswith(f"{HARNESS}{os.sep}"):
        return "harness"
    if installed := _INSTALLED.match(file):
        return _installed_origin(*installed.groups())
    return "python" if file.startswith(("<frozen ", "<string>", *_PYTHON_FOLDERS)) else "own"


def owners(folder: str, top: str) -> list[Distribution]:
    """The distributions that put a module, a package or its shared libraries into a folder."""
    try:
        return _owners_in(folder, Path(folder).stat().st_mtime_ns).get(top.partition(".")[0], [])
    except OSError:
        return []


def installed_version(name: str) -> str | None:
    if name == PYTHON:
        return ".".join(platform.python_version_tuple()[:2])
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


@cache
def _installed_origin(folder: str, top: str) -> Origin:
    found = owners(folder, top)
    is_plugin = any("[zsbench." in (owner.read_text("entry_points.txt") or "") for owner in found)
    return "library" if found and not is_plugin else "own"


@cache
def _owners_in(folder: str, changed_at: int) -> dict[str, list[Distribution]]:
    found = defaultdict(list)
    for owner in importlib.metadata.distributions(path=[folder]):
        listed = "\n".join(owner.read_text(name) or "" for name in ("RECORD", "top_level.txt"))
        for top in set(_TOP_NAME.findall(listed)) - {"__pycache__"}:
            found[top].append(owner)
    return found
