"""Notes what a process imports and opens, and turns that into a run's dependencies."""

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zsbench._utils.imports import locate, location_of
from zsbench.registry.file_specs import PluginFile
from zsbench.registry.surroundings import own_path
from zsbench.store.dependencies import (
    ABSENT,
    MODULE,
    ROOT,
    UNSTEADY,
    WORKING_FOLDER,
    Dependency,
    Kind,
    Place,
    content_of,
    search_path,
)
from zsbench.store.keys import anchors_of, paths_named_by
from zsbench.store.libraries import PYTHON, installed_version, origin_of, owners

_IGNORED_FOLDERS = ("/proc/", "/sys/", "/dev/")
_IGNORED_PARTS = (f"{os.sep}__pycache__", ".dist-info", ".egg-info")

_versions: dict[str, str] = {}
_noted_modules: set[str] = set()
_own_tops: set[str] = set()


@dataclass
class Recording:
    """Each thing's content is taken when it is first used, which is the content that was used."""

    anchors: Mapping[str, str] = field(default_factory=dict)
    contents: dict[tuple[Kind, str], str] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    """Paths that were opened for reading, where the others were only looked at or named."""
    written: set[str] = field(default_factory=set)
    from_working_folder: set[str] = field(default_factory=set)
    from_root: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._path = own_path()

    def add_plugins(self, plugins: Sequence[object]) -> None:
        self.anchors = anchors_of(plugins)
        for path in paths_named_by(plugins):
            self.use("folder", path)

    def use(self, kind: Kind, given: str, reads: bool = False) -> None:
        """Note a path, unless it is a library's or the run has made it itself."""
        path = _absolute(given)
        if path in self.written or not _is_input(path):
            return
        if (kind, path) not in self.contents:
            self.contents[kind, path] = content_of(kind, path)
        (self.from_root if Path(given).is_absolute() else self.from_working_folder).add(path)
        if reads:
            self.read.add(path)

    def use_source(self, file: PluginFile) -> None:
        self.contents["code", str(file.path)] = hashlib.sha256(file.source).hexdigest()[:32]
        self.from_root.add(str(file.path))

    def write(self, given: str) -> None:
        self.written.add(_absolute(given))

    def note_modules(self) -> None:
        """Compiled modules are loaded without an event, and libraries count by their versions."""
        for file in note_libraries():
            self.use("code", file)

    def absorb(self, other: "Recording") -> None:
        """Add what a fork of this process has recorded."""
        for use, content in other.contents.items():
            if self.contents.setdefault(use, content) != content and use[1] not in self.written:
                self.contents[use] = UNSTEADY
        self.read |= other.read - self.written
        self.written |= other.written
        self.from_working_folder |= other.from_working_folder
        self.from_root |= other.from_root

    def finished(self) -> "Recording":
        self.note_modules()
        self.contents |= {("library", name): version for name, version in _versions.items()}
        return self

    def dependencies(self) -> tuple[Dependency, ...]:
        self.finished()
        found, modules = [], self._module_anchors()
        for (kind, name), content in self.contents.items():
            if kind in ("module", "library", "variable"):
                found.append(Dependency(kind, name, content))
            elif not self._is_output(kind, name) and not self._is_code(kind, name):
                if kind != "code" and name not in self.written:
                    content = content if content_of(kind, name) == content else UNSTEADY
                places = self._places(name, modules, kind == "code")
                found.append(Dependency(kind, Path(name).name, content, places))
        return tuple(sorted(found))

    def _is_code(self, kind: Kind, path: str) -> bool:
        return kind == "file" and ("code", path) in self.contents

    def _is_output(self, kind: Kind, path: str) -> bool:
        if kind in ("folder", "listing") and any(_holds(path, own) for own in self.written):
            return kind == "folder" or path in self.written
        if path in self.written:
            return path not in self.read
        # Another program made it for the run, which has deleted it.
        is_gone = kind == "file" and content_of(kind, path) == ABSENT
        return is_gone and path in self.read and any(_holds(own, path) for own in self.written)

    def _module_anchors(self) -> dict[str, str]:
        """The user's own top-level modules that their names lead to."""
        anchors, path = {}, search_path(self.anchors, self._path)
        for name in _own_tops:
            place = location_of(getattr(sys.modules.get(name), "__spec__", None))
            if place and place == locate(name, path):
                anchors[MODULE + name] = place
        return anchors

    def _places(self, path: str, modules: Mapping[str, str], is_code: bool) -> tuple[Place, ...]:
        def from_each(anchors: Iterable[tuple[str, str]]) -> list[Place]:
            return [(anchor, os.path.relpath(path, start)) for anchor, start in anchors]

        working = [(WORKING_FOLDER, str(Path.cwd()))]
        if path not in self.from_root:
            return tuple(from_each(working))
        anchors = [*self.anchors.items(), *modules.items()]
        own = [(anchor, start) for anchor, start in anchors if _holds(start, path)]
        if own and is_code:
            return tuple(sorted(from_each(own)))
        beside = [(anchor, at) for anchor, at in anchors if _holds(str(Path(at).parent), path)]
        near = own or beside
        if path in self.from_working_folder or (not own and _holds(working[0][1], path)):
            near += working
        return tuple(sorted(from_each(near) or [(ROOT, path), *from_each(anchors)]))


def note_libraries() -> list[str]:
    """Take the versions of the libraries loaded since the last call, and give the other files."""
    if len(sys.modules) == len(_noted_modules):
        return []
    _versions.setdefault(PYTHON, installed_version(PYTHON) or "")
    own, new = [], sys.modules.keys() - _noted_modules
    _noted_modules.intersection_update(sys.modules)
    _noted_modules.update(new)
    for name in new:
        spec: Any = getattr(sys.modules.get(name), "__dict__", {}).get("__spec__")
        place = location_of(spec)
        if not place or not Path(place).is_absolute():
            continue
        origin = origin_of(f"{place}{os.sep}")
        if origin == "own" and spec.has_location:
            own.append(spec.origin)
        if origin in ("own", "library") and "." not in name and name == spec.name:
            if origin == "own":
                _own_tops.add(name)
            for owner in owners(str(Path(place).parent), name):
                metadata = owner.metadata
                _versions.setdefault(metadata["Name"], metadata["Version"])
    return own


def _absolute(path: str) -> str:
    """Links stay in the path, since one may be pointed elsewhere, unless `..` leads out of one."""
    start, up, rest = path.rpartition(f"{os.sep}..{os.sep}")
    return os.path.abspath(Path(Path(start + up).resolve(), rest) if up else path)  # noqa: PTH100


def _is_input(path: str) -> bool:
    if path.startswith(_IGNORED_FOLDERS) and not path.startswith("/dev/shm/"):
        return False
    return origin_of(path) == "own" and not any(part in path for part in _IGNORED_PARTS)


def _holds(folder: str, path: str) -> bool:
    return f"{path}{os.sep}".startswith(f"{folder.rstrip(os.sep)}{os.sep}")
