"""A study as a baseline holds it: whole, and with no path that belongs to one machine."""

import os
from pathlib import Path
from typing import Any

from zsbench.core.errors import InputError, PluginError
from zsbench.data.file import DatasetFile, named_files
from zsbench.registry.choices import Choice, choose_all
from zsbench.registry.file_specs import parse_file_spec
from zsbench.registry.parameters import parameters
from zsbench.registry.specs import format_value, parse_spec
from zsbench.splits.file import SavedSplits
from zsbench.study.definition import Study

KINDS = ("dataset", "protocol", "method", "scenario", "metric")

_SETTINGS = {"seed", "dev", "precision"}
_TUNING = {"tune", "tune_budget", "tune_space", "selection"}


def portable_study(study: Study, folder: Path) -> dict[str, Any]:
    """The keys of a study file in `folder`, with `all` and every default written out."""
    table: dict[str, Any] = {}
    for kind in KINDS:
        broken: list[str] = []
        choices = choose_all(kind, getattr(study, f"{kind}s"), broken, study.tune)
        if broken:
            raise PluginError(f"no baseline can be saved: {broken[0]}")
        table[f"{kind}s"] = [_entry(choice, folder) for choice in choices]
        if kind == "protocol" and not _sets_its_own_trials(study, choices):
            table["trials"] = study.trials
    if study.embeddings:
        table["embeddings"] = study.embeddings
    return table | study.model_dump(include=_SETTINGS | (_TUNING if study.tune else set()))


def _sets_its_own_trials(study: Study, protocols: list[Choice[Any]]) -> bool:
    saved = any(isinstance(protocol.plugin, SavedSplits) for protocol in protocols)
    return saved and "trials" not in study.model_fields_set


def _entry(choice: Choice[Any], folder: Path) -> Any:
    entry: dict[str, Any] = {"spec": _spec(choice, folder)}
    if choice.name != choice.spec:
        entry["name"] = choice.name
    if choice.item.space is not None:
        entry["space"] = choice.item.space
    return entry if len(entry) > 1 else entry["spec"]


def _spec(choice: Choice[Any], folder: Path) -> str:
    def relative(path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()

    plugin, item = choice.plugin, choice.item
    if not isinstance(item.value, str | os.PathLike):
        raise InputError(f"a baseline must name {choice.spec} by a spec, and not as an object")
    if isinstance(plugin, DatasetFile):
        named = [name for name, file in named_files().items() if file.resolve() == plugin.path]
        return choice.spec if choice.spec in named else relative(plugin.path)
    if isinstance(plugin, SavedSplits):
        return relative(plugin.path)
    if unpackaged := parse_file_spec(choice.spec):
        file, name, texts = unpackaged
        name = f"{relative(item.folder / file)}:{name}"
    else:
        name, texts = parse_spec(choice.spec)
    paths = {key: value for key, value in parameters(plugin).items() if isinstance(value, Path)}
    texts |= {key: format_value(relative(paths[key])) for key in texts if key in paths}
    listed = ",".join(f"{key}={text}" for key, text in texts.items())
    return f"{name}:{listed}" if listed else name
