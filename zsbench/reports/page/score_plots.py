"""Plots of the methods' mean scores on one benchmark."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from zsbench._utils.grouping import grouped
from zsbench.core.arrays import Array
from zsbench.registry.specs import parse_value
from zsbench.reports.page.drawing import Plot, colour, legend, panels, short
from zsbench.reports.page.gathering import RECALL_GRID, MethodRuns
from zsbench.reports.page.ticks import log_ticks
from zsbench.reports.rows import summarise
from zsbench.store.manifest import StudyRecord
from zsbench.store.outcomes import MeasureRecord


@dataclass(frozen=True)
class ScorePlots:
    study: StudyRecord
    measures: list[MeasureRecord]
    methods: list[MethodRuns]
    headline: list[MeasureRecord]
    k: int

    def all(self) -> Iterator[Plot]:
        if self.headline:
            yield self.bars()
            yield from self.sweeps()
            yield self.time_against_accuracy()
        if any(method.seen_recalls for method in self.methods):
            yield self.trade_off()

    def bars(self) -> Plot:
        metrics = {measure.metric for measure in self.headline}
        measures = [
            measure
            for measure in self.measures
            if measure.metric in metrics and not np.isnan(self._scores(measure)[0]).all()
        ]
        measures.sort(key=lambda measure: measure.metric != self.headline[0].metric)
        across = min(3, len({measure.scenario for measure in measures}))
        figure, axes = panels(len(measures), across, 0.8 + 0.24 * len(self.methods))
        places = range(len(self.methods))
        for place, (ax, measure) in enumerate(zip(axes, measures, strict=True)):
            means, sems = self._scores(measure)
            ax.barh(places, means, xerr=sems, color=list(map(colour, places)), capsize=2)
            leftmost = place % across == 0
            ax.set_yticks(places, [short(m.name) if leftmost else "" for m in self.methods])
            ax.set(title=_label(measure), ylim=(len(self.methods) - 0.4, -0.6))
            ax.grid(False, axis="y")
        return Plot("scores", "Scores", "Means over the trials, with their SEM.", figure)

    def sweeps(self) -> Iterator[Plot]:
        """One plot for each method that ran under several sets of parameters."""
        families = grouped(self.methods, lambda method: method.plugin_name)
        for number, methods in enumerate((v for v in families if len(v) > 1), 1):
            given = [method.infos[0].parameters for method in methods]
            tuned = {key for method in methods for key in method.infos[0].tuned or ()}
            keys = [k for k in given[0] if k not in tuned and len({p.get(k) for p in given}) > 1]
            if not keys:
                continue
            values = [parse_value(parameters.get(keys[0], "")) for parameters in given]
            numeric = len(keys) == 1 and all(type(value) in (int, float) for value in values)
            order = np.argsort(values) if numeric else np.arange(len(methods))
            ticks = ["\n".join(short(given[i].get(key, ""), 14) for key in keys) for i in order]
            figure, axes = panels(len(self.headline), 2)
            for ax, measure in zip(axes, self.headline, strict=True):
                means, sems = self._scores(measure, methods)
                style = "o-" if numeric else "o"
                ax.errorbar(range(len(methods)), means[order], sems[order], fmt=style, capsize=3)
                ax.set_xticks(range(len(methods)), ticks)
                ax.set(xlabel=short(", ".join(keys), 60), ylabel=_label(measure))
            caption = "Mean and SEM at each value, evenly spaced."
            yield Plot(
                f"sweep-{number}", f"Parameter sweep: {methods[0].plugin_name}", caption, figure
            )

    def time_against_accuracy(self) -> Plot:
        seconds = [
            max(1e-3, fmean(i.tune_seconds + i.fit_seconds + i.score_seconds for i in method.infos))
            for method in self.methods
        ]
        ticks = log_ticks(seconds)
        figure, axes = panels(len(self.headline), 2, self._height_with_legend())
        for ax, measure in zip(axes, self.headline, strict=True):
            points = [
                ax.errorbar(x, mean, sem, fmt="o", color=colour(index), capsize=2)[0]
                for index, (x, mean, sem) in enumerate(
                    zip(seconds, *self._scores(measure), strict=True)
                )
            ]
            ax.set(xscale="log", xlabel="seconds for one run", ylabel=_label(measure))
            ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            ax.tick_params(axis="x", which="minor", labelbottom=False)
        legend(figure, points, [method.name for method in self.methods], loc="outside right center")
        caption = "Tuning, fitting and scoring, as timed when each run was made."
        return Plot("time", "Time against accuracy", caption, figure)

    def trade_off(self) -> Plot:
        figure, (ax,) = panels(1, height=self._height_with_legend())
        lines, names = [], []
        for index, method in enumerate(self.methods):
            if method.seen_recalls:
                seen = np.mean(method.seen_recalls, axis=0)
                shown = slice(np.count_nonzero(seen) + 1)
                lines += ax.plot(100 * RECALL_GRID[shown], 100 * seen[shown], color=colour(index))
                names.append(method.name)
                seen_now, unseen_now = 100 * np.mean(method.unshifted, axis=0)
                ax.plot(unseen_now, seen_now, "o", color=colour(index))
        ax.set(xlabel=f"unseen labels' recall at {self.k} (%)")
        ax.set(ylabel=f"seen labels' recall at {self.k} (%)")
        legend(figure, lines, names, loc="outside right center")
        caption = (
            "All labels compete while the seen ones' scores are shifted; mean over the trials. "
            "A dot marks the scores as they are."
        )
        return Plot("trade-off", "Seen-unseen trade-off", caption, figure)

    def _height_with_legend(self) -> float:
        return max(3.4, 0.4 + 0.2 * sum(short(v.name).count("\n") + 1 for v in self.methods))

    def _scores(
        self, measure: MeasureRecord, methods: list[MethodRuns] | None = None
    ) -> tuple[Array, Array]:
        """Means and SEMs in percent, NaN where undefined."""
        rows = [summarise(method.trials, measure, self.study) for method in methods or self.methods]
        means, sems = 100 * np.array([(row.mean, row.sem) for row in rows], float).T
        return means, sems


def _label(measure: MeasureRecord) -> str:
    return short(f"{measure.scenario} {measure.heading} (%)", 40)
