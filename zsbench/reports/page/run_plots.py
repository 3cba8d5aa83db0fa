"""Plots of what happens inside runs: learning, single labels and single steps."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.stats import spearmanr

from zsbench._utils.grouping import grouped
from zsbench.reports.page.drawing import Plot, colour, legend, panels, short
from zsbench.reports.page.gathering import MethodRuns

_CLOCKS = ("epoch", "iteration", "step")
_MOST_LABELS = 6


def run_plots(methods: list[MethodRuns]) -> Iterator[Plot]:
    if curves := [method for method in methods if any(info.curve for info in method.infos)]:
        yield learning_curves(curves)
    if any(method.label_points for method in methods):
        yield label_precisions(methods)
    if stepwise := [method for method in methods if any(sample.steps for sample in method.samples)]:
        yield step_scores(stepwise)


def learning_curves(methods: list[MethodRuns]) -> Plot:
    """Wang and Chen's Figure 4. A value shares its panel with its `val_` twin."""
    wanted = [
        (method, keys)
        for method in methods
        for keys in grouped(_logged(method), lambda key: key.removeprefix("val_"))
    ]
    figure, axes = panels(max(1, len(wanted)), height=2.1)
    for ax, (method, keys) in zip(axes, wanted, strict=False):
        lines = [_draw_curves(ax, method, key) for key in keys]
        ax.set_title(short(method.name, 44))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        legend(ax, lines, keys, loc="best")
    caption = "What each method logged, with a line for each trial."
    return Plot("learning", "Learning curves", caption, figure)


def _logged(method: MethodRuns) -> list[str]:
    keys = dict.fromkeys(key for info in method.infos for point in info.curve for key in point)
    return [key for key in keys if key not in (*_CLOCKS, "model")]


def _draw_curves(ax: Axes, method: MethodRuns, key: str) -> object:
    for info in method.infos:
        # The two halves of a fusion each start again from their first epoch.
        for points in grouped((p for p in info.curve if key in p), lambda p: p.get("model")):
            clock = next((name for name in _CLOCKS if all(name in p for p in points)), None)
            times = [point[clock] for point in points] if clock else range(1, len(points) + 1)
            style = ".-" if len(points) < 10 else "-"
            shade = colour(key.startswith("val_"))
            (line,) = ax.plot(times, [p[key] for p in points], style, color=shade, linewidth=1)
            ax.set_xlabel(clock or "point")
    return line


def label_precisions(methods: list[MethodRuns]) -> Plot:
    shown = [(index, method) for index, method in enumerate(methods) if method.label_points]
    figure, axes = panels(len(shown), 4, 2.3)
    for ax, (index, method) in zip(axes, shown, strict=True):
        cosines, precisions = np.concatenate(method.label_points).T
        ax.scatter(cosines, 100 * precisions, 10, color=colour(index), alpha=0.7, linewidths=0)
        varies = np.ptp(cosines) > 0 and np.ptp(precisions) > 0
        rho = f", rho = {spearmanr(cosines, precisions)[0]:.2f}" if varies else ""
        ax.set(title=short(method.name + rho), xlabel="cosine to nearest seen", ylabel="AP (%)")
        ax.sharey(axes[0])
    caption = (
        "Each point is an unseen label in one trial: its AP against its vector's cosine to the "
        "nearest seen label's. rho is Spearman's correlation."
    )
    return Plot("labels", "Unseen labels", caption, figure)


def step_scores(methods: list[MethodRuns]) -> Plot:
    """Wang and Chen's Figure 10."""
    wanted = [(method, s) for method in methods for s in [s for s in method.samples if s.steps][:2]]
    figure, axes = panels(len(wanted), 2, 2.4)
    for ax, (method, sample) in zip(axes, wanted, strict=True):
        labels = list(sample.steps)[:_MOST_LABELS]
        lines = [
            ax.plot(
                np.arange(len(sample.steps[label])) + 1,
                sample.steps[label],
                "-" if label.seen else "--",
                color=colour(index),
            )[0]
            for index, label in enumerate(labels)
        ]
        ax.set(title=short(f"{method.name}, {sample.id}", 44), xlabel="segment", ylabel="score")
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        names = [label.label for label in labels]
        legend(ax, lines, names, loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7)
    caption = f"Up to {_MOST_LABELS} true labels of a test instance. Unseen labels are dashed."
    return Plot("segments", "Scores for each segment", caption, figure)
