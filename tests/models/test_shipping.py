"""What was benchmarked is what ships, and it says yes or no."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import samples
import zsbench
from own_files import (
    COLUMNS,
    FEATURES,
    IDS,
    LABELS,
    TARGETS,
    import_table,
    own_cache,  # noqa: F401
    write,
    write_clean,
    write_matrix,
)
from zsbench.calibration import Curve
from zsbench.core.dataset import Recipe

FRAME = pd.DataFrame(FEATURES, IDS, COLUMNS)


def printed(cli, *arguments):
    return pd.DataFrame(json.loads(cli("predict", *arguments, "--format", "json").stdout))


def matrix_of(records, ids, labels):
    return records.pivot(index="id", columns="label", values="score").loc[list(ids), list(labels)]


def test_a_model_gives_its_runs_scores_in_python_and_by_command_with_shuffled_columns(cli):
    columns = [f"f{number}" for number in range(16)]
    data = samples.joint_dataset(views=None, recipe=Recipe(columns=columns[::-1]))
    choices = {"dataset": data, "method": "eszsl", "protocol": "ifs"}
    results = zsbench.run(**choices, trials=2, quiet=True)
    stored = results.stored_run(results.outcomes[1])
    zsbench.fit(**choices, trial=1, calibrate=False).save("m.npz")
    frame = pd.DataFrame(data.instances.pooled, data.ids, columns).loc[stored.ids]
    frame = frame.sample(frac=1, axis=1, random_state=0)
    frame.to_csv("new.csv", index_label="id")
    in_python = zsbench.load_model("m.npz").predict(frame, k=12)
    pd.testing.assert_frame_equal(in_python, printed(cli, "m.npz", "new.csv", "-k", 12), atol=1e-5)
    np.testing.assert_allclose(
        matrix_of(in_python, stored.ids, data.labels), stored.scores, atol=1e-5
    )


@pytest.fixture
def model(cli):
    """Its training file has the columns backwards, and the dataset has them sorted."""
    write_clean()
    write_matrix("features.csv", FEATURES[:, ::-1], COLUMNS[::-1])
    import_table(cli)
    cli("fit", "-d", "out.h5", "-m", "eszsl", "--out", "m.npz")
    return zsbench.load_model("m.npz")


@pytest.mark.parametrize(
    "given",
    [
        lambda: FRAME.iloc[:, ::-1].assign(note="text").rename_axis("ID").reset_index(),
        lambda: zsbench.Instances(FRAME.iloc[:, ::-1]),
        lambda: zsbench.load_dataset("out.h5").instances,
        lambda: FEATURES[:, ::-1],
        lambda: FEATURES[:, ::-1].tolist(),
        lambda: ["features.csv"],
        lambda: Path("out.h5"),
    ],
)
def test_every_kind_of_input_gives_the_same_predictions(model, given):
    expected = model.score(zsbench.Instances(FEATURES))
    found = model.predict(given(), k=1)
    assert found["label"].tolist() == [
        model.labels.names[column] for column in expected.argmax(axis=1)
    ]
    np.testing.assert_allclose(found["score"], expected.max(axis=1), atol=1e-5)


def test_bad_inputs_are_not_blamed_on_the_method(model):
    with pytest.raises(zsbench.InputError, match="these columns are not: note"):
        zsbench.Instances(FRAME.assign(note="text"))
    for given, options, message in [
        (FRAME.drop(columns="f3"), {}, "lacks features that the model has: 'f3'"),
        (FRAME.assign(f3=np.nan), {}, "id '000005': features hold NaN"),
        ([], {}, "give a frame"),
        (FRAME, {"k": 0}, "greater than 0"),
        (FRAME, {"min_precision": 80}, "at most 1"),
        (FRAME, {"steps_axis": "frist"}, "Did you mean 'first'"),
        (FRAME, {"fps": 0}, "fps must be greater than 0"),
    ]:
        with pytest.raises(zsbench.InputError, match=message):
            model.predict(given, **options)


def test_python_cuts_segments_as_the_command_does(cli, small_kitchen):
    model = zsbench.fit(samples.QUICK_JLRE, small_kitchen, calibrate=False)
    model.save("m.npz")
    x = np.random.default_rng(0).random((3, 17, 12))
    np.save("x.npy", x)
    for given in (x, list(x), zsbench.Instances(x)):
        pd.testing.assert_frame_equal(model.predict(given), printed(cli, "m.npz", "x.npy"))


def test_joined_features_are_joined_again(cli):
    write_clean()
    write_matrix("more.csv", FEATURES[:, :2] ** 2, ["a", "z"], seed=1)
    dataset = import_table(cli, "--features", "more.csv", "--join")
    model = zsbench.fit("eszsl", dataset)
    found = model.predict(["more.csv", "features.csv"], k=8, join=True)
    np.testing.assert_allclose(
        matrix_of(found, IDS, dataset.labels), model.score(dataset.instances), atol=1e-5
    )


def test_labels_that_will_be_asked_for_take_part_in_training_as_unseen_ones_do(cli, model):
    """No instance has a horse, so hiding that label leaves the dataset that lacks it."""
    write_matrix(
        "l.csv",
        np.c_[TARGETS, np.zeros(60, int)],
        [*LABELS, "horse"],
    )
    cli(
        "data",
        "import",
        "table",
        "--features=features.csv",
        "--labels=l.csv",
        "--embeddings=words.txt",
        "--out=all.h5",
    )
    protocol = f"ifs:unseen_file={write('unseen.txt', 'horse')}"
    benchmarked = zsbench.fit("kernel-transfer", "all.h5", protocol=protocol).predict(
        FRAME, ["horse"]
    )
    fit = ["fit", "-d", "out.h5", "-m", "kernel-transfer", "-p", "supervised", "--out", "m.npz"]
    for options, agrees in [(["--labels", "unseen.txt"], True), ([], False)]:
        cli(*fit, *options)
        shipped = zsbench.load_model("m.npz").predict(FRAME, ["horse"])
        assert np.allclose(shipped["score"], benchmarked["score"], atol=1e-4) == agrees


def test_a_tuned_fit_and_a_refitted_row_give_the_tuned_runs_scores(cli):
    # It takes many validation rows to show that a candidate beats the defaults.
    zsbench.save_dataset(data := samples.dataset(count=3000), "study/data.h5")
    write("study/unseen.txt", "label 0\nlabel 1\nlabel 2\n")
    write(
        "study/s.toml",
        """datasets = "data.h5"
        methods = [{ name = "Ours", spec = "eszsl" }, "prior"]
        protocols = [{ name = "Fixed", spec = "ifs:unseen_file=unseen.txt" }]""",
    )
    tuning = {"tune": True, "tune_budget": 6, "selection": "validation"}
    results = zsbench.run("study/s.toml", trials=2, seed=4, **tuning)
    outcome = next(o for o in results.outcomes if (o.name, o.trial) == ("Ours", 1))
    stored = results.stored_run(outcome)
    assert outcome.tuned != {"feature_penalty": 3, "label_penalty": 1}
    direct = ["-d", "study/data.h5", "-m", "eszsl", "-p", "ifs:unseen_file=study/unseen.txt"]
    for options in (
        ["--from", "results/runs", "-m", "Ours"],
        [*direct, "--seed=4", "--tune", "--tune-budget=6", "--selection=validation"],
    ):
        cli("fit", *options, "--trial", 1, "--out", "m.npz")
        scores = zsbench.load_model("m.npz").score(
            data.instances.take(np.isin(data.ids, stored.ids))
        )
        np.testing.assert_allclose(scores, stored.scores, atol=1e-6)
    whole = zsbench.refit(method="eszsl", trial=1, all_labels=True)
    assert whole.labels.seen.all()
    assert outcome.tuned.items() <= vars(whole.method).items()
    assert "with --method" in cli("fit", "--from", "results/runs", "--out", "m", status=2).stderr
    zsbench.save_dataset(samples.dataset(seed=1), "study/data.h5")
    with pytest.raises(zsbench.InputError, match="has changed since the study"):
        zsbench.refit(method="Ours")


OWN = """
import zsbench

class Own(zsbench.Method):
    def fit(self, task):
        self.mean = task.train.pooled.mean()  # fits

    def score(self, instances, labels):
        return instances.pooled[:, :1] + labels.embeddings[:, 0]  # scores
"""


def test_a_model_of_a_class_in_a_file_loads_when_the_class_is_named(cli, model):
    cli("fit", "-d", "out.h5", "-m", f"{write('own.py', OWN)}:Own", "--out", "m.npz")
    assert "--method FILE.py:Own" in cli("predict", "m.npz", "features.csv", status=2).stderr
    assert len(printed(cli, "m.npz", "features.csv", "--method", "own.py:Own")) == 300
    assert "not of eszsl" in cli("predict", "m.npz", "features.csv", "-m", "eszsl", status=2).stderr


def test_a_plugins_fault_is_shown_with_its_line(cli, model):
    fit = ["fit", "-d", "out.h5", "-m", "own.py:Own", "--out", "m.npz"]
    write("own.py", OWN.replace("# fits", "/ unknown"))
    assert 'own.py", line 6, in fit' in cli(*fit, status=1).stderr
    assert 'own.py", line 6, in fit' in cli("plugin", "test", "own.py:Own", status=1).stdout
    write("own.py", OWN.replace("# scores", "/ unknown"))
    assert "no probabilities for any label: NameError" in cli(*fit).stderr
    failed = cli("predict", "m.npz", "features.csv", "-m", "own.py:Own", status=1)
    assert 'own.py", line 9, in score' in failed.stderr


def test_a_curve_recovers_true_probabilities_and_keeps_a_stated_precision():
    rng = np.random.default_rng(0)

    def draw():
        chances = 1 / (1 + np.exp(-(rng.normal(-2, 2, (20_000, 2)) + np.array([0, 1]))))
        scores = np.exp(np.log(chances / (1 - chances)) - [0, 1])
        return scores, chances, (rng.random(chances.shape) < chances).astype(np.int8)

    (scores, _, targets), (new, chances, truth) = draw(), draw()
    curve = Curve.fit(scores, targets, ["a", "b"])
    found = curve.of(new, ["a", "b"])
    assert np.abs(found - chances).mean() < 0.02
    assert truth[found >= curve.threshold(0.8)].mean() == pytest.approx(0.8, abs=0.02)

    def f1(threshold):
        return 2 * truth[found >= threshold].sum() / (np.sum(found >= threshold) + truth.sum())

    assert f1(curve.threshold(None)) > max(map(f1, np.linspace(0, 1, 50))) - 0.005


def test_decisions_are_mostly_right_for_seen_and_for_unseen_labels():
    data = samples.dataset(count=1500, width=24, partition=["train"] * 1000 + ["test"] * 500)
    model = zsbench.fit("eszsl", data, protocol="ifs")
    test = data.instances.take(data.rows_in("test"))
    truth = pd.DataFrame(data.targets, data.ids, data.labels).stack()
    best, strict = (model.predict(test, decide=True, min_precision=p) for p in (None, 0.7))
    for found, seen, least in [(best, True, 0.3), (best, False, 0.3), (strict, True, 0.55)]:
        own = found[found["seen"] == seen]
        assert truth.loc[list(zip(own["id"], own["label"], strict=True))].mean() > least
    assert 0 < len(strict) < len(best)


def test_a_model_without_probabilities_says_so(cli, model):
    assert "leave out -k" in cli("predict", "m.npz", "out.h5", "--decide", "-k2", status=2).stderr
    cli("fit", "-d", "out.h5", "-m", "eszsl", "--no-calibrate", "--out", "m.npz")
    assert "no probabilities" in cli("predict", "m.npz", "out.h5", "--decide", status=2).stderr


@pytest.mark.parametrize("method", ["eszsl", "kernel-transfer:landmarks=64"])
def test_steps_say_when_a_label_is_on(cli, method):
    """Each instance shows one label, and then another. `eszsl` has no step scores of its own."""
    rng = np.random.default_rng(0)
    shown = rng.integers(4, size=(300, 2))
    features = np.eye(4)[shown].repeat(2, axis=1) + rng.normal(0, 0.05, (300, 4, 4))
    targets = np.eye(4)[shown].max(axis=1)
    data = samples.dataset(
        count=300, width=4, features=features, targets=targets, embeddings={"w": np.eye(4)}
    )
    zsbench.fit(method, data).save("m.npz")
    np.save("clip.npy", np.eye(4)[[2] * 30 + [0] * 10])
    spans = printed(cli, "m.npz", "clip.npy", "--steps", "--fps", 5).set_index("label")
    assert spans.loc["label 2", ["start", "end", "unit"]].tolist() == [0, 6, "seconds"]
    np.save("clip.npy", np.eye(4)[[2] * 20 + [0] * 20])
    spans = printed(cli, "m.npz", "clip.npy", "--steps").set_index("label")
    assert spans[["start", "end"]].T.to_dict("list") == {"label 2": [0, 20], "label 0": [20, 40]}
    assert "steps" in cli("predict", "m.npz", "clip.npy", "--steps").stdout
    clips = zsbench.Instances(np.eye(4)[[[2, 2, 0, 0], [1, 3, 3, 3]]], lengths=[4, 2])
    scores = zsbench.load_model("m.npz").score_steps(clips)
    assert scores[0].argmax(axis=1).tolist() == [2, 2, 0, 0]
    assert np.isnan(scores[1]).all(axis=1).tolist() == [False, False, True, True]
