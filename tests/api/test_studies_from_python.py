"""`run`, `list` and `plugin` from Python, with the objects that Python users already have."""

import inspect
import json
import typing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import label_ranking_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVR

import samples
import zsbench
import zsbench.testing

RNG = np.random.default_rng(0)
W = RNG.standard_normal((24, 6))
Y = RNG.random((150, 24)) < 0.1
X = Y @ W + 0.3 * RNG.standard_normal((150, 6))
NAMES, IDS = [f"label {c:x}" for c in range(24)], [f"row {i:03}" for i in range(150)]
CHOICES = {"protocol": "ifs", "trials": 1, "scenario": "unseen", "quiet": True}


def run(method, metric="l-map", **choices):
    dataset = zsbench.Dataset(features=X, targets=Y, embeddings=W)
    results = zsbench.run(dataset=dataset, method=method, metric=metric, **CHOICES | choices)
    assert not results.failures
    return results


def public_functions():
    found = {name: getattr(zsbench, name) for name in zsbench.__all__}
    return {name: value for name, value in found.items() if inspect.isfunction(value)}


def test_every_keyword_is_spelled_out_and_typed():
    for name, function in public_functions().items():
        for parameter in inspect.signature(function).parameters.values():
            changes_parameters = name in ("fresh", "fit_method")
            assert parameter.kind != parameter.VAR_KEYWORD or changes_parameters, name
            assert parameter.annotation is not parameter.empty, (name, parameter.name)


def test_every_class_in_a_signature_is_exported():
    def classes(hint):
        for inner in hint if isinstance(hint, list) else typing.get_args(hint):
            yield from classes(inner)
        if isinstance(hint, type) and hint.__module__.startswith("zsbench"):
            yield from [] if hint.__name__ == "_HasArray" else [hint]  # It stands for any array.

    exported = [getattr(zsbench, name) for name in zsbench.__all__]
    for name, function in public_functions().items():
        for hint in function.__annotations__.values():
            assert [cls for cls in classes(hint) if cls not in exported] == [], name


@pytest.mark.parametrize("dry_run", [False, True])
def test_run_gives_what_its_command_prints(cli, dry_run):
    flags = ["--seed", 3, "--sweep", "label_penalty=1,9", *["--dry-run"] * dry_run]
    printed = cli("run", "-d", samples.SMALL, "-m", "eszsl", *flags, "--format", "json").stdout
    choices = {"seed": 3, "sweep": {"label_penalty": [1, 9]}, "dry_run": dry_run}
    results = zsbench.run(datasets=[samples.SMALL], method="eszsl", out="other", **choices)
    assert json.loads(printed) == json.loads(results.table("json"))
    assert len(results.frame) == len(json.loads(printed))
    assert results._repr_markdown_().count("| eszsl") > 1
    assert Path("other").exists() != dry_run


def test_a_baseline_does_not_replace_the_study_that_it_comes_from():
    Path("study.toml").write_text(text := f'datasets = ["{samples.SMALL}"]\nmethods = ["prior"]')
    with pytest.raises(zsbench.InputError, match="one of the inputs"):
        zsbench.run("study.toml", save_baseline="study.toml")
    assert Path("study.toml").read_text() == text


def test_a_baseline_can_be_saved_again_and_keeps_its_tolerance():
    file = Path("baseline.json")
    study = {"dataset": samples.SMALL, "protocol": "ifs", "trials": 1, "save_baseline": file}
    zsbench.run(method="prior", **study)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"tolerance": 0.25}))
    zsbench.run(method="eszsl", **study)
    saved = json.loads(file.read_text())
    assert (saved["tolerance"], {row["method"] for row in saved["rows"]}) == (0.25, {"eszsl"})


def test_list_and_plugin_give_what_their_commands_do(cli):
    printed = " ".join(cli("list", "metrics", "scenarios").stdout.split())
    listed = zsbench.list_plugins(["metrics", "scenarios"])
    assert "l-map" in [entry.name for entry in listed]
    assert all(" ".join(" ".join(entry[1:]).split()) in printed for entry in listed)
    typed = cli("plugin", "new", "mine", "--out", "typed").stdout.split()
    called = zsbench.new_plugin("mine", out="called")
    assert [Path(file).read_text() for file in typed] == [file.read_text() for file in called]
    printed = " ".join(cli("plugin", "test", "prior").stdout.split())
    findings = zsbench.testing.examine("prior")
    assert len(findings) > 5
    assert all(f"{finding.status} {finding.check}" in printed for finding in findings)


def test_a_dataset_needs_only_three_arrays_and_keeps_their_order():
    dataset = zsbench.Dataset(features=X, targets=Y, embeddings=W)
    assert np.array_equal(dataset.targets, Y)
    assert np.array_equal(dataset.instances.pooled, X.astype(np.float32))
    for form in (np.ndarray.tolist, pd.DataFrame, scipy.sparse.csr_array):
        again = zsbench.Dataset(features=form(X), targets=form(Y * 1), embeddings=W.tolist())
        assert again.fingerprint() == dataset.fingerprint()


def test_frames_meet_by_name():
    plain = zsbench.Dataset(features=X, targets=Y, embeddings=W, ids=IDS, labels=NAMES)
    features, targets = pd.DataFrame(X, IDS), pd.DataFrame(Y, IDS, NAMES)[::-1]
    for vectors in (pd.DataFrame(W, NAMES)[::-1], dict(zip(NAMES[::-1], W[::-1], strict=True))):
        framed = zsbench.Dataset(features=features, targets=targets, embeddings=vectors)
        assert framed.fingerprint() == plain.fingerprint()
        assert np.array_equal(*(own.embeddings["vectors"] for own in (framed, plain)))
    with pytest.raises(zsbench.InputError, match="lack row 149"):
        zsbench.Dataset(features=features, targets=targets[1:], embeddings=W)
    with pytest.raises(zsbench.InputError, match="have names that the features' index lacks"):
        zsbench.Dataset(features=features[1:], targets=targets, embeddings=W)


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        (W.T, "embeddings must have shape (24, m)"),
        ({"glove": W[1:]}, "embeddings['glove'] must have shape"),
        ({"a": W, "b": W}, "no default_embedding to choose among a, b"),
    ],
)
def test_messages_speak_python(embeddings, message):
    with pytest.raises(zsbench.InputError) as raised:
        zsbench.Dataset(features=X, targets=Y, embeddings=embeddings)
    assert message in str(raised.value)


@dataclass
class LiteralRidge(zsbench.Method):
    def fit(self, task):
        words = zsbench.unit_length(task.labels.embeddings[task.labels.seen])
        rows = task.train_targets.any(axis=1)
        x, y = (
            task.train.pooled[rows],
            np.array([words[own].mean(0) for own in task.train_targets[rows]]),
        )
        self.weights = np.linalg.solve(x.T @ x + 5 * np.eye(x.shape[1]), x.T @ y)

    def score(self, instances, labels):
        predicted = zsbench.unit_length(instances.pooled @ self.weights)
        return predicted @ zsbench.unit_length(labels.embeddings).T


def test_a_regressor_is_a_method_from_features_to_label_vectors():
    one_output = make_pipeline(StandardScaler(), LinearSVR(max_iter=9999))
    methods = [Ridge(5, fit_intercept=False), LiteralRidge, Ridge, one_output, "prior"]
    ridge, literal, default, svr, prior = (results := run(methods)).rows
    assert (ridge.method, default.method) == ("Ridge(alpha=5, fit_intercept=False)", "Ridge()")
    scores = [results.stored_run(outcome).scores for outcome in results.outcomes[:2]]
    np.testing.assert_allclose(*scores, atol=1e-4)
    assert min(literal.mean, svr.mean) > 3 * prior.mean
    again = run([Ridge(5, fit_intercept=False), Ridge(6, fit_intercept=False), one_output])
    assert [outcome.reused for outcome in again.outcomes] == [True, False, True]
    with pytest.raises(zsbench.InputError, match="LogisticRegression is no regressor"):
        run(LogisticRegression())


def test_a_function_is_a_metric_in_either_order_and_is_never_stale():
    def hits(scores, targets):
        return targets[np.arange(len(scores)), scores.argmax(axis=1)].mean()

    results = run("eszsl", [hits, label_ranking_loss, "precision:k=1"])
    stored = results.stored_run(results.outcomes[0])
    scores, targets = (own[:, ~stored.truth.seen] for own in (stored.scores, stored.truth.targets))
    assert [row.metric for row in results.rows[:2]] == ["hits", "label_ranking_loss"]
    expected = [hits(scores, targets), label_ranking_loss(targets, scores)]
    assert [row.mean for row in results.rows[:2]] == pytest.approx(expected)
    for value in (0.25, 0.75):
        results = run("eszsl", lambda scores, targets, value=value: value)
        assert (results.rows[0].mean, samples.trained(results)) == (value, 0)
