"""Bold and the marks of significance agree with `compare` and with the leaderboard."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import samples
import zsbench
from samples import Ridge
from zsbench.metrics.average_precision import LabelMAP
from zsbench.reports.marking import score_cells
from zsbench.reports.ranks import tie_groups
from zsbench.reports.statistics import Estimate
from zsbench.reports.tables import BOLD_NOTE


class Error(zsbench.Metric):
    higher_is_better = False

    def compute(self, scores, targets):
        return 1 - LabelMAP().compute(scores, targets)


def study(**choices):
    methods = [Ridge(), Ridge(1.5), Ridge(1e4), "prior"]
    usual = {"protocol": "ifs", "scenario": "known", "metric": ["l-map", "i-map"], "trials": 4}
    return zsbench.run(dataset=samples.dataset(count=200), method=methods, **usual | choices)


def column(table, place):
    return {line[1].text.removesuffix(" †"): line[place] for line in table.blocks[0]}


@pytest.mark.parametrize(("interval", "trials", "end"), [("here", 4, "_here"), ("general", 1, "")])
def test_bold_and_marks_follow_compares_intervals(interval, trials, end):
    results = study(trials=trials)
    (table,) = zsbench.report(results, interval=interval, against="prior").tables()
    best = results.frame.query("metric == 'l-map'").sort_values("mean").method.iloc[-1]
    pairs = zsbench.compare(results, against=best).query("metric == 'l-map'")
    tied = set(pairs.against[(pairs[f"low{end}"] <= 0) & (pairs[f"high{end}"] >= 0)])
    assert 0 < len(tied) < 3
    assert {name for name, cell in column(table, 2).items() if cell.bold} == {best, *tied}
    tests = zsbench.compare(results, against="prior")
    assert tests[f"significant{end}"].any()
    for test in tests.to_dict("records"):
        cell = column(table, 2 + (test["metric"] == "i-map"))[test["against"]]
        assert cell.text.endswith("△") == test[f"significant{end}"]


def test_one_line_says_what_bold_means_and_no_scores_are_needed():
    results = study(protocol=["ifs", "lfs"], keep_scores=False)
    assert all(any(cell.bold for cell in column(own, 2).values()) for own in results.tables())
    for form in ("table", "markdown", "latex"):
        assert results.table(form).count(BOLD_NOTE[:50]) == 1


def test_nothing_is_bold_with_one_trial():
    printed = study(trials=1).table("markdown")
    assert ("**" in printed, "--interval general" in printed) == (False, True)


def test_where_lower_is_better_the_lowest_is_bold():
    results = study(metric=["l-map", Error()])
    (table,) = zsbench.report(results, against="Ridge").tables()
    looks = ([(c.bold, c.text[-1] == "▽") for c in column(table, n).values()] for n in (2, 3))
    assert next(looks) == (second := next(looks))
    assert second[-1] == (False, True)


def test_methods_that_merely_tie_are_not_bold():
    assert not any(cell.bold for cell in score_cells([[1.0, 1.0]] * 5, True))


@given(st.integers(0, 999), st.integers(2, 12), st.booleans())
def test_bold_is_the_leaderboards_first_tie(seed, trials, higher_is_better):
    rng = np.random.default_rng(seed)
    values = (rng.random((5, trials)) + rng.random((5, 1))).tolist()
    bold = {place for place, cell in enumerate(score_cells(values, higher_is_better)) if cell.bold}
    assert bold == set(tie_groups(dict(enumerate(values)), higher_is_better)[0])


@pytest.mark.parametrize("trials", [2, 3, 4, 5, 10, 101, 10_000])
def test_an_interval_holds_zero_up_to_students_quantile(trials):
    edge = stats.t.ppf(0.975, trials - 1) / np.sqrt(trials)
    assert Estimate(-edge * 0.999999, trials, 1.0).holds_zero()
    assert not Estimate(edge * 1.000001, trials, 1.0).holds_zero()


@pytest.mark.slow
def test_printing_a_stored_study_imports_no_slow_library():
    study()
    code = "import sys, zsbench; zsbench.load_results().table(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {"scipy", "pandas", "matplotlib"}.isdisjoint(loaded.stdout.split())
