import csv
import itertools
import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as sk

import samples
import zsbench
from zsbench.metrics import counting
from zsbench.metrics import counting as grid
from zsbench.metrics.average_precision import LabelMAP

METRICS = ["l-map", "i-map", "voc-map", "precision:k=2", "recall:k=2", "f1:k=2", "macro-f1:k=2"]


@st.composite
def problems(draw, most=9, values=(-1, 0, 0, 1)):
    """Scores with many ties and some infinities, and targets with ignored cells."""
    shape = (draw(st.integers(1, most)), draw(st.integers(1, most)))
    levels = st.sampled_from([-np.inf, -2.0, 0.0, 0.5, 0.5001, 3.0, 1e30, np.inf])
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    scores = draw(arrays(np.float64, shape, elements=levels, fill=st.nothing())).astype(dtype)
    targets = draw(arrays(np.int8, shape, elements=st.sampled_from(values), fill=st.nothing()))
    assume(not targets.all() or targets.min() > 0)
    return scores, targets


def rankings(scores, targets):
    """Each row that has a positive, without its ignored cells, in scores that sklearn takes."""
    for row, truth in zip(scores, targets, strict=True):
        if (truth == 1).any():
            yield truth[truth >= 0], np.unique(row[truth >= 0], return_inverse=True)[1]


def mean_or_none(values):
    return pytest.approx(np.mean(values)) if values else None


@given(problems())
def test_mean_average_precisions_equal_scikit_learn(problem):
    scores, targets = problem
    for metric, rows in [("i-map", (scores, targets)), ("l-map", (scores.T, targets.T))]:
        expected = [sk.average_precision_score(*ranking) for ranking in rankings(*rows)]
        assert zsbench.evaluate(scores, targets, metric) == mean_or_none(expected)


@given(problems(most=14))
def test_voc_map_interpolates_scikit_learns_curve(problem):
    scores, targets = problem
    expected = []
    for ranking in rankings(scores.T, targets.T):
        precision, recall, _ = (part[:-1] for part in sk.precision_recall_curve(*ranking))
        expected += [precision[recall >= level / 10 - 1e-9].max() for level in range(11)]
    assert zsbench.evaluate(scores, targets, "voc-map") == mean_or_none(expected)


@given(st.integers(0, 999), st.integers(1, 8))
def test_top_k_equals_scikit_learn_without_ties(seed, k):
    rng = np.random.default_rng(seed)
    scores, targets = rng.random((15, 6)), rng.random((15, 6)) < 0.2
    predicted = scores.argsort(axis=1).argsort(axis=1) >= 6 - k
    micro = sk.precision_recall_fscore_support(targets, predicted, average="micro")
    per_label = sk.f1_score(targets, predicted, average=None, zero_division=0)
    expected = [*micro[:3], per_label[targets.any(axis=0)].mean()]
    names = ["precision", "recall", "f1", "macro-f1"]
    assert [zsbench.evaluate(scores, targets, f"{name}:k={k}") for name in names] == pytest.approx(
        expected
    )


@given(problems(most=5), st.integers(1, 6))
def test_a_tie_earns_the_mean_over_all_ways_to_break_it(problem, k):
    hits = predictions = 0
    for row, truth in zip(*problem, strict=True):
        orders = itertools.permutations(np.flatnonzero(truth >= 0))
        hits += np.mean([truth[sorted(o, key=lambda c: -row[c])[:k]].sum() for o in orders])
        predictions += min(k, np.sum(truth >= 0))
    expected = pytest.approx(hits / predictions) if predictions else None
    assert zsbench.evaluate(*problem, f"precision:k={k}") == expected


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_order_layout_and_blocks_change_nothing(metric, layout, monkeypatch):
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 9, (150, 41)).astype(np.float32)
    targets = rng.choice([-1, 0, 1], scores.shape, p=[0.1, 0.7, 0.2])
    expected = zsbench.evaluate(scores, targets, metric)
    monkeypatch.setattr(counting, "_BLOCK_VALUES", 50)
    monkeypatch.setattr(grid, "_TILE_ROWS", 7)
    monkeypatch.setattr("zsbench.core.targets._BLOCK_CELLS", 300)
    shuffle = np.ix_(rng.permutation(150), rng.permutation(41))
    inputs = [layout(scores[shuffle]), layout(targets[shuffle])]
    assert zsbench.evaluate(*inputs, metric) == expected
    assert np.array_equal(inputs, [scores[shuffle], targets[shuffle]])


@pytest.mark.parametrize(
    ("scores", "targets", "metric", "expected"),
    [
        ([[1 + 1e-12, 1]], [[1, 0]], "i-map", 1),
        ([[2**30 + 1, 2**30]], [[1, 0]], "i-map", 1),
        ([[3, 2, 1]], [[0, 0, 0]], "i-map", None),
        ([[3, 2, 1]], [[0, 0, 0]], "recall:k=1", None),
        ([[3, 2, 1]], [[0, 0, 0]], "f1:k=1", None),
        ([[3, 2, 1]], [[0, 0, 0]], "precision:k=1", 0),
        ([[9, 2, 1]], [[-1, 1, 0]], "precision:k=3", 0.5),
        (np.empty((3, 0)), np.empty((3, 0)), "l-map", None),
    ],
)
def test_edge_cases(scores, targets, metric, expected):
    assert zsbench.evaluate(scores, targets, metric) == expected


@pytest.mark.parametrize(
    ("scores", "targets", "message"),
    [
        ([[np.nan, 1]], [[1, 0]], "1 of the 2 scores are NaN"),
        ([[2, 1]], [[1, -1]], r"\+1/-1 form"),
        ([[2, 1]], [[2, 0]], "hold 2"),
        ([[2, 1]], [[0.5, 0]], "hold 0.5"),
        ([[2, 1]], [[np.nan, 0]], "hold nan"),
        ([[2, 1, 0]], [[1, 0]], "shape"),
        ([2, 1], [1, 0], "shape"),
        ([["a", "b"]], [[1, 0]], "real numbers"),
    ],
)
def test_bad_arrays_are_refused(scores, targets, message):
    with pytest.raises(zsbench.InputError, match=message):
        zsbench.evaluate(scores, targets, "i-map")


def test_a_k_that_reaches_the_labels_warns(caplog):
    zsbench.evaluate([[2, 1]], [[1, 0]], "f1:k=1")
    assert not caplog.text
    zsbench.evaluate([[2, 1]], [[1, 0]], "f1:k=2")
    assert "all methods tie" in caplog.text


def test_reference_cases(real_data):
    cases = json.loads(real_data("../metric-cases.json").read_text())
    found = [zsbench.evaluate(case["scores"], case["targets"], case["metric"]) for case in cases]
    assert cases
    assert found == pytest.approx([case["expected"] for case in cases], abs=1e-6)


@pytest.mark.slow
def test_random_guess_gives_the_papers_row_on_charades(real_data):
    """Wang and Chen, Table 6: IFS, GZSL."""
    videos = []
    for part in ("train", "test"):
        with real_data(f"raw/charades/Charades_v1_{part}.csv").open(encoding="utf-8") as file:
            videos += [(part, row["actions"]) for row in csv.DictReader(file)]
    targets = np.zeros((len(videos), 157), np.int8)
    for row, (_, actions) in enumerate(videos):
        targets[row, [int(action[1:4]) for action in actions.split(";") if action]] = 1
    charades = samples.dataset(
        count=len(videos), width=157, targets=targets, partition=[part for part, _ in videos]
    )
    results = zsbench.run(dataset=charades, method="rgs", protocol="ifs", scenario="gzsl", trials=1)
    assert [100 * row.mean for row in results.rows] == pytest.approx(
        [5.9, 8.5, 5.6, 3.2, 4.1], abs=0.1
    )
    assert results.rows[1].left_out == [49]


@pytest.mark.parametrize("least_compiled", [0, np.inf])
@pytest.mark.parametrize("unusual", [0, 1e-30, 3e38, np.inf])
@pytest.mark.parametrize("ignored", [0, 0.1, 0.7])
def test_the_kernel_and_the_plain_sort_both_equal_scikit_learn(
    monkeypatch, least_compiled, unusual, ignored
):
    monkeypatch.setattr(counting, "LEAST_COMPILED", least_compiled)
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((2100, 5)).round(2).astype(np.float32)
    scores[:20], scores[20:40] = unusual, -unusual
    targets = rng.choice([-1, 0, 1], scores.shape, p=[ignored, 0.9 - ignored, 0.1])
    targets[200:, 0] = np.minimum(targets[200:, 0], 0)  # So few positives need no bins.
    scores[targets[:, 1] == 1, 1] = 0.5  # These have no range to cut into bins.
    expected = np.mean([sk.average_precision_score(*r) for r in rankings(scores.T, targets.T)])
    assert zsbench.evaluate(scores, targets, "l-map") == pytest.approx(expected, abs=1e-12)
    assert zsbench.evaluate(scores.T, targets.T, "i-map") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("k", [1, 20, 90])
def test_the_top_k_of_many_labels_is_that_of_a_full_sort(k):
    rng = np.random.default_rng(0)
    scores, targets = rng.random((30, 700)), rng.random((30, 700)) < 0.3
    best = np.take_along_axis(targets, np.argsort(-scores, axis=1)[:, :k], axis=1)
    assert zsbench.evaluate(scores, targets, f"precision:k={k}") == pytest.approx(best.mean())


def test_a_plugin_that_derives_from_a_built_in_metric_has_its_own_compute_called():
    class Halved(LabelMAP):
        def compute(self, scores, targets):
            return super().compute(scores, targets) / 2

    assert zsbench.evaluate([[1], [0]], [[1], [0]], Halved()) == 0.5


def test_several_k_in_one_study_give_what_each_gives_alone():
    metrics = ["f1:k=1", "macro-f1:k=3", "precision:k=40"]
    study = {"dataset": samples.SMALL, "method": "prior", "protocol": "ifs", "scenario": "gzsl"}
    results = zsbench.run(**study, metric=metrics, trials=1)
    run = results.stored_run(results.outcomes[0])
    alone = [zsbench.evaluate(run.scores, run.truth.targets, metric) for metric in metrics]
    assert [row.mean for row in results.rows] == alone
