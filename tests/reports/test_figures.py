"""Sweeps and the other figures, as matplotlib holds them and as files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench
from samples import Ridge
from zsbench.reports.html.page import linear_ticks, log_ticks
from zsbench.reports.readings import Reading

ONE = {"scenario": "unseen", "metric": "l-map", "trials": 2}


def sweeps(**choices):
    results = zsbench.run(**{"dataset": samples.dataset(), "protocol": "ifs"} | ONE | choices)
    means = {(row.protocol, row.method): 100 * row.mean for row in results.rows}
    return zsbench.report(results, figure="sweep").figures, means


def drawn(figure):
    """Each entry of the key, with its line's places and heights."""
    (key,), (ax,) = figure.legends, figure.axes
    found = {}
    for text, shown in zip(key.get_texts(), key.legend_handles, strict=True):
        looks = [(own.get_color(), own.get_linestyle()) for own in ax.lines]
        line = ax.lines[looks.index((shown.get_color(), shown.get_linestyle()))]
        found[text.get_text()] = list(line.get_xdata()), list(line.get_ydata())
    return found


def test_a_methods_sweep_has_its_default_in_place_and_rivals_as_levels():
    methods = [Ridge(100.0), Ridge(), Ridge(0.01), "prior"]
    figures, means = sweeps(method=methods)
    (figure,) = figures.values()
    specs = ["Ridge:alpha=0.01", "Ridge", "Ridge:alpha=100.0"]
    assert drawn(figure) == {
        "Ridge": ([0.01, 1, 100], pytest.approx([means["ifs", spec] for spec in specs])),
        "prior †": ([0, 1], pytest.approx([means["ifs", "prior"]] * 2)),
    }
    assert figure.axes[0].get_xscale() == "log"


@pytest.mark.parametrize(
    ("parameter", "given", "places", "scale"),
    [
        ("shots", [4, 1, 2], [0, 1, 2, 4], "symlog"),
        ("annotated", [0.5, 0.75], [0.5, 0.75, 1], "linear"),
    ],
)
def test_a_protocols_sweep_has_a_curve_for_each_method(parameter, given, places, scale):
    protocols = ["ifs", *(f"ifs:{parameter}={value}" for value in given)]
    figures, means = sweeps(method=Ridge, protocol=protocols, trials=1)
    assert list(figures) == [f"1-dataset-sweep-{parameter}"]
    (figure,) = figures.values()
    specs = (f"ifs:{parameter}={place}" if place in given else "ifs" for place in places)
    expected = places, pytest.approx([means[spec, "Ridge"] for spec in specs])
    assert list(drawn(figure).values()) == [expected]
    assert figure.axes[0].get_xscale() == scale
    assert (figure.axes[0].lines[0].get_linestyle() == "--") == (parameter == "shots")


@dataclass
class Flavoured(Ridge):
    flavour: str = "plain"


def test_a_second_parameter_tells_curves_apart():
    sweep = {"alpha": [1.0, 2.0], "flavour": ["plain", "mint"]}
    figures, _ = sweeps(method=Flavoured, sweep=sweep, trials=1)
    (figure,) = figures.values()
    assert list(drawn(figure)) == ["Flavoured (flavour=plain)", "Flavoured (flavour=mint)"]


@pytest.mark.parametrize(("format", "magic"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_a_figure_is_saved_with_its_key_and_no_table_is_printed(cli, format, magic):
    sweeps(method=[Ridge, {"spec": "prior", "name": "_$rival$"}], sweep={"alpha": [1.0, 2.0]})
    flags = ["--plots", "plots", "--plot-format", format, "--figure"]
    assert cli("report", *flags, "sweep").stdout == "Wrote plots\n"
    (path,) = Path("plots").iterdir()
    assert path.name == f"1-dataset-ifs-sweep-alpha.{format}"
    assert path.read_bytes().startswith(magic)
    assert format == "pdf" or "_$rival$ †" in path.read_text("utf-8")
    assert "calls task.log" in cli("report", *flags, "learning", status=2).stderr
    assert "Did you mean 'sweep'" in cli("report", *flags, "sweeps", status=2).stderr


@pytest.mark.parametrize("values", [[0.3], [0.31, 0.38], [2, 9], [0.001, 900], [1, 10]], ids=str)
@pytest.mark.parametrize("ticks_of", [log_ticks, linear_ticks])
def test_a_few_ticks_enclose_the_values(ticks_of, values):
    ticks = ticks_of(values)
    assert 2 <= len(ticks) <= 9
    assert ticks[0] <= min(values) <= max(values) <= ticks[-1]


def test_the_time_plot_has_ticks_when_its_times_are_close():
    results = zsbench.run(dataset=samples.dataset(), method=Ridge, protocol="ifs", **ONE)
    (figure,) = zsbench.report(results, figure="time").figures.values()
    low, high = figure.axes[0].get_xlim()
    assert sum(low <= tick <= high for tick in figure.axes[0].get_xticks()) >= 2


class Stepwise(Ridge):
    def score_steps(self, instances, labels):
        _, steps, _ = next(instances.batches(len(instances)))
        return steps @ self.weights @ labels.embeddings.T


def test_what_the_figures_show_comes_from_the_stored_scores():
    results = zsbench.run(dataset=samples.dataset(steps=3), method=Stepwise, protocol="ifs", **ONE)
    (view,), run = Reading(results).scored, results.stored_run(results.outcomes[0])
    sample = view.samples[0]
    scores = dict(zip(run.truth.labels, run.scores[list(run.ids).index(sample.id)], strict=True))
    assert [p.label for p in sample.top] == sorted(scores, key=scores.get, reverse=True)[:5]
    assert {p.seen for p in sample.steps} == {True, False}
    for label, steps in sample.steps.items():
        assert steps.mean() == pytest.approx(scores[label.label], abs=1e-5)

    l_map = results.rows[0].values
    assert [points[:, 1].mean() for points in view.label_points] == pytest.approx(l_map)
    words = zsbench.unit_length(samples.entries()["embeddings"]["words"])
    nearest = (words[~run.truth.seen] @ words[run.truth.seen].T).max(axis=1)
    np.testing.assert_allclose(view.label_points[0][:, 0], nearest, atol=1e-6)
    assert len(zsbench.report(results, figure="segments").figures) == 1
