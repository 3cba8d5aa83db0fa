"""Files that are written whole or not at all, and the folders that hold them."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from zsbench._utils.errors import InputError
from zsbench._utils.interrupts import hearing_ctrl_c, stop_if_interrupted

_HIDDEN_FOLDERS = (".", "__MACOSX", "__pycache__")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A temporary path that replaces `path` once the block has filled it without an error."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with hearing_ctrl_c():
                yield temporary
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            stop_if_interrupted()
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def require_writable(folder: Path) -> None:
    """Make a folder, and find out now whether results could be kept in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot keep results in {folder}: {error.strerror}") from None


def made_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    return folder


def cache_folder(purpose: str) -> Path:
    """Where downloads, unpacked archives and extracted features are kept."""
    root = os.environ.get("ZSBENCH_CACHE") or platformdirs.user_cache_path("zsbench")
    return made_folder(Path(root).expanduser() / purpose)


def check_output(out: Path, *inputs: Path) -> None:
    if out.resolve() in {path.resolve() for path in inputs}:
        raise InputError(f"{out} is one of the inputs, which would be lost")


def files_under(folder: Path) -> list[Path]:
    """The visible files at any depth. Large datasets are often put together from links."""
    files: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN_FOLDERS))
        files += (Path(parent, name) for name in sorted(names) if not name.startswith("."))
    return files
