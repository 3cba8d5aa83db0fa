"""The leaderboard: mean ranks as tables, and each score with its ranks as a record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from zsbench._utils.lists import grouped
from zsbench.reports.html.leaderboard import BoardPage
from zsbench.reports.ranks import (
    Entry,
    MeanRank,
    kinds,
    lines_of,
    mean_rank_tables,
    mean_ranks,
    standings,
    with_scores,
)
from zsbench.reports.render import Tabular
from zsbench.reports.statistics import ALPHA
from zsbench.reports.tables import UNDEFINED, Table, cells, headed
from zsbench.store.outcomes import MeasureRecord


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
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """Of some datasets."""
    study: str | None = None
    """That of a board that comes with zsbench."""
    joining: str = ""
    """The commands that put another method on it."""
    project: str | None = None
    """The path from the page to a checkout of zsbench, whose manual it links to."""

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
        notes.append("A place needs scores on all the datasets of its line. = marks a tie.")
        headings = ["Method", "Data", *map(self._measure_title, self.measures)]
        return [Table("Your places, by mean rank", headings, blocks, 2, [*notes, *self.notes])]

    @cached_property
    def _by_data_kind(self) -> dict[str, list[Entry]]:
        found = grouped(self.entries, lambda entry: self.data_kinds[entry.benchmark.dataset])
        return {self.data_kinds[own[0].benchmark.dataset]: own for own in found}

    def records(self) -> list[dict[str, Any]]:
        overall = {measure: _overall(self.entries, measure) for measure in self.measures}
        within = {
            (data_kind, measure): mean_ranks(entries, measure)
            for data_kind, entries in self._by_data_kind.items()
            for measure in self.measures
        }
        tables = [
            (measure, lines_of(kind, measure))
            for rivals in grouped(self.entries, lambda entry: entry.benchmark)
            for measure in self.measures
            for kind in kinds(with_scores(rivals, measure))
        ]
        records = []
        for measure, lines in tables:
            for entry, places, mean, sem, lead in lines:
                data_kind = self.data_kinds[entry.benchmark.dataset]
                low, high = lead.interval(ALPHA) if lead else (None, None)
                mean_rank, best, worst = overall[measure].get(entry.name, (None, None, None))
                records.append(
                    {
                        "dataset": entry.benchmark.dataset,
                        "data_kind": data_kind,
                        "protocol": entry.benchmark.protocol,
                        "method": entry.spec,
                        "name": entry.name,
                        "scenario": measure.scenario,
                        "metric": measure.metric,
                        "mean": mean,
                        "sem": sem,
                        "rank": places.rank,
                        "leader": lines[0].entry.name,
                        "low": low,
                        "high": high,
                        "mean_rank": mean_rank,
                        "mean_rank_low": best,
                        "mean_rank_high": worst,
                        "mean_rank_in_kind": within[data_kind, measure].get(entry.name),
                        "fit_seconds": entry.fit_seconds,
                        "marks": sorted(entry.marks),
                        "command": entry.command,
                    }
                )
        return records

    @cached_property
    def html(self) -> str:
        titles = {measure: self._measure_title(measure) for measure in self.measures}
        page = BoardPage(self.entries, titles, self.data_kinds, self.descriptions)
        return page.html(self.title, self.study, self.joining, self.project)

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


def _overall(entries: Sequence[Entry], measure: MeasureRecord) -> dict[str, MeanRank]:
    lines = (line for kind in kinds(entries) for line in standings(kind, measure))
    return {line.name: line.mean_rank for line in lines if line.mean_rank}
