"""The leaderboard: ranks, scores and fit times, as tables and as one self-contained page."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from zsbench._utils.lists import grouped
from zsbench.reports.html.page import linear_ticks, log_ticks, render
from zsbench.reports.ranks import (
    Entry,
    kinds,
    mean_rank_tables,
    mean_ranks,
    places_of,
    standings,
    with_scores,
)
from zsbench.reports.render import Tabular
from zsbench.reports.results import mean_and_sem
from zsbench.reports.tables import UNDEFINED, Table, cells, headed, marked_if_synthetic, percent
from zsbench.store.outcomes import MeasureRecord


class Line(NamedTuple):
    entry: Entry
    rank: float
    mean: float
    sem: float | None


class Scatter(NamedTuple):
    """Positions are shares of the plot's width and height, from its lower left corner."""

    points: list[tuple[Line, float, float]]
    x_ticks: list[tuple[str, float]]
    y_ticks: list[tuple[str, float]]


@dataclass(frozen=True, repr=False)
class Leaderboard(Tabular):
    """It shows the mean ranks. `frame` has each score with its ranks, and `html` is the page."""

    title: str
    entries: list[Entry]
    data_kinds: Mapping[str, str]
    """Of each dataset."""
    newcomers: Sequence[str] = ()
    """The methods whose places are shown."""
    notes: Sequence[str] = ()

    @cached_property
    def measures(self) -> list[MeasureRecord]:
        """Those of unseen labels come first."""
        found = dict.fromkeys(measure for entry in self.entries for measure in entry.values)
        return sorted(found, key=lambda measure: not measure.scenario.startswith("unseen"))

    def tables(self) -> list[Table]:
        return [*mean_rank_tables(self.entries, self.measures), *self._places()]

    def _places(self) -> list[Table]:
        """Where each newcomer stands: on all datasets, on each kind of data, and on each one."""
        if not self.newcomers:
            return []
        datasets = grouped(self.entries, lambda entry: entry.benchmark.dataset)
        parts = [
            ("all", self.entries),
            *self._by_data_kind.items(),
            *((own[0].benchmark.dataset, own) for own in datasets),
        ]
        lines: dict[str, list[list[str]]] = {name: [] for name in self.newcomers}
        for part, entries in parts:
            columns = [_places_among(entries, measure) for measure in self.measures]
            for name, own in lines.items():
                if any(name in column for column in columns):
                    own.append([part, *(column.get(name, UNDEFINED) for column in columns)])
        blocks = [headed(name, (cells(*line) for line in own)) for name, own in lines.items()]
        among = dict.fromkeys((e.name, e.kind_name) for e in self.entries if e.name in lines)
        notes = [f"{name} is ranked among the {kind}." for name, kind in among]
        notes.append("A place needs scores on all the datasets of its line. = marks a shared one.")
        headings = ["Method", "Data", *map(self._measure_title, self.measures)]
        return [Table("Your places, by mean rank", headings, blocks, 2, [*notes, *self.notes])]

    @cached_property
    def _by_data_kind(self) -> dict[str, list[Entry]]:
        found = grouped(self.entries, lambda entry: self.data_kinds[entry.benchmark.dataset])
        return {self.data_kinds[own[0].benchmark.dataset]: own for own in found}

    def records(self) -> list[dict[str, Any]]:
        overall = {measure: mean_ranks(self.entries, measure) for measure in self.measures}
        within = {
            (data_kind, measure): mean_ranks(entries, measure)
            for data_kind, entries in self._by_data_kind.items()
            for measure in self.measures
        }
        return [
            {
                "dataset": entry.benchmark.dataset,
                "data_kind": (data_kind := self.data_kinds[entry.benchmark.dataset]),
                "protocol": entry.benchmark.protocol,
                "method": entry.spec,
                "name": entry.name,
                "scenario": measure.scenario,
                "metric": measure.metric,
                "mean": mean,
                "sem": sem,
                "rank": rank,
                "mean_rank": overall[measure].get(entry.name),
                "mean_rank_in_kind": within[data_kind, measure].get(entry.name),
                "fit_seconds": entry.fit_seconds,
                "marks": sorted(entry.marks),
                "command": entry.command,
            }
            for rivals in grouped(self.entries, lambda entry: entry.benchmark)
            for measure in self.measures
            for kind in kinds(with_scores(rivals, measure))
            for entry, rank, mean, sem in _lines(kind, measure)
        ]

    @cached_property
    def html(self) -> str:
        filters: dict[str, Callable[..., object]] = {
            "percent": percent,
            "kinds": kinds,
            "with_scores": with_scores,
            "standings": standings,
            "lines": _lines,
            "scatter": _scatter,
            "shown": self._dataset_title,
            "title_of": self._measure_title,
        }
        return render(
            "leaderboard.html",
            filters,
            title=self.title,
            board=self,
            data_kinds=list(self._by_data_kind),
            selections=[("all", self.entries), *enumerate(self._by_data_kind.values())],
            benchmarks=grouped(self.entries, lambda entry: entry.benchmark),
        )

    def _dataset_title(self, dataset: str) -> str:
        marks = {mark for e in self.entries if e.benchmark.dataset == dataset for mark in e.marks}
        title = marked_if_synthetic(dataset, "synthetic" in marks)
        return f"{title} under --dev" if "dev" in marks else title

    def _measure_title(self, measure: MeasureRecord) -> str:
        """With the metric's spec, if another metric has the same heading."""
        namesakes = {other.metric for other in self.measures if other.heading == measure.heading}
        return f"{measure.scenario} {measure.metric if len(namesakes) > 1 else measure.heading}"


def _places_among(entries: Sequence[Entry], measure: MeasureRecord) -> dict[str, str]:
    """Such as "=2 of 20", for each method that has a mean rank."""
    places: dict[str, str] = {}
    for kind in kinds(entries):
        ranked = {line.name: line.places for line in standings(kind, measure) if line.places}
        for name, (first, last) in ranked.items():
            places[name] = f"{'=' if first < last else ''}{first} of {len(ranked)}"
    return places


def _lines(rivals: Sequence[Entry], measure: MeasureRecord) -> list[Line]:
    """The best first."""
    named = {entry.name: entry for entry in rivals}
    return [
        Line(named[name], places.rank, *mean_and_sem(named[name].scores(measure)))
        for name, places in places_of(rivals, measure).items()
    ]


def _scatter(lines: Sequence[Line]) -> Scatter | None:
    timed = [(line, line.entry.fit_seconds) for line in lines if line.entry.fit_seconds]
    if not timed:
        return None
    xs = log_ticks([seconds for _, seconds in timed])
    ys = linear_ticks([100 * line.mean for line, _ in timed])

    def across(seconds: float) -> float:
        return math.log(seconds / xs[0]) / math.log(xs[-1] / xs[0])

    def up(score: float) -> float:
        return (score - ys[0]) / (ys[-1] - ys[0])

    return Scatter(
        [(line, across(seconds), up(100 * line.mean)) for line, seconds in timed],
        [(f"{x:g}", across(x)) for x in xs],
        [(f"{y:g}", up(y)) for y in ys],
    )
