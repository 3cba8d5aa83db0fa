"""`fit`, `refit`, `Model.predict` and `tag` give what their commands give."""

import json
import pickle
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench
from own_files import import_table, own_cache, write, write_clean  # noqa: F401
from tiny_models import write_album


@pytest.fixture
def data(cli):
    write_clean()
    return import_table(cli)


def assert_same_output(cli, frame, *command):
    assert frame.to_dict("records") == json.loads(cli(*command, "--format", "json").stdout)
    assert frame.result.table() == cli(*command).stdout


def assert_same_file(model, path):
    model.save("python.npz")
    with np.load("python.npz") as ours, np.load(path) as theirs:
        assert ours.files == theirs.files
        assert all(np.array_equal(ours[name], theirs[name]) for name in ours.files)


def test_fit_gives_the_commands_model(cli, data):
    names = write("names.txt", "pony\n")
    flags = ["-p", "ifs", "--trial=1", "--seed=2", "--labels", names, "--alias", "pony=horse"]
    cli("fit", "-d", "out.h5", "-m", "eszsl", *flags, "--out", "m.npz")
    model = zsbench.fit(
        "eszsl",
        "out.h5",
        protocol="ifs",
        trial=1,
        seed=2,
        labels=str(names),
        alias={"pony": "horse"},
    )
    assert model.labels.names[-1] == "pony"
    assert_same_file(model, "m.npz")


def test_refit_gives_the_commands_model(cli, data):
    zsbench.run(dataset="out.h5", method=["eszsl", "prior"], protocol="ifs", trials=2, quiet=True)
    from_store = ["fit", "--from", "results/runs", "-m", "eszsl", "--out", "m.npz"]
    cli(*from_store, "--trial=1", "--label", "horse")
    assert_same_file(zsbench.refit(method="eszsl", trial=1, labels="horse"), "m.npz")
    assert "has settled seed" in cli(*from_store, "--seed=1", status=2).stderr


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"labels": ["horse", "cat"], "k": 1}, ["--label=horse", "--label=cat", "-k1"]),
        ({"label": "horse", "with_known": True}, ["--label=horse", "--with-known"]),
        ({"decide": True}, ["--decide"]),
    ],
)
def test_predict_gives_the_commands_records(cli, data, keywords, flags):
    zsbench.fit("eszsl", "out.h5").save("m.npz")
    frame = zsbench.load_model("m.npz").predict("features.csv", **keywords)
    assert_same_output(cli, frame, "predict", "m.npz", "features.csv", *flags)


def test_no_label_at_all_still_gives_the_columns(cli):
    noise = np.random.default_rng(0).random((600, 7))
    zsbench.fit("prior", samples.dataset(count=600, features=noise)).save("m.npz")
    np.save("x.npy", noise[:2])
    frame = zsbench.load_model("m.npz").predict("x.npy", min_precision=1)
    printed = cli("predict", "m.npz", "x.npy", "--min-precision=1", "--format=csv").stdout
    assert (len(frame), ",".join(frame.columns) + "\n") == (0, printed)


def test_tag_gives_the_commands_records_for_pictures(cli, tiny):
    write_album()
    frame = zsbench.tag("album", ["cat", "dog"], k=1, backbone=tiny("clip"), regions=2)
    flags = ["--label=cat", "--label=dog", "-k1", "--backbone", tiny("clip"), "--regions=2"]
    assert len(frame) == 12
    assert_same_output(cli, frame, "tag", "album", *flags)


def test_tag_tells_texts_from_paths(cli, tiny):
    def tag(inputs, **keywords):
        return zsbench.tag(inputs, ["cat", "dog"], 5, backbone=tiny("sentences"), **keywords)

    flags = ["--label=cat", "--label=dog", "-k5", "--backbone", tiny("sentences")]
    assert_same_output(cli, tag(["one cat", "dog"]), "tag", "--text=one cat", "--text=dog", *flags)
    assert set(tag(str(write("a cat.txt", "one cat")))["id"]) == {"a cat.txt"}
    assert set(tag([], text="photos")["id"]) == {"text 1"}
    assert len(tag(["one cat " * 99, ""])) == 4
    for mistyped in ["photos", ["my cat.JPG", "one dog"]]:
        with pytest.raises(zsbench.InputError, match="there is no file or folder at"):
            tag(mistyped)
    with pytest.raises(zsbench.InputError, match="takes paths or texts"):
        tag(np.ones((2, 3)))


def test_a_method_that_tags_is_fitted_on_a_task_with_nothing_to_learn_from(tiny):
    tasks = []

    @dataclass
    class Dot(zsbench.Method):
        needs_training = False

        def fit(self, task):
            tasks.append(task)

        def score(self, instances, labels):
            return instances.pooled @ labels.embeddings.T

    zsbench.tag("one cat", ["pet", "dog"], method=Dot, alias="pet=cat", backbone=tiny("sentences"))
    (task,) = tasks
    assert (len(task.train), len(task.val), task.train_targets.shape) == (0, 0, (0, 0))
    assert (task.labels.phrases, task.labels.seen.any()) == (["cat", "dog"], False)
    assert zsbench.require_joint_space(task.train, task.labels)


def test_scores_replace_no_input(data, tiny):
    model, names = zsbench.fit("eszsl", "out.h5"), Path(write("names.txt", "cat\ndog\n"))
    note = Path(write("note.txt", "one cat"))
    calls = [
        (Path("features.csv"), lambda out: model.predict("features.csv", scores=out)),
        (names, lambda out: model.predict("features.csv", names, scores=out)),
        (note, lambda out: zsbench.tag(note, "cat", backbone=tiny("sentences"), scores=out)),
    ]
    for file, call in calls:
        before = file.read_bytes()
        with pytest.raises(zsbench.InputError, match="one of the inputs"):
            call(file)
        assert file.read_bytes() == before


@pytest.mark.parametrize(("is_slow", "fits"), [(False, 5), (True, 2)])
def test_only_a_method_that_says_it_is_slow_gets_fewer_calibration_fits(is_slow, fits):
    seen = []

    @dataclass
    class Logging(samples.Ridge):
        slow = is_slow

        def fit(self, task):
            seen.append(task.labels.seen.sum())
            task.log(loss=1)
            super().fit(task)

    zsbench.fit(Logging, samples.dataset())
    assert len(seen) == fits


def test_a_regressor_predicts_and_says_why_it_cannot_be_saved():
    from sklearn.linear_model import Ridge

    data = samples.dataset()
    model = zsbench.fit(Ridge(), data)
    best = model.predict(data, k=1, probabilities=True)
    columns = list(map(data.labels.index, best["label"]))
    assert data.targets[np.arange(len(data)), columns].mean() > 2 * data.targets.mean()
    with pytest.raises(zsbench.InputError, match=r"Ridge cannot be saved.*Pickle"):
        model.save("m.npz")
    assert pickle.loads(pickle.dumps(model)).predict(data, k=1, probabilities=True).equals(best)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: zsbench.fit("prior", device="gpu"), "'cpu' or 'cuda'"),
        (lambda: zsbench.fit("prior", threads=0), "threads"),
        (lambda: zsbench.fit("prior", trial=-1), "counted from 0"),
        (lambda: zsbench.load_model("m.npz"), "no model file at m.npz"),
        (lambda: zsbench.tag(".", "cat", regions=-1), "2 or more"),
    ],
)
def test_values_that_the_command_would_refuse_are_refused(call, message):
    with pytest.raises(zsbench.InputError, match=message):
        call()


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs/predicting.md").read_text(encoding="utf-8")
    found = {}
    for code in re.findall(r"```python\n(.*?)```", page.partition("## In Python")[2], re.DOTALL):
        exec(code, found)
    assert len(found["best"]) == 6
    assert "probability" in found["given"]
