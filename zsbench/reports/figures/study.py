"""All the plots of a study, by the part of it that each is about, and their files' names."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from zsbench._utils.files import atomic_path
from zsbench._utils.lists import grouped
from zsbench.reports.figures import methods
from zsbench.reports.figures.drawing import Plot, encoded
from zsbench.reports.figures.sweeps import method_sweeps, protocol_sweeps
from zsbench.reports.notes import benchmark_title, data_titles
from zsbench.reports.readings import Reading
from zsbench.reports.results import Results
from zsbench.store.outcomes import MeasureRecord, Outcome, by_benchmark


class Part(NamedTuple):
    """One benchmark; or, without a reading, one dataset across the values of a protocol."""

    number: int
    title: str
    synthetic: bool
    plots: list[Plot]
    reading: Reading | None

    def file_name(self, plot: Plot) -> str:
        title, kind = (
            re.sub(r"[^\w]+", "-", text)[:60].strip("-_")
            for text in (self.title.replace("_", "-"), f"{plot.kind}-{plot.parameter}")
        )
        return f"{self.number}-{title}-{kind}"


@dataclass(frozen=True)
class StudyPlots:
    results: Results
    headline: Callable[[list[Outcome]], list[MeasureRecord]]
    """The measures to draw for some outcomes."""
    kinds: Sequence[str]
    k: int | None = None

    @cached_property
    def benchmarks(self) -> list[Part]:
        parts, benchmarks = [], by_benchmark(self.results.outcomes)
        for number, outcomes in enumerate(benchmarks, 1):
            reading = Reading(self.results.replaced(outcomes=outcomes), self.k, len(benchmarks))
            title = benchmark_title(outcomes[0], self.results.manifest)
            plots = list(self._plots(reading, self.headline(outcomes)))
            parts.append(Part(number, title, self._is_synthetic(outcomes), plots, reading))
        return parts

    @cached_property
    def across_protocols(self) -> list[Part]:
        datasets = grouped(self.results.outcomes, lambda o: (o.dataset, o.view, o.embedding))
        parts = []
        for number, outcomes in enumerate(datasets if "sweep" in self.kinds else [], 1):
            results = self.results.replaced(outcomes=outcomes)
            if plots := list(protocol_sweeps(results, self.headline(outcomes))):
                title = ", ".join(data_titles(outcomes[0], results.manifest, ()))
                parts.append(Part(number, title, self._is_synthetic(outcomes), plots, None))
        return parts

    @property
    def parts(self) -> list[Part]:
        return [*self.across_protocols, *self.benchmarks]

    def save(self, folder: Path, format: str) -> None:
        for name, figure in self.figures():
            with atomic_path(folder / f"{name}.{format}") as temporary:
                temporary.write_bytes(encoded(figure, format))

    def figures(self) -> Iterator[tuple[str, Figure]]:
        for part in self.parts:
            for plot in part.plots:
                yield part.file_name(plot), plot.figure(plot.panels, part.synthetic)

    def _plots(self, reading: Reading, headline: list[MeasureRecord]) -> Iterator[Plot]:
        """These are generators, so a kind that was not asked for reads no run."""
        plots = {
            "sweep": method_sweeps(reading.results, headline),
            "scores": methods.scores(reading, headline),
            "time": methods.time(reading, headline),
            "trade-off": methods.trade_off(reading),
            "learning": methods.learning(reading),
            "labels": methods.labels(reading),
            "segments": methods.segments(reading),
        }
        for kind, own in plots.items():
            if kind in self.kinds:
                yield from own

    def _is_synthetic(self, outcomes: list[Outcome]) -> bool:
        return self.results.manifest.datasets[outcomes[0].dataset].synthetic
