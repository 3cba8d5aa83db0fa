"""The hooks that tell a recording what this process does. They stay for the process's life."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from zsbench._utils.imports import Observer, after_import
from zsbench.store.dependencies import ABSENT, Dependency, variable_content
from zsbench.store.libraries import HARNESS, origin_of
from zsbench.store.recording import Recording

# Compiled code and other programs open such files unseen, so a name in the source counts.
_OPENED_UNSEEN = (
    ".arrow", ".bin", ".db", ".dll", ".dylib", ".feather", ".jl", ".m", ".nc", ".onnx", ".parquet",
    ".pt", ".R", ".safetensors", ".sh", ".so", ".sqlite",
)  # fmt: skip
_READS_THE_DATASET = tuple(str(HARNESS / file) for file in ("data", "_utils/hashing.py"))
_WRITING = os.O_WRONLY | os.O_RDWR
_NOT_READING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL

_current: Recording | None = None
_environment: dict[str, str] = {}
_inside_hook = threading.local()
_hooks_are_set = False


def current_recording() -> Recording | None:
    return _current


def record_into(recording: Recording | None) -> None:
    global _current
    if _current is not None:
        with _unwatched():
            _current.note_modules()
    if recording is not None and not _hooks_are_set:
        _set_hooks()
    _current = recording


@contextmanager
def recording_into(recording: Recording | None) -> Iterator[None]:
    before = _current
    record_into(recording)
    try:
        yield
    finally:
        record_into(before)


@contextmanager
def recording_apart() -> Iterator[None]:
    """A recording of its own for the block, if this process is recorded at all."""
    with recording_into(Recording() if _current else None):
        yield


def finished_recording() -> Recording | None:
    with _unwatched():
        return _current.finished() if _current else None


def dependencies_so_far() -> tuple[Dependency, ...] | None:
    with _unwatched():
        return _current.dependencies() if _current else None


@contextmanager
def _unwatched() -> Iterator[None]:
    _inside_hook.now = True
    try:
        yield
    finally:
        _inside_hook.now = False


def add_plugins(plugins: Sequence[object]) -> None:
    """Tell the current recording whose files and parameters its paths may start from."""
    _tell(Recording.add_plugins, plugins)


def _tell(note: Callable[..., None], *arguments: Any) -> None:
    """Call a function with the current recording. A bad path is the caller's to be told of."""
    if _current is not None and not getattr(_inside_hook, "now", False):
        with _unwatched(), suppress(OSError, TypeError, ValueError):
            note(_current, *arguments)


def _set_hooks() -> None:
    global _hooks_are_set
    _hooks_are_set = True
    _environment.update(os.environ)
    sys.addaudithook(_on_event)
    sys.meta_path.append(_MissingModules())
    # Python has no audit event for these.
    _precede(os, "stat", _looked_at)
    _precede(os, "readlink", _followed_link)
    _precede(type(os.environ), "__getitem__", _read_variable)
    after_import("h5py", _watch_hdf5)
    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        supported.add(os.stat)
    _run_source_and_not_bytecode()


def _precede(owner: Any, name: str, note: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def watched(*arguments: Any, **options: Any) -> Any:
        if _current is not None:
            _tell(lambda recording, frame: note(recording, frame, *arguments, **options), _above())
        return original(*arguments, **options)

    setattr(owner, name, watched)


def _run_source_and_not_bytecode() -> None:
    """Cached bytecode is taken for current after an edit that keeps the second and the size."""
    cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if origin_of(loader.path) != "own":
            return cached_code(loader, name)
        _tell(Recording.use, "code", loader.path)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _current is not None:
        _tell(_EVENTS[event], _above(), *arguments)


def _above() -> FrameType | None:
    """The frame that called the hook which calls this."""
    return sys._getframe(1).f_back


def _caller(frame: FrameType | None, through_imports: bool = False) -> str:
    """The nearest file on the stack outside Python's own. It is empty for an import's search."""
    while frame is not None:
        file = frame.f_code.co_filename
        if "importlib._bootstrap" in file and not through_imports:
            return ""
        if origin_of(file) != "python" and file != __file__:
            return file
        frame = frame.f_back
    return ""


def _is_own(file: str) -> bool:
    return bool(file) and origin_of(file) == "own"


def _opened(recording: Recording, frame: FrameType, path: Any, mode: Any, flags: int) -> None:
    name = os.fsdecode(path)
    if name in sys.path and not Path(name).is_file():  # Python tries each entry as a zip file.
        return
    if not flags & _NOT_READING:
        recording.use("file", name, reads=True)
    if flags & _WRITING:
        recording.write(name)


def _listed(recording: Recording, frame: FrameType, path: Any) -> None:
    folder = os.fsdecode(path or ".")
    if _is_own(_caller(frame)) and "importlib" not in frame.f_code.co_filename:
        recording.use("listing", folder)


def _looked_at(recording: Recording, frame: FrameType, path: Any, **options: Any) -> None:
    """A library probes many places, so only the files that it finds count."""
    caller, name = _caller(frame), os.fsdecode(path)
    if not caller or caller.startswith(_READS_THE_DATASET) or options.get("dir_fd") is not None:
        return
    if _is_own(caller) or Path(name).is_file():
        recording.use("file", name)


def _followed_link(recording: Recording, frame: FrameType, path: Any, **_: Any) -> None:
    if _is_own(_caller(frame)):
        recording.use("link", os.fsdecode(path))


def _read_variable(recording: Recording, frame: FrameType | None, _: Any, name: str) -> None:
    """Only a variable that the user's code asks for by name counts, and not a copy of all."""
    while frame and frame.f_code.co_name in ("get", "getenv", "__contains__"):
        if origin_of(frame.f_code.co_filename) != "python":
            break
        frame = frame.f_back
    if frame and _is_own(frame.f_code.co_filename):
        recording.contents.setdefault(("variable", name), variable_content(_environment.get(name)))


def _watch_hdf5(h5py: ModuleType) -> None:
    def opened(
        recording: Recording, frame: FrameType, _: Any, name: Any, mode: str = "r", **options: Any
    ) -> None:
        if not _caller(frame).startswith(_READS_THE_DATASET):
            flags = {"r": os.O_RDONLY, "r+": os.O_RDWR, "a": os.O_RDWR}.get(mode, os.O_WRONLY)
            _opened(recording, frame, name, mode, flags)

    _precede(h5py.File, "__init__", opened)


def _executed(recording: Recording, frame: FrameType, code: Any) -> None:
    if isinstance(code, CodeType) and code.co_name == "<module>" and _is_own(code.co_filename):
        for name in _texts_in(code):
            for path in (name, str(Path(code.co_filename).parent / name)):
                if name.endswith(_OPENED_UNSEEN) and Path(path).is_file():
                    recording.use("file", path)


def _texts_in(constant: Any) -> Iterator[str]:
    if isinstance(constant, str) and len(constant) < 200:
        yield constant
    elif isinstance(constant, CodeType | tuple):
        for inner in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _texts_in(inner)


def _made(recording: Recording, frame: FrameType, path: Any, *_: Any) -> None:
    if not Path(os.fsdecode(path)).exists():
        recording.write(os.fsdecode(path))


def _renamed(recording: Recording, frame: FrameType, source: Any, target: Any, *_: Any) -> None:
    recording.write(os.fsdecode(target))


class _MissingModules(Observer):
    """The last finder, which is asked only for what no other has found."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        def note(recording: Recording, frame: FrameType) -> None:
            if not _is_own(_caller(frame, through_imports=True)):
                return
            if path is None:
                recording.contents["module", name] = ABSENT
            for folder in path or ():
                recording.use("file", f"{folder}{os.sep}{name.rpartition('.')[2]}.py")

        _tell(note, _above())


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "os.mkdir": _made,
    "os.rename": _renamed,
    "exec": _executed,
}
