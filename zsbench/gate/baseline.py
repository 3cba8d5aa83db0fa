"""The baseline file: a study, the fingerprints of its data and splits, and its scores."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from zsbench._utils.errors import InputError, PluginError, unknown
from zsbench._utils.files import write_text
from zsbench._utils.formats import read_json
from zsbench._utils.lists import as_list, grouped
from zsbench.core.dataset import CENTRED
from zsbench.core.instances import FEATURES
from zsbench.core.parameters import parameters
from zsbench.data.file import DatasetFile, named_files
from zsbench.gate.identity import Identity
from zsbench.gate.origins import Origin
from zsbench.metrics.base import CountingIgnored
from zsbench.registry.plugin_files import parse_file_spec
from zsbench.registry.resolve import Choice, choose, choose_all
from zsbench.registry.specs import (
    format_value,
    is_first_release,
    join_spec,
    old_method,
    old_protocol,
    parse_spec,
)
from zsbench.reports.results import Results
from zsbench.reports.rows import Row, RowKey
from zsbench.splits.file import SavedSplits
from zsbench.store.outcomes import Benchmark, Setting
from zsbench.study.config import Study
from zsbench.study.plan import Plan

DEFAULT_TOLERANCE = 0.5

Points = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Mark = Literal[
    "floor",
    "transductive",
    "open_vocabulary",
    "ignores_shots",
    "reads_sources",
    "tuned",
    "synthetic",
]

# Timings wobble, and a diff should show only what moved.
_SAME_TIME_FACTOR = 2
_LEAST_SECONDS = 0.1

KINDS = ("dataset", "protocol", "method", "scenario", "metric")

_SETTINGS = {"seed", "dev", "precision"}
_SEARCHED_FROM_NEW_DEFAULTS = re.compile(r"(?<![\w-])biam(?![\w.-])")
_TUNING = {"tune", "tune_budget", "tune_space", "selection"}


class StrictRecord(BaseModel):
    """People edit these files, and a misspelt key must not be passed over."""

    model_config = ConfigDict(extra="forbid")


class Override(StrictRecord):
    """A tolerance for the rows that match all that it gives."""

    dataset: str | None = None
    protocol: str | None = None
    view: str | None = None
    method: str | None = None
    scenario: str | None = None
    metric: str | None = None
    tolerance: Points

    def covers(self, key: RowKey) -> bool:
        wanted = self.model_dump(exclude={"tolerance"}, exclude_none=True)
        return all(
            matches_spec(word, getattr(key, field) or FEATURES) for field, word in wanted.items()
        )


class Fingerprint(Benchmark, StrictRecord):
    """Of a benchmark's very content and label vectors, and of its split in each trial."""

    data: str
    splits: list[str]

    def hashes(self) -> dict[str, str]:
        """By the names of the inputs. That of the features covers the task too."""
        inputs = [FEATURES, f"embeddings/{self.embedding.removesuffix(CENTRED)}"]
        return dict(zip([*inputs, f"views/{self.view}"], self.data.split("-"), strict=False))


class BaselineRow(RowKey, StrictRecord):
    values: list[Annotated[float, Field(allow_inf_nan=False)] | None]
    tolerance: Points | None = None
    """Set by --calibrate."""

    @property
    def points(self) -> float | None:
        """The mean over the trials that have a value, in percent."""
        defined = [value for value in self.values if value is not None]
        return 100 * fmean(defined) if defined else None


class SettingFacts(Setting, StrictRecord):
    """What a leaderboard shows beside a method's scores. `check` judges none of it."""

    name: str
    fit_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    marks: list[Mark] = []

    def took_as_long(self, old: "SettingFacts | None") -> bool:
        if not (old and old.fit_seconds and self.fit_seconds):
            return False
        shorter, longer = sorted([old.fit_seconds, self.fit_seconds])
        return longer <= _SAME_TIME_FACTOR * shorter


class Baseline(StrictRecord):
    format: str = "zsbench-baseline"
    version: int = 2
    tolerance: Points = DEFAULT_TOLERANCE
    both_directions: bool = False
    overrides: list[Override] = []
    threads: PositiveInt | None = None
    """Those that gave the scores. The same number rounds in the same way."""
    device: Literal["cpu", "cuda"] = "cpu"
    plugins: list[Origin] = []
    study: dict[str, Any]
    fingerprints: list[Fingerprint] = []
    settings: list[SettingFacts] = []
    rows: list[BaselineRow] = []
    identities: list[Identity] = []
    """Version 1 has none, and knows its data only bit for bit."""
    tuned_by_old_rule: bool = Field(default=False, exclude=True)
    """Today's tuning would not repeat its choices: it has another rule, or another start."""

    def write(self, path: Path) -> None:
        """JSON with one line for each row, so that a diff shows which scores moved."""
        write_text(path, _lines(self.model_dump(exclude_none=True), depth=0) + "\n")

    def identity_of(self, dataset: str) -> Identity | None:
        return next((own for own in self.identities if own.dataset == dataset), None)

    def tolerance_of(self, row: BaselineRow) -> float:
        """The last override that covers the row; else its own; else the file's."""
        covering = [o.tolerance for o in self.overrides if o.covers(row)]
        return [self.tolerance if row.tolerance is None else row.tolerance, *covering][-1]


def matches_spec(word: str, spec: str) -> bool:
    """Whether a word is a whole spec, or the name of its plugin."""
    return spec == word or spec.startswith(f"{word}:")


def baseline_rows(rows: list[Row]) -> list[BaselineRow]:
    """The rows that have a score. Six digits keep the last bits of arithmetic out of diffs."""
    return [
        BaselineRow(
            **dict(RowKey.of(row)), values=[value and round(value, 6) for value in row.values]
        )
        for row in rows
        if row.mean is not None
    ]


def facts_of(results: Results) -> list[SettingFacts]:
    facts = []
    for trials in grouped((o for o in results.outcomes if o.status == "done"), Setting.of):
        first = trials[0]
        marks = {
            "floor": first.floor,
            "transductive": first.transductive,
            "open_vocabulary": first.open_vocabulary,
            "ignores_shots": first.ignores_shots,
            "reads_sources": first.reads_sources,
            "tuned": first.tuned,
            "synthetic": results.manifest.datasets[first.dataset].synthetic,
        }
        seconds = max(_LEAST_SECONDS, fmean(trial.fit_seconds or 0 for trial in trials))
        own = {"name": first.name, "fit_seconds": float(f"{seconds:.2g}")}
        marked = {"marks": [mark for mark, applies in marks.items() if applies]}
        facts.append(SettingFacts.model_validate(dict(Setting.of(first)) | own | marked))
    return facts


def fingerprints_of(plan: Plan) -> list[Fingerprint]:
    fingerprints = []
    for runs in grouped(plan.runs, lambda run: Benchmark.of(run.setting)):
        benchmark, dataset = Benchmark.of(runs[0].setting), runs[0].dataset
        centred = benchmark.embedding not in dataset.embeddings
        embedding = benchmark.embedding.removesuffix(CENTRED) if centred else benchmark.embedding
        data = f"{dataset.fingerprint[:12]}-{dataset.embeddings[embedding][:12]}"
        if benchmark.view:
            data += f"-{dataset.load().view_digest(benchmark.view)[:12]}"
        splits = {run.draw.trial: run.split_summary.fingerprint[:12] for run in runs}
        fingerprints.append(Fingerprint(**dict(benchmark), data=data, splits=list(splits.values())))
    return fingerprints


def _lines(value: Any, depth: int) -> str:
    if depth < 2 and isinstance(value, dict):
        brackets, items = "{}", [f'"{key}": {_lines(v, depth + 1)}' for key, v in value.items()]
    elif isinstance(value, list) and (depth == 1 or len(json.dumps(value)) > 80) and value:
        brackets, items = "[]", [json.dumps(item, ensure_ascii=False) for item in value]
    else:
        return json.dumps(value, ensure_ascii=False)
    indent = "\n" + "  " * depth
    return brackets[0] + ",".join(f"{indent}  {item}" for item in items) + indent + brackets[1]


def portable_study(study: Study, folder: Path) -> dict[str, Any]:
    """The keys of a study file in `folder`: every default written out, and no absolute path."""
    table: dict[str, Any] = {}
    for kind in KINDS:
        broken: list[str] = []
        choices = choose_all(kind, getattr(study, f"{kind}s"), broken, study.tune)
        if broken:
            raise PluginError(f"no baseline can be saved: {broken[0]}")
        table[f"{kind}s"] = [_entry(choice, folder) for choice in choices]
        if kind == "protocol" and not _sets_its_own_trials(study, choices):
            table["trials"] = study.trials
    if study.tune:
        # Written out, so that checking one metric alone tunes as the whole study did.
        maximised = choose_all("metric", study.tune_metrics or study.metrics)
        table["tune_metrics"] = [_entry(choice, folder) for choice in maximised]
    if study.test_on:
        table["test_on"] = _entry(choose("dataset", study.test_on[0]), folder)
    if study.data_kind:
        table["data_kind"] = study.data_kind
    if study.embeddings:
        table["embeddings"] = study.embeddings
    if study.decide:
        table["decide"] = True
    if study.cross_spaces:
        table["cross_spaces"] = True
    if study.views:
        table["views"] = [view or FEATURES for view in study.views]
    return table | study.model_dump(include=_SETTINGS | (_TUNING if study.tune else set()))


def _sets_its_own_trials(study: Study, protocols: list[Choice[Any]]) -> bool:
    saved = any(isinstance(protocol.plugin, SavedSplits) for protocol in protocols)
    return saved and "trials" not in study.model_fields_set


def _entry(choice: Choice[Any], folder: Path) -> Any:
    entry: dict[str, Any] = {"spec": _spec(choice, folder)}
    if choice.name != choice.spec:
        entry["name"] = choice.name
    if choice.request.space is not None:
        entry["space"] = choice.request.space
    return entry if len(entry) > 1 else entry["spec"]


def _spec(choice: Choice[Any], folder: Path) -> str:
    def relative(path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()

    plugin, request = choice.plugin, choice.request
    if not isinstance(request.value, str | os.PathLike):
        raise InputError(f"a baseline must name {choice.spec} by a spec, and not as an object")
    if isinstance(plugin, DatasetFile):
        named = [name for name, file in named_files().items() if file.resolve() == plugin.path]
        return choice.spec if choice.spec in named else relative(plugin.path)
    if isinstance(plugin, SavedSplits):
        return relative(plugin.path)
    if unpackaged := parse_file_spec(choice.spec):
        file, name, texts = unpackaged
        name = f"{relative(request.folder / file)}:{name}"
    else:
        name, texts = parse_spec(choice.spec)
    plugin = plugin.metric if isinstance(plugin, CountingIgnored) else plugin
    paths = {key: value for key, value in parameters(plugin).items() if isinstance(value, Path)}
    texts |= {key: format_value(relative(paths[key])) for key in texts if key in paths}
    return join_spec(name, texts)


def select(baseline: Baseline, words: Sequence[str]) -> tuple[dict[str, Any], list[BaselineRow]]:
    """The study and the rows that the words choose. Words of one kind add up."""
    study, rows = dict(baseline.study), baseline.rows
    wanted: dict[str, set[str]] = {}
    for word in words:
        found = _exactly(baseline, word)
        found = found or {kind: own for kind in KINDS if (own := _labels(baseline, kind, word))}
        if not found:
            known = (getattr(row, kind) for kind in KINDS for row in baseline.rows)
            raise unknown("part of the baseline", word, dict.fromkeys(known))
        for kind, labels in found.items():
            wanted.setdefault(kind, set()).update(labels)
    for kind, labels in wanted.items():
        entries = _entries(baseline, kind)
        study[f"{kind}s"] = [entry for entry, label in entries if label in labels]
        rows = [row for row in rows if (getattr(row, kind) or FEATURES) in labels]
    if "metric" not in wanted and rows:
        # Such as `harmonic`, which a study without `gzsl` or unseen labels would refuse.
        gone = {row.metric for row in baseline.rows} - {row.metric for row in rows}
        if gone:
            study["metrics"] = [e for e, label in _entries(baseline, "metric") if label not in gone]
    return study, rows


def display_names(baseline: Baseline) -> dict[str, str]:
    """The methods' names, by their specs."""
    return {spec: _field(entry, "name") for entry, spec in _entries(baseline, "method")}


def _exactly(baseline: Baseline, word: str) -> dict[str, set[str]]:
    """`method=eszsl` means that very spec, where plain `eszsl` means its variants too."""
    kind, _, label = word.partition("=")
    known = _entries(baseline, kind) if kind in RowKey.model_fields else []
    return {kind: {label}} if any(label == own for _, own in known) else {}


def _labels(baseline: Baseline, kind: str, word: str) -> set[str]:
    """The rows' labels of one kind that a word means: a spec, a plugin's name or a display name."""
    word = word.removeprefix(f"{kind}=")
    return {
        label
        for entry, label in _entries(baseline, kind)
        if word == _field(entry, "name")
        or any(matches_spec(word, spec) for spec in (label, _field(entry, "spec")))
    }


def _entries(baseline: Baseline, kind: str) -> list[tuple[Any, str]]:
    """The study's entries of a kind, each with the label that its rows have."""
    if kind in ("view", "embedding"):  # Their labels are specs too.
        used = dict.fromkeys(getattr(own, kind) or FEATURES for own in baseline.fingerprints)
        return [(label, label) for label in used]
    entries = as_list(baseline.study.get(f"{kind}s", []))
    if kind == "dataset":  # A file's label is its own name, which its fingerprints keep in order.
        labels = list(dict.fromkeys(record.dataset for record in baseline.fingerprints))
    else:
        labels = [_field(entry, "name" if kind == "protocol" else "spec") for entry in entries]
    return list(zip(entries, labels, strict=False))


def _field(entry: Any, key: str) -> str:
    return str(entry.get(key, entry.get("spec")) if isinstance(entry, dict) else entry)


def read_baseline(path: Path) -> Baseline:
    baseline = read_json(path, Baseline)
    if baseline.version > 1:
        return baseline
    baseline.version, study = 2, baseline.study
    if isinstance(protocols := study.get("protocols"), list):
        study["protocols"] = [
            _respelt(e, old_protocol(_old_spec(e), path.parent)) for e in protocols
        ]
    first = is_first_release(study.pop("defaults_of", "0.1.0"))
    baseline.tuned_by_old_rule = first and bool(study.get("tune"))
    if isinstance(methods := study.get("methods"), list):
        study["methods"] = [_with_old_defaults(baseline, entry, first) for entry in methods]
    if study.get("views"):
        study["cross_spaces"] = True
    return baseline


def _with_old_defaults(baseline: Baseline, entry: Any, first_release: bool) -> Any:
    """Rows go by their method's spec, so they follow it."""
    old, space = _old_spec(entry), entry.get("space") if isinstance(entry, dict) else None
    new = old_method(old, first_release, space or ())
    if baseline.study.get("tune") and space != {} and _SEARCHED_FROM_NEW_DEFAULTS.search(old):
        baseline.tuned_by_old_rule = True

    def follow(records: list[Any]) -> list[Any]:
        return [r.model_copy(update={"method": new}) if r.method == old else r for r in records]

    baseline.rows, baseline.settings = follow(baseline.rows), follow(baseline.settings)
    if ":" in old:  # A plugin's bare name matches the longer spec too.
        baseline.overrides = follow(baseline.overrides)
    return _respelt(entry, new)


def _old_spec(entry: Any) -> str:
    return str(entry.get("spec") if isinstance(entry, dict) else entry)


def _respelt(entry: Any, spec: str) -> Any:
    """A study's entry under another spec. It keeps its name in tables and on boards."""
    if spec == _old_spec(entry):
        return entry
    table = entry if isinstance(entry, dict) else {}
    return table | {"spec": spec, "name": table.get("name") or _old_spec(entry)}
