"""Gathers baseline files into one board, and refuses a file that measured another task."""

import logging
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from zsbench._utils.errors import InputError, PluginError, some
from zsbench._utils.lists import grouped
from zsbench.data.suite import cards
from zsbench.gate.baseline import (
    Baseline,
    SettingFacts,
    display_names,
    matches_spec,
    read_baseline,
)
from zsbench.gate.commands import argument, check_command, needs
from zsbench.gate.submissions import board_files, is_built_in, obstacles
from zsbench.gate.tasks import Place, Tasks
from zsbench.registry.resolve import choose
from zsbench.reports.leaderboard import Leaderboard
from zsbench.reports.ranks import OTHER_SYSTEM, Entry
from zsbench.store.outcomes import Benchmark, MeasureRecord, Setting

log = logging.getLogger(__name__)

_PROJECT = Path(__file__).resolve().parents[2]


class _Row(NamedTuple):
    path: Path
    entry: Entry


def read_board(given: Sequence[Path], title: str, page: Path | None = None) -> Leaderboard:
    """Of files, and of the names of boards that come with zsbench, beside which files are new."""
    packaged = {path: files for path in given if (files := board_files(path)) is not None}
    own_files = [path for path in given if path not in packaged]
    rows: dict[tuple[Benchmark, str], _Row] = {}
    tasks, newcomers, notes = Tasks(), [], []
    for path in [*(file for files in packaged.values() for file in files), *own_files]:
        baseline = read_baseline(path)
        if not baseline.rows:
            raise InputError(f"{path} holds no scores")
        places = tasks.join(path, baseline)
        own = list(_entries_of(path, baseline, places))
        earlier = [row.entry for row in rows.values()]
        if packaged and not is_built_in(path):
            _require_known_settings(path, own, earlier)
        _require_a_rival(path, own, earlier)
        for entry in own:
            first = rows.setdefault((entry.benchmark, entry.name), _Row(path, entry))
            _require_a_copy(path, entry, *first, tolerance=baseline.tolerance)
        if packaged and path in own_files:
            newcomers += [entry.name for entry in own]
            notes += _advice(path, baseline, str(next(iter(packaged))), places)
    if not any(row.entry.scores(m) for row in rows.values() for m in row.entry.values):
        raise InputError("these files have no score under a metric that is installed")
    entries = [row.entry for row in rows.values()]
    data_kinds = {entry.benchmark.dataset: tasks.data_kind(entry) for entry in entries}
    study = next(map(str, packaged), None)
    return Leaderboard(
        title,
        entries,
        data_kinds,
        newcomers=list(dict.fromkeys(newcomers)),
        notes=notes,
        descriptions={name: card["description"] for name, card in cards().items() if study},
        study=study,
        joining=_joining(study, own_files),
        project=_way_to_project(page) if page else None,
    )


def _joining(study: str | None, files: Sequence[Path]) -> str:
    board = [study] if study else list(map(argument, files))
    ranking = shlex.join(["zsbench", "leaderboard", *board, "mine.json", "--html", "board.html"])
    running = f"zsbench run {study} -m SPEC --device cpu --save-baseline mine.json"
    return f"{running}\n{ranking}" if study else ranking


def _way_to_project(page: Path) -> str | None:
    """None where zsbench was installed without its manual."""
    if (_PROJECT / "docs/leaderboard.md").is_file():
        with suppress(ValueError):  # On Windows, no path leads to another drive.
            return Path(os.path.relpath(_PROJECT, page.absolute().parent)).as_posix()
    return None


def _advice(
    path: Path, baseline: Baseline, board: str, places: Mapping[Benchmark, Place]
) -> list[str]:
    """What a newcomer must still do to hand a file in."""
    found = list(obstacles(baseline, board))
    if any(place.other_features for place in places.values()):
        found.append("CI has only the features that come with zsbench")
    for origin in baseline.plugins:
        if origin.git and origin.git.startswith("file:"):
            found.append(
                f"the repository of {origin.distribution} is on this machine alone. Push it to a "
                "public one, install it from there, and run the study again"
            )
    ready = f"To hand it in, add {path} to zsbench/boards/{board}/ in a pull request."
    return [f"{path} cannot be handed in yet: {obstacle}." for obstacle in found] or [ready]


def _entries_of(
    path: Path, baseline: Baseline, places: Mapping[Benchmark, Place]
) -> Iterator[Entry]:
    known = {Setting.of(facts): facts for facts in baseline.settings}
    for rows in grouped(baseline.rows, Setting.of):
        setting = Setting.of(rows[0])
        place = places.get(Benchmark.of(setting))
        if place is None or any(len(row.values) != len(place.splits) for row in rows):
            raise InputError(
                f"{path} cannot join the board: the scores of {setting.method} on "
                f"{setting.dataset} do not match the splits in its `fingerprints`"
            )
        facts = known.get(setting) or _installed_facts(path, setting, display_names(baseline))
        marks: set[str] = set(facts.marks)
        if baseline.study.get("dev"):
            marks.add("dev")
        if place.other_features or "reads_sources" in marks:
            marks.add(OTHER_SYSTEM)
        unusual = ", ".join(
            place.unusual + (["from the sources"] if "reads_sources" in marks else [])
        )
        measures = [_measure(row.scenario, row.metric) for row in rows]
        if any(measures):
            yield Entry(
                benchmark=place.benchmark,
                name=f"{facts.name} ({unusual})" if unusual else facts.name,
                spec=setting.method,
                marks=frozenset(marks),
                one_split=len(set(place.splits)) == 1,
                fit_seconds=facts.fit_seconds,
                command=check_command(path, baseline, setting),
                needs=tuple(needs(path, baseline, facts, len(place.splits))),
                values={m: row.values for m, row in zip(measures, rows, strict=True) if m},
            )


def _is_a_file(spec: str) -> bool:
    """Making a page must not run the code that a stranger's file names."""
    return ".py:" in spec


@cache
def _measure(scenario: str, spec: str) -> MeasureRecord | None:
    if not _is_a_file(spec):
        with suppress(InputError, PluginError):
            metric = choose("metric", spec).plugin
            return MeasureRecord(
                key=f"{scenario} {spec}",
                scenario=scenario,
                metric=spec,
                heading=metric.heading or spec,
                higher_is_better=metric.higher_is_better,
            )
    log.warning("the metric %s is not installed, so its %s scores are left out", spec, scenario)
    return None


def _installed_facts(path: Path, setting: Setting, names: Mapping[str, str]) -> SettingFacts:
    """For a baseline of the first release, which recorded none."""
    method = None
    if not _is_a_file(setting.method):
        with suppress(InputError, PluginError):
            method = choose("method", setting.method).plugin
    if method is None:
        log.warning(
            "%s does not say what kind of method %s is, so it counts as strictly zero-shot; "
            "`zsbench check --update` records its kind",
            *(path, setting.method),
        )
    marks = [m for m in ("floor", "transductive", "open_vocabulary") if getattr(method, m, False)]
    if matches_spec("kitchen", setting.dataset):
        marks.append("synthetic")
    own = {"name": names.get(setting.method, setting.method), "marks": marks}
    return SettingFacts.model_validate(dict(setting) | own)


def _require_known_settings(path: Path, own: list[Entry], earlier: list[Entry]) -> None:
    """A setting that only one file has would leave all other methods without a mean rank."""
    known = {entry.benchmark for entry in earlier}
    if stray := next((entry.benchmark for entry in own if entry.benchmark not in known), None):
        raise InputError(
            f"{path} cannot join the board, which has no task with the ids, labels, targets and "
            f"splits of {stray.dataset} under {stray.protocol}. Run the board's own study"
        )


def _require_a_rival(path: Path, own: list[Entry], earlier: list[Entry]) -> None:
    """Methods that are new to a dataset must meet the board's, and not only each other."""
    for joining in grouped(own, lambda entry: entry.benchmark.dataset):
        dataset = joining[0].benchmark.dataset
        there = [entry for entry in earlier if entry.benchmark.dataset == dataset]
        shares_splits = {own.benchmark for own in there} & {own.benchmark for own in joining}
        shares_a_method = {own.name for own in there} & {own.name for own in joining}
        if there and not shares_splits and not shares_a_method:
            protocols = some(dict.fromkeys(entry.benchmark.protocol for entry in there))
            raise InputError(
                f"{path} cannot join the board: it splits {dataset} by "
                f"{joining[0].benchmark.protocol}, and the board by {protocols}"
            )


def _require_a_copy(
    path: Path, entry: Entry, first: Path, earlier: Entry, tolerance: float
) -> None:
    """A method may be in several files, as a floor often is, if they agree on it."""
    shared = [m for m in entry.values if entry.scores(m) and earlier.scores(m)]
    gaps = (100 * abs(fmean(entry.scores(m)) - fmean(earlier.scores(m))) for m in shared)
    if entry.spec != earlier.spec or any(gap > tolerance for gap in gaps):
        raise InputError(
            f"{path} cannot join the board: {first} has another method or other scores under the "
            f"name {entry.name} on {entry.benchmark.dataset}. Give yours a `name` in its study"
        )
