"""The layouts of known datasets, as small synthetic files."""

import json
from pathlib import Path

import numpy as np
import pytest

from own_files import by_name, imported, own_cache, random_words, steps_of, write, write_devkit  # noqa: F401

WORDS = ["--embeddings", "words.txt"]
HEADER = "@attribute size numeric\n@attribute\tcat\t{1,0}\n"
HEADER += "@attribute 'dog' {0,1}\n@attribute tone {lo,hi}\n"
XML = '<labels xmlns="urn:x"><label name="dog"><label name="cat"/></label></labels>'


@pytest.fixture(autouse=True)
def words(own_folder):
    random_words(["cat", "dog", "door", "cup", "put", "egg", "to", "plate", "take"])


def test_charades_keeps_videos_without_actions_and_warns_of_the_official_dump(cli):
    header = "id,subject,script,actions\n"
    write("c/Charades_v1_classes.txt", "c001 Holding a cup\nc000 Closing a door\n")
    write(
        "c/Charades_v1_train.csv",
        header + '1E234,S1,"a, b",c001 1 2;c000 0 1;c001 4 5\n00607,S1,x,\n',
    )
    write("c/Charades_v1_test.csv", header + "ABCDE,S2,x,c000 0 1\n")
    for video in ("1E234", "00607", "ABCDE"):
        for frame in (1, 5, 9, 13):
            write(f"dump/{video}/{video}-{frame:06}.txt", f"{frame} 0.5 2\n")
    dataset = imported(cli, "charades", "c", "--features", "dump", "--segments", 2, *WORDS)
    assert dataset.labels == ("Closing a door", "Holding a cup")
    assert dataset.targets.tolist() == [[0, 0], [1, 1], [1, 0]]
    assert dataset.groups.tolist() == ["S1", "S1", "S2"]
    assert dataset.partition.tolist() == ["train", "train", "test"]
    assert steps_of(dataset, "1E234").tolist() == [[3, 0.5, 2], [11, 0.5, 2]]
    assert "leaks the unseen labels" in dataset.warnings


def test_breakfast_reads_both_forms_of_labels_and_features_with_time_last(cli):
    clips = {
        "P03_cam01_P03_tea": "SIL\ntake_cup\ntake_cup\n",
        "P16_cam01_P16_tea": "1-30 SIL \n31-90 put_egg2plate  \n",
    }
    Path("b/features").mkdir(parents=True)
    for clip, text in clips.items():
        write(f"b/groundTruth/{clip}.txt", text)
        np.save(f"b/features/{clip}.npy", np.arange(12).reshape(3, 4))
    dataset = imported(cli, "breakfast", "b", *WORDS)
    assert list(by_name(dataset).values()) == [{"take_cup"}, {"put_egg2plate"}]
    assert dataset.groups.tolist() == ["P03", "P16"]
    assert dataset.partition.tolist() == ["test", "train"]
    assert steps_of(dataset, "P03_cam01_P03_tea")[1].tolist() == [1, 5, 9]
    assert imported(cli, "breakfast", "b", "--fold", 2, *WORDS).partition.tolist() == [
        "train",
        "test",
    ]


def test_voc_reads_difficult_as_ignored_and_tests_2012_on_val(cli):
    old, new = write_devkit("kit", "2007"), write_devkit("kit", "2012")
    np.savez("x.npz", features=np.eye(8), ids=old + new)
    arguments = ["voc", "kit", "--features", "x.npz", *WORDS]
    assert "--year" in imported(cli, *arguments, status=2)
    dataset = imported(cli, *arguments, "--year", 2007, "--cooccurrence", "kit")
    assert dataset.targets.T.tolist() == [[1, 0, -1, 1], [1, 1, 0, 0]]
    assert dataset.partition.tolist() == ["train", "train", "train", "test"]
    assert dataset.similarities["cooccurrence"][0, 1] == pytest.approx(1 / 4)
    dataset = imported(cli, *arguments, "--year", 2012)
    assert dataset.partition.tolist() == ["train", "train", "test", "test"]
    assert "would leak" in imported(
        cli, *arguments, "--year", 2012, "--cooccurrence", "kit/VOC2012", status=2
    )


def test_coco_joins_by_category_id_and_by_image_number(cli):
    categories = [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}]
    for name, images, pairs in [
        ("train", [9, 139], [(139, 90), (139, 90)]),
        ("val", [7], [(7, 3)]),
    ]:
        content = {
            "categories": categories,
            "images": [{"id": n, "file_name": f"{n:012}.jpg"} for n in images],
            "annotations": [{"image_id": i, "category_id": c} for i, c in pairs],
        }
        write(f"instances_{name}2017.json", json.dumps(content))
    np.savez("x.npz", features=[[139, 0], [7, 0], [9, 0]], image_ids=[139, 7, 9])
    files = ["instances_val2017.json", "instances_train2017.json"]
    dataset = imported(cli, "coco", *files, "--features", "x.npz", *WORDS)
    assert list(by_name(dataset).values()) == [{"cat"}, set(), {"dog"}]
    assert dataset.instances.pooled[:, 0].tolist() == [7, 9, 139]
    assert dataset.partition.tolist() == ["test", "train", "train"]


@pytest.mark.parametrize(
    "rows", ["2.5,0,1,hi\n% note\n0, 1, ?, lo\n", "{0 2.5,1 0,2 1,3 hi}\n{2 ?}\n"]
)
def test_arff_reads_dense_and_sparse_rows_alike(cli, rows):
    write("pets.xml", XML)
    write("pets-train.arff", f"\ufeff@RELATION pets\n{HEADER}@data\n{rows}".replace("\n", "\r\n"))
    backwards = "".join(reversed(HEADER.splitlines(keepends=True)))
    write("pets-test.arff", f"@relation pets\n{backwards}@data\nhi,0,1,7\n")
    dataset = imported(cli, "arff", "pets-test.arff", "pets-train.arff", *WORDS)
    assert dataset.labels == ("cat", "dog")
    assert dataset.targets.tolist() == [[1, 0], [0, 1], [1, -1]]
    assert dataset.instances.pooled.tolist() == [[7, 1, 0], [2.5, 1, 0], [0, 0, 1]]
    assert dataset.partition.tolist() == ["test", "train", "train"]


@pytest.mark.parametrize(
    ("title", "flags", "label"),
    [("'a: -C 1'", [], "cat"), ("'a: -C -1 -x'", [], "dog"), ("a", ["--last-labels", 1], "dog")],
)
def test_arff_labels_come_first_or_last(cli, title, flags, label):
    attributes = "@attribute cat {-1,1}\n@attribute id string\n@attribute dog {-1,1}\n"
    write("a.arff", f"@relation {title}\n{attributes}@data\n1,007,1\n-1,b,-1\n")
    dataset = imported(cli, "arff", "a.arff", *flags, *WORDS)
    assert (dataset.labels, dataset.targets.tolist()) == ((label,), [[1], [0]])
    assert dataset.ids.tolist() == ["007", "b"]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ("1,0,1,hi", [], "nothing says which attributes"),
        ("1,0,1,hi", ["--last-labels", 1], "'tone' is taken for a label"),
        ("?,0,1,hi", ["--xml", "l.xml"], "'size' is missing in data row 1"),
        ("1,0,1", ["--xml", "l.xml"], "cannot read a.arff"),
    ],
)
def test_bad_arff_is_named(cli, rows, flags, message):
    write("l.xml", XML)
    write("a.arff", f"@relation a\n{HEADER}@data\n{rows}\n")
    assert message in imported(cli, "arff", "a.arff", *flags, *WORDS, status=2)


WEKA = """@relation 'pets: -C 2' % two labels
@attribute 'cat\\'s 5% toy' { 0 , 1 }
@attribute dog{0,1}
@attribute id numeric
@attribute taken date "yyyy-MM-dd HH:mm"
@attribute size REAL % in metres
@data
1\t0\t1234567890123456789\t"2020-01-31 12:00"\t0.5 % checked
1, 1, 2.0, ?, 1.5, {3}
{1 1,2 3,3 ?,4 2.5},{2}
"""


def test_arff_as_weka_allows_it(cli):
    options = [write("pets.arff", WEKA), "--embeddings", random_words(["cat", "dog"])]
    dataset = imported(cli, "arff", *options)
    assert dataset.labels == ("cat's 5% toy", "dog")
    assert dataset.ids.tolist() == ["1234567890123456789", "2", "3"]
    assert dataset.targets.tolist() == [[1, 0], [1, 1], [0, 1]]
    assert dataset.instances.pooled.ravel().tolist() == [0.5, 1.5, 2.5]
    assert "weights" in dataset.warnings
    write("pets.xml", '<labels><label name="dog"/></labels>')
    assert "says -C 2, but pets.xml lists other labels" in imported(cli, "arff", *options, status=2)
