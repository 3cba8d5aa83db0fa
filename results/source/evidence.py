"""One study's scores beside a paper's, and the verdict that they give on a claim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

import jinja2
from tabulate import tabulate

from zsbench import Results
from zsbench.reports.compare import Resampler, paired
from zsbench.reports.rows import Row, summarise
from zsbench.reports.statistics import Estimate, holm
from zsbench.store.outcomes import MeasureRecord, Outcome

ALPHA = 0.05
HOLDS, FAILS, SMALLER, OPEN = "Holds", "Fails", "No effect as large as published", "Open"

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
)

Pair = tuple[str, str]
"""The method that a claim says is better, and the other."""


def grid(headings: list[str], lines: list[list[str]], texts: int = 2) -> str:
    aligned = [*["left"] * texts, *["right"] * (len(headings) - texts)]
    return tabulate(lines, headings, "pipe", colalign=aligned, disable_numparse=True)


def points(fraction: float | None) -> str:
    return "–" if fraction is None else f"{100 * fraction:+z.1f}".replace("-", "−")


def span(estimate: Estimate | None) -> str:
    """The 95% interval, in bold if it leaves out zero."""
    if estimate is None:
        return "–"
    low, high = estimate.interval(ALPHA)
    text = f"{points(low)} to {points(high)}"
    return text if low <= 0 <= high else f"**{text}**"


def with_sem(row: Row) -> str:
    assert row.mean is not None
    return f"{100 * row.mean:.1f}" + ("" if row.sem is None else f" ± {100 * row.sem:.1f}")


class Contrast(NamedTuple):
    """One difference, which a claim says is positive."""

    methods: str
    where: str
    here: Estimate
    general: Estimate | None
    published: float | None

    def cells(self) -> list[str]:
        numbers = [points(self.here.mean), span(self.here), span(self.general)]
        return [self.methods, self.where, *numbers, points(self.published)]


HEADINGS = ["Methods", "Where", "Difference", "Here", "In general", "Published"]


def table(contrasts: Sequence[Contrast]) -> str:
    return grid(HEADINGS, [contrast.cells() for contrast in contrasts])


def verdict(contrasts: Sequence[Contrast]) -> tuple[str, Contrast]:
    """A claim's verdict on this benchmark, and the difference that decides it."""
    claimed = [own for own in contrasts if own.published is None or own.published > 0]
    adjusted = holm([own.here.p_value() for own in claimed])
    sure = [own for own, p in zip(claimed, adjusted, strict=True) if p <= ALPHA]
    if against := [own for own in sure if own.here.mean < 0]:
        return FAILS, min(against, key=lambda own: own.here.p_value())
    unshown = [own for own in claimed if own.methods not in {shown.methods for shown in sure}]
    if not unshown:
        return HOLDS, min(sure, key=lambda own: own.here.p_value())
    largest = max(unshown, key=lambda own: own.published or 0)
    is_smaller = largest.published and largest.here.interval(ALPHA)[1] < largest.published
    return SMALLER if is_smaller else OPEN, largest


def summary(claims: Mapping[str, Sequence[Contrast]]) -> str:
    lines = []
    for claim, contrasts in claims.items():
        word, deciding = verdict(contrasts)
        methods, where, *numbers = deciding.cells()
        lines.append([claim, f"**{word}**", f"{methods}; {where}", *numbers])
    return grid(["Claim", "Verdict", "Decided by", *HEADINGS[2:]], lines, texts=3)


@dataclass
class Evidence:
    """A study under one scenario. `published` has percents by protocol, method and measure."""

    results: Results
    scenario: str = "unseen"
    published: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        manifest = self.results.manifest
        self.measures = [m for m in manifest.measures if m.scenario == self.scenario]
        self.protocols = list(dict.fromkeys(o.protocol for o in manifest.outcomes))
        self.names = list(dict.fromkeys(o.name for o in manifest.outcomes))
        self.resampler = Resampler(self.results.store, manifest, self.measures)

    def trials(self, protocol: str, name: str) -> list[Outcome]:
        return [o for o in self.results.outcomes if (o.protocol, o.name) == (protocol, name)]

    def row(self, protocol: str, name: str, measure: MeasureRecord) -> Row:
        return summarise(self.trials(protocol, name), measure, self.results.manifest)

    def estimates(
        self, one: list[Outcome], other: list[Outcome], measure: MeasureRecord
    ) -> tuple[Estimate, Estimate | None]:
        found = paired(one, other, measure, self.resampler)
        assert found, "the two methods share no trial"
        assert found.here, "the trials do not vary"
        return found.here, found.general

    def means(self) -> str:
        lines = []
        for protocol, name in product(self.protocols, self.names):
            theirs = self.published.get(protocol, {}).get(name)
            lines.append([protocol if name == self.names[0] else "", name])
            for column, measure in enumerate(self.measures):
                ours = with_sem(self.row(protocol, name, measure))
                lines[-1] += [ours, f"{theirs[column]:.1f}" if theirs else "–"]
        beside = [text for measure in self.measures for text in (measure.heading, "published")]
        return grid(["Protocol", "Method", *beside], lines)

    def contrasts(self, *pairs: Pair) -> list[Contrast]:
        found = []
        for names, protocol, (column, measure) in product(
            pairs, self.protocols, enumerate(self.measures)
        ):
            one, other = (self.trials(protocol, name) for name in names)
            first, second = (self.published.get(protocol, {}).get(name) for name in names)
            theirs = round(first[column] - second[column], 2) / 100 if first and second else None
            kind = protocol.partition(":")[0].upper()
            where = f"{kind} {measure.heading}" if len(self.protocols) > 1 else measure.heading
            estimates = self.estimates(one, other, measure)
            found.append(Contrast(" − ".join(names), where, *estimates, theirs))
        return found

    def between_protocols(self) -> list[Contrast]:
        """For two protocols that have the same test rows and unseen labels in each trial."""
        found = []
        for name, measure in product(self.names, self.measures):
            one, other = (self.trials(protocol, name) for protocol in self.protocols)
            estimates = self.estimates(one, other, measure)
            found.append(Contrast(f"{name}, with − without", measure.heading, *estimates, None))
        return found
