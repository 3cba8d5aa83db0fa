"""Plugins that are not installed yet: `path/to/file.py:Class:key=value`, or a function there."""

import importlib.util
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from zsbench._utils.errors import InputError, plugin_code, unknown
from zsbench._utils.hashing import digest
from zsbench._utils.imports import locate, location_of
from zsbench.core.method import Method
from zsbench.registry.discovery import loading_plugin, own_path
from zsbench.registry.functions import class_of, is_function
from zsbench.registry.specs import parse_spec

_FILE_SPEC = re.compile(r"(?P<file>[^=]+?\.py)(?::(?P<name>\w*)(?:[:,](?P<rest>.*))?)?", re.DOTALL)


class PluginFile(NamedTuple):
    """A file as it was when a spec named it. No other process could import it by name."""

    path: Path
    source: bytes


_loaded: dict[str, PluginFile] = {}


def parse_file_spec(spec: str) -> tuple[Path, str, dict[str, str]] | None:
    """The file, the class's name and the parameters' texts; None for any other kind of spec."""
    match = _FILE_SPEC.fullmatch(spec)
    if not match:
        return None
    if not match["name"]:
        raise InputError(f"name the class too, as in {match['file']}:MyMethod")
    return Path(match["file"]).expanduser(), *parse_spec(f"{match['name']}:{match['rest'] or ''}")


def load_class(file: Path, name: str, base: type) -> type:
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    module = import_file(PluginFile(file.resolve(), file.read_bytes()))
    classes = {
        key: value
        for key, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, base) and value is not base
    }
    if base is Method and is_function(function := vars(module).get(name)):
        return class_of(function)
    if name not in classes:
        what, names = f"zsbench.{base.__name__}", list(classes)
        if base is Method:
            functions = inspect.getmembers(module, inspect.isfunction)
            names += (key for key, value in functions if value.__module__ == module.__name__)
        raise InputError(f"{file}: {unknown(what, name, names)}")
    return classes[name]


def file_of(module: str) -> PluginFile | None:
    """The file behind a module, if a spec named it."""
    return _loaded.get(module)


def import_file(file: PluginFile) -> ModuleType:
    """Import a file as Python would run it, with its neighbours importable; again if edited."""
    # A name of its own, because two files may share a stem, or share it with a library.
    name = f"_zsbench_file_{digest(str(file.path))[:12]}"
    if name in sys.modules and _loaded.get(name) == file:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file.path)
    assert spec  # There is always one for a .py file.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _loaded.pop(name, None)
    with plugin_code(f"{file.path} failed to load"), loading_plugin():
        _prefer_neighbours(str(file.path.parent))
        # Cached bytecode would miss an edit within the same second.
        exec(compile(file.source, file.path, "exec"), vars(module))
    _loaded[name] = file
    return module


def _prefer_neighbours(folder: str) -> None:
    """Two plugins in different folders may each have a `helper.py`."""
    others = {str(file.path.parent) for file in _loaded.values()} - {folder}
    users = set(own_path())
    if folder not in users:
        sys.path[:] = [entry for entry in sys.path if entry != folder]
        places = [at for at, entry in enumerate(sys.path) if entry in others - users]
        sys.path.insert(min(places, default=len(sys.path)), folder)
    tops = [name for name in sys.modules if others and "." not in name]
    loaded = {name: location_of(getattr(sys.modules[name], "__spec__", None)) for name in tops}
    beside = {name: at for name, at in loaded.items() if at and str(Path(at).parent) in others}
    shadowed = {name for name, at in beside.items() if locate(name, sys.path) not in (None, at)}
    for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
        del sys.modules[name]
