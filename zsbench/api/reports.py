"""Compares and reports finished runs, checks baselines, and ranks them on a leaderboard.

Each function imports what only it needs, since pandas, scipy and matplotlib are slow to import.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from zsbench._utils.errors import InputError, unknown
from zsbench._utils.files import AnyPath, expanded, files_under, reserve_output, write_text
from zsbench._utils.lists import as_list
from zsbench._utils.overwriting import guarding_inputs
from zsbench.api.studies import AnyMetric, AnyScenario, load_results
from zsbench.reports.figures import FIGURES
from zsbench.reports.marking import Marking
from zsbench.reports.parameters import display_names, method_meant
from zsbench.reports.render import Record, Tabular
from zsbench.reports.results import Results
from zsbench.reports.tables import Table, cells
from zsbench.store.manifest import Usage, megabytes
from zsbench.store.outcomes import MeasureRecord, Outcome
from zsbench.store.runs import Store
from zsbench.study.measures import remeasure
from zsbench.study.progress import choose_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from zsbench.gate.output import Check
    from zsbench.reports.figures.study import StudyPlots
    from zsbench.reports.frames import Frame
    from zsbench.reports.leaderboard import Leaderboard

Scenarios = AnyScenario | Sequence[AnyScenario]
Metrics = AnyMetric | Sequence[AnyMetric]


def compare(
    results: Results | AnyPath = "results/runs",
    *,
    against: str | None = None,
    alpha: float = 0.05,
    margin: float | None = None,
    scenario: Scenarios = (),
    metric: Metrics = (),
    manifest: str | None = None,
) -> "Frame":
    """Test the differences between methods on their shared splits, as `zsbench compare` does.

    `results` are those of `run`, or a store's folder, in which `manifest` may name an earlier
    command. The frame has a row for each pair, scenario and metric, which by default are unseen
    L-MAP and I-MAP. A pair is two methods, or one method on two views or embeddings. `against`
    keeps only the pairs of one method, view or embedding, `alpha` is the level of the tests, and
    two that differ by less than `margin` points are called equivalent.
    """
    from zsbench.reports.compare import Comparison, headline_measures
    from zsbench.reports.frames import Frame

    found = _results(results, manifest, scenario, metric)
    stored = found.manifest.measures
    measures = headline_measures(found.outcomes, stored, bool(scenario), bool(metric))
    return Frame.of(Comparison(found, measures, against, alpha, margin))


@dataclass(frozen=True, repr=False)
class Report(Tabular):
    """It shows the tables that were asked for. `html` is the page, with the `figures` in it."""

    results: Results
    shown: Tabular
    label: str | None
    pictures: list[Path]
    _make_plots: Callable[[], "StudyPlots"]

    def tables(self) -> Sequence[Table]:
        return [replace(table, label=self.label or "") for table in self.shown.tables()]

    def records(self) -> Sequence[Record]:
        return self.shown.records()

    @cached_property
    def html(self) -> str:
        from zsbench.reports.html.report import Page

        return Page(self._plots, self.pictures).html()

    @cached_property
    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures, by the names of their files."""
        return dict(self._plots.figures())

    @cached_property
    def _plots(self) -> "StudyPlots":
        return self._make_plots()


def report(
    results: Results | AnyPath = "results/runs",
    *,
    layout: Literal["blocks", "paper"] | None = None,
    against: str | None = None,
    interval: Literal["here", "general"] = "here",
    label: str | None = None,
    latex_name: Mapping[str, str] | Sequence[tuple[str, str]] = (),
    html: AnyPath | None = None,
    pictures: AnyPath | Sequence[AnyPath] = (),
    plots: AnyPath | None = None,
    plot_format: Literal["pdf", "svg", "png"] = "pdf",
    figure: str | Sequence[str] = (),
    trade_off: bool = False,
    per_label: bool = False,
    k: int | None = None,
    scenario: Scenarios = (),
    metric: Metrics = (),
    manifest: str | None = None,
) -> Report:
    """Make the tables, the figures and the page of a finished study, as `zsbench report` does.

    `results` are those of `run`, or a store's folder, in which `manifest` may name an earlier
    command. The tables are the study's, under another `scenario` or `metric` if you give one; or
    the seen-unseen `trade_off` among each instance's `k` best labels; or the average precision
    `per_label`.

    The `layout` "paper" has datasets side by side, and a column for each parameter that varies.
    Scores that differ significantly from those of the method `against` get a mark. Marks and bold
    follow the `interval` over the trials, or the general one. For LaTeX, `label` is the table's
    label, and `latex_name` maps display names to LaTeX that is written as it is.

    The page is written to `html`, with thumbnails from the folders or archives in `pictures`. Each
    figure is saved in the folder `plots`, and `figure` keeps only some kinds, such as "sweep".
    """
    from zsbench.reports.per_label import PerLabel
    from zsbench.reports.trade_off import TradeOff

    places, kinds = _paths(pictures), as_list(figure)
    if per_label and trade_off:
        raise InputError("ask for the per-label table or for the trade-off, not both")
    if per_label and (scenario or metric or layout or against):
        raise InputError(
            "the per-label table has the AP of all labels: give no scenario or metric, and no "
            "layout or method to test against"
        )
    if trade_off and layout:
        raise InputError("the trade-off has a layout of its own")
    if interval == "general" and (per_label or trade_off):
        raise InputError("the per-label and trade-off tables have no general interval")
    if places and not html:
        raise InputError("the pictures are only for the page: give `html` too")
    if missing := [place for place in places if not place.exists()]:
        raise InputError(f"there are no pictures at {missing[0]}")
    if label is not None and not re.fullmatch(r"[\w:.+/-]+", label, re.ASCII):
        raise InputError(f"a LaTeX label has only letters, digits and _:.+/-, unlike {label!r}")
    _require_among("plot format", [plot_format], ["pdf", "svg", "png"])
    _require_among("layout", [layout or "blocks"], ["blocks", "paper"])
    _require_among("interval", [interval], ["here", "general"])
    _require_among("figure", kinds, FIGURES)
    if k is not None:
        _require_count("k", k)
    with guarding_inputs(places, [], files_under):
        if html:
            reserve_output(expanded(html))
        found = _results(results, manifest, scenario, metric)
        found = _presented(found, layout, against, interval == "general", dict(latex_name))
        shown: Tabular = found
        if trade_off:
            shown = TradeOff(found, k)
        elif per_label:
            shown = PerLabel(found)
        make_plots = partial(_plots, found, kinds, k, bool(scenario), bool(metric))
        made = Report(found, shown, label, places, make_plots)
        if html:
            write_text(expanded(html), made.html)
        if plots:
            made._plots.save(expanded(plots), plot_format)
    return made


def _presented(
    found: Results, layout: str | None, against: str | None, general: bool, latex: dict[str, str]
) -> Results:
    from zsbench.reports.compare import Resampler, paired

    study = found.manifest
    if latex:
        _require_among("name", latex, display_names(study, found.store))
    resampler = Resampler(found.store, study, study.measures)

    def in_general(one: list[Outcome], other: list[Outcome], measure: MeasureRecord) -> Any:
        test = paired(one, other, measure, resampler)
        return test.general if test else None

    marking = Marking(_method(found, against), in_general if general else None)
    changed = found.replaced(layout=layout or study.layout, latex_names=study.latex_names | latex)
    return replace(changed, marking=marking)


def _plots(
    found: Results, kinds: list[str], k: int | None, all_scenarios: bool, all_metrics: bool
) -> "StudyPlots":
    from zsbench.reports.compare import headline_measures
    from zsbench.reports.figures.study import StudyPlots

    def headline(outcomes: list[Outcome]) -> list[MeasureRecord]:
        return headline_measures(outcomes, found.manifest.measures, all_scenarios, all_metrics)

    plots = StudyPlots(found, headline, kinds or list(FIGURES), k)
    drawn = {plot.kind for part in plots.parts for plot in part.plots}
    if lacking := [kind for kind in kinds if kind not in drawn]:
        raise InputError(f"this study's runs give no {lacking[0]} figure: {FIGURES[lacking[0]]}")
    return plots


def mistakes(
    results: Results | AnyPath = "results/runs",
    *,
    label: str | None = None,
    fails: str | None = None,
    succeeds: str | None = None,
    trial: int | None = None,
    manifest: str | None = None,
) -> "Frame":
    """List the test instances that methods get wrong, as `zsbench mistakes` does.

    A label with P test positives takes the P instances that score highest. The frame has a row for
    each miss and each false alarm, in every trial. `label` and `trial` keep one of each. `fails`
    keeps one method's mistakes, and `succeeds` keeps those that another method does not make.
    """
    from zsbench.reports.error_analysis import FIELDS, Mistakes
    from zsbench.reports.frames import Frame

    found = _results(results, manifest, (), ())
    listed = Mistakes(found, label, _method(found, fails), _method(found, succeeds), trial)
    return Frame.of(listed, FIELDS)


def _method(found: Results, word: str | None) -> str | None:
    """The spec that a word means."""
    if word is None:
        return None
    if method := method_meant(found.outcomes, word):
        return method
    raise unknown("method", word, dict.fromkeys(outcome.name for outcome in found.outcomes))


def check(
    baseline: AnyPath,
    *,
    only: str | Sequence[str] = (),
    tolerance: float | None = None,
    strict: bool = False,
    update: bool = False,
    calibrate: int | None = None,
    junit: AnyPath | None = None,
    jobs: int | None = None,
    threads: int | None = None,
    device: Literal["auto", "cpu", "cuda"] | None = None,
    quiet: bool = False,
) -> "Check":
    """Train a baseline's study again, and see whether its scores hold, as `zsbench check` does.

    A fall, a failed run or a missing row makes `passed` false. Missing or changed data raises
    `InputError`. `only` names methods, datasets, protocols, scenarios or metrics, and `tolerance`
    replaces the file's own, in points. `update` writes the new scores to the file, and `calibrate`
    also sets each row's tolerance from that many reseeded runs. `junit` is a file for JUnit XML.
    The threads and the device are by default the baseline's own. `strict` is for a stranger's file:
    its own tolerances do not count, and each trial's score and each method's marks must hold too.
    """
    from zsbench.gate.baseline import read_baseline
    from zsbench.gate.check import Gate, placement_for
    from zsbench.gate.submissions import find_baseline

    path = find_baseline(expanded(baseline))
    with guarding_inputs([path], [], files_under):
        if junit:
            reserve_output(expanded(junit))
        saved = read_baseline(path)
        gate = Gate(path, placement_for(saved, jobs, threads, device), choose_progress(quiet))
        words = [only] if isinstance(only, str) else only
        found = gate.check(saved, words, tolerance, update, calibrate or 0, strict)
        if junit:
            found.write_junit(expanded(junit), path.name)
    return found


def leaderboard(
    baselines: AnyPath | Sequence[AnyPath],
    *,
    html: AnyPath | None = None,
    title: str = "zsbench leaderboard",
) -> "Leaderboard":
    """Rank the methods of baseline files across datasets, as `zsbench leaderboard` does.

    `open-suite` stands for the board that comes with zsbench, and the tables then say where the
    other files' methods stand. The page is written to `html`. A file whose ids, labels, targets or
    splits differ from the board's raises `InputError`.
    """
    from zsbench.gate.board import read_board

    paths = _paths(baselines)
    if not paths:
        raise InputError("a leaderboard needs at least one baseline file")
    with guarding_inputs(paths, [expanded(html)] if html else [], files_under):
        board = read_board(paths, title, expanded(html) if html else None)
        if html:
            write_text(expanded(html), board.html)
    return board


@dataclass(frozen=True, repr=False)
class StoreUsage(Tabular):
    """The number and the size of a run store's files of each kind, before any pruning."""

    folder: Path
    sizes: dict[str, tuple[int, float]]
    deleted_megabytes: float

    def tables(self) -> list[Table]:
        lines = [cells(kind, f"{n:,}", f"{size:,.1f}") for kind, (n, size) in self.sizes.items()]
        return [Table(str(self.folder), ["Kind", "Files", "MB"], [lines])]

    def records(self) -> list[dict[str, Any]]:
        return [{"kind": k, "files": n, "megabytes": size} for k, (n, size) in self.sizes.items()]


def store_usage(
    folder: AnyPath = "results/runs", *, keep: int = 1, prune: bool = False
) -> StoreUsage:
    """Find a run store's disk use, as `zsbench store` does.

    The latest `keep` commands count as needed, and `prune` deletes all that they do not need.
    """
    _require_count("keep", keep)
    usage = Usage.of(Store(expanded(folder)), keep)
    kinds = {
        "Needed by the latest commands": usage.kept,
        "Targets of their splits": usage.kept_targets,
        "Runs of older or unfinished commands": usage.older_runs,
        "Targets of other splits": usage.older_targets,
        "Older manifests": usage.older_manifests,
        "Batches of functions' scores": usage.batches,
        "Interrupted writes": usage.abandoned,
    }
    sizes = {kind: (len(files), megabytes(files)) for kind, files in kinds.items()}
    return StoreUsage(Path(folder), sizes, usage.prune() if prune else 0.0)


def _results(
    results: Results | AnyPath, manifest: str | None, scenario: Scenarios, metric: Metrics
) -> Results:
    if isinstance(results, str | os.PathLike):
        return load_results(results, manifest=manifest, scenario=scenario, metric=metric)
    if not isinstance(results, Results):
        raise InputError(f"give a `Results` or a store's folder, not {type(results).__name__}")
    if manifest is not None:
        raise InputError("`manifest` chooses among a folder's results: give the store's folder")
    if not (scenario or metric):
        return results
    return Results(remeasure(results.manifest, results.store, scenario, metric), results.store)


def _paths(given: AnyPath | Sequence[AnyPath]) -> list[Path]:
    return [expanded(given)] if isinstance(given, str | os.PathLike) else list(map(expanded, given))


def _require_among(what: str, given: Iterable[str], known: Collection[str]) -> None:
    for word in given:
        if word not in known:
            raise unknown(what, word, known)


def _require_count(name: str, count: int) -> None:
    if not isinstance(count, int) or count < 1:
        raise InputError(f"{name} must be a whole number of 1 or more, not {count!r}")
