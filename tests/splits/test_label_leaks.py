"""Seen labels that give an unseen one away."""

import json
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench
from zsbench.splits.leaks import name_twins
from zsbench.splits.protocols import InstanceFirst, LabelFirst

FAMILIES = [
    ["dog", "Dogs"],
    ["hot dog", "hot-dog", "hotdogs"],
    ["harbour", "harbors"],
    ["calf", "calves"],
    ["city", "cities"],
    *([name] for name in ("sun", "sky", "car", "cow", "tree")),
]
LABELS = [name for family in FAMILIES for name in family]


def with_twins():
    return samples.dataset(count=400, width=len(LABELS), labels=LABELS)


def parted(unseen):
    return [family for family in FAMILIES if 0 < len(set(family) & set(unseen)) < len(family)]


class Telling(samples.Ridge):
    def fit(self, task):
        samples.tell(task.labels.take(~task.labels.seen).names)
        super().fit(task)


@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        ("dog", "Dogs", "plural"),
        ("beaches", "beach", "plural"),
        ("city", "cities", "plural"),
        ("maple leaf", "maple_leaves", "plural"),
        ("person", "people", "plural"),
        ("loaf", "loaves", "plural"),
        ("fireman", "firemen", "plural"),
        ("bird of prey", "Birds of prey", "plural"),
        ("child (person)", "children (person)", "plural"),
        ("cafe", "caves", None),
        ("harbour", "harbor", "spelling"),
        ("hot dog", "hot-dog", "spelling"),
        ("Snowshoe", "snow shoe", "spelling"),
        ("car", "cares", None),
        ("sun", "sunset", None),
        ("four", "for", None),
        ("ram", "ramen", None),
        ("bas", "bass", None),
    ],
)
def test_forms_of_one_word(one, other, kind):
    assert name_twins([one, other]) == ({(0, 1): kind, (1, 0): kind} if kind else {})


def test_leaks_are_listed_warned_of_and_can_be_dropped(cli):
    labels = ["dog", "sofa", "cat", "dogs", "couch", "cow", "cows", *"vwxyz"]
    words = np.eye(12, 16)
    words[4] = words[1] + 0.1 * words[4]
    data = samples.dataset(labels=labels, embeddings={"words": words}, published_unseen=labels[:3])
    zsbench.save_dataset(data, "d.h5")
    listed = cli("data", "info", "d.h5", "-p", "ifs:unseen=published").stdout.partition(
        "Leaks under"
    )[2]
    assert [line.split() for line in listed.splitlines()[3:-2]] == [
        ["dog", "dogs", "plural"],
        ["sofa", "couch", "near-synonym"],
    ]
    run = ["run", "-d", "d.h5", "-m", "prior", "-p"]
    published = cli(*run, "ifs:unseen=published")
    assert "among the unseen labels (2 in all)" in published.stderr
    for table in (published.stdout, cli("report").stdout):
        assert "9 seen and 3 unseen" in table
        assert "as it was published" in table
        assert "dog (dogs)" in table
    dropped = cli(*run, "ifs:unseen=published,leaks=drop")
    assert "8 seen and 3 unseen" in dropped.stdout
    assert "dog (dogs)" not in dropped.stderr + dropped.stdout
    assert "near-synonym" not in cli(*run, "supervised").stderr


def test_a_dataset_with_no_published_split_says_so():
    with pytest.raises(zsbench.InputError, match="no published unseen"):
        zsbench.run(dataset=samples.dataset(), method="prior", protocol="ifs:unseen=published")


@pytest.mark.parametrize("protocol", [InstanceFirst, LabelFirst])
@pytest.mark.parametrize("count", [1, 2, 3, 7, 15])
def test_a_drawn_split_keeps_twins_on_one_side_and_meets_its_count(protocol, count):
    data = with_twins()
    for trial in range(20):
        new, old = (
            protocol(count, val=0, leaks=leaks).split(data, zsbench.Draw(0, trial))
            for leaks in ("avoid", "keep")
        )
        unseen = np.array(LABELS)[new.unseen]
        assert (len(unseen), new.seen.sum(), parted(unseen)) == (count, 16 - count, [])
        if not parted(np.array(LABELS)[old.unseen]):
            assert new.fingerprint() == old.fingerprint()


def test_a_count_that_whole_families_cannot_meet_becomes_the_nearest_that_they_can():
    pairs = samples.dataset(width=6, labels=["ant", "ants", "bee", "bees", "fly", "flies"])
    sizes = [InstanceFirst(n).split(pairs, zsbench.Draw(0, 0)).unseen.sum() for n in range(1, 6)]
    assert sizes == [2, 2, 4, 4, 4]
    with pytest.raises(zsbench.InputError, match="forms of one name"):
        zsbench.run(dataset=samples.dataset(width=2, labels=["ant", "ants"]), method="prior")


def test_the_labels_that_tuning_holds_out_take_their_twins_along(cli):
    zsbench.save_dataset(with_twins(), "d.h5")
    cli("data", "split", "d.h5", "-p", "ifs", "--trials", 1, "--out", "saved")
    method = {"spec": Telling, "space": {"alpha": [1.0, 2.0]}}
    for protocol, leaks in [("ifs", False), ("saved", False), ("ifs:leaks=keep", True)]:
        choices = {"protocol": protocol, "trials": 1, "tune": True, "force": True}
        zsbench.run(dataset="d.h5", method=method, **choices)
        hidden = samples.told()
        assert len(set(hidden)) > 2
        assert any(map(parted, hidden)) == leaks


def test_the_labels_that_calibration_holds_out_take_their_twins_along():
    zsbench.fit(Telling, with_twins())
    hidden = samples.told()
    assert {name for names in hidden for name in names} == set(LABELS)
    assert not any(map(parted, hidden))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ifs", "mine"])
def test_files_of_earlier_releases_keep_their_splits(cli, name):
    zsbench.save_dataset(with_twins(), "d.h5")
    old_draw = {"spec": "ifs:leaks=keep", "name": name}
    for method in ("prior", "eszsl"):
        zsbench.run(dataset="d.h5", method=method, protocol=old_draw, save_baseline=method)
    # Those releases wrote version 1, and drew these splits with no parameter.
    old = json.loads(Path("eszsl").read_text()) | {"version": 1}
    old["study"]["protocols"] = ["ifs" if name == "ifs" else {"spec": "ifs", "name": name}]
    Path("old.json").write_text(json.dumps(old))
    Path("today.json").write_text(json.dumps(old | {"version": 2}))
    assert "differently now" in cli("check", "today.json", status=2).stderr
    cli("leaderboard", "old.json", "prior", "--html", "board.html")
    cli("check", "old.json", "--only", name, "--only", "l-map", "--tolerance", 0)
    cli("check", "old.json", "--update")
    updated = json.loads(Path("old.json").read_text())
    assert (updated["study"]["protocols"], updated["rows"]) == ([old_draw], old["rows"])

    path = max(Path("results/runs/manifests").iterdir())
    specs = {} if name == "ifs" else {name: "ifs"}
    manifest = json.loads(path.read_text()) | {"version": 1, "protocol_specs": specs}
    path.write_text(json.dumps(manifest))
    cli("fit", "--from", "results/runs", "--out", "model.npz")
    labels = zsbench.load_model("model.npz").labels
    assert parted(labels.take(~labels.seen).names)
