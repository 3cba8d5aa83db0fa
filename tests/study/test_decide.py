"""`--decide`, and the metrics that need it or `gzsl`, from a study to its tests and its gate."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from scipy.special import expit

import samples
import zsbench
from samples import Ridge, trained

USUAL = {"dataset": samples.SMALL, "protocol": "ifs", "method": "eszsl", "trials": 1}


@dataclass
class Squashed(Ridge):
    """Its scores lie between 0 and 1, and are far too high unless `offset` is large."""

    search_space: ClassVar = {"offset": [0.0, 3.0]}

    offset: float = 0.0

    def score(self, instances, labels):
        scores = super().score(instances, labels)
        return expit(scores / scores.std() - self.offset)


@dataclass
class Noisy(Ridge):
    search_space: ClassVar = {"noise": [99.0, 0.0]}

    noise: float = 99.0

    def score(self, instances, labels):
        scores = super().score(instances, labels)
        return scores + self.noise * np.random.standard_normal(scores.shape)


class NoNewLabels(Ridge):
    def fit(self, task):
        if task.labels.seen.sum() < 9:
            raise zsbench.Unsupported("it needs nine seen labels")
        super().fit(task)


class Fixed(zsbench.Protocol):
    """Nine of twelve labels are seen, and label 0 is hidden in every other row."""

    def split(self, dataset, draw):
        rows = np.arange(120)
        hidden = np.array([rows[:90:2], np.zeros(45, int)])
        return zsbench.Split(rows[:50], rows[50:90], rows[90:], np.arange(12) < 9, hidden=hidden)


def stored(results):
    return results.stored_run(results.outcomes[0])


def means(results, scenario="gzsl"):
    return {row.metric: row.mean for row in results.rows if row.scenario == scenario}


def mean_score(scores, targets):
    return scores.mean()


def test_a_run_decides_as_a_fitted_model_does_and_ranks_as_before():
    plain = zsbench.run(**USUAL, metric="l-map")
    results = zsbench.run(**USUAL, metric=["l-map", "of1"], decide=True)
    assert (trained(results), results.manifest.decide) == (1, True)
    assert means(results)["l-map"] == means(plain)["l-map"]

    run, model = stored(results), zsbench.fit(dataset=samples.SMALL, method="eszsl", protocol="ifs")
    assert run.info.calibration == model.calibration
    given = run.probabilities >= model.calibration.thresholds(model.labels, None)
    assert means(results)["of1"] == zsbench.evaluate(1.0 * given, run.truth.targets, "of1")

    later = ["ece", "cf1:threshold=0.5", "of1:threshold=0.5", mean_score]
    again = zsbench.run(**USUAL, metric=later, decide=True)
    expected = [zsbench.evaluate(run.probabilities, run.truth.targets, own) for own in later]
    assert (trained(again), list(means(again).values())) == (0, expected)
    assert means(again)["of1:threshold=0.5"] != means(results)["of1"]


def test_nothing_is_learnt_from_test_rows_unseen_labels_or_hidden_cells():
    def calibration(*flipped):
        entries = samples.entries()
        for cells in flipped:
            entries["targets"][cells] ^= 1
        entries["features"][90:] *= 1 + len(flipped)
        options = {"protocol": Fixed, "trials": 1, "metric": "ece", "decide": True}
        results = zsbench.run(dataset=zsbench.Dataset(**entries), method=Ridge, **options)
        return stored(results).info.calibration

    first = calibration()
    assert first.seen
    assert first.unseen
    assert calibration(np.s_[90:], np.s_[:90, 9:], np.s_[:90:2, 0]) == first
    assert calibration(np.s_[51, 0]) != first


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"metric": "ece"}, "ECE needs probabilities.*eszsl.*--decide"),
        ({"metric": "harmonic:metric=cf1"}, "--decide.*threshold="),
        ({"tune": True, "tune_metric": "of1"}, "--decide"),
        ({"metric": "harmonic", "scenario": "unseen"}, "add --scenario gzsl"),
        ({"metric": "ausuc", "protocol": "supervised"}, "no label is unseen"),
        ({"tune": True, "tune_metric": "ausuc", "selection": "validation"}, "held-out-labels"),
        ({"decide": True, "protocol": "ifs:val=0"}, "val="),
    ],
)
def test_what_can_have_no_value_is_refused_before_training(choices, message):
    with pytest.raises(zsbench.InputError, match=message):
        zsbench.run(**USUAL | choices)
    assert not Path("results").exists()


def test_your_own_method_is_judged_by_the_range_of_its_scores():
    results = zsbench.run(**USUAL | {"method": [Squashed, Ridge]}, metric=["ece", "auc"])
    lost = {(row.method, row.metric) for row in results.rows if row.mean is None}
    assert lost == {("Ridge", "ece")}
    assert all("--decide" in failure for failure in results.failures)


def test_labels_that_could_not_be_calibrated_lose_only_their_probabilities():
    options = {"protocol": Fixed, "trials": 1, "metric": ["of1", "auc"], "decide": True}
    results = zsbench.run(dataset=samples.dataset(), method=NoNewLabels, **options)
    lost = {(row.scenario, row.metric) for row in results.rows if row.mean is None}
    assert lost == {("gzsl", "of1"), ("unseen", "of1")}
    assert "no probabilities for the unseen labels" in results.failures[0]


def test_all_metrics_are_those_that_any_study_can_have():
    found = means(zsbench.run(**USUAL, metric="all", scenario="unseen"), "unseen")
    assert {"auc", "ndcg"} <= found.keys()
    assert None not in found.values()


@pytest.mark.slow
def test_a_study_file_decides_and_its_results_can_be_compared_and_checked(cli):
    Path("study.toml").write_text(
        f'dataset = "{samples.SMALL}"\nmethod = ["eszsl", "prior"]\nprotocol = "ifs"\n'
        'trials = 2\ndecide = true\nmetric = ["ece", "harmonic"]\n'
    )
    assert "--decide" in cli("run", "study.toml", "--no-decide", status=2).stderr
    cli("run", "study.toml", "--save-baseline", "b.json")
    compared = zsbench.compare(metric=["ece", "harmonic:metric=of1"])
    assert list(compared.scenario) == ["gzsl", "unseen"]
    assert (compared.low < compared.difference).all()
    assert list(zsbench.compare(scenario="unseen").metric) == ["ece"]

    baseline = json.loads(Path("b.json").read_text())
    for row in baseline["rows"]:
        change = 0.1 if row["scenario"] == "known" else -0.1
        row["values"] = [value + change for value in row["values"]]
    Path("b.json").write_text(json.dumps(baseline))
    found = zsbench.check("b.json", only=["eszsl", "known", "unseen"]).frame
    assert dict(zip(found.scenario, found.finding, strict=True)) == {
        "known": "gained",
        "unseen": "fell",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "choices", "chosen"),
    [
        (Squashed, {"tune_metric": "ece"}, {"offset": 3.0}),
        (Noisy, {"tune_metric": "harmonic"}, {"noise": 0.0}),
        (Noisy, {"tune_metric": "of1", "decide": True}, {"noise": 0.0}),
        (Noisy, {"tune_metric": "cf1", "decide": True, "selection": "validation"}, {"noise": 0.0}),
    ],
)
def test_tuning_follows_each_metric_in_its_direction(method, choices, chosen):
    usual = USUAL | {"dataset": samples.dataset(count=400), "method": method}
    assert zsbench.run(**usual, tune=True, tune_budget=2, **choices).outcomes[0].tuned == chosen
