"""Ranks methods within one setting and across datasets, with ties where trials cannot tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from zsbench._utils.grouping import grouped
from zsbench.reports.statistics import here

ALPHA = 0.05


class Measure(NamedTuple):
    scenario: str
    metric: str
    heading: str
    higher_is_better: bool


class Arena(NamedTuple):
    """A dataset and a protocol. Its methods share their splits, whatever features they read."""

    dataset: str
    protocol: str


@dataclass(frozen=True)
class Entry:
    """One method in one arena. Across datasets, a method is known by its `name`."""

    arena: Arena
    name: str
    spec: str
    marks: frozenset[str]
    fit_seconds: float | None
    command: str
    values: Mapping[Measure, Sequence[float | None]]

    @property
    def is_open(self) -> bool:
        return "open_vocabulary" in self.marks

    def scores(self, measure: Measure) -> list[float]:
        return [value for value in self.values.get(measure, ()) if value is not None]


@dataclass(frozen=True)
class Board:
    entries: list[Entry]
    data_kinds: Mapping[str, str]
    """Of each dataset."""

    @property
    def measures(self) -> list[Measure]:
        """Those of unseen labels come first."""
        found = dict.fromkeys(measure for entry in self.entries for measure in entry.values)
        return sorted(found, key=lambda measure: not measure.scenario.startswith("unseen"))


class Standing(NamedTuple):
    """A method across datasets. It has a mean rank only if it is in all of their arenas."""

    name: str
    marks: frozenset[str]
    place: str
    mean_rank: float | None
    by_dataset: dict[str, float]
    arenas: int


def ranks(rivals: Sequence[Entry], measure: Measure) -> list[float]:
    """From the best mean down, methods tie with a group's first until one is clearly behind it.

    A group shares the mean of its places, so a better mean never has a worse rank.
    """
    means = [fmean(own.scores(measure)) for own in rivals]
    groups: list[list[int]] = []
    for index in sorted(
        range(len(rivals)), key=means.__getitem__, reverse=measure.higher_is_better
    ):
        if groups and _tie(rivals[groups[-1][0]], rivals[index], measure):
            groups[-1].append(index)
        else:
            groups.append([index])
    found: dict[int, float] = {}
    for group in groups:
        found |= dict.fromkeys(group, len(found) + (len(group) + 1) / 2)
    return [found[index] for index in range(len(rivals))]


def _tie(own: Entry, other: Entry, measure: Measure) -> bool:
    """Whether the paired interval holds zero."""
    pairs = zip(own.values[measure], other.values[measure], strict=True)
    differences = [a - b for a, b in pairs if a is not None and b is not None]
    estimate = here(differences)
    return not any(differences) or bool(estimate and estimate.p_value() > ALPHA)


def places(values: Sequence[float]) -> list[str]:
    """From "1" for the lowest. Equal values share a place, as "=2"."""
    rounded = [round(value, 9) for value in values]
    texts = []
    for own in rounded:
        place = 1 + sum(other < own for other in rounded)
        texts.append(f"={place}" if rounded.count(own) > 1 else str(place))
    return texts


def standings(entries: Sequence[Entry], measure: Measure) -> list[Standing]:
    """Each dataset counts once, however many protocols it has.

    Only methods that are in every arena are ranked, and only against each other. Otherwise a method
    could rise by staying out of a crowded arena.
    """
    scored = [entry for entry in entries if entry.scores(measure)]
    arenas = grouped(scored, lambda entry: entry.arena)
    methods = {own[0].name: own for own in grouped(scored, lambda entry: entry.name)}
    found: dict[str, dict[str, list[float]]] = {
        name: {} for name, own in methods.items() if len(own) == len(arenas)
    }
    for arena in arenas:
        rivals = [entry for entry in arena if entry.name in found]
        for entry, rank in zip(rivals, ranks(rivals, measure), strict=True):
            found[entry.name].setdefault(entry.arena.dataset, []).append(rank)
    by_dataset = {name: {d: fmean(own[d]) for d in own} for name, own in found.items()}
    means = {name: fmean(own.values()) for name, own in by_dataset.items()}
    placed = dict(zip(means, places(list(means.values())), strict=True))
    lines = [
        Standing(
            name=name,
            marks=frozenset().union(*(entry.marks for entry in own)),
            place=placed.get(name, ""),
            mean_rank=means.get(name),
            by_dataset=by_dataset.get(name, {}),
            arenas=len(own),
        )
        for name, own in methods.items()
    ]
    return sorted(lines, key=lambda line: (-line.arenas, line.mean_rank or 0))
