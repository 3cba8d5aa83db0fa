"""Ranks on one benchmark and across datasets. Methods tie where trials cannot tell them apart."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist, fmean
from typing import NamedTuple, TypeVar

from zsbench._utils.lists import grouped
from zsbench.reports.rows import mean_and_sem
from zsbench.reports.statistics import ALPHA, Estimate, here
from zsbench.reports.tables import UNDEFINED, Cell, Table, marked_if_open
from zsbench.store.outcomes import Benchmark, MeasureRecord

OTHER_SYSTEM = "other_system"
"""The mark of a row that had the board's task, but not its features."""

Trials = Sequence[float | None]
Key = TypeVar("Key", bound=Hashable)


def lead(own: Trials, other: Trials, one_split: bool = False) -> Estimate | None:
    """One method less another, paired by trial. None where the trials give no interval."""
    pairs = zip(own, other, strict=True)
    return _here(tuple(a - b for a, b in pairs if a is not None and b is not None), one_split)


# A page asks again for each selection of datasets.
_here = lru_cache(maxsize=1 << 16)(here)


def tie_groups(
    values: Mapping[Key, Trials], higher_is_better: bool, one_split: bool = False
) -> list[list[Key]]:
    """The best mean leads a group of all that cannot be told from it, and so on with the rest.

    Two are told apart if their paired interval leaves out zero, so with one trial none are.
    `one_split` says that all trials had the same split. A key with no value is in no group.
    """

    def is_tied(leader: Key, other: Key) -> bool:
        difference = lead(values[leader], values[other], one_split)
        return difference is None or difference.holds_zero()

    defined = {key: [value for value in own if value is not None] for key, own in values.items()}
    means = {key: fmean(own) for key, own in defined.items() if own}
    return _behind_leaders(sorted(means, key=means.__getitem__, reverse=higher_is_better), is_tied)


def _behind_leaders(
    best_first: Iterable[Key], is_tied: Callable[[Key, Key], bool]
) -> list[list[Key]]:
    """Each joins the first group whose leader it ties with, and else leads a new one."""
    groups: list[list[Key]] = []
    for key in best_first:
        if group := next((own for own in groups if is_tied(own[0], key)), None):
            group.append(key)
        else:
            groups.append([key])
    return groups


class Places(NamedTuple):
    """Those that a group of tied methods shares, from 1."""

    first: int
    last: int

    @property
    def rank(self) -> float:
        return (self.first + self.last) / 2

    @property
    def variance(self) -> float:
        """Of a member's place, if the tie were broken at random."""
        return ((self.last - self.first + 1) ** 2 - 1) / 12


def _places(groups: Iterable[list[Key]]) -> dict[Key, Places]:
    found: dict[Key, Places] = {}
    for group in groups:
        found |= dict.fromkeys(group, Places(len(found) + 1, len(found) + len(group)))
    return found


@dataclass(frozen=True)
class Entry:
    """One method's trials on one benchmark. Across datasets, a method is known by its `name`."""

    benchmark: Benchmark
    name: str
    spec: str
    marks: frozenset[str]
    values: Mapping[MeasureRecord, Trials]
    one_split: bool = False
    """All its trials had the same split."""
    fit_seconds: float | None = None
    command: str = ""
    """The command that trains it again."""
    needs: tuple[str, ...] = ()
    """What that command needs, in sentences."""

    @property
    def is_open(self) -> bool:
        return "open_vocabulary" in self.marks

    @property
    def kind(self) -> tuple[bool, bool]:
        """Only entries of one kind are ranked together."""
        return OTHER_SYSTEM in self.marks, self.is_open

    @property
    def kind_name(self) -> str:
        """Such as "open-vocabulary methods"."""
        vocabulary = "open-vocabulary" if self.is_open else "strictly zero-shot"
        features = " on other features" if OTHER_SYSTEM in self.marks else ""
        return f"{vocabulary} methods{features}"

    def scores(self, measure: MeasureRecord) -> list[float]:
        return [value for value in self.values.get(measure, ()) if value is not None]


class Line(NamedTuple):
    """A method on one benchmark."""

    entry: Entry
    places: Places
    mean: float
    sem: float | None
    lead: Estimate | None
    """Its scores less the leader's."""


class MeanRank(NamedTuple):
    """The interval holds 95% of the mean ranks that breaking each tie at random would give."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, places: Mapping[Benchmark, Places]) -> "MeanRank":
        """Each dataset counts once, however many benchmarks it has."""
        datasets = grouped(places, lambda benchmark: benchmark.dataset)
        parts = [(1 / len(datasets) / len(own), places[b]) for own in datasets for b in own]
        mean = sum(weight * own.rank for weight, own in parts)
        deviation = math.sqrt(sum(weight**2 * own.variance for weight, own in parts))
        # With few ties, the normal interval reaches past the best and the worst case.
        furthest = mean - sum(weight * own.first for weight, own in parts)
        half = min(NormalDist().inv_cdf(1 - ALPHA / 2) * deviation, furthest)
        return cls(*(round(value, 9) for value in (mean, mean - half, mean + half)))


class Standing(NamedTuple):
    """A method across datasets. It has a mean rank only if it is on all of their benchmarks."""

    name: str
    marks: frozenset[str]
    benchmarks: int
    by_benchmark: Mapping[Benchmark, Places]
    mean_rank: MeanRank | None
    places: Places | None


def kinds(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The strictly zero-shot entries on the board's own features come first."""
    return grouped(sorted(entries, key=lambda entry: entry.kind), lambda entry: entry.kind)


def with_scores(entries: Sequence[Entry], measure: MeasureRecord) -> list[Entry]:
    return [entry for entry in entries if entry.scores(measure)]


def _places_of(rivals: Sequence[Entry], measure: MeasureRecord) -> dict[str, Places]:
    values = {entry.name: entry.values[measure] for entry in rivals}
    one_split = any(entry.one_split for entry in rivals)
    return _places(tie_groups(values, measure.higher_is_better, one_split))


def lines_of(rivals: Sequence[Entry], measure: MeasureRecord) -> list[Line]:
    """Of the entries of one benchmark. The leader comes first."""
    named, places = {entry.name: entry for entry in rivals}, _places_of(rivals, measure)
    leader = named[next(iter(places))]
    return [
        Line(
            named[name],
            own,
            *mean_and_sem(named[name].scores(measure)),
            lead(named[name].values[measure], leader.values[measure], leader.one_split),
        )
        for name, own in places.items()
    ]


def standings(entries: Sequence[Entry], measure: MeasureRecord) -> list[Standing]:
    """Of one kind of method, the best first.

    One is behind a leader if their intervals are apart, and it is behind on some benchmark.
    Only methods that are on every benchmark are ranked, and only against each other. Otherwise a
    method could rise by staying out of a crowded one.
    """
    scored = with_scores(entries, measure)
    benchmarks = grouped(scored, lambda entry: entry.benchmark)
    methods = {own[0].name: own for own in grouped(scored, lambda entry: entry.name)}
    found: dict[str, dict[Benchmark, Places]] = {
        name: {} for name, own in methods.items() if len(own) == len(benchmarks)
    }
    for rivals in benchmarks:
        for name, own in _places_of([e for e in rivals if e.name in found], measure).items():
            found[name][rivals[0].benchmark] = own
    means = {name: MeanRank.of(own) for name, own in found.items()}

    def is_tied(leader: str, other: str) -> bool:
        pairs = grouped([*methods[leader], *methods[other]], lambda entry: entry.benchmark)
        behind = (_places_of(pair, measure)[other].first > 1 for pair in pairs)
        return means[other].low <= means[leader].high or not any(behind)

    places = _places(_behind_leaders(sorted(means, key=means.__getitem__), is_tied))
    unranked = sorted(methods.keys() - places.keys(), key=lambda name: (-len(methods[name]), name))
    return [
        Standing(
            name=name,
            marks=frozenset().union(*(entry.marks for entry in methods[name])),
            benchmarks=len(methods[name]),
            by_benchmark=found.get(name, {}),
            mean_rank=means.get(name),
            places=places.get(name),
        )
        for name in [*places, *unranked]
    ]


def mean_ranks(entries: Sequence[Entry], measure: MeasureRecord) -> dict[str, float]:
    """By name, for the methods that have one. Each is ranked among its own kind."""
    lines = (line for kind in kinds(entries) for line in standings(kind, measure))
    return {line.name: line.mean_rank.mean for line in lines if line.mean_rank}


def mean_rank_tables(entries: Sequence[Entry], measures: Sequence[MeasureRecord]) -> list[Table]:
    """A table for each kind of method, with a column for each measure."""
    tables = []
    for kind in kinds(entries):
        columns = {m: found for m in measures if (found := _rank_cells(standings(kind, m)))}
        if not columns:
            continue
        names = {entry.name: marked_if_open(entry.name, entry.is_open) for entry in kind}
        ranked = dict.fromkeys(name for column in columns.values() for name in column)
        lines = [
            [Cell(names[name]), *(column.get(name, Cell(UNDEFINED)) for column in columns.values())]
            for name in ranked
        ]
        count = max(len({own.benchmark for own in with_scores(kind, m)}) for m in columns)
        notes = [
            f"Over {count} {'pairs' if count > 1 else 'pair'} of dataset and protocol; 1 is best.",
            "Each dataset counts once, and methods that the trials cannot tell apart share a rank.",
            "In brackets: 95% of the mean ranks that breaking those ties at random would give.",
            "Bold: the best, and those that cannot be told from it.",
        ]
        if unranked := [shown for name, shown in names.items() if name not in ranked]:
            notes.append(f"Left out, having no score in some of them: {', '.join(unranked)}.")
        title = f"Mean ranks of {kind[0].kind_name}" if any(kind[0].kind) else "Mean ranks"
        headings = ["Method", *(f"{m.scenario} {m.heading}" for m in columns)]
        tables.append(Table(title, headings, [lines], notes=notes))
    return tables


def _rank_cells(lines: Iterable[Standing]) -> dict[str, Cell]:
    """None is bold where all are equal, as with one trial."""
    ranked = [(own.name, own.mean_rank, own.places) for own in lines]
    differ = len({rank for _, rank, _ in ranked if rank}) > 1
    return {
        name: Cell(f"{rank.mean:.2f} ({rank.low:.1f}–{rank.high:.1f})", differ and own.first == 1)
        for name, rank, own in ranked
        if rank and own
    }
