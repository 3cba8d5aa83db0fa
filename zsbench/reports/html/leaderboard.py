"""The leaderboard's page. It carries each table once as data, and its script draws those chosen."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from zsbench._utils.lists import grouped
from zsbench.reports.html.glossary import terms_in
from zsbench.reports.html.page import linear_ticks, log_ticks, render
from zsbench.reports.notes import SIGNS
from zsbench.reports.ranks import Entry, Line, kinds, lines_of, standings, with_scores
from zsbench.reports.statistics import ALPHA
from zsbench.reports.tables import marked_if_synthetic, score_text, span
from zsbench.store.outcomes import Benchmark, MeasureRecord

# Open-vocabulary methods have tables of their own, and so need no sign.
_SIGNS = {mark: own for mark, own in SIGNS.items() if mark != "open_vocabulary"} | {
    "tuned": ("*", "* Tuned: its fit time includes the search.")
}
_MOST_DECIMALS = 4


@dataclass(frozen=True)
class BoardPage:
    """Its data has entries, benchmarks and measures as lists, and refers to them by number."""

    entries: Sequence[Entry]
    measures: Mapping[MeasureRecord, str]
    """With their titles."""
    data_kinds: Mapping[str, str]
    descriptions: Mapping[str, str]

    def html(self, title: str, study: str | None, joining: str, project: str | None) -> str:
        shown = [*self.measures.values(), *(own.protocol for own in self._benchmarks)]
        return render(
            "leaderboard.html",
            {},
            title=title,
            study=study,
            joining=joining,
            project=project,
            methods=len({entry.name for entry in self.entries}),
            datasets=list(self.data_kinds),
            trials=span(map(_trials, self.entries)),
            terms=terms_in(" ".join([*shown, "trial SEM"])),
            data=htmlsafe_json_dumps(self._data(), ensure_ascii=False, separators=(",", ":")),
        )

    def _data(self) -> dict[str, Any]:
        marks = {mark for entry in self.entries for mark in entry.marks}
        sentences = list(dict.fromkeys(need for entry in self.entries for need in entry.needs))
        return {
            "signs": [[mark, *own] for mark, own in _SIGNS.items() if mark in marks],
            "needs": sentences,
            "benchmarks": list(self._benchmarks.values()),
            "entries": [
                {
                    "name": entry.name,
                    "marks": sorted(entry.marks),
                    "seconds": entry.fit_seconds,
                    "command": entry.command,
                    "needs": [sentences.index(need) for need in entry.needs],
                }
                for entry in self.entries
            ],
            "measures": [
                {
                    "score": title,
                    "higherIsBetter": measure.higher_is_better,
                    "tables": [
                        self._scores(kind, measure)
                        for rivals in grouped(self.entries, lambda entry: entry.benchmark)
                        for kind in kinds(with_scores(rivals, measure))
                    ],
                    "meanRanks": {
                        key: self._mean_ranks(entries, measure)
                        for key, entries in self._selections.items()
                    },
                }
                for measure, title in self.measures.items()
            ],
        }

    @cached_property
    def _benchmarks(self) -> dict[Benchmark, dict[str, Any]]:
        """`kind`, `dataset` and `protocol` are what the menus choose by."""
        groups = grouped(self.entries, lambda entry: entry.benchmark)
        benchmarks = [entries[0].benchmark for entries in groups]
        # `ifs` can stand for `ifs:unseen=40` unless a dataset has two of its kind.
        alike = grouped(benchmarks, lambda own: (own.dataset, _plugin_name(own.protocol)))
        ambiguous = {_plugin_name(own[0].protocol) for own in alike if len(own) > 1}
        found = {}
        for benchmark, entries in zip(benchmarks, groups, strict=True):
            marks = {mark for entry in entries for mark in entry.marks}
            title = marked_if_synthetic(benchmark.dataset, "synthetic" in marks)
            family = _plugin_name(benchmark.protocol)
            found[benchmark] = {
                "kind": self.data_kinds[benchmark.dataset],
                "dataset": benchmark.dataset,
                "protocol": benchmark.protocol if family in ambiguous else family,
                "title": f"{title} under --dev" if "dev" in marks else title,
                "spec": benchmark.protocol,
                "about": self.descriptions.get(benchmark.dataset, ""),
                "trials": _trials(entries[0]),
            }
        return found

    @cached_property
    def _selections(self) -> dict[str, list[Entry]]:
        """The entries of each set of benchmarks that the menus can choose, by their numbers."""
        menus = ("kind", "dataset", "protocol")
        narrowed = [used for count in range(4) for used in combinations(menus, count)]
        found = {}
        for own, used in product(self._benchmarks.values(), narrowed):
            chosen = {
                benchmark: str(number)
                for number, (benchmark, other) in enumerate(self._benchmarks.items())
                if all(other[menu] == own[menu] for menu in used)
            }
            found[",".join(chosen.values())] = chosen
        entries = self.entries
        return {key: [e for e in entries if e.benchmark in own] for key, own in found.items()}

    @cached_property
    def _numbers(self) -> dict[tuple[Benchmark, str], int]:
        return {(own.benchmark, own.name): n for n, own in enumerate(self.entries)}

    def _scores(self, rivals: Sequence[Entry], measure: MeasureRecord) -> dict[str, Any]:
        lines = lines_of(rivals, measure)
        timed = [line for line in lines if line.entry.fit_seconds]
        return {
            "benchmark": list(self._benchmarks).index(rivals[0].benchmark),
            "kind": rivals[0].kind_name,
            "rows": [
                [
                    self._numbers[line.entry.benchmark, line.entry.name],
                    span(line.places),
                    round(100 * line.mean, 2),
                    score_text(line.mean, line.sem),
                    *_against(line, lines[0], measure),
                ]
                for line in lines
            ],
            "ticks": timed
            and [
                log_ticks([line.entry.fit_seconds or 0 for line in timed]),
                linear_ticks([100 * line.mean for line in timed]),
            ],
        }

    def _mean_ranks(self, entries: Sequence[Entry], measure: MeasureRecord) -> list[dict[str, Any]]:
        """A table for each kind of method that has scores on several benchmarks."""
        tables = []
        for kind in kinds(with_scores(entries, measure)):
            chosen = {entry.benchmark for entry in kind}
            if len(chosen) < 2:
                continue
            columns = {own: n for n, own in enumerate(self._benchmarks) if own in chosen}
            rows = [
                [
                    line.name,
                    span(line.places),
                    f"{line.mean_rank.mean:.1f}",
                    f"{line.mean_rank.low:.1f} to {line.mean_rank.high:.1f}",
                    " ".join(span(line.by_benchmark[benchmark]) for benchmark in columns),
                ]
                for line in standings(kind, measure)
                if line.mean_rank and line.places
            ]
            tables.append(
                {"kind": kind[0].kind_name, "benchmarks": list(columns.values()), "rows": rows}
            )
        return tables


def _plugin_name(spec: str) -> str:
    return spec.partition(":")[0]


def _trials(entry: Entry) -> int:
    return max(map(len, entry.values.values()))


def _against(line: Line, leader: Line, measure: MeasureRecord) -> tuple[str, str]:
    """Its difference from the leader in points, and the interval."""
    if line is leader:
        return "leader", ""
    if line.entry.values[measure] == leader.entry.values[measure]:
        return "equal", ""
    if line.lead is None:
        return _points(line.mean - leader.mean, 1), "no interval"
    low, high = line.lead.interval(ALPHA)
    # An end that rounded to zero would hide on which side of it the interval ends.
    nearest = max(100 * min(abs(low), abs(high)), 10**-_MOST_DECIMALS)
    decimals = min(max(1, math.ceil(-math.log10(2 * nearest))), _MOST_DECIMALS)
    interval = f"{_points(low, decimals)} to {_points(high, decimals)}"
    return _points(line.lead.mean, decimals), interval


def _points(fraction: float, decimals: int) -> str:
    return f"{100 * fraction:+.{decimals}f}".replace("-", "−")
