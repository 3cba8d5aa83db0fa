"""Plugins that are not installed yet: `path/to/file.py:Class:key=value`."""

import importlib.util
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType

from zsbench._utils.errors import InputError, plugin_code, unknown
from zsbench._utils.hashing import digest
from zsbench.registry.specs import parse_spec

_FILE_SPEC = re.compile(r"(?P<file>[^=]+?\.py)(?::(?P<name>\w*)(?:[:,](?P<rest>.*))?)?", re.DOTALL)

_sources: dict[str, bytes] = {}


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
    module = _import_file(file.resolve())
    classes = {
        key: value
        for key, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, base) and value is not base
    }
    if name not in classes:
        raise InputError(f"{file}: {unknown(f'zsbench.{base.__name__}', name, classes)}")
    return classes[name]


def loaded_files() -> list[ModuleType]:
    """The modules that specs have named by file, which no other process could import by name."""
    return [sys.modules[name] for name in _sources if name in sys.modules]


def _import_file(file: Path) -> ModuleType:
    """Import a file as Python would run it, with its neighbours importable; again if edited."""
    # A name of its own, because two files may share a stem, or share it with a library.
    name = f"_zsbench_file_{digest(str(file))[:12]}"
    source = file.read_bytes()
    if name in sys.modules and _sources.get(name) == source:
        return sys.modules[name]
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec  # There is always one for a .py file.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _sources.pop(name, None)
    with plugin_code(f"{file} failed to load"):
        # Cached bytecode would miss an edit within the same second.
        exec(compile(source, file, "exec"), vars(module))
    _sources[name] = source
    return module
