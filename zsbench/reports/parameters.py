"""The parameters in which a study's methods or protocols differ, for ablations and sweeps."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from zsbench._utils.errors import InputError, PluginError
from zsbench._utils.escaping import escape_latex
from zsbench._utils.lists import grouped
from zsbench.core.parameters import defaults
from zsbench.core.split import Protocol
from zsbench.registry import discovery
from zsbench.registry.plugin_files import parse_file_spec
from zsbench.registry.specs import format_value, join_spec, parse_spec
from zsbench.reports.tables import named
from zsbench.store.manifest import Manifest, StudyRecord
from zsbench.store.outcomes import Outcome, by_method
from zsbench.store.runs import Store

# Another value of one of these is another method, and no variant of the same.
_IDENTITIES = ("file", "method", "methods")


class Variant(NamedTuple):
    """A plugin under some values of the parameters that vary. It has none if it ran only once."""

    family: str
    """Its spec without those parameters."""
    name: str
    """Its display name without them."""
    values: dict[str, str]


class _Spec(NamedTuple):
    key: str
    name: str
    plugin: str
    given: dict[str, str]


def method_variants(
    outcomes: list[Outcome], study: StudyRecord, store: Store
) -> dict[str, Variant]:
    """By spec. A parameter that a spec does not give has the value that its run recorded."""
    methods = {trials[0].method: trials for trials in by_method(outcomes)}

    def usual(spec: _Spec) -> Mapping[str, str]:
        done = next((own for own in methods[spec.key] if own.status == "done"), None)
        info = store.find(done.key) if done else None
        return info.parameters | dict.fromkeys(info.tuned or (), "tuned") if info else {}

    specs = (_parsed(spec, trials[0].name, spec) for spec, trials in methods.items())
    return _variants(specs, usual, study.latex_names)


def protocol_variants(outcomes: list[Outcome], study: StudyRecord) -> dict[str, Variant]:
    """By name. A parameter that a spec does not give has its default, so `ifs` has 0 shots."""

    def usual(spec: _Spec) -> Mapping[str, str]:
        with suppress(InputError, PluginError):
            cls = discovery.find("protocol", spec.plugin).load(Protocol)
            return {key: format_value(value) for key, value in defaults(cls).items()}
        return {}

    names = dict.fromkeys(outcome.protocol for outcome in outcomes)
    specs = (_parsed(name, name, study.protocol_specs.get(name, name)) for name in names)
    return _variants(specs, usual, study.latex_names)


def display_names(study: Manifest, store: Store) -> list[str]:
    """All the names in the tables of scores, which may each be given LaTeX."""
    variants = method_variants(study.outcomes, study, store).values()
    names = [
        *(name for own in study.outcomes for name in (own.name, own.dataset, own.protocol)),
        *(name for own in variants for name in (own.name, *own.values)),
        *(measure.heading for measure in study.measures),
        *(row.name for row in study.quoted),
    ]
    return list(dict.fromkeys(names))


def method_meant(outcomes: list[Outcome], word: str) -> str | None:
    """A method is meant by its spec, its display name, or the name of a plugin with one spec."""
    exact = {o.method for o in outcomes if word in (o.method, o.name)}
    matches = exact or {o.method for o in outcomes if o.method.startswith(f"{word}:")}
    if len(matches) > 1:
        raise InputError(f"{word} could mean {' or '.join(sorted(matches))}")
    return next(iter(matches), None)


def _parsed(key: str, name: str, spec: str) -> _Spec:
    with suppress(InputError):  # The name of a Python object may be no spec.
        if in_file := parse_file_spec(spec):
            return _Spec(key, name, f"{in_file[0]}:{in_file[1]}", in_file[2])
        return _Spec(key, name, *parse_spec(spec))
    return _Spec(key, name, spec, {})


def _variants(
    specs: Iterable[_Spec], usual: Callable[[_Spec], Mapping[str, str]], latex: Mapping[str, str]
) -> dict[str, Variant]:
    found = {}
    for family in grouped(specs, lambda spec: (spec.plugin, *map(spec.given.get, _IDENTITIES))):
        keys = dict.fromkeys(key for spec in family for key in spec.given)
        values = [
            {**(usual(spec) if keys.keys() - spec.given.keys() else {}), **spec.given}
            for spec in family
        ]
        varied = [key for key in keys if len({own.get(key) for own in values}) > 1]
        shared = {key: text for key, text in family[0].given.items() if key not in varied}
        stem = join_spec(family[0].plugin, shared)
        for spec, own in zip(family, values, strict=True):
            name = _short_name(spec, stem, varied, latex) if varied else named(spec.name, latex)
            found[spec.key] = Variant(stem, name, {key: own.get(key, "default") for key in varied})
    return found


def _short_name(spec: _Spec, stem: str, varied: list[str], latex_names: Mapping[str, str]) -> str:
    """Without what a sweep adds to a display name, as in `ConSE (top=3)`."""

    def shortened(text: str, keys: Iterable[str]) -> str:
        return re.sub(rf" \((?:{'|'.join(map(re.escape, keys))})=.*\)$", "", text)

    is_spec = spec.name == join_spec(spec.plugin, spec.given)
    name = stem if is_spec else shortened(spec.name, varied)
    if name in latex_names or spec.name not in latex_names:
        return named(name, latex_names)
    return named(name, {name: shortened(latex_names[spec.name], map(escape_latex, varied))})
