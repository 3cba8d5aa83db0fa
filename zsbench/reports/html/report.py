"""The report: one self-contained page."""

import base64
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zsbench._utils.errors import some
from zsbench._utils.lists import grouped
from zsbench.importers.io.files import is_archive
from zsbench.importers.sources.folders import pictures_of
from zsbench.reports.compare import Comparison
from zsbench.reports.error_analysis import RULE
from zsbench.reports.figures.drawing import Plot, encoded
from zsbench.reports.figures.study import Part, StudyPlots
from zsbench.reports.html.glossary import terms_in
from zsbench.reports.html.mistakes import Mistake, worst_mistakes
from zsbench.reports.html.page import render
from zsbench.reports.html.verdicts import Verdict, verdicts
from zsbench.reports.latex import latex_tables
from zsbench.reports.per_label import PerLabel
from zsbench.reports.readings import MethodRuns, Reading, Sample
from zsbench.reports.render import csv_table, markdown_table
from zsbench.reports.results import Results
from zsbench.reports.statistics import ALPHA
from zsbench.reports.tables import Table, cells, filled
from zsbench.reports.trade_off import USUAL_K, TradeOff
from zsbench.store.outcomes import Benchmark, Outcome, by_benchmark, by_protocol

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Section:
    """All about one benchmark."""

    part: Part
    has_scores: bool
    verdicts: list[Verdict]
    tables: list[Table]
    trade_off: list[Table]
    per_label: list[Table]
    errors: dict[str, Any]
    """What the page's error analysis lists."""
    thumbnails: list[tuple[str, int, list[Mistake]]]
    """Each method's name, its first finished trial, and its worst mistakes in that trial."""
    samples: list[list[tuple[str, Sample]]]
    """For each sample instance, what each method made of it."""
    provenance: Table


class Page:
    def __init__(self, plots: StudyPlots, pictures: Sequence[Path] = ()) -> None:
        self.plots, self.results = plots, plots.results
        self.sections = []
        readings = ((part, part.reading) for part in plots.benchmarks if part.reading)
        for same in grouped(readings, lambda own: own[1].results.outcomes[0].dataset):
            scored = [o for _, own in same if own.has_scores for o in own.results.outcomes]
            with self._pictures(scored, pictures) as found:
                self.sections += [self._section(part, reading, found) for part, reading in same]

    def html(self) -> str:
        study = self.results.manifest
        words = [
            "trial SEM interval",
            *(f"{measure.scenario} {measure.heading}" for measure in study.measures),
            *(study.protocol_specs.get(own.protocol, own.protocol) for own in study.outcomes),
            *("AP" for section in self.sections if section.per_label),
            *("harmonic joint" for section in self.sections if section.trade_off),
        ]
        return render(
            "report.html",
            {"images": _images, "filled": filled, "copies": _copies},
            title=study.title or "zsbench report",
            terms=terms_in(" ".join(dict.fromkeys(words))),
            overview=[*self._datasets_side_by_side(), *self._variants_side_by_side()],
            sweeps=self.plots.across_protocols,
            sections=self.sections,
            problems=self.results.failures + self.results.warnings,
            k=self.plots.k or USUAL_K,
            rule=RULE,
        )

    @contextmanager
    def _pictures(
        self, outcomes: list[Outcome], given: Sequence[Path]
    ) -> Iterator[dict[str, Path]]:
        """The test pictures of one dataset: from the places given, or else those of its import."""
        if not outcomes:
            yield {}
            return
        recorded = map(Path, self.results.manifest.datasets[outcomes[0].dataset].pictures)
        places = given or [p for p in recorded if p.is_dir() or (is_archive(p) and p.exists())]
        finished = {o.split.fingerprint: o for o in outcomes if places and o.status == "done"}
        ids = sorted({str(i) for o in finished.values() for i in self.results.stored_run(o).ids})
        with pictures_of(ids, places) as found:
            if given and not found:
                log.warning(
                    "no test instance of %s has a picture in %s", outcomes[0].dataset, some(given)
                )
            yield found

    def _datasets_side_by_side(self) -> list[Table]:
        tables: list[Table] = []
        for own in grouped(self.results.outcomes, lambda outcome: outcome.protocol):
            if len(by_protocol(own)) > 1:
                chosen = {"outcomes": own, "measures": self.plots.headline(own), "layout": "paper"}
                found = self.results.replaced(**chosen).tables()
                tables += (t for t in found if not t.title.startswith("Chosen parameters"))
        return tables

    def _variants_side_by_side(self) -> list[Table]:
        """The tables that cross views or embeddings, each followed by its paired tests."""
        tables = []
        for own in by_protocol(self.results.outcomes):
            if len(by_benchmark(own)) > 1:
                results, measures = self.results.replaced(outcomes=own), self.plots.headline(own)
                tests = Comparison(results, measures, None, ALPHA, None, methods=False).tables()
                tables += results.tables()[:1]
                tables += [replace(table, title=f"Differences: {table.title}") for table in tests]
        return tables

    def _section(self, part: Part, reading: Reading, pictures: dict[str, Path]) -> Section:
        results, methods = reading.results, reading.scored
        first = results.outcomes[0]
        dataset = results.manifest.datasets[first.dataset]
        thumbnails = []
        for method in methods if pictures else []:
            done = next(outcome for outcome in method.trials if outcome.status == "done")
            worst = worst_mistakes(results.stored_run(done), pictures, dataset)
            thumbnails.append((method.name, done.trial, worst))
        trade_off = []
        if methods and any(outcome.split.unseen for outcome in results.outcomes):
            trade_off = TradeOff(Results(results.manifest, results.store), reading.k).tables()
        shown = ((method.name, sample) for method in methods for sample in method.samples)
        return Section(
            part=part,
            has_scores=reading.has_scores,
            verdicts=verdicts(results, self.plots.headline(results.outcomes), reading.has_scores),
            tables=results.tables(),
            trade_off=trade_off,
            per_label=PerLabel(results, reading.precisions).tables() if methods else [],
            errors={
                "benchmark": dict(Benchmark.of(first)),
                "names": [method.name for method in methods],
                "specs": [method.trials[0].method for method in methods],
                "trials": reading.mistakes,
            },
            thumbnails=thumbnails,
            samples=grouped(shown, lambda pair: (pair[1].trial, pair[1].id)),
            provenance=_provenance(reading.methods, dataset.fingerprint),
        )


def _provenance(methods: list[MethodRuns], fingerprint: str) -> Table:
    """A line for each method and each machine or version that it ran on."""
    lines = []
    for method in methods:
        seen = {}
        for info in method.infos:
            p = info.provenance
            facts = (
                ", ".join(f"{name} {version}" for name, version in p["versions"].items()),
                _commits(p["commit"], p["method_commit"]),
                f"{p['hardware']['cpu']}, {p['hardware']['cores']} cores",
                f"{p['device']}, {p['threads']} threads, {p['precision']}",
            )
            seen[facts] = [method.name, p["time"], *facts]
        lines += [cells(*line) for line in seen.values()]
    headings = ["Method", "Time", "Versions", "Commit", "Hardware", "Settings"]
    notes = [f"The dataset's fingerprint is {fingerprint[:16]}."]
    return Table("Provenance", headings, [lines], stubs=len(headings), notes=notes)


def _commits(harness: str | None, method: str | None) -> str:
    own, other = (
        re.sub(r"(?<=^\w{12})\w+", "", commit or "unknown") for commit in (harness, method)
    )
    return own if method in (None, harness) else f"{own}; method {other}"


def _images(plot: Plot, synthetic: bool) -> list[str]:
    """One for each panel, so that a narrow screen can stack them."""
    files = (encoded(plot.figure([panel], synthetic), "svg") for panel in plot.panels)
    return ["data:image/svg+xml;base64," + base64.b64encode(file).decode() for file in files]


def _copies(table: Table) -> dict[str, str]:
    latex = latex_tables([table])
    return {"CSV": csv_table(table), "Markdown": markdown_table(table), "LaTeX": latex}
