import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import samples
import zsbench
from samples import Ridge
from zsbench.metrics.jackknife import Influence
from zsbench.reports.statistics import Estimate, here, holm, in_general
from zsbench.reports.trade_off import shift_curve
from zsbench.store.runs import Truth


def test_here_it_is_the_paired_t_test():
    differences = [0.03, -0.01, 0.05, 0.02]
    ours, theirs = here(differences), stats.ttest_1samp(differences, 0)
    assert ours.p_value() == pytest.approx(theirs.pvalue)
    assert ours.interval(0.05) == pytest.approx(theirs.confidence_interval(0.95))


def test_holm_steps_down():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def crossed_study(rng, trials, labels, seed_spread):
    """Equal methods that differ by chance on each label, block, cell and seed."""
    cells = rng.normal(0, 1, (40, 1)) + rng.normal(0, 1, 30) + rng.normal(0, 4, (40, 30))
    values, influences = [], []
    for _ in range(trials):
        units = np.sort(rng.permutation(40)[:labels])
        own = cells[units] + seed_spread * rng.standard_normal()
        rows, columns = own.mean(axis=1) - own.mean(), own.mean(axis=0) - own.mean()
        left = own - own.mean() - rows[:, None] - columns
        a, b = np.sqrt(labels * (labels - 1)), np.sqrt(30 * 29)
        values.append(own.mean())
        influences.append(Influence(units, rows / a, columns / b, left / (a * b), np.ones(30)))
    return values, influences


@pytest.mark.parametrize(
    ("trials", "labels", "seed_spread"), [(1, 40, 0), (5, 40, 0.01), (10, 10, 0), (6, 10, 1)]
)
def test_equal_methods_differ_in_general_at_about_the_stated_rate(trials, labels, seed_spread):
    rng = np.random.default_rng(0)
    studies = [crossed_study(rng, trials, labels, seed_spread) for _ in range(400)]
    assert 0.02 <= np.mean([in_general(*study).p_value() <= 0.05 for study in studies]) <= 0.08


def test_the_trials_needed_find_the_difference_four_times_in_five():
    seen = here([0.02, 0.07, 0.12])
    needed = seen.trials_needed(0.05)
    rng = np.random.default_rng(0)

    def power(trials):
        studies = rng.normal(0.07, 0.05, (4000, trials))
        return np.mean(stats.ttest_1samp(studies, 0, axis=1).pvalue <= 0.05)

    assert power(needed - 1) < 0.8 <= power(needed)
    assert Estimate(0.07, 3, 0.05**2, shared=0.01**2).trials_needed(0.05) > needed
    assert Estimate(0.07, 3, 0.05**2, shared=0.05**2).trials_needed(0.05) is None


@dataclass
class Blurred(Ridge):
    noise: float = 0.0
    copy: int = 0

    def score(self, instances, labels):
        scores = super().score(instances, labels)
        rng = np.random.default_rng([self.copy, np.random.randint(2**31)])
        return scores + self.noise * scores.std() * rng.standard_normal(scores.shape)


def study(trials, **choices):
    methods = [
        {"spec": Blurred(noise=0.2), "name": "sharp"},
        *({"spec": Blurred(noise=2.0, copy=n), "name": f"blurred {n}"} for n in (1, 2)),
    ]
    usual = {"dataset": samples.dataset(count=400, width=24), "protocol": "ifs", "method": methods}
    return zsbench.run(trials=trials, **usual | choices)


def compared(cli, *options):
    return json.loads(cli("compare", "results/runs", "--format", "json", *options).stdout)


@pytest.mark.slow
def test_a_planted_difference_is_found_and_no_other_and_against_makes_a_smaller_family(cli):
    values = samples.values(study(10))
    rows = compared(cli)
    assert [row["significant"] for row in rows] == [True, True, False] * 2
    for row in rows:
        one, other = (values["ifs", row[k], "unseen", row["metric"]] for k in ("method", "against"))
        assert row["difference"] == pytest.approx(np.mean(one) - np.mean(other))
        assert (row["low"] > 0) == row["significant"] == (row["verdict"] == "significant")
        assert row["low"] < row["difference"] < row["high"]
        assert row["p_here"] == pytest.approx(stats.ttest_rel(one, other).pvalue)
    assert [row["p_holm"] for row in rows] == holm([row["p"] for row in rows])
    assert rows[0]["method_mean_rank"] == 1

    against = compared(cli, "--against", "sharp")
    assert len(against) == 4
    assert min(row["p_holm"] for row in against) < min(row["p_holm"] for row in rows)
    assert len(compared(cli, "--against", "sharp", "--metric", "f1:k=2", "--scenario", "gzsl")) == 2
    assert "Did you mean" in cli("compare", "--against", "Blured", status=2).stderr


@pytest.mark.slow
def test_too_few_trials_say_how_many_are_needed(cli):
    study(2)
    assert any(row["trials_needed_here"] for row in compared(cli))
    assert "too few to tell" in cli("compare").stdout
    study(1)
    assert "needs 2 trials or more" in cli("compare").stdout
    study(1, method=Ridge)
    assert "two methods" in cli("compare", status=2).stderr


@dataclass
class Unlucky(Ridge):
    """All copies are equally good, and each errs in its own way on each group."""

    copy: int = 0

    def score(self, instances, labels):
        scores, groups = super().score(instances, labels), instances.groups.astype(int)
        errors = np.random.default_rng(self.copy).standard_normal((groups.max() + 1, len(labels)))
        return scores + 2 * scores.std() * errors[groups]


def fixed_split(**choices):
    Path("unseen.txt").write_text("\n".join(f"label {number}" for number in range(12)))
    parts = {"partition": ["train"] * 300 + ["test"] * 300, "groups": np.arange(600) // 10}
    zsbench.save_dataset(samples.dataset(count=600, width=30, **parts), "data.h5")
    usual = {"dataset": "data.h5", "protocol": "ifs:unseen_file=unseen.txt,val=0", "trials": 1}
    return zsbench.run(**usual | choices)


@pytest.mark.slow
def test_one_trial_of_a_fixed_split_tells_unequal_methods_apart_and_not_equal_ones(cli):
    fixed_split(method=[Ridge, *(Unlucky(copy=number) for number in range(6))])
    rows = compared(cli)
    assert {row["low_here"] for row in rows} == {None}
    assert all(row["low"] > 0 for row in rows if row["method"] == "Ridge")
    assert np.mean([row["p"] <= 0.05 for row in rows if row["method"] != "Ridge"]) <= 0.1


@pytest.mark.slow
def test_copies_of_a_trial_make_nothing_surer(cli):
    found = []
    for trials in (1, 2):
        fixed_split(method=[Unlucky(copy=0), Unlucky(copy=1)], trials=trials)
        found.append([row[key] for row in compared(cli) for key in ("low", "high")])
    assert found[1] == pytest.approx(found[0])
    assert {(row["p_here"], row["verdict_here"]) for row in compared(cli)} == {
        (None, "trials do not vary")
    }


def test_groups_are_resampled_whole_even_if_the_run_does_not_hold_them(cli):
    results = fixed_split(method=[Unlucky(copy=0), Unlucky(copy=1)])
    expected = compared(cli)
    for outcome in results.outcomes:
        results.store.write(replace(results.stored_run(outcome), groups=None))
    Path("data.h5").rename("hidden.h5")
    assert "needs the groups of" in cli("compare").stderr
    assert {(row["low"], row["verdict"]) for row in compared(cli)} == {(None, "cannot resample")}
    Path("hidden.h5").rename("data.h5")
    assert compared(cli) == expected


def test_evaluate_gives_the_interval_that_compare_gives(cli):
    results = fixed_split(method=[Ridge, Unlucky])
    for name, outcome in zip("ab", results.outcomes, strict=True):
        run = results.stored_run(outcome)
        frame = pd.DataFrame(run.scores, pd.Index(run.ids, name="id"), run.truth.labels)
        frame.to_csv(f"{name}.csv")
    command = ["evaluate", "--scores", "b.csv", "--scores", "a.csv", "--targets", "data.h5"]
    command += ["--unseen", "unseen.txt", "--scenario", "unseen", "--metric", "l-map"]
    first, second = json.loads(cli(*command, "--format", "json").stdout)
    (expected,) = compared(cli, "--metric", "l-map")
    assert first["low"] < first["mean"] < first["high"]
    for key in ("low", "high"):
        assert second[f"difference_{key}"] == pytest.approx(expected[key])
    assert "a.csv - b.csv" in cli(*command).stdout
    assert "interval" not in cli(*command, "--no-intervals").stdout


def test_a_margin_calls_small_differences_equivalent(cli):
    study(3, method=[Ridge(alpha=1.0), Ridge(alpha=1.01), Blurred(noise=5.0)], metric="l-map")
    for field in ("verdict", "verdict_here"):
        assert [row[field] == "equivalent" for row in compared(cli, "--margin", 1)] == [1, 0, 0]
        assert "equivalent" not in {row[field] for row in compared(cli)}
    assert "more than 0" in cli("compare", "--margin", 0, status=2).stderr


@pytest.mark.slow
def test_without_scores_there_is_only_the_interval_here(cli):
    study(2, keep_scores=False)
    assert all(row["low"] is None and row["low_here"] is not None for row in compared(cli))
    assert "without their scores" in cli("compare").stderr


@pytest.mark.slow
def test_until_stops_on_width_however_sure_the_sign_is(cli, caplog):
    methods = {"method": [Blurred(noise=0.2), Blurred(noise=3.0)], "metric": "l-map"}

    def widest():
        (row,) = compared(cli)
        return 100 * (row["high_here"] - row["difference"]), row["trials"], row["p_here"]

    study(3, until=50, **methods)
    reach, trials, p = widest()
    assert (trials, p < 0.001) == (5, True)
    results = study(3, until=0.7 * reach, **methods)
    assert widest()[0] <= 0.7 * reach
    assert samples.values(results) == samples.values(study(widest()[1], out="plain", **methods))
    study(3, until=0.001, max_trials=7, **methods)
    assert (widest()[1], "no more trials" in caplog.text) == (7, True)
    assert "without --until" in cli("run", "-m", "prior", "--max-trials", 9, status=2).stderr


def test_mean_ranks_leave_out_a_method_that_was_skipped_somewhere(cli):
    datasets = [samples.SMALL, samples.dataset()]
    study(3, dataset=datasets, protocol="ifs", method=["eszsl", "prior", "taep-h"])
    ranks = (
        cli("compare", "--metric", "l-map", "--scenario", "known")
        .stdout.partition("Mean ranks")[2]
        .split()
    )
    assert " ".join(ranks[4:]).startswith("eszsl 1.00 (1.0–1.0) prior 2.00 (2.0–2.0) Over 2 pairs")
    assert ranks[-1] == "taep-h."


@given(st.integers(0, 999), st.integers(1, 7), st.sampled_from([-9, -0.5, 0.5, 1.5, 9]))
def test_the_trade_off_curve_equals_shifting_and_counting(seed, k, shift):
    rng = np.random.default_rng(seed)
    scores = rng.integers(0, 4, (30, 9)).astype(float)
    targets = rng.choice([-1, 0, 1], scores.shape, p=[0.2, 0.4, 0.4])
    seen = np.arange(9) < 5
    expected = [
        zsbench.evaluate(
            scores - shift * seen, np.where(side | (targets < 0), targets, 0), f"recall:k={k}"
        )
        for side in (seen, ~seen)
    ]
    assert shift_curve(scores, truth_of(targets, seen), k).at(shift) == pytest.approx(expected)


def test_perfect_scores_have_an_area_of_one_however_they_are_biased():
    seen = np.arange(4) < 2
    targets = np.eye(4, dtype=np.int8)
    assert shift_curve(targets + 5.0 * seen, truth_of(targets, seen), 1).area == 1
    assert shift_curve(-targets + 5.0 * seen, truth_of(targets, seen), 1).area == 0


def test_the_harmonic_mean_is_taken_in_each_trial(cli):
    values = samples.values(study(2, method=Ridge))
    found = samples.values(cli("report", "--trade-off", "-k", 2, "--format", "json").stdout)
    pairs = zip(*(values["ifs", "Ridge", s, "l-map"] for s in ("known", "unseen")), strict=True)
    assert found["ifs", "Ridge", "harmonic", "l-map"] == pytest.approx(
        list(map(stats.hmean, pairs))
    )
    assert all(0 < area < 1 for area in found["ifs", "Ridge", "joint", "curve-area:k=2"])
    assert "Unseen R@3 " in cli("report", "--trade-off").stdout


def trade_off(k=None, **choices):
    choices = {"dataset": samples.dataset(), "protocol": "ifs", "metric": "l-map"} | choices
    results = zsbench.run(method=Ridge, trials=2, **choices)
    found = zsbench.report(results, trade_off=True, k=k)
    notes = " ".join(note for table in found.tables() for note in table.notes)
    return samples.values(results), samples.values(json.dumps(found.records())), notes


@pytest.mark.parametrize(
    "means",
    [
        {
            "harmonic:rows=labelled": ("known:rows=labelled", "unseen:rows=labelled"),
            "harmonic": ("known", "unseen"),
        },
        {
            "harmonic of known and unseen:rows=labelled": ("known", "unseen:rows=labelled"),
            "harmonic": ("known", "unseen"),
        },
    ],
)
def test_each_variant_of_the_scenarios_has_a_harmonic_mean_under_its_own_name(means):
    known, unseen = zip(*means.values(), strict=True)
    values, found, _ = trade_off(scenario=[*reversed(known), *unseen])
    assert {scenario for _, _, scenario, _ in found} == {"joint", *means}
    for name, sides in means.items():
        pairs = zip(*(values["ifs", "Ridge", side, "l-map"] for side in sides), strict=True)
        assert found["ifs", "Ridge", name, "l-map"] == pytest.approx(list(map(stats.hmean, pairs)))


@pytest.mark.parametrize(
    ("labels", "ks"),
    [(60, {2: 1, 5: 2, 9: 4, 30: 5, 56: 2}), (16, {5: 2, 8: 3})],  # With 9 and 2.4 on an instance.
)
def test_the_default_k_suits_the_labels_of_each_protocol(labels, ks):
    protocols = [f"ifs:unseen={count}" for count in ks]
    _, found, notes = trade_off(dataset=samples.dataset(width=labels), protocol=protocols)
    areas = [(protocol, metric) for protocol, *_, metric in found if "area" in metric]
    assert areas == [(f"ifs:unseen={count}", f"curve-area:k={k}") for count, k in ks.items()]
    assert "whatever it knows" not in notes


def test_a_k_that_holds_every_unseen_label_ranks_no_method_in_the_harmonic_table():
    metrics = ["recall:k=3", "recall:k=2", "ausuc:k=3"]
    values, found, notes = trade_off(3, protocol="ifs:unseen=3", metric=metrics)
    setting = "ifs:unseen=3", "Ridge"
    assert found[*setting, "joint", "curve-area:k=3"] == values[*setting, "gzsl", "ausuc:k=3"]
    assert [metric for *_, scenario, metric in found if scenario == "harmonic"] == ["recall:k=2"]
    assert "No harmonic R@3" in notes
    assert "whatever it knows" in notes


def truth_of(targets, seen):
    return Truth(zsbench.SparseTargets.of_dense(targets), (), seen)
