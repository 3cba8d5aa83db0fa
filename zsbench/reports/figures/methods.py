"""The plots of one benchmark's methods: their scores, their times, and what their runs hold."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator
from scipy.stats import spearmanr

from zsbench._utils.lists import grouped
from zsbench.reports.figures.drawing import Key, Plot, colour, legend, look, measure_label, wrapped
from zsbench.reports.readings import RECALL_GRID, MethodRuns, Reading, Sample
from zsbench.reports.rows import summarise
from zsbench.store.outcomes import MeasureRecord

_CLOCKS = ("epoch", "iteration", "step")
_MOST_LABELS = 6


def scores(reading: Reading, headline: list[MeasureRecord]) -> Iterator[Plot]:
    """The headline metrics under every scenario."""
    metrics = list(dict.fromkeys(measure.metric for measure in headline))
    measures = [m for m in reading.results.manifest.measures if m.metric in metrics]
    measures = [m for m in measures if not np.isnan(_means(reading, m)[0]).all()]
    measures.sort(key=lambda measure: metrics.index(measure.metric))
    names = [wrapped(method.name, 22) for method in reading.methods]

    def draw(measure: MeasureRecord, ax: Axes) -> None:
        means, sems = _means(reading, measure)
        places = range(len(names))
        ax.barh(places, means, xerr=sems, color=list(map(colour, places)), capsize=2)
        ax.set_yticks(places, names)
        ax.set(xlabel=measure_label(measure), ylim=(len(names) - 0.4, -0.6))
        ax.grid(False, axis="y")

    if measures:
        lines = max(name.count("\n") for name in names) + 1
        panels = [partial(draw, measure) for measure in measures]
        height = 0.8 + len(names) * (0.1 + 0.13 * lines)
        yield Plot("scores", "Scores", "Means over the trials, with their SEM.", panels, height)


def time(reading: Reading, headline: list[MeasureRecord]) -> Iterator[Plot]:
    seconds = [
        max(1e-3, fmean(i.tune_seconds + i.fit_seconds + i.score_seconds for i in method.infos))
        for method in reading.methods
    ]

    def draw(measure: MeasureRecord, ax: Axes) -> Key:
        points = zip(reading.methods, seconds, *_means(reading, measure), strict=True)
        key = {
            method.name: ax.errorbar(x, mean, sem, linestyle="none", capsize=2, **look(index))[0]
            for index, (method, x, mean, sem) in enumerate(points)
        }
        ax.set(xscale="log", xlabel="seconds for one run", ylabel=measure_label(measure))
        ax.set_xlim(min(seconds) / 2, max(seconds) * 2)
        close = max(seconds) < 10 * min(seconds)
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if close else (1,), numticks=8))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        return key

    caption = "Tuning, fitting and scoring, as timed when each run was made."
    if seconds and headline:
        yield Plot("time", "Time against accuracy", caption, [partial(draw, m) for m in headline])


def _means(reading: Reading, measure: MeasureRecord) -> tuple[list[float], list[float]]:
    """And SEMs, in percent. They are NaN where undefined."""
    rows = [summarise(own.trials, measure, reading.results.manifest) for own in reading.methods]
    means, sems = 100 * np.array([(row.mean, row.sem) for row in rows], float).reshape(-1, 2).T
    return means.tolist(), sems.tolist()


def trade_off(reading: Reading) -> Iterator[Plot]:
    def draw(ax: Axes) -> Key:
        key = {}
        for index, method in enumerate(reading.scored):
            if method.seen_recalls:
                seen = np.mean(method.seen_recalls, axis=0)
                shown = slice(np.count_nonzero(seen) + 1)
                ax.plot(100 * RECALL_GRID[shown], 100 * seen[shown], color=colour(index))
                seen_now, unseen_now = 100 * np.mean(method.unshifted, axis=0)
                (key[method.name],) = ax.plot(unseen_now, seen_now, **look(index))
        ax.set(xlabel=f"unseen labels' recall at {reading.k} (%)")
        ax.set(ylabel=f"seen labels' recall at {reading.k} (%)")
        return key

    caption = (
        "All labels compete while the seen ones' scores are shifted; mean over the trials. "
        "A marker shows the scores as they are."
    )
    if any(method.seen_recalls for method in reading.scored):
        yield Plot("trade-off", "Seen-unseen trade-off", caption, [draw])


def learning(reading: Reading) -> Iterator[Plot]:
    """Wang and Chen's Figure 4. A value shares its panel with its `val_` twin."""

    def draw(method: MethodRuns, names: list[str], ax: Axes) -> None:
        legend(ax, {name: _draw_curves(ax, method, name) for name in names}, loc="best")
        ax.set_title(wrapped(method.name, 38))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))

    panels = [
        partial(draw, method, names)
        for method in reading.methods
        for names in grouped(_logged(method), lambda name: name.removeprefix("val_"))
    ]
    caption = "What each method logged, with a line for each trial."
    if panels:
        yield Plot("learning", "Learning curves", caption, panels, 2.2)


def _logged(method: MethodRuns) -> list[str]:
    names = dict.fromkeys(name for info in method.infos for point in info.curve for name in point)
    return [name for name in names if name not in (*_CLOCKS, "model")]


def _draw_curves(ax: Axes, method: MethodRuns, name: str) -> object:
    for info in method.infos:
        # The two halves of a fusion each start again from their first epoch.
        for points in grouped((p for p in info.curve if name in p), lambda p: p.get("model")):
            clock = next((own for own in _CLOCKS if all(own in p for p in points)), None)
            times = [point[clock] for point in points] if clock else range(1, len(points) + 1)
            style = ".-" if len(points) < 10 else "-"
            shade = colour(name.startswith("val_"))
            (line,) = ax.plot(times, [p[name] for p in points], style, color=shade, linewidth=1)
            ax.set_xlabel(clock or "point")
    return line


def labels(reading: Reading) -> Iterator[Plot]:
    methods = reading.scored
    highest = max((own[:, 1].max() for m in methods for own in m.label_points), default=1)

    def draw(index: int, ax: Axes) -> None:
        cosines, precisions = np.concatenate(methods[index].label_points).T
        ax.scatter(cosines, 100 * precisions, 12, color=colour(index), alpha=0.7, linewidths=0)
        varies = np.ptp(cosines) > 0 and np.ptp(precisions) > 0
        rho = f", rho = {spearmanr(cosines, precisions)[0]:.2f}" if varies else ""
        ax.set(title=wrapped(methods[index].name + rho, 38), ylim=(0, 105 * highest))
        ax.set(xlabel="cosine to the nearest seen label", ylabel="AP (%)")

    caption = (
        "Each point is an unseen label in one trial: its AP against its vector's cosine to the "
        "nearest seen label's. rho is Spearman's correlation."
    )
    if panels := [partial(draw, index) for index, own in enumerate(methods) if own.label_points]:
        yield Plot("labels", "Unseen labels", caption, panels, 2.3)


def segments(reading: Reading) -> Iterator[Plot]:
    """Wang and Chen's Figure 10."""
    colours: dict[str, int] = {}  # A label has one colour in all panels, as they share a key.

    def draw(method: MethodRuns, sample: Sample, ax: Axes) -> Key:
        key = {}
        for label, steps in list(sample.steps.items())[:_MOST_LABELS]:
            shade = colour(colours.setdefault(label.label, len(colours)))
            style = "-" if label.seen else "--"
            (key[label.label],) = ax.plot(np.arange(len(steps)) + 1, steps, style, color=shade)
        ax.set(title=wrapped(f"{method.name}, {sample.id}", 38), xlabel="segment", ylabel="score")
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        return key

    panels = [
        partial(draw, method, sample)
        for method in reading.scored
        for sample in [own for own in method.samples if own.steps][:2]
    ]
    caption = f"Up to {_MOST_LABELS} true labels of a test instance. Unseen labels are dashed."
    if panels:
        yield Plot("segments", "Scores for each segment", caption, panels, 2.2)
