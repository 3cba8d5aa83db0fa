"""A digest of all the code that a plugin's results depend on."""

import ast
import importlib.metadata
import importlib.util
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from types import ModuleType

from zsbench._utils.files import files_under
from zsbench._utils.hashing import digest, file_digest

log = logging.getLogger(__name__)

_HARNESS = Path(__file__).parents[1]
_SUFFIXES = {".py", ".so", ".pyd", ".json", ".toml", ".yaml", ".yml"}

# Each loaded module's import spec, which a reload replaces, and its file's digest at that time.
_first_sight: dict[str, tuple[object, str]] = {}


def source_digest(cls: type) -> str | None:
    """Covers the packages of a class and its bases, and the local modules that they import.

    It is None where the code that runs is not known to be the code on disk: a class from a
    notebook or a function, or a module that was edited after its import.
    """
    classes = [base for base in cls.__mro__ if not _is_given(base.__module__)]
    if not all(map(_has_source, classes)):
        return None
    own = {base.__module__.partition(".")[0] for base in classes}
    plugin_owners = {owner.name for owner in map(_owner, own) if owner}
    digests: dict[str, dict[Path, str]] = {}
    pending, met = list(own), set(own)
    while pending:
        name = pending.pop()
        files = _files(name)
        digests[name] = {file: file_digest(file) for file in files}
        sources = (file.read_bytes() for file in files if file.suffix == ".py")
        for imported in {i for source in sources for i in _imports_in(source)} - met:
            met.add(imported)
            if not _is_given(imported) and _is_plugin_code(imported, plugin_owners):
                pending.append(imported)
    if digests and _edited_since_import(digests):
        return None
    return digest(
        {name: [(f.name, d) for f, d in found.items()] for name, found in digests.items()}
    )


@cache
def harness_digest(*parts: str) -> str:
    """Covers some of zsbench's own modules and packages."""
    return digest([file_digest(_HARNESS / part) for part in parts])


def _is_given(module: str) -> bool:
    top = module.partition(".")[0]
    return top == "zsbench" or (top in sys.stdlib_module_names and top != "__main__")


def _has_source(cls: type) -> bool:
    file = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
    if "<locals>" in cls.__qualname__ or not file.is_file():
        return False
    definition = rf"class\s+{re.escape(cls.__name__)}\b".encode()
    return file.suffix != ".py" or re.search(definition, file.read_bytes()) is not None


def _locations(name: str) -> list[Path]:
    """The folders of a top-level package, or the file of a top-level module."""
    if module := sys.modules.get(name):
        found = vars(module).get("__path__") or [vars(module).get("__file__")]
    else:
        spec = importlib.util.find_spec(name)
        found = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return [Path(place) for place in found if place and Path(place).exists()]


def _files(name: str) -> list[Path]:
    files = [f for at in _locations(name) for f in (files_under(at) if at.is_dir() else [at])]
    # A run store inside the package gains a manifest with every command.
    return [
        f for f in files if f.suffix in _SUFFIXES and f.parent.name != "manifests" and f.is_file()
    ]


@cache
def _imports_in(source: bytes) -> tuple[str, ...]:
    """The top-level names that a module imports anywhere, inside functions too."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return ()
    names = (name.partition(".")[0] for node in ast.walk(tree) for name in _imported_by(node))
    return tuple(filter(str.isidentifier, names))


def _imported_by(node: ast.AST) -> Iterable[str]:
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=str(module), level=0):
            return [module]
        case ast.Call(
            func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(module)), *_],
        ):
            return [module]
    return []


def _is_plugin_code(name: str, plugin_owners: set[str]) -> bool:
    """Whether a module is local or part of a plugin, and not an installed library."""
    owner = _owner(name)
    if owner is None or owner.name in plugin_owners:
        return bool(_locations(name))
    return any(point.group.startswith("zsbench.") for point in owner.entry_points)


def _owner(name: str) -> importlib.metadata.Distribution | None:
    """The distribution that installed a copy of a top-level module, if one did."""
    places = _locations(name)
    return _installer_of(places[0]) if places else None


@cache
def _installer_of(place: Path) -> importlib.metadata.Distribution | None:
    """Most distributions are named as their package is, which spares reading all their lists."""
    folder, entry = [str(place.parent)], re.compile(rf"^{re.escape(place.name)}[/,]", re.MULTILINE)
    namesakes = importlib.metadata.distributions(name=place.stem, path=folder)
    candidates = chain(namesakes, importlib.metadata.distributions(path=folder))
    return next((own for own in candidates if entry.search(own.read_text("RECORD") or "")), None)


def _edited_since_import(digests: dict[str, dict[Path, str]]) -> bool:
    edited = False
    for name, module in _loaded_modules(digests):
        current = digests[name.partition(".")[0]].get(Path(vars(module).get("__file__") or ""))
        if current is None:
            continue
        if name not in _first_sight or _first_sight[name][0] is not module.__spec__:
            _first_sight[name] = (module.__spec__, current)
        if _first_sight[name][1] != current:
            log.warning("%s was edited after its import, so the old code runs: reload it", name)
            edited = True
    return edited


def _loaded_modules(tops: Iterable[str]) -> Iterator[tuple[str, ModuleType]]:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in tops and isinstance(module, ModuleType):
            yield name, module
