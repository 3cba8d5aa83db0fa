"""A study is the choices that make one set of tables, from a TOML file, flags or arguments."""

import dataclasses
import logging
import math
import os
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PositiveInt,
    ValidationError,
    ValidationInfo,
)

from zsbench._utils.errors import InputError, first_problem, unknown
from zsbench._utils.escaping import escape_latex
from zsbench._utils.formats import parse_toml
from zsbench._utils.lists import as_list
from zsbench.core.parameters import defaults, fresh
from zsbench.core.task import Precision
from zsbench.registry.plugin_files import parse_file_spec
from zsbench.registry.resolve import Choice, Request, choose_all
from zsbench.registry.specs import (
    format_value,
    is_first_release,
    old_method,
    parse_spec,
    parse_value,
)
from zsbench.store.manifest import (
    DatasetRecord,
    Layout,
    LeakRecord,
    QuotedRow,
    StudyRecord,
    TuningRecord,
)
from zsbench.study.tuning.selection import Selection
from zsbench.study.tuning.spaces import SpaceName

MOST_TRIALS = 10_000
MOST_CANDIDATES = 10_000
MOST_VARIANTS = 1_000
MOST_RUNS = 1_000_000
MOST_RESEEDS = 1_000
MOST_JOBS = 1_024

_USUAL_METRICS = ("l-map", "i-map", "precision", "recall", "f1")

Sweep = Mapping[str, Sequence[Any]]

log = logging.getLogger(__name__)


def require_at_most(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"{what}: {count:,} is past the limit of {limit:,}")


def parse_sweeps(texts: Sequence[str]) -> dict[str, Any]:
    """From options such as `gamma=0,1,10`."""
    sweep = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        if not (key and listed):
            raise InputError(f"write --sweep as PARAMETER=VALUE,VALUE, not {text!r}")
        if key in sweep:
            raise InputError(f"--sweep gives {key} twice")
        sweep[key] = parse_value(f"[{listed}]")
    return sweep


def swept(requests: Mapping[str, Sequence[Request]], sweep: Any) -> dict[str, list[Request]]:
    """For each kind of plugin that it touches, each one under the values of its parameters.

    A parameter belongs to the first kind that has it.
    """
    if not isinstance(sweep, Mapping) or not all(
        isinstance(v, list | tuple) and v for v in sweep.values()
    ):
        raise InputError(f"a sweep has a list of values for each parameter, not {sweep!r}")
    found, left, specs = {}, dict(sweep), []
    for kind, asked in requests.items():
        choices = choose_all(kind.removesuffix("s"), asked) if left else []
        known = {key for choice in choices for key in defaults(type(choice.plugin))}
        if own := {key: left.pop(key) for key in list(left) if key in known}:
            found[kind] = [request for choice in choices for request in _variants(choice, own)]
        specs += [choice.spec for choice in choices]
    if left:
        raise InputError(f"cannot sweep {min(left)}, which is no parameter of {', '.join(specs)}")
    return found


def _variants(choice: Choice[Any], sweep: Sweep) -> list[Request]:
    own, request = [key for key in sweep if key in defaults(type(choice.plugin))], choice.request
    if fixed := choice.given.intersection(own):
        raise InputError(f"{choice.spec} fixes {min(fixed)}, which the sweep lists")
    if not own:
        return [request]
    count = math.prod(len(sweep[key]) for key in own)
    require_at_most(f"the variants of {choice.spec} in the sweep", count, MOST_VARIANTS)
    variants = []
    for values in product(*(sweep[key] for key in own)):
        changes = dict(zip(own, values, strict=True))
        listed = ",".join(f"{key}={format_value(value)}" for key, value in changes.items())
        if isinstance(spec := request.value, str):
            has_parameters = (parse_file_spec(spec) or parse_spec(spec))[-1]
            value = f"{spec.strip().rstrip(':,')}{',' if has_parameters else ':'}{listed}"
        else:
            value = fresh(choice.plugin, **changes)
        name = request.name and f"{request.name} ({listed})"
        latex = request.latex and f"{request.latex} ({escape_latex(listed)})"
        variants.append(dataclasses.replace(request, value=value, name=name, latex=latex))
    return variants


def _as_requests(chosen: Any, info: ValidationInfo) -> list[Request]:
    folder = (info.context or {}).get("folders", {}).get(info.field_name, Path())
    kind = info.field_name or ""
    own_keys = {"methods": ["space", "sweep"], "protocols": ["sweep"]}
    optional = ["name", "latex", *own_keys.get(kind, [])]
    requests = []
    for entry in as_list(chosen):
        table = entry if isinstance(entry, Mapping) else {"spec": entry}
        if "spec" not in table or not set(table) <= {"spec", *optional}:
            raise ValueError(
                f"an entry has `spec` and optionally {' or '.join(optional)}, "
                f"not {', '.join(table)}"
            )
        if not isinstance(table.get("space", {}), Mapping):
            raise ValueError("`space` must be a table of parameters")
        name, latex = (str(table.get(key, "")) or None for key in ("name", "latex"))
        request = Request(table["spec"], name, folder, table.get("space"), latex)
        requests += swept({kind: [request]}, table.get("sweep", {})).get(kind, [request])
    return requests


Requests = Annotated[list[InstanceOf[Request]], BeforeValidator(_as_requests), Field(min_length=1)]


class Published(BaseModel):
    """A quoted row. Its values are in percent, by scenario and then by metric."""

    model_config = ConfigDict(extra="forbid")

    name: str
    latex: str | None = None
    source: Annotated[str, Field(min_length=1)]
    values: dict[str, dict[str, Annotated[float, Field(ge=0, le=100)]]]


class Study(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    title: str = ""
    description: str = ""
    missing_data: str = ""
    """How to get the study's datasets, shown if one is absent."""
    data_kind: str = ""
    """Such as "pictures" or "text", for the filter of a leaderboard."""
    datasets: Requests = [Request("audioset-mini")]
    test_on: Requests = []
    """One dataset, on which the methods are tested after training on each of `datasets`."""
    protocols: Requests = [Request("ifs"), Request("lfs")]
    methods: Requests = []
    scenarios: Requests = [Request("gzsl"), Request("known"), Request("unseen")]
    metrics: Requests = [Request(name) for name in _USUAL_METRICS]
    embeddings: Annotated[list[str], BeforeValidator(as_list)] = []
    views: Annotated[list[str | None], BeforeValidator(as_list)] = []
    cross_spaces: bool = False
    """Every view takes every embedding, even that of another backbone."""
    trials: PositiveInt = 3
    until: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    max_trials: PositiveInt = 100
    seed: int = 0
    dev: bool = False
    precision: Precision = "float32"
    decide: bool = False
    tune: bool = False
    tune_budget: PositiveInt = 20
    tune_space: SpaceName = "own"
    tune_metrics: Requests = []
    selection: Selection = "auto"
    keep_scores: bool = True
    layout: Layout = "blocks"
    published: list[Published] = []

    def record(
        self,
        datasets: Mapping[str, DatasetRecord],
        quoted: list[QuotedRow],
        leaks: list[LeakRecord],
        latex_names: dict[str, str],
    ) -> StudyRecord:
        tuning = TuningRecord(budget=self.tune_budget, selection=self.selection)
        shared = self.model_dump(include={"title", "seed", "dev", "precision", "decide", "layout"})
        chosen = {"methods": self.methods, "protocols": self.protocols}
        folders = {kind: own[0].folder for kind, own in chosen.items() if own}
        return StudyRecord(
            protocol_specs={
                r.name: r.value for r in self.protocols if r.name and isinstance(r.value, str)
            },
            folders={kind: str(own) for kind, own in folders.items() if own != Path()},
            **shared,
            tuning=tuning if self.tune else None,
            datasets=datasets,
            quoted=quoted,
            leaks=leaks,
            latex_names=latex_names | {own.name: own.latex for own in self.published if own.latex},
        )


def read_study(study: str | os.PathLike[str] | None, choices: Mapping[str, Any]) -> Study:
    """A study file's choices, each replaced by the one in `choices` if that is given."""
    path = None if study is None else find_study(os.fspath(study))
    try:
        table = parse_toml(path.read_text(encoding="utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    return study_from(table, path, choices)


def study_from(table: Mapping[str, Any], path: Path | None, choices: Mapping[str, Any]) -> Study:
    """The study of a table that was read from `path`, where its relative paths start."""
    where = f"{path}: " if path else ""
    table = dict(table)
    chosen = {key: value for key, value in choices.items() if value is not None}
    try:
        release = table.pop("defaults_of", None)
        first_release = release is not None and is_first_release(release)
        in_file = _by_field(table)
    except InputError as error:
        raise InputError(f"{where}{error}") from None
    sweep = chosen.pop("sweep", None)
    given = _by_field(chosen)
    if path:  # A file does not say which release it was written for, so its meaning must not move.
        in_file.setdefault("datasets", ["kitchen"])
    if given.keys() & {"protocols", "test_on"}:  # The file quotes figures for its own protocol.
        in_file.pop("published", None)
    if "test_on" in in_file | given:
        in_file.setdefault("protocols", ["ifs"])
    if (in_file | given).get("decide"):
        in_file.setdefault("metrics", [*_USUAL_METRICS, "of1", "cf1", "ece"])
    idle = [
        key for key in ("tune_budget", "tune_space", "tune_metrics", "selection") if key in given
    ]
    if idle and "tune" not in in_file | given:
        flag = idle[0].replace("_", "-").removesuffix("s")
        raise InputError(f"--{flag} does nothing without --tune")
    if "max_trials" in given and "until" not in in_file | given:
        raise InputError("--max-trials does nothing without --until")
    folders = {key: path.parent for key in in_file if path and key not in given}
    try:
        study = Study.model_validate(in_file | given, context={"folders": folders})
    except ValidationError as error:
        from_file = error.errors()[0]["loc"][0] not in given
        raise InputError(f"{where if from_file else ''}{first_problem(error)}") from None
    if len(study.test_on) > 1:
        raise InputError("--test-on takes one dataset: run the study again for another")
    require_at_most("trials", study.trials, MOST_TRIALS)
    require_at_most("max_trials", study.max_trials, MOST_TRIALS)
    require_at_most("tune_budget", study.tune_budget, MOST_CANDIDATES)
    if sweep and study.methods:
        changes = swept({"methods": study.methods, "protocols": study.protocols}, sweep)
        if "protocols" in changes:
            changes["published"] = []
        study = study.model_copy(update=changes)
    return _with_old_defaults(study, first_release) if release else study


def _with_old_defaults(study: Study, first_release: bool) -> Study:
    """For a file with `defaults_of`."""
    if study.tune and first_release:
        log.warning("defaults_of gives TAEP its old defaults, but tuning follows today's rule")
    methods = []
    for asked in study.methods:
        everything = choose_all("method", [asked]) if asked.value == "all" else []
        for request in [choice.request for choice in everything] or [asked]:
            spec = request.value
            old = (
                old_method(spec, first_release, request.space or ())
                if isinstance(spec, str)
                else spec
            )
            if old is not spec:
                methods.append(dataclasses.replace(request, value=old, name=request.name or spec))
            else:
                methods.append(request)
    return study.model_copy(update={"methods": methods})


def built_in_studies() -> dict[str, Path]:
    """The files of protocols/, which a wheel carries inside the package."""
    package = Path(__file__).parents[1]
    folder = package / "studies" if (package / "studies").is_dir() else package.parent / "protocols"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find_study(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    studies = built_in_studies()
    if name not in studies:
        raise unknown("study or study file", name, studies)
    return studies[name]


def is_study_key(key: str) -> bool:
    return key == "sweep" or not Study.model_fields.keys().isdisjoint([key, f"{key}s"])


def _by_field(choices: Mapping[str, Any]) -> dict[str, Any]:
    """Keys as the model has them: `method`, as in the flag, is `methods`."""
    fields: dict[str, Any] = {}
    for key, value in choices.items():
        word = key.replace("-", "_")
        name = f"{word}s" if f"{word}s" in Study.model_fields else word
        if name not in Study.model_fields:
            raise unknown("choice", key, Study.model_fields)
        if name in fields:
            raise InputError(f"{name} is given twice, once as {key}")
        fields[name] = value
    return fields
