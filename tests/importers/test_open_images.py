"""Open Images, on generated annotations in the publisher's layout."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import zsbench
from own_files import imported, own_cache, random_words, write, write_matrix  # noqa: F401
from zsbench.core.split import Draw
from zsbench.importers.datasets.open_images import read_open_images
from zsbench.splits.leaks import gives_away
from zsbench.splits.protocols import InstanceFirst

HEADER = "ImageID,Source,LabelName,Confidence\n"


def annotate(part, *lines):
    text = "".join(
        f"{picture},verification,/m/{mid},{verdict}\n" for picture, mid, verdict in lines
    )
    write(f"oi/{part}/{part}-annotations-human-imagelabels.csv", HEADER + text)


@pytest.fixture
def open_images(cli):
    write("oi/classes-trainable.txt", "/m/0a\n/m/0b\n")
    write("oi/unseen-2.txt", "/m/0d\n/m/0c\n")
    write(
        "oi/class-descriptions.csv", '/m/0a,"Tree, old"\n/m/0b,Bun\n/m/0c,Bun\n/m/0d,NA\n/m/0e,X\n'
    )
    annotate("train", ("001", "0a", 1), ("1e5", "0b", 0), ("001", "0c", 0), ("001", "0a", 1))
    annotate("validation", ("003", "0b", 1))
    annotate("test", ("004", "0d", 1), ("004", "0a", 0), ("005", "0e", 1))
    np.savez("x.npz", features=np.eye(5), ids=["001", "1e5", "003", "004", "005"])
    options = ["--features", "x.npz", "--embeddings", random_words(["tree", "old", "bun", "na"])]
    return lambda *more, status=0: imported(
        cli, "open-images", "oi", *options, *more, status=status
    )


def test_pairs_with_no_line_are_ignored(open_images):
    dataset = open_images()
    assert dataset.labels == ("Tree, old", "Bun (/m/0b)", "NA", "Bun (/m/0c)")
    assert dataset.published_unseen == ("NA", "Bun (/m/0c)")
    assert dict(zip(dataset.ids, dataset.targets.tolist(), strict=True)) == {
        "001": [1, -1, -1, 0],
        "1e5": [-1, 0, -1, -1],
        "003": [-1, 1, -1, -1],
        "004": [0, -1, 1, -1],
        "005": [-1, -1, -1, -1],
    }
    assert dataset.partition.tolist() == ["train", "val", "test", "test", "train"]
    split = InstanceFirst("published", train="labelled").split(dataset, Draw(0, 0))
    assert dataset.ids[split.train].tolist() == ["001"]


def test_labels_of_one_name_have_one_vector_and_leak(open_images, cli):
    words = open_images().embeddings["words"]
    assert np.array_equal(words[1], words[3])
    printed = cli("data", "info", "out.h5", "-p", "ifs:unseen=published").stdout
    assert "Bun (/m/0c) Bun (/m/0b) spelling" in " ".join(printed.split())


def test_a_pair_with_both_verdicts_is_ignored_with_a_warning(open_images):
    annotate("validation", ("003", "0b", 1), ("003", "0a", 1), ("003", "0a", 0))
    dataset = open_images()
    assert dataset.targets[1].tolist() == [-1, 1, -1, -1]
    assert "1 pairs as both present and absent" in dataset.warnings


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("test/test-annotations-human-imagelabels.csv", HEADER + "4,machine,/m/0a,0.7", "'0.7'"),
        ("test/test-annotations-human-imagelabels.csv", HEADER + "4,verification,/m/0", "cut off"),
        ("test/test-annotations-human-imagelabels.csv", HEADER, "no line about any"),
        ("test/test-annotations-human-imagelabels.csv", HEADER + "001,v,/m/0a,1", "more than once"),
        ("test/test-annotations-human-imagelabels.csv", "4,v,/m/0a,1", "no column ImageID"),
        ("unseen-2.txt", "/m/0a", "in classes-trainable.txt too"),
        ("unseen-2.txt", "Bun", "no name for 1 labels: 'Bun'"),
        ("unseen-3.txt", "/m/0c", "--unseen"),
        ("old/classes-trainable.txt", "/m/0a", "more than once"),
    ],
)
def test_a_wrong_file_is_named(open_images, name, text, message):
    write(f"oi/{name}", text)
    assert message in open_images(status=2)


@pytest.mark.slow
def test_the_real_lists_give_the_published_counts_and_their_two_shared_names(real_data):
    real = real_data("raw/open-images")
    shutil.copytree(real, "oi")
    Path("oi").chmod(0o755)
    shutil.copy(real / "human-imagelabels-excerpt.csv", "oi/test-annotations-human-imagelabels.csv")
    annotate("train", ("001", "07j7r", 1))
    found = read_open_images(Path("oi"), None)
    unseen = np.isin(found.labels, found.published_unseen)
    assert (len(set(found.labels)), unseen.sum()) == (7586, 400)
    assert found.targets.dense()[1, found.labels.index("Tree")] == 1
    leaking = np.array(found.labels)[gives_away(found.labels, ~unseen, unseen)]
    assert {"Lamborghini (/m/0h5x4j3)", "Snowshoe (/m/0l_yv)"} <= set(leaking)


@pytest.mark.slow
def test_tables_with_a_column_for_each_of_its_labels_are_read(cli):
    labels, ids = [f"a label, number {n}" for n in range(7586)], ["a", "b", "c"]
    targets = (np.arange(7586) % 3 == np.arange(3)[:, None]).astype(int)
    write_matrix("targets.csv", targets, labels, ids)
    write_matrix("scores.csv", targets + 1 / 3, labels, ids, seed=0)
    files = ["--scores", "scores.csv", "--targets", "targets.csv"]
    assert '"mean": 1.0' in cli("evaluate", *files, "--metric", "l-map", "--format", "json").stdout
    assert zsbench.read_scores("scores.csv", ids, labels).shape == targets.shape


def test_annotations_that_a_spreadsheet_saved_give_the_same(open_images):
    expected = open_images().fingerprint()
    for path in Path("oi").glob("*/*.csv"):
        write(path, "\ufeffsep=;\r\n" + path.read_text().replace(",", ";").replace("\n", "\r\n"))
    assert open_images().fingerprint() == expected


def test_features_that_are_read_in_blocks_keep_their_rows_and_a_bad_one_is_named(
    open_images, monkeypatch
):
    monkeypatch.setattr("zsbench.importers.features._VALUES_AT_ONCE", 3 * 5)
    ids, features = ["005", "1e5", "003", "004", "001"], np.arange(25.0).reshape(5, 5)
    np.savez("x.npz", features=features, ids=ids)
    dataset = open_images()
    assert np.array_equal(dataset.instances.pooled, features[np.argsort(ids)])
    features[2, 1] = np.nan
    np.savez("x.npz", features=features, ids=ids)
    assert "id '003': features hold NaN" in open_images("--force", status=2)
