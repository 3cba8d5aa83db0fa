"""The conventions of published benchmarks, against literal forms of their formulas."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import samples
import zsbench
from own_files import write, write_matrix

RNG = np.random.default_rng(0)
SCORES = RNG.random((60, 8))
TARGETS = RNG.choice([1, 0, -1], (60, 8), p=[0.15, 0.7, 0.15])
TARGETS[:, 7] = np.minimum(TARGETS[:, 7], 0)  # A label with no positive.
NAMES = [f"label {number}" for number in range(12)]


def literal_aps(scores, targets):
    """Each label's AP, or None, and its positives."""
    for own, truth in zip(scores.T, targets.T, strict=True):
        valid, positives = truth >= 0, np.sum(truth == 1)
        yield average_precision_score(truth[valid], own[valid]) if positives else None, positives


def literal_precision(scores, targets, k):
    tops = [
        [c for c in np.argsort(-row) if truth[c] >= 0][:k]
        for row, truth in zip(scores, targets, strict=True)
    ]
    return sum(np.sum(truth[top] == 1) for top, truth in zip(tops, targets, strict=True)) / sum(
        map(len, tops)
    )


@pytest.mark.parametrize(("ignored", "value"), [("skip", -1), ("absent", 0), ("present", 1)])
def test_ignored_cells_weights_and_empty_labels(ignored, value):
    targets = np.where(TARGETS == -1, value, TARGETS)
    aps = list(literal_aps(SCORES, targets))
    expected = {
        "l-map:empty=skip": np.mean([ap for ap, _ in aps if ap is not None]),
        "l-map:empty=zero": np.mean([ap or 0 for ap, _ in aps]),
        "l-map:weighted=true": sum((ap or 0) * n for ap, n in aps) / np.sum(targets == 1),
        "precision:k=3": literal_precision(SCORES, targets, 3),
    }
    found = {
        spec: zsbench.evaluate(SCORES, TARGETS, f"{spec},ignored={ignored}") for spec in expected
    }
    assert found == pytest.approx(expected)


def test_a_plugins_metric_takes_ignored_too_and_a_bad_value_is_named():
    write(
        "mine.py",
        "import zsbench\nclass Share(zsbench.Metric):\n"
        " def compute(self, s, t): return (t == 1).mean()",
    )
    assert zsbench.evaluate(SCORES, TARGETS, "mine.py:Share:ignored=present") == np.mean(
        TARGETS != 0
    )
    with pytest.raises(zsbench.InputError, match="skip, absent or present"):
        zsbench.evaluate(SCORES, TARGETS, "f1:ignored=negative")


def test_labelled_rows_are_those_with_a_positive_among_the_scenarios_labels():
    choices = {"scenario": ["unseen", "unseen:rows=labelled"], "metric": "precision:k=2"}
    results = zsbench.run(dataset=samples.dataset(), method=samples.Ridge, protocol="ifs", trials=1)
    run, results = results.stored_run(results.outcomes[0]), zsbench.load_results(**choices)
    scores, targets = run.scores[:, ~run.truth.seen], run.truth.targets[:, ~run.truth.seen]
    kept = (targets == 1).any(axis=1)
    expected = [
        literal_precision(scores, targets, 2),
        literal_precision(scores[kept], targets[kept], 2),
    ]
    assert [row.mean for row in results.rows] == pytest.approx(expected)
    assert f"unseen:rows=labelled keeps {kept.sum()} of the test" in results.table(width=200)


@dataclass
class Summing(samples.Ridge):
    """Its scores depend on every label that it is given."""

    def score(self, instances, labels):
        return super().score(instances, labels) * (
            1 + instances.pooled[:, :1] * labels.embeddings.sum()
        )


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["ifs:train=clean,", "ifs:train=labelled,", "lfs:"])
def test_labels_in_neither_file_are_as_if_the_dataset_never_had_them(cli, protocol):
    write("seen.txt", "\n".join(NAMES[3:10]))
    write("unseen.txt", "\n".join(NAMES[10:]))
    content = samples.entries(count=200)
    zsbench.save_dataset(zsbench.Dataset(**content), "whole.h5")
    cut = {
        "targets": content["targets"][:, 3:],
        "labels": NAMES[3:],
        "embeddings": {"words": content["embeddings"]["words"][3:]},
    }
    usual = {
        "method": [Summing, "eszsl", "rgs:repeats=2"],
        "trials": 1,
        "tune": True,
        "tune_budget": 2,
    }
    expected = zsbench.run(
        dataset=zsbench.Dataset(**content | cut),
        protocol=f"{protocol}unseen_file=unseen.txt",
        **usual,
    )
    spec = f"{protocol}unseen_file=unseen.txt,seen_file=seen.txt"
    cli("data", "split", "whole.h5", "-p", spec, "--trials", 1, "--out", "splits")
    for chosen in (spec, "splits"):
        found = zsbench.run(dataset="whole.h5", protocol=chosen, **usual)
        assert [row.values for row in found.rows] == [row.values for row in expected.rows]
    assert "7 seen and 2 unseen labels" in found.table()
    assert not zsbench.load_results(metric="f1:k=1").failures
    assert zsbench.fit("eszsl", "whole.h5", protocol=spec).labels.names == tuple(NAMES[3:])

    run = found.stored_run(found.outcomes[0])
    write_matrix("s.csv", run.scores, run.truth.labels, run.ids)
    printed = cli(
        "evaluate",
        "--scores",
        "s.csv",
        "--targets",
        "whole.h5",
        "--split",
        "splits/split-0.json",
        "--format",
        "json",
    )
    assert [r["mean"] for r in json.loads(printed.stdout)] == pytest.approx(
        [r.mean for r in found.rows[:15]]
    )


def test_two_lists_that_overlap_or_one_alone_are_refused():
    write("seen.txt", "label 1\nlabel 2")
    write("unseen.txt", "label 2\nlabel 3")
    for protocol, message in [
        ("ifs:seen_file=seen.txt", "needs unseen_file"),
        ("lfs:seen_file=seen.txt,unseen_file=unseen.txt", "both name label 2"),
    ]:
        with pytest.raises(zsbench.InputError, match=message):
            zsbench.run(dataset=samples.dataset(), method="prior", protocol=protocol)


def evaluated(cli, *arguments, targets="d.h5"):
    printed = cli("evaluate", "--targets", targets, *arguments, "--format", "json").stdout
    return [record["mean"] for record in json.loads(printed)]


def test_evaluate_takes_scores_for_the_test_rows_alone_but_never_for_fewer(cli):
    data = samples.dataset(partition=["train"] * 80 + ["test"] * 40)
    zsbench.save_dataset(data, "d.h5")
    scores = np.random.default_rng(0).random((40, 12))
    write_matrix("s.csv", scores, NAMES, data.ids[80:], seed=0)
    np.save("s.npy", scores)
    expected = zsbench.evaluate(scores, data.targets[80:], "l-map")
    assert (
        evaluated(cli, "--scores", "s.csv", "--scores", "s.npy", "--metric", "l-map")
        == [expected] * 2
    )

    lists = [
        "--seen",
        write("seen.txt", "\n".join(NAMES[2:8])),
        "--unseen",
        write("unseen.txt", "\n".join(NAMES[8:])),
    ]
    found = evaluated(cli, "--scores", "s.npy", *lists, "--scenario", "gzsl", "--metric", "i-map")
    assert found == [zsbench.evaluate(scores[:, 2:], data.targets[80:, 2:], "i-map")]

    write_matrix("s.csv", scores[1:], NAMES, data.ids[81:])
    assert (
        "no scores for 1 ids"
        in cli("evaluate", "--targets", "d.h5", "--scores", "s.csv", status=2).stderr
    )


@pytest.mark.slow
def test_released_voc_scores_give_the_published_figures(cli, real_data):
    page = (Path(__file__).parents[2] / "results/conventions.md").read_text(encoding="utf-8")
    lines = [
        line.split("|")[1:4]
        for line in page.splitlines()
        if line.startswith(("| `l-map", "| `voc-map"))
    ]
    assert len(lines) == 6
    metrics = [word for spec, *_ in lines for word in ("--metric", spec.strip(" `"))]
    for column, name in enumerate(["global", "dpt"], 1):
        scores = real_data(f"raw/scores/voc2007-tai-{name}.csv.gz")
        found = evaluated(cli, "--scores", scores, *metrics, targets=real_data("voc2007.h5"))
        assert [f"{100 * value:.2f}" for value in found] == [line[column].strip() for line in lines]
