"""Training on one dataset and testing on another."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench
from zsbench.study.transfer import join

NAMES = [f"label {number}" for number in range(12)]
WHOLE = samples.joint_entries(count=200)
SPACE = WHOLE["space"]


def part(rows, columns, **changes):
    """Some rows and labels of one dataset. The last third of the rows are for testing."""
    regions, count = WHOLE["views"]["regions"], len(rows)
    entries = WHOLE | {
        "features": WHOLE["features"][rows],
        "views": {"regions": zsbench.View(regions.features[rows], SPACE, "regions", (2, 2))},
        "targets": WHOLE["targets"][np.ix_(rows, columns)],
        "ids": [f"{number:03}" for number in range(count)],
        "labels": [NAMES[column] for column in columns],
        "embeddings": {"words": WHOLE["embeddings"]["words"][columns]},
        "partition": np.where(np.arange(count) < count * 2 // 3, "train", "test"),
    }
    return zsbench.Dataset(**entries | changes)


def source(**changes):
    return part(range(120), range(8), **{"name": "a"} | changes)


def target(**changes):
    """It shares the labels 3 to 7, in another order, and its ids are other instances' too."""
    return part(range(120, 180), range(11, 2, -1), **{"name": "b"} | changes)


def run(**choices):
    usual = {"dataset": source(), "test_on": target(), "method": "eszsl", "trials": 1}
    return zsbench.run(**usual | choices)


@dataclass
class Spy(samples.Ridge):
    def fit(self, task):
        seen = task.labels.take(task.labels.seen).names
        samples.tell((seen, task.train.pooled, task.train_targets, task.val.pooled))
        super().fit(task)


def test_a_method_learns_from_the_first_and_is_judged_on_the_second():
    spelt = [name.upper().replace(" ", "_") for name in target().labels]
    results = run(method=Spy, test_on=target(labels=spelt), metric=["i-map", "precision"])
    [(seen, train, targets, val)] = samples.told()
    columns = [int(name[6:]) for name in seen]
    assert sorted(columns) == list(range(8))
    rows = {row.tobytes(): number for number, row in enumerate(WHOLE["features"])}
    trained, validated = ([rows[row.tobytes()] for row in own] for own in (train, val))
    assert sorted(trained + validated) == list(range(80))
    assert np.array_equal(targets, WHOLE["targets"][np.ix_(trained, columns)])

    [outcome] = results.outcomes
    assert (outcome.dataset, outcome.protocol, outcome.split.unseen) == ("a to b", "ifs", 4)
    stored = results.store.read(outcome.key)
    assert stored.ids.tolist() == target().ids[40:].tolist()
    assert list(stored.truth.labels[:9]) == spelt
    # The labels that only the first has change no figure.
    for row in (row for row in results.rows if row.scenario == "gzsl"):
        alone = zsbench.evaluate(stored.scores[:, :9], target().targets[40:], row.metric)
        assert row.mean == pytest.approx(alone)


def changed(array, rows, values):
    array = np.array(array)
    array[rows] = values
    return array


TEXTS = [f"text {number}" for number in range(180)]
FEATURES, TWIN = WHOLE["features"][:120], WHOLE["features"][170]  # The target's test row 050.


@pytest.mark.parametrize(
    ("ours", "theirs", "gone"),
    [
        ({}, {}, []),
        ({"features": changed(FEATURES, 7, TWIN)}, {}, ["007"]),
        ({"features": changed(FEATURES, 50, TWIN * 1.001)}, {}, ["050"]),
        ({"sources": changed(TEXTS[:120], 9, "Text 170")}, {"sources": TEXTS[120:]}, ["009"]),
        (
            {"groups": changed(TEXTS[:120], [1, 2], "text 170")},
            {"groups": TEXTS[120:]},
            ["001", "002"],
        ),
        ({"groups": range(120)}, {"groups": range(60)}, []),
    ],
)
def test_no_test_instance_is_trained_on(ours, theirs, gone):
    joined = join(source(**ours), target(**theirs), dev=False)
    trained = {name.removeprefix("train/") for name in joined.ids[joined.rows_in("train")]}
    assert sorted(set(source().ids[:80]) - trained) == gone
    assert (f"or group: {len(gone)}." in joined.description) == bool(gone)


def test_dev_reads_no_test_row():
    other = target(
        features=changed(WHOLE["features"][120:180], slice(40, None), FEATURES[:20]),
        targets=changed(target().targets, slice(40, None), 1),
    )
    one, two = (run(test_on=own, dev=True).outcomes[0] for own in (target(), other))
    assert one.key == two.key
    assert one.split.test == 20
    with pytest.raises(zsbench.InputError, match="--dev leaves nothing to test on"):
        run(test_on=target(partition=None), dev=True)
    assert len(join(source(), target(partition=None), dev=False).rows_in("test")) == 60


@pytest.mark.parametrize("most_bytes", [0, 1 << 30])
def test_steps_are_padded_and_what_is_not_shared_is_named(monkeypatch, most_bytes):
    monkeypatch.setattr("zsbench.data.stacked.STREAM_ABOVE_BYTES", most_bytes)
    longer = np.random.default_rng(0).random((60, 3, 16), np.float32)
    ours = source(similarities={"hierarchy": np.eye(8)}, sources=TEXTS[:120])
    theirs = target(features=longer, lengths=[2, 3] * 30)
    theirs.instances.views["extra"] = theirs.instances.views["regions"]
    joined = join(ours, theirs, dev=False)
    for own, name, rows in [(ours, "train", slice(80)), (theirs, "test", slice(40, None))]:
        found, wanted = joined.instances.take(joined.rows_in(name)), own.instances.take(rows)
        assert np.array_equal(found.pooled, wanted.pooled)
        assert np.array_equal(found.regions.pooled, wanted.regions.pooled)
    assert "hierarchy similarities, texts or files, view extra" in joined.description


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"space": "other/model"}, "features are in different spaces"),
        ({"space": None}, "not stated. If one encoder made both"),
        ({"features": np.ones((60, 3)), "space": None}, "differ in size: 16 and 3"),
        ({"features": np.ones((60, 16), np.int8)}, "float32 and int8"),
        ({"embedding_spaces": {"words": "other/model"}}, "no label vectors of one space"),
        ({"embedding_spaces": {}}, "space not stated.*If one encoder"),
        ({"labels": ["Label 1", "LABEL 1", *"abcdefg"]}, "not clear which"),
    ],
)
def test_datasets_that_do_not_fit_are_refused(changes, message):
    with pytest.raises(zsbench.InputError, match=f"train on a and test on b: .*{message}"):
        run(test_on=target(**changes))


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"test_on": source()}, "none would be unseen"),
        ({"test_on": part(range(120), range(12), partition=None)}, "also a test instance"),
        ({"test_on": [target(), target()]}, "takes one dataset"),
        *(
            ({"protocol": spec}, "cannot be used with --test-on")
            for spec in ("lfs", "supervised", "ifs:unseen=3", "ifs:shots=1,up_to=true")
        ),
    ],
)
def test_other_bad_input_is_refused(choices, message):
    with pytest.raises(zsbench.InputError, match=message):
        run(**choices)


@dataclass
class Peeks(samples.Ridge):
    def fit(self, task):
        zsbench.load_dataset("b.h5")


def test_a_method_may_not_open_the_second_dataset():
    zsbench.save_dataset(target(), "b.h5")
    assert "labels that it is judged on" in run(method=Peeks, test_on="b.h5").failures[0]


@pytest.mark.slow
def test_a_study_is_reused_checked_and_refitted_after_its_folder_moves(cli):
    Path("old").mkdir()
    zsbench.save_dataset(source(), "old/a.h5")
    zsbench.save_dataset(target(), "old/b.h5")
    Path("old/s.toml").write_text(
        'dataset = "a.h5"\ntest_on = "b.h5"\nmethod = "eszsl"\ntrials = 1'
    )
    shown = cli("run", "old/s.toml", "--out", "old/runs", "--save-baseline", "old/base.json")
    assert "not scored: 3." in " ".join(shown.stdout.split())
    shutil.move("old", "new")
    assert zsbench.check("new/base.json").passed
    again = run(dataset="new/a.h5", test_on="new/b.h5", out="new/runs")
    assert again.outcomes[0].reused
    shutil.move("new", "newer")
    assert zsbench.refit("newer/runs").labels.seen.sum() == 8
    with pytest.raises(zsbench.InputError, match="used --test-on"):
        zsbench.refit("newer/runs", all_rows=True)


def test_the_manuals_example_runs(cli):
    page = (Path(__file__).parents[2] / "docs/protocols.md").read_text(encoding="utf-8")
    [command] = re.findall(r"^zsbench (run .*--test-on.*)", page, re.MULTILINE)
    shown = " ".join(cli(*command.split(), "--trials", 1).stdout.split())
    assert "48 seen and 12 unseen labels" in shown
    assert "334 test instances" in shown
