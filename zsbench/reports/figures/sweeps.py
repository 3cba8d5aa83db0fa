"""Scores against a parameter of the method or of the protocol, with rivals for reference."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from zsbench._utils.lists import grouped
from zsbench.registry.specs import parse_value
from zsbench.reports.figures.drawing import Key, Plot, colour, look, measure_label, wrapped
from zsbench.reports.marking import whole_values
from zsbench.reports.notes import marked_name
from zsbench.reports.parameters import Variant, method_variants, protocol_variants
from zsbench.reports.results import Results
from zsbench.reports.rows import mean_and_sem
from zsbench.store.outcomes import MeasureRecord, Outcome, by_method

_MOST_TICKS = 9

Curve = dict[str, list[Outcome]]
"""The trials at each value of the parameter. A rival that lacks it has only the value ""."""


class Point(NamedTuple):
    value: str
    mean: float
    sem: float


def method_sweeps(results: Results, measures: list[MeasureRecord]) -> Iterator[Plot]:
    """On one benchmark: a plot for each parameter, with a curve for each method that has it."""
    variants = method_variants(results.outcomes, results.manifest, results.store)
    for parameter in _swept(list(variants.values())):
        curves: dict[str, Curve] = {}
        for trials in by_method(results.outcomes):
            variant = variants[trials[0].method]
            if parameter in variant.values:
                names = {own.name for own in variants.values() if own.family == variant.family}
                name = variant.name if len(names) == 1 else variant.family
                name = _with_others(name, variant, parameter)
            else:
                name = trials[0].name
            curve = curves.setdefault(marked_name(name, trials), {})
            curve[variant.values.get(parameter, "")] = trials
        yield from _plot(parameter, curves, measures)


def protocol_sweeps(results: Results, measures: list[MeasureRecord]) -> Iterator[Plot]:
    """On one dataset, view and embedding: a curve for each method under each swept protocol."""
    variants = protocol_variants(results.outcomes, results.manifest)
    # A skipped run has the marks of its class, which a fit may have set otherwise.
    methods = {
        own[0].method: [trial for trial in own if trial.status == "done"] or own
        for own in by_method(results.outcomes)
    }
    for parameter in _swept(list(variants.values())):
        names = {
            protocol: _with_others(variant.family, variant, parameter)
            for protocol, variant in variants.items()
            if parameter in variant.values
        }
        curves: dict[str, Curve] = {}
        for trials in grouped(results.outcomes, lambda own: (own.method, own.protocol)):
            first = trials[0]
            if first.protocol in names:
                name = marked_name(first.name, methods[first.method])
                if len(set(names.values())) > 1:
                    name = f"{name}, {names[first.protocol]}"
                curves.setdefault(name, {})[variants[first.protocol].values[parameter]] = trials
        yield from _plot(parameter, curves, measures)


def _swept(variants: list[Variant]) -> list[str]:
    """Parameters that are no numbers only tell curves apart, unless their plugin has no others."""
    found: list[str] = []
    for family in grouped(variants, lambda variant: variant.family):
        keys = list(dict.fromkeys(key for own in family for key in own.values))
        numeric = [
            key
            for key in keys
            if len({_number(own.values.get(key, "")) for own in family} - {None}) > 1
        ]
        found += numeric or keys[:1]
    return list(dict.fromkeys(found))


def _with_others(name: str, variant: Variant, parameter: str) -> str:
    others = ", ".join(f"{key}={text}" for key, text in variant.values.items() if key != parameter)
    return f"{name} ({others})" if others else name


def _number(text: str) -> float | None:
    value = parse_value(text) if text else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if math.isfinite(value) else None


def _plot(
    parameter: str, curves: dict[str, Curve], measures: list[MeasureRecord]
) -> Iterator[Plot]:
    panels = []
    for measure in measures:
        points = {name: _points(curve, measure) for name, curve in curves.items()}
        if any(len(own) > 1 for own in points.values()):
            panels.append(partial(_draw, parameter, points, measure))
    caption = (
        "Means over the trials, with their SEM. A dashed line is a rival that does not have the "
        "parameter, ignores it, or has a score at only one of its values."
    )
    if panels:
        yield Plot("sweep", f"Sweep of {parameter}", caption, panels, parameter=parameter)


def _points(curve: Curve, measure: MeasureRecord) -> list[Point]:
    points = []
    for value, trials in curve.items():
        if defined := [own for own in whole_values(trials, measure) if own is not None]:
            mean, sem = mean_and_sem(defined)
            points.append(Point(value, 100 * mean, 100 * (sem or 0)))
    return points


def _draw(parameter: str, curves: dict[str, list[Point]], measure: MeasureRecord, ax: Axes) -> Key:
    texts = dict.fromkeys(point.value for own in curves.values() for point in own if point.value)
    numbers = {text: number for text in texts if (number := _number(text)) is not None}
    is_numeric = len(set(numbers.values())) > 1
    places = numbers if is_numeric else {text: float(place) for place, text in enumerate(texts)}
    key, rivals = {}, {}
    for index, (name, points) in enumerate(curves.items()):
        placed = sorted((places[p.value], p.mean, p.sem) for p in points if p.value in places)
        if len(placed) > 1:
            x, means, sems = zip(*placed, strict=True)
            style: dict[str, Any] = look(index) | {"capsize": 2}
            style["linestyle"] = "-" if is_numeric else "none"
            if is_numeric and len(set(means)) == 1:
                style |= {"linestyle": "--", "marker": "", "linewidth": 1.2}
            key[name] = ax.errorbar(x, means, sems if any(sems) else None, **style)[0]
        # A value such as "auto" has no place on a numeric axis.
        for value, mean, sem in (p for p in points if len(placed) < 2 or p.value not in places):
            shown = f"{name} ({parameter}={value})" if value else name
            rivals[shown] = ax.axhline(mean, color=colour(index), linestyle="--", linewidth=1.2)
            ax.axhspan(mean - sem, mean + sem, color=colour(index), alpha=0.12, linewidth=0)
    ticks = sorted(set(places.values()))
    scale = _scale(ax, ticks) if is_numeric else ""
    if not is_numeric:
        ax.set_xticks(ticks, [wrapped(text, max(6, 36 // len(ticks))) for text in places])
        ax.set_xlim(-0.5, len(ticks) - 0.5)
    elif len(ticks) <= _MOST_TICKS and _are_apart(ax, ticks):
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.minorticks_off()
    elif scale:
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
    ax.set(xlabel=wrapped(parameter + scale), ylabel=measure_label(measure))
    return key | rivals


def _scale(ax: Axes, values: list[float]) -> str:
    """Logarithmic where that spaces the values more evenly. Zero is then one step from the next."""
    positive = [value for value in values if value > 0]
    if values[0] < 0 or len(positive) < 2:
        return ""
    steps, log_steps = np.diff(values), np.diff(np.log10(positive))
    if steps.max() / steps.min() <= 1.01 * log_steps.max() / log_steps.min():
        return ""
    if values[0]:
        ax.set_xscale("log")
    else:
        # matplotlib stretches the linear part by 1 / (1 - 1 / base).
        ax.set_xscale("symlog", linthresh=positive[0], linscale=0.9 * float(np.median(log_steps)))
    return " (log scale)"


def _are_apart(ax: Axes, ticks: list[float]) -> bool:
    """Whether their labels have room."""
    places = ax.xaxis.get_transform().transform(np.array(ticks))
    letters = max(len(f"{tick:g}") for tick in ticks) + 1
    return bool(np.diff(places).min() / np.ptp(places) >= letters / 40)
