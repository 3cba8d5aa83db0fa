"""Seen labels that give an unseen one away."""

import numpy as np
import pytest

import samples
import zsbench
from zsbench.splits.leaks import name_twins


@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        ("dog", "Dogs", "plural"),
        ("beaches", "beach", "plural"),
        ("city", "cities", "plural"),
        ("maple leaf", "maple_leaves", "plural"),
        ("person", "people", "plural"),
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
    assert "2 unseen labels are" in cli(*run, "ifs:unseen=published").stderr
    dropped = cli(*run, "ifs:unseen=published,leaks=drop")
    assert "8 seen and 3 unseen" in dropped.stdout
    assert "dog (dogs)" not in dropped.stderr
    assert "near-synonym" not in cli(*run, "supervised").stderr


def test_a_dataset_with_no_published_split_says_so():
    with pytest.raises(zsbench.InputError, match="no published unseen"):
        zsbench.run(dataset=samples.dataset(), method="prior", protocol="ifs:unseen=published")
