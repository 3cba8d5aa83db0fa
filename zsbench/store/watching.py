"""Tells a recording what this process does, from Python's audit events.

An event is either understood or known to be harmless. Any other makes the run one that is not
reused. A few functions read or write with no event, so `_UNAUDITED` gives them one.
"""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial, reduce, wraps
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.imports import Observer, after_import
from zsbench._utils.overwriting import format_of
from zsbench.core.dataset import Dataset
from zsbench.core.sources import Sources
from zsbench.core.task import FOLDERS_VARIABLE
from zsbench.data.file import DatasetFile
from zsbench.store.dependencies import ABSENT, content_of
from zsbench.store.provenance import HARNESS, Origin, origin_of
from zsbench.store.recording import Recording, is_device

_HARMLESS = re.compile(
    r"(_thread|array|code|cpython|fcntl|function|gc|glob|marshal|mmap|object|pathlib|"
    r"resource|shutil|signal|sys|tempfile|time)\.|"
    r"(builtins\.id|compile|exec|import|sqlite3\.connect/handle)$|"
    r"os\.(chdir|chmod|chown|fwalk|.*xattr|putenv|rmdir|truncate|unsetenv|utime|walk)$"
)
# They keep downloads and compiled code, which hold nothing of a task, for the runs that follow.
_CACHING = (
    "huggingface_hub", "matplotlib.font_manager", "numba", "open_clip.pretrained", "pooch",
    "torch._dynamo", "torch._inductor", "torch.hub", "triton",
)  # fmt: skip
# Python's own functions that look at a path with no thought of reading it.
_ONLY_NAMES = {"copy", "copy2", "copyfile", "move", "realpath", "resolve", "rmtree"}
_STREAMS_THE_DATASET = tuple(str(HARNESS / file) for file in ("data", "_utils/hashing.py"))
_SYSTEM_FOLDERS = ("/lib", "/usr/", "/System/", sys.base_prefix, sys.prefix)

_current: Recording | None = None
_judged: Dataset | None = None
_paused = threading.local()
_models_loading = 0


class _Caller:
    """Who has caused an event."""

    def __init__(self, frame: FrameType | None) -> None:
        self.file, self.is_import, self.passed = "", False, list[str]()
        while frame and not self.file:
            file = frame.f_code.co_filename
            self.is_import |= "importlib._bootstrap" in file
            if origin_of(file) != "python" and file != __file__:
                self.file = file
            else:
                self.passed.append(frame.f_code.co_name)
                frame = frame.f_back
        self.frame = frame
        # A thread that runs none but Python's own code was started for the plugin.
        self.origin: Origin = origin_of(self.file) if self.file else "own"

    def is_inside(self, test: Callable[[FrameType], bool]) -> bool:
        """Whether any frame passes the test, up to the plugin's own code."""
        frame = self.frame
        while frame and origin_of(frame.f_code.co_filename) != "own":
            if test(frame):
                return True
            frame = frame.f_back
        return False

    @property
    def is_upkeep(self) -> bool:
        """zsbench's doing, or a library's as it loads or counts its threads."""
        is_threadpoolctl = Path(self.file).stem == "threadpoolctl"
        is_loading = self.is_import or self.is_inside(_imports)
        return self.origin == "harness" or is_threadpoolctl or is_loading


def _imports(frame: FrameType) -> bool:
    return "importlib._bootstrap" in frame.f_code.co_filename


def _caches(frame: FrameType) -> bool:
    return _imports(frame) or str(frame.f_globals.get("__name__")).startswith(_CACHING)


def current_recording() -> Recording | None:
    return _current


def watch(recording: Recording, judged: Dataset | None = None) -> ExitStack:
    """Record from now on, or until the result is closed. `judged` is a dataset to keep closed."""
    global _current, _judged
    undo = ExitStack()
    undo.callback(setattr, _paused, "depth", getattr(_paused, "depth", 0))
    _paused.depth = 0  # A fork inherits the pause in which it was started.
    if _current is None:
        _add_audit_hook()
        sys.meta_path.append(finder := _MissingModules())
        undo.callback(sys.meta_path.remove, finder)
        for module in {name.partition(":")[0] for name in _UNAUDITED}:
            undo.callback(after_import(module, partial(_audit_functions, undo, module)))
    undo.callback(globals().update, _current=_current, _judged=_judged)
    _current, _judged = recording, judged
    return undo


@contextmanager
def watched_fit(key: str, title: str, judged: Dataset | None) -> Iterator[None]:
    """A block that fails with `Leak` if it reads another fit's files or `judged`'s targets."""
    if _current and not _is_recorded():  # Another of the user's threads is fitting.
        yield
        return
    with watch(_current or Recording(thread=threading.get_ident()), judged):
        try:
            tell(Recording.begin, key, title)
            yield
        finally:
            tell(Recording.end)
            tell(Recording.refuse_leaks)


@contextmanager
def unwatched() -> Iterator[None]:
    """For zsbench's own work in this thread."""
    _paused.depth = getattr(_paused, "depth", 0) + 1
    try:
        yield
    finally:
        _paused.depth -= 1


def tell(note: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function with the current recording, if there is one."""
    with unwatched():
        return note(_current, *arguments) if _current else None


def _is_recorded() -> bool:
    return _current is not None and _current.thread in (None, threading.get_ident())


@cache
def _add_audit_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _current is None or (note := _note_for(event)) is None:
        return
    if event.startswith("zsbench.model."):
        _loading_model(_current, event.endswith("loading"), arguments[0])
    else:
        _notify(note, arguments, {})


@cache
def _note_for(event: str) -> Callable[..., None] | None:
    if event in _EVENTS or _HARMLESS.match(event):
        return _EVENTS.get(event)
    return _used_ctypes if event.startswith("ctypes.") else partial(_did_other, f"calls {event}")


def _notify(note: Callable[..., None], arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    """An argument that is no path is the caller's to be told of."""
    if _is_recorded() and not (_models_loading or getattr(_paused, "depth", 0)):
        _paused.depth = 1  # As `unwatched` does, which would double the cost of an event.
        try:
            note(_current, _Caller(sys._getframe(1).f_back), *arguments, **options)
        except (TypeError, UnicodeError):
            pass
        finally:
            _paused.depth = 0


def _audit_functions(undo: ExitStack, name: str, module: ModuleType) -> None:
    def audited(original: Any, note: Callable[..., None]) -> Callable[..., Any]:
        @wraps(original, updated=())
        def call(*arguments: Any, **options: Any) -> Any:
            _notify(note, arguments, options)
            return original(*arguments, **options)

        for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(call)
        return call

    for target, note in _UNAUDITED.items():
        home, _, path = target.partition(":")
        *owners, attribute = path.split(".")
        if home == name and hasattr(owner := reduce(getattr, owners, module), attribute):
            undo.callback(setattr, owner, attribute, original := getattr(owner, attribute))
            setattr(owner, attribute, audited(original, note))


def _loading_model(recording: Recording, begins: bool, name: str) -> None:
    """A model that zsbench loads counts by its commit, in place of all that the loading does."""
    global _models_loading
    if not begins:
        recording.contents.setdefault(("model", name), content_of("model", name))
    _models_loading += 1 if begins else -1


def _opened(recording: Recording, caller: _Caller, path: Any, _: Any, flags: int) -> None:
    name = os.fsdecode(path)
    reads = not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
    if caller.is_import and name.endswith((".py", ".pyc")):
        if reads and "__pycache__" in name and origin_of(name) == "own":
            raise OSError("bytecode can miss an edit within the same second")
        recording.use("code", name)
    elif is_device(name) or Path(name).is_fifo():
        if reads and caller.origin == "own" and name != os.devnull:
            recording.cannot_see(f"reads {name}")
    elif name in sys.path and not Path(name).is_file():  # Python tries each entry as a zip file.
        return
    elif caller.is_inside(_caches):
        recording.cache(name)
        if reads and Path(name).is_file():
            recording.use("file", name)
    elif reads:
        _read(recording, caller, name, may_write=bool(flags & os.O_RDWR))
    else:
        recording.write(name, adds=not flags & (os.O_TRUNC | os.O_EXCL))


def _read(recording: Recording, caller: _Caller, name: str, may_write: bool = False) -> None:
    recording.read(name, may_write)
    _refuse_test_labels(recording, caller, name)


def _refuse_test_labels(recording: Recording, caller: _Caller, name: str) -> None:
    found = format_of(Path(name)) if _judged is not None else None
    if found and found.name in ("zsbench-run", "zsbench-targets"):
        recording.leak = f"it reads {name}, which holds the test labels of a stored run"
        recording.refuse_leaks()
    if found and found.name == "zsbench-dataset":
        with suppress(InputError):
            _loaded_dataset(recording, caller, name, DatasetFile(Path(name)).load())


def _loaded_dataset(recording: Recording, _: _Caller, name: str, dataset: Dataset) -> None:
    if _judged is not None and _holds_the_targets(dataset, _judged):
        recording.leak = f"it opens {name}, which holds the labels that it is judged on"
        recording.refuse_leaks()


def _read_sources(recording: Recording, _: _Caller, sources: Sources) -> None:
    recording.use_sources(sources, None if _judged is None else _judged.instances.kept_sources)


def _holds_the_targets(other: Dataset, judged: Dataset) -> bool:
    """By content, so that a copy counts, and so does a file with other features."""
    judged = judged.tested_on or judged
    places = {label: column for column, label in enumerate(other.labels)}
    if not (places.keys() >= set(judged.labels) and np.isin(judged.ids, other.ids).all()):
        return False
    rows, columns = np.searchsorted(other.ids, judged.ids), [places[own] for own in judged.labels]
    theirs = other.sparse_targets.take(rows, columns).positives()
    return (theirs != judged.sparse_targets.positives()).nnz == 0


def _opened_hdf5(
    recording: Recording, caller: _Caller, _: Any, name: Any, mode: str = "r", *__: Any, **___: Any
) -> None:
    if not caller.file.startswith(_STREAMS_THE_DATASET):
        if mode in ("w", "w-", "x"):
            recording.write(os.fsdecode(name))
        else:
            _read(recording, caller, os.fsdecode(name), may_write=mode != "r")
    elif caller.is_inside(lambda frame: frame.f_code.co_name == "read_dataset"):
        recording.use("file", os.fsdecode(name))


def _reads_named(recording: Recording, caller: _Caller, *arguments: Any, **options: Any) -> None:
    for name in _paths_among(arguments, options)[:1]:
        _read(recording, caller, name)


def _writes_named(recording: Recording, caller: _Caller, *arguments: Any, **options: Any) -> None:
    if not caller.is_inside(_caches):
        for name in _paths_among(arguments, options)[:1]:
            recording.write(name)


def _paths_among(arguments: tuple[Any, ...], options: dict[str, Any]) -> list[str]:
    values = (*arguments, *options.values())
    return [os.fspath(value) for value in values if isinstance(value, str | os.PathLike)]


def _opened_database(recording: Recording, caller: _Caller, path: Any) -> None:
    if not caller.is_upkeep and path != ":memory:":
        recording.cannot_see("uses sqlite3")
        _read(recording, caller, os.fsdecode(path), may_write=True)


def _started_program(recording: Recording, caller: _Caller, _: Any, words: Any, *__: Any) -> None:
    if not caller.is_upkeep:
        recording.cannot_see("starts another program")
        given = list(map(os.fsdecode, [words] if isinstance(words, str) else words))
        for word in {*given, *" ".join(given).split()}:  # A shell gets its command as one word.
            if os.path.isfile(word):  # noqa: PTH113 - a word may be too long for a path
                recording.look_for(word)
                _refuse_test_labels(recording, caller, word)


def _did_other(deed: str, recording: Recording, caller: _Caller, *_: Any, **__: Any) -> None:
    if not caller.is_upkeep:
        recording.cannot_see(deed)


def _used_ctypes(recording: Recording, caller: _Caller, name: Any = None, *_: Any) -> None:
    """A library may call into the system, but not into compiled code of the user's."""
    is_file = isinstance(name, str) and Path(name).is_absolute()
    is_users = is_file and origin_of(name) == "own" and not name.startswith(_SYSTEM_FOLDERS)
    if (caller.origin == "own" and not caller.is_import) or (is_users and not caller.is_upkeep):
        recording.cannot_see("calls compiled code through ctypes")


def _listed(recording: Recording, caller: _Caller, path: Any) -> None:
    is_search = caller.is_import or caller.is_inside(_caches)
    if not is_search and "importlib" not in sys._getframe(3).f_code.co_filename:
        recording.use("listing", os.fsdecode(path or "."))


def _looked_for(recording: Recording, caller: _Caller, path: Any, *_: Any, **options: Any) -> None:
    """A library probes many places, so only the files that it finds count."""
    name = os.fsdecode(path)
    if caller.is_import or options.get("dir_fd") is not None or "\0" in name:
        return
    if caller.origin != "own":
        if caller.is_inside(_caches):
            recording.cache(name)
        if os.path.isfile(name) and not caller.file.startswith(_STREAMS_THE_DATASET):  # noqa: PTH113
            recording.use("file", name)
    elif _ONLY_NAMES.intersection(caller.passed):
        recording.use("file", name)
    else:
        recording.look_for(name)


def _followed_link(recording: Recording, caller: _Caller, path: Any, **_: Any) -> None:
    if caller.origin == "own" and not caller.is_import:
        recording.use("link", os.fsdecode(path))


def _made_folder(recording: Recording, caller: _Caller, path: Any, *_: Any) -> None:
    if not Path(os.fsdecode(path)).exists() and not caller.is_inside(_caches):
        recording.write(os.fsdecode(path))


def _removed(recording: Recording, caller: _Caller, path: Any, _: Any) -> None:
    recording.remove(os.fsdecode(path))


def _gave_name(recording: Recording, caller: _Caller, source: Any, target: Any, *_: Any) -> None:
    if caller.is_inside(_caches):
        recording.cache(os.fsdecode(target))
    else:
        recording.move(os.fsdecode(source), os.fsdecode(target))


def _read_variable(recording: Recording, caller: _Caller, _: Any, name: Any) -> None:
    if caller.origin == "own" and not caller.is_import and name != FOLDERS_VARIABLE:
        recording.use_variable(os.fsdecode(name))


def _listed_variables(recording: Recording, caller: _Caller, _: Any) -> None:
    if caller.origin == "own":
        recording.cannot_see("reads the whole environment")


def _imported(
    recording: Recording, caller: _Caller, name: str, *arguments: Any, **options: Any
) -> None:
    """Python's own event is raised only for a module that is not loaded yet."""
    level = arguments[3] if len(arguments) > 3 else options.get("level", 0)
    if caller.frame is sys._getframe(3) and caller.origin == "own" and not level:
        recording.use_modules([name])


def _unpickled(recording: Recording, caller: _Caller, module: str, _: str) -> None:
    is_new = module.partition(".")[0] not in recording.imported
    if is_new and not (caller.is_import or caller.is_inside(_caches)):
        recording.use_modules([module])


class _MissingModules(Observer):
    """The last finder, which is asked only for what no other has found."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        def note(recording: Recording, caller: _Caller) -> None:
            if caller.origin != "own":
                return
            if path is None:
                recording.contents["module", name] = ABSENT
            for folder in path or ():
                recording.use("file", f"{folder}{os.sep}{name.rpartition('.')[2]}.py")

        _notify(note, (), {})


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.link": _gave_name,
    "os.listdir": _listed,
    "os.mkdir": _made_folder,
    "os.remove": _removed,
    "os.rename": _gave_name,
    "os.scandir": _listed,
    "pickle.find_class": _unpickled,
    "sqlite3.connect": _opened_database,
    "subprocess.Popen": _started_program,
    "zsbench.dataset.loaded": _loaded_dataset,
    "zsbench.sources.read": _read_sources,
}
_UNAUDITED: dict[str, Callable[..., None]] = {
    "_posixsubprocess:fork_exec": partial(_did_other, "starts another program"),
    "builtins:__import__": _imported,
    "importlib:import_module": _imported,
    "os:_Environ.__getitem__": _read_variable,
    "os:_Environ.__iter__": _listed_variables,
    "os:access": _looked_for,
    "os:lstat": _looked_for,
    "os:readlink": _followed_link,
    "os:stat": _looked_for,
    "scipy.io:mmread": _reads_named,
    "torch.export:load": _reads_named,
    "torch:from_file": _reads_named,
    "torch:jit.load": _reads_named,
    "torch:jit.save": _writes_named,
    "torch:save": _writes_named,
    # These libraries are not visible, but checkpoints and datasets are often kept with them.
    "h5py:File.__init__": _opened_hdf5,
    "pyarrow.parquet:read_table": _reads_named,
    "pyarrow.parquet:write_table": _writes_named,
    "safetensors:safe_open": _reads_named,
    "safetensors.numpy:load_file": _reads_named,
    "safetensors.numpy:save_file": _writes_named,
    "safetensors.torch:load_file": _reads_named,
    "safetensors.torch:save_file": _writes_named,
}
