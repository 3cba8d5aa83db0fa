"""AUC, nDCG, the metrics of probabilities, and those that set seen labels against unseen."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

import zsbench
from zsbench.metrics import base
from zsbench.metrics.jackknife import BLOCKS, leave_out
from zsbench.registry.resolve import choose

quick = settings(max_examples=25, derandomize=True)
seeds = st.integers(0, 9999)


def problem(seed, ignored=0.2):
    """Probabilities in eighths, which tie often, and targets with empty rows and labels."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 9, 2)
    scores = (rng.integers(0, 9, shape) / 8).astype(rng.choice(["f4", "f8"]))
    targets = np.where(rng.random(shape) < ignored, -1, rng.random(shape) < 0.35)
    targets[0, 0] = 0
    return scores, targets


def close_to(values):
    return pytest.approx(np.mean(values), rel=0, abs=1e-9) if np.size(values) else None


def harmonic(one, other):
    return 2 / (1 / one + 1 / other) if one and other else 0


@quick
@given(seeds, st.sampled_from([0, 0.2, 0.6]))
def test_auc_equals_scikit_learn(seed, ignored):
    scores, targets = problem(seed, ignored)
    expected = [
        sk.roc_auc_score(truth[truth >= 0], own[truth >= 0])
        for own, truth in zip(scores.T, targets.T, strict=True)
        if {0, 1} <= set(truth)
    ]
    assert zsbench.evaluate(scores, targets, "auc") == close_to(expected)


@quick
@given(seeds, st.integers(1, 9))
def test_ndcg_equals_scikit_learn(seed, k):
    scores, targets = problem(seed, ignored=0)
    whole = sk.ndcg_score(targets, scores, k=k)
    assert zsbench.evaluate(scores, targets, f"ndcg:k={k},empty=zero") == close_to(whole)
    scores, targets = problem(seed)
    expected = [
        # scikit-learn refuses a single label, and a last one that is absent changes nothing.
        sk.ndcg_score([[*truth[truth >= 0], 0]], [[*own[truth >= 0], -1]], k=k)
        for own, truth in zip(scores, targets, strict=True)
        if 1 in truth
    ]
    assert zsbench.evaluate(scores, targets, f"ndcg:k={k}") == close_to(expected)


@quick
@given(seeds, st.sampled_from([None, 0, 0.25, 0.6]))
def test_of1_equals_scikit_learn_and_cf1_its_definition(seed, threshold):
    scores, targets = problem(seed)
    parameters = "" if threshold is None else f"threshold={threshold}"
    yes, judged = scores > (0.5 if threshold is None else threshold), targets >= 0
    micro = sk.f1_score(targets[judged], yes[judged]) if 1 in targets else []
    assert zsbench.evaluate(scores, targets, f"of1:{parameters}") == close_to(micro)
    precisions, recalls = [], []
    for said, truth in zip((yes & judged).T, targets.T, strict=True):
        if 1 in truth:
            precisions.append(truth[said].mean() if said.any() else 0)
            recalls.append(said[truth == 1].mean())
    for empty, count in [("skip", len(recalls)), ("zero", targets.shape[1])]:
        expected = harmonic(sum(precisions) / count, sum(recalls) / count) if count else []
        found = zsbench.evaluate(scores, targets, f"cf1:empty={empty},{parameters}")
        assert found == close_to(expected)


@quick
@given(seeds, st.sampled_from([1, 4, 10, 15]))
def test_ece_equals_its_definition(seed, bins):
    scores, targets = problem(seed)
    chances, truth, expected = scores[targets >= 0].astype(float), targets[targets >= 0], 0
    for number in range(bins):
        inside = ((chances > number / bins) | (number == 0)) & (chances <= (number + 1) / bins)
        if inside.any():
            expected += inside.mean() * abs(chances[inside].mean() - truth[inside].mean())
    assert zsbench.evaluate(scores, targets, f"ece:bins={bins}") == close_to(expected)


@quick
@given(seeds, st.sampled_from(["l-map", "f1:k=1", "cf1", "auc:ignored=absent"]))
def test_the_harmonic_mean_is_of_the_two_sides_alone(seed, inner):
    scores, targets = problem(seed)
    targets[0, -1], unseen = 0, np.arange(scores.shape[1]) >= scores.shape[1] // 2
    sides = [zsbench.evaluate(scores[:, s], targets[:, s], inner) for s in (unseen, ~unseen)]
    found = zsbench.evaluate(scores, targets, f"harmonic:metric={inner}", unseen=unseen)
    assert found == close_to([] if None in sides else harmonic(*sides))


@quick
@given(seeds, st.integers(1, 9))
def test_ausuc_is_the_area_that_shifting_the_seen_scores_traces(seed, k):
    scores, targets = problem(seed)
    unseen = np.arange(scores.shape[1]) % 2 == 1
    targets[1, :2] = 1

    def recalls(side):
        own = np.where(side | (targets < 0), targets, 0)
        shifted = (scores - (step + 0.5) / 8 * ~unseen for step in range(-9, 9))
        return [zsbench.evaluate(moved, own, f"recall:k={k}") for moved in shifted]

    seen_recalls = recalls(~unseen)
    expected = np.trapezoid([seen_recalls[0], *seen_recalls], [0, *recalls(unseen)])
    assert zsbench.evaluate(scores, targets, f"ausuc:k={k}", unseen=unseen) == close_to(expected)


@pytest.mark.parametrize("metric", ["auc", "ndcg:k=2", "ausuc:k=1", "of1:threshold=0"])
def test_an_infinite_score_is_only_the_highest_or_the_lowest(metric):
    scores = np.array([[np.inf, 1, 2], [-np.inf, 3, -1], [4, -1, 5], [2, 1, -3]])
    targets, options = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 0]]), {"unseen": [2]}
    values = [
        zsbench.evaluate(own, targets, metric, scenario="gzsl", **options)
        for own in (scores, scores.clip(-99, 99))
    ]
    assert values[0] == values[1]


@pytest.mark.parametrize("metric", ["auc", "ndcg:k=2"])
def test_pieces_change_nothing(metric, monkeypatch):
    scores, targets = problem(4)
    whole = zsbench.evaluate(scores, targets, metric)
    monkeypatch.setattr(base, "_CELLS_AT_ONCE", 1)
    monkeypatch.setattr(base, "_LABELS_AT_ONCE", 2)
    assert zsbench.evaluate(scores, targets, metric) == whole


@pytest.mark.parametrize("spec", ["harmonic", "ausuc:k=2"])
def test_leaving_a_label_out_keeps_the_others_on_their_sides(spec):
    rng = np.random.default_rng(0)
    scores, targets = rng.random((20, 6)), rng.random((20, 6)) < 0.3
    seen, blocks = np.arange(6) % 2 == 0, np.arange(20) % 5
    rankings = base.Rankings.of(scores, zsbench.SparseTargets.of_dense(1 * targets), seen=seen)
    _, table = leave_out(choose("metric", spec).plugin, rankings, np.arange(6), blocks)
    for block in (2, BLOCKS):
        kept = np.ix_(blocks != block, np.arange(6) != 2)
        expected = zsbench.evaluate(scores[kept], targets[kept], spec, unseen=[1, 2, 4])
        assert table[2, block] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["of1", "cf1", "ece", "harmonic:metric=of1"])
def test_raw_scores_are_refused_unless_a_threshold_is_given(metric):
    scores, targets = np.array([[2.0, -1], [-3, 0.5]]), np.eye(2)
    with pytest.raises(zsbench.InputError, match=r"needs probabilities.*--decide"):
        zsbench.evaluate(scores, targets, metric, unseen=[1], scenario="gzsl")
    if metric != "ece":
        given = f"{metric}:threshold=0"
        assert zsbench.evaluate(scores, targets, given, unseen=[1], scenario="gzsl") == 1


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("harmonic", {}, "needs `unseen=`"),
        (["ausuc"], {}, "no label is unseen"),
        ("harmonic", {"unseen": [1], "scenario": "unseen"}, "gzsl"),
        ("ausuc:ignored=absent", {"unseen": [1], "scenario": ["known", "unseen"]}, "gzsl"),
        ("harmonic:metric=ausuc", {"unseen": [1]}, "has no value"),
        ("harmonic:metric=lmap", {"unseen": [1]}, "l-map"),
        ("harmonic:metric=mine.py:Mine", {"unseen": [1]}, "must be installed"),
    ],
)
def test_a_mean_of_two_sides_needs_both(metric, options, message):
    with pytest.raises(zsbench.InputError, match=message):
        zsbench.evaluate(np.eye(2), np.eye(2), metric, **options)
