"""Writes results/findings.md: runs the studies that its text names, and fills in its tables."""

import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median

import jinja2
from tabulate import tabulate

import zsbench
from zsbench.reports.comparison import paired_test
from zsbench.reports.rows import Row, summarise
from zsbench.store.manifest import Manifest
from zsbench.store.outcomes import MeasureRecord, Outcome

HERE = Path(__file__).parent


def grid(headings: list[str], lines: list[list[str]]) -> str:
    aligned = ["left", "left", *["right"] * (len(headings) - 2)]
    return tabulate(lines, headings, "pipe", colalign=aligned, disable_numparse=True)


@dataclass
class Evidence:
    """One study's scores on unseen labels, with a paper's for each protocol and method."""

    manifest: Manifest
    published: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.measures = [m for m in self.manifest.measures if m.scenario == "unseen"]
        self.protocols = list(dict.fromkeys(o.protocol for o in self.manifest.outcomes))
        self.names = list(dict.fromkeys(o.name for o in self.manifest.outcomes))

    def trials(self, protocol: str, name: str) -> list[Outcome]:
        return [o for o in self.manifest.outcomes if (o.protocol, o.name) == (protocol, name)]

    def row(self, protocol: str, name: str, measure: MeasureRecord) -> Row:
        return summarise(self.trials(protocol, name), measure, self.manifest)

    def interval(self, one: list[Outcome], other: list[Outcome], measure: MeasureRecord) -> str:
        """The paired difference in points, in bold if its 95% interval leaves out zero."""
        paired = paired_test(one, other, measure)
        assert paired, "the two methods share no trial"
        low, high = paired.interval(0.05)
        points = f"{100 * paired.mean:+z.1f}"
        points = points if low <= 0 <= high else f"**{points}**"
        return f"{points} ({100 * low:+z.1f}, {100 * high:+z.1f})".replace("-", "−")

    def means(self) -> str:
        lines = []
        for protocol, name in product(self.protocols, self.names):
            theirs = self.published[protocol].get(name)
            lines.append([protocol * (name == self.names[0]), name])
            for column, measure in enumerate(self.measures):
                ours = with_sem(self.row(protocol, name, measure))
                lines[-1] += [ours, f"{theirs[column]:.1f}" if theirs else "–"]
        return grid(["Protocol", "Method", *self._beside_published()], lines)

    def differences(self, *pairs: tuple[str, str]) -> str:
        lines = []
        for protocol, names in product(self.protocols, pairs):
            one, other = (self.trials(protocol, name) for name in names)
            first, second = (self.published[protocol].get(name) for name in names)
            lines.append([protocol * (names == pairs[0]), " − ".join(names)])
            for column, measure in enumerate(self.measures):
                theirs = f"{first[column] - second[column]:+z.1f}" if first and second else "–"
                lines[-1] += [self.interval(one, other, measure), theirs.replace("-", "−")]
        return grid(["Protocol", "Methods", *self._beside_published()], lines)

    def between_protocols(self) -> str:
        """For two protocols that have the same test rows and unseen labels in each trial."""
        lines = []
        for name, measure in product(self.names, self.measures):
            one, other = (self.trials(protocol, name) for protocol in self.protocols)
            both = [with_sem(self.row(protocol, name, measure)) for protocol in self.protocols]
            lines.append([name, measure.heading, *both, self.interval(one, other, measure)])
        return grid(["Method", "Metric", *self.protocols, "Difference"], lines)

    def _beside_published(self) -> list[str]:
        return [text for measure in self.measures for text in (measure.heading, "published")]


def with_sem(row: Row) -> str:
    assert row.mean is not None
    assert row.sem is not None
    return f"{100 * row.mean:.1f} ± {100 * row.sem:.1f}"


def against_best_rival(studies: Sequence[Evidence], specs: Sequence[str], metric: str) -> str:
    """A method against the best other one in each setting, floors included.

    The method is the first of `specs` that a study has. Its own variants are not its rivals.
    """
    lines, gains = [], []
    for study in studies:
        measure = next(m for m in study.measures if m.metric == metric)
        for protocol in study.protocols:
            rows = [study.row(protocol, name, measure) for name in study.names]
            own = next(row for spec in specs for row in rows if row.method == spec)
            rivals = (row for row in rows if not row.method.startswith(specs[-1]))
            best = max(rivals, key=lambda row: row.mean or 0)
            assert own.mean
            assert best.mean
            gains.append(own.mean / best.mean - 1)
            one, other = (study.trials(protocol, row.name) for row in (own, best))
            scores = [with_sem(own), with_sem(best), study.interval(one, other, measure)]
            lines.append([f"{own.dataset}, {protocol}", best.name, *scores, percent(gains[-1])])
    lines.append(["Median", "", "", "", "", percent(median(gains))])
    headings = [f"Unseen {measure.heading}", "Best rival", "Ours", "Rival", "Difference", "Gain"]
    return grid(headings, lines)


def percent(gain: float) -> str:
    return f"{gain:+z.0%}".replace("-", "−")


def main(jobs: int) -> None:
    published = tomllib.loads((HERE / "published.toml").read_text(encoding="utf-8"))

    @cache
    def study(name: str) -> Evidence:
        results = zsbench.run(name, jobs=jobs, threads=1)
        if results.failures:
            sys.exit(1)
        return Evidence(results.manifest, published.get(name, {}))

    text = (HERE / "findings.md.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(text, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    page = template.render(study=study, against_best_rival=against_best_rival)
    (HERE.parent / "findings.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(int(sys.argv[1]))
