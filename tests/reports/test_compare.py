import json
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import samples
import zsbench
from samples import Ridge
from zsbench.reports.statistics import PairedTest, holm, split_overlap
from zsbench.reports.trade_off import shift_curve
from zsbench.store.truth import Truth


def test_without_overlap_it_is_the_paired_t_test():
    differences = [0.03, -0.01, 0.05, 0.02]
    ours, theirs = PairedTest(differences, 0), stats.ttest_1samp(differences, 0)
    assert ours.p_value() == pytest.approx(theirs.pvalue)
    assert ours.interval(0.05) == pytest.approx(theirs.confidence_interval(0.95))


def test_holm_steps_down():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def overlapping_trials(rng, trials, instance_share, label_share):
    """Two methods that are equal in truth, but differ by chance on each label and instance."""
    of_label, of_instance = rng.standard_normal(40), rng.standard_normal(200)
    labels = rng.random((trials, 40)).argsort(axis=1)[:, : round(40 * label_share)]
    instances = rng.random((trials, 200)).argsort(axis=1)[:, : round(200 * instance_share)]
    seeds = 0.05 * rng.standard_normal(trials)
    by_label = of_label[labels].mean(axis=1) * (label_share < 1)
    return (by_label + of_instance[instances].mean(axis=1) + seeds).tolist()


@pytest.mark.parametrize(
    ("trials", "shares"), [(3, (0.2, 0.25)), (10, (0.2, 0.25)), (10, (0.5, 0.1)), (30, (0.2, 1))]
)
def test_equal_methods_differ_at_about_the_stated_rate(trials, shares):
    rng = np.random.default_rng(0)
    studies = [overlapping_trials(rng, trials, *shares) for _ in range(1000)]
    corrected, plain = (
        np.mean([PairedTest(study, overlap).p_value() <= 0.05 for study in studies])
        for overlap in (split_overlap(*shares), 0)
    )
    assert corrected <= 0.08
    assert plain > 1.3 * corrected


def test_the_trials_needed_find_the_difference_four_times_in_five():
    seen = PairedTest([0.02, 0.07, 0.12], 0)
    needed = seen.trials_needed(0.05)
    rng = np.random.default_rng(0)

    def power(trials):
        studies = rng.normal(0.07, 0.05, (4000, trials))
        return np.mean(stats.ttest_1samp(studies, 0, axis=1).pvalue <= 0.05)

    assert power(needed - 1) < 0.8 <= power(needed)
    assert PairedTest([0.02, 0.07, 0.12], 0.05).trials_needed(0.05) > needed
    assert PairedTest([0.02, 0.07, 0.12], 0.5).trials_needed(0.05) is None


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


def test_a_planted_difference_is_found_and_no_other(cli):
    values = samples.values(study(10))
    rows = compared(cli)
    assert [row["significant"] for row in rows] == [True, True, False] * 2
    for row in rows:
        one, other = (values["ifs", row[k], "unseen", row["metric"]] for k in ("method", "against"))
        assert row["difference"] == pytest.approx(np.mean(one) - np.mean(other))
        assert (row["low"] > 0) == row["significant"]
    assert [row["p_holm"] for row in rows] == holm([row["p"] for row in rows])
    assert rows[0]["method_mean_rank"] == 1


def test_against_makes_a_smaller_family(cli):
    study(4)
    everything, against = compared(cli), compared(cli, "--against", "sharp")
    assert len(against) == 4
    assert min(row["p_holm"] for row in against) < min(row["p_holm"] for row in everything)
    assert len(compared(cli, "--against", "sharp", "--metric", "f1:k=2", "--scenario", "gzsl")) == 2
    assert "Did you mean" in cli("compare", "--against", "Blured", status=2).stderr


def test_too_few_trials_say_how_many_are_needed(cli):
    study(2)
    assert any(row["trials_needed"] for row in compared(cli))
    assert "too few to tell" in cli("compare").stdout
    study(1)
    assert "needs 2 trials or more" in cli("compare").stdout
    study(2, method=Ridge)
    assert "two methods" in cli("compare", status=2).stderr


def test_mean_ranks_leave_out_a_method_that_was_skipped_somewhere(cli):
    datasets = [samples.SMALL, samples.dataset()]
    study(2, dataset=datasets, protocol=["ifs", "lfs"], method=["eszsl", "prior", "taep-h"])
    ranks = cli("compare", "--metric", "l-map").stdout.partition("Mean ranks")[2].split()
    assert " ".join(ranks[4:]).startswith("eszsl 1.00 prior 2.00 Over 4 pairs")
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
    assert "Unseen R@5" in cli("report", "--trade-off").stdout


def truth_of(targets, seen):
    return Truth(zsbench.SparseTargets.of_dense(targets), (), seen)
