"""The report: one self-contained page, whose plots can also be saved as files."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path

import jinja2

from zsbench._utils.formats import atomic_path
from zsbench.reports.balance import trade_off_results
from zsbench.reports.comparison import headline_measures
from zsbench.reports.page.drawing import Plot, encoded, plot_style
from zsbench.reports.page.gathering import MethodView, Sample, gather
from zsbench.reports.page.run_plots import run_plots
from zsbench.reports.page.score_plots import ScorePlots
from zsbench.reports.result_tables import Cell, Table, result_tables, setting_title
from zsbench.reports.results import Results
from zsbench.reports.rows import grouped, settings
from zsbench.store.manifest import Outcome


@dataclass(frozen=True)
class Section:
    """All about one dataset and protocol."""

    title: str
    tables: list[Table]
    trade_off: list[Table]
    plots: list[Plot]
    samples: list[list[tuple[str, Sample]]]
    """For each sample instance, what each method made of it."""
    provenance: Table


class Report:
    def __init__(self, results: Results, k: int = 5) -> None:
        self.results, self.k = results, k
        with plot_style():
            self.sections = [self._section(outcomes) for outcomes in settings(results.manifest)]

    def write_html(self, path: Path) -> None:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("zsbench.reports.page"),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
        )
        templates.filters["image"] = _image
        page = templates.get_template("report.html").render(
            title=self.results.manifest.title or "zsbench report",
            sections=self.sections,
            problems=self.results.failures + self.results.warnings,
            k=self.k,
        )
        with atomic_path(path) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def write_plots(self, folder: Path, format: str) -> None:
        for number, section in enumerate(self.sections, 1):
            setting = re.sub(r"[\W_]+", "-", section.title)[:60].strip("-")
            for plot in section.plots:
                with atomic_path(folder / f"{number}-{setting}-{plot.slug}.{format}") as temporary:
                    temporary.write_bytes(encoded(plot.figure, format))

    def _section(self, outcomes: list[Outcome]) -> Section:
        manifest, first = (
            self.results.manifest.model_copy(update={"outcomes": outcomes}),
            outcomes[0],
        )
        results = Results(manifest, self.results.store)
        methods = grouped(outcomes, lambda outcome: outcome.method)
        views = [view for trials in methods if (view := gather(results, trials, self.k)).infos]
        headline = headline_measures(manifest, scenarios=False, metrics=False)[:2]
        plots = [*ScorePlots(manifest, views, headline, self.k).all(), *run_plots(views)]
        title = setting_title(manifest, first.dataset, first.embedding, first.protocol)
        if manifest.datasets[first.dataset].synthetic:
            for plot in plots:  # A saved plot has no page around it to say so.
                plot.figure.suptitle("Synthetic data", x=0, ha="left", color="grey", fontsize=8)
        zero_shot = any(outcome.split.unseen for outcome in outcomes)
        shown = ((view.name, sample) for view in views for sample in view.samples)
        return Section(
            title=title,
            tables=result_tables(manifest),
            trade_off=result_tables(trade_off_results(results, self.k).manifest)
            if zero_shot
            else [],
            plots=plots,
            samples=grouped(shown, lambda pair: (pair[1].trial, pair[1].id)),
            provenance=_provenance(views, manifest.datasets[first.dataset].fingerprint),
        )


def _provenance(views: list[MethodView], fingerprint: str) -> Table:
    """A line for each method and each machine or version that it ran on."""
    lines = []
    for view in views:
        seen = {}
        for info in view.infos:
            p = info.provenance
            facts = (
                ", ".join(f"{name} {version}" for name, version in p["versions"].items()),
                _commits(p["commit"], p["method_commit"]),
                f"{p['hardware']['cpu']}, {p['hardware']['cores']} cores",
                f"{p['device']}, {p['threads']} threads, {p['precision']}",
            )
            seen[facts] = [view.name, p["time"], *facts]
        lines += [list(map(Cell, line)) for line in seen.values()]
    headings = ["Method", "Time", "Versions", "Commit", "Hardware", "Settings"]
    notes = [f"The dataset's fingerprint is {fingerprint[:16]}."]
    return Table("Provenance", headings, [lines], stubs=len(headings), notes=notes)


def _commits(harness: str | None, method: str | None) -> str:
    own, other = (
        re.sub(r"(?<=^\w{12})\w+", "", commit or "unknown") for commit in (harness, method)
    )
    return own if method in (None, harness) else f"{own}; method {other}"


def _image(plot: Plot) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(encoded(plot.figure, "svg")).decode()
