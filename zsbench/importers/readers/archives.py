"""Unpacking tar and zip archives into a folder that they cannot leave."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO

from zsbench._utils.errors import InputError
from zsbench._utils.files import cache_folder
from zsbench.importers.readers.files import check_room, reading

Wanted = Callable[[str], bool]

_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not path.is_dir()


@contextmanager
def as_folder(sources: Sequence[Path], wanted: Wanted = bool) -> Iterator[Path]:
    """One folder as it is, or archives unpacked together into a temporary one."""
    if len(sources) == 1 and sources[0].is_dir():
        yield sources[0]
        return
    if strays := [source for source in sources if not is_archive(source)]:
        raise InputError(f"give one folder, or archives ({', '.join(_SUFFIXES)}), not {strays[0]}")
    with tempfile.TemporaryDirectory(dir=cache_folder("unpacked")) as folder:
        for source in sources:
            unpack_archive(source, Path(folder), wanted)
        yield Path(folder)


def unpack_archive(archive: Path, folder: Path, wanted: Wanted = bool) -> None:
    """Copy out the regular files. No link is ever made, so none can lead outside."""
    # These two are the libraries' words for a password, and for a hard link that leads nowhere.
    with reading(archive, RuntimeError, KeyError):
        for name, content in _members(archive, folder, wanted):
            # Windows' rules know both kinds of slash, and drives.
            relative = PureWindowsPath(name)
            if relative.anchor or ".." in relative.parts:
                raise InputError(f"{archive} holds {name!r}, which is outside its own folder")
            target = folder.joinpath(*relative.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with content, target.open("wb") as file:
                shutil.copyfileobj(content, file)


def _members(archive: Path, folder: Path, wanted: Wanted) -> Iterator[tuple[str, IO[bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            entries = [e for e in zipped.infolist() if not e.is_dir() and wanted(e.filename)]
            check_room(archive, sum(entry.file_size for entry in entries), folder)
            yield from ((entry.filename, zipped.open(entry)) for entry in entries)
        return
    with tarfile.open(archive) as tar:
        members = [m for m in tar if (m.isfile() or m.islnk()) and wanted(m.name)]
        check_room(archive, sum(member.size for member in members), folder)
        yield from ((m.name, content) for m in members if (content := tar.extractfile(m)))
