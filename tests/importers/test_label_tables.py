"""Tables of labels as people and their tools write them: the right labels, or a message."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

from own_files import by_name, import_table, imported, own_cache, random_words, write  # noqa: F401
from zsbench.importers.io import table
from zsbench.importers.io.table import read_names

PRESENT = {"a1": {"cat"}, "a2": {"cat", "dog"}, "a3": {"dog"}, "007": {"bird"}}
NAMES = ["bird", "cat", "dog"]
MATRIX = np.array([[name in own for name in NAMES] for own in PRESENT.values()], int)
LISTS = pd.DataFrame({"id": list(PRESENT), "labels": [sorted(own) for own in PRESENT.values()]})
WIDE = pd.DataFrame(MATRIX, pd.Index(list(PRESENT), name="id"), NAMES)
FEATURES = pd.DataFrame({"f0": [0.5, 1.5, 2.5, 3.5], "f1": [1.25, 0, 0, 2]}, WIDE.index)


@pytest.fixture
def labels(cli):
    FEATURES.to_csv("features.csv")
    random_words([*NAMES, "17", "23", "45"])

    def read(text, *options, status=0):
        path = write("labels.csv", text) if isinstance(text, str) else text
        return import_table(cli, *options, labels=path, status=status)

    return read


def pairs(column, yes, no):
    rows = [f"{i},{n},{yes if n in own else no}\n" for i, own in PRESENT.items() for n in NAMES]
    return f"id,label,{column}\n" + "".join(rows)


def lists(form, header="id,labels", extra=None):
    text = io.StringIO()
    frame = LISTS.assign(labels=LISTS["labels"].map(form))
    (frame if extra is None else frame.assign(more=extra)).to_csv(
        text, index=False, header=header.split(",")
    )
    return text.getvalue()


def with_column(name, cells):
    return lists(";".join, f"id,labels,{name}", cells)


def codes(own):
    return [NAMES.index(name) for name in own]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (pairs("present", "True", "False"), []),
        (pairs("Has Label", "Y", "N"), []),
        (pairs("Confidence", "1.0", "0.0"), []),
        (pairs("value", "+1", "-1"), []),
        (pairs("seen it", "present", "absent"), ["--value-column", "Seen It"]),
        (pairs("present", "x", ""), ["--unlisted", "absent"]),
        (with_column("difficult", [0, 1, 0, 0]), []),
        (lists(lambda own: str(np.array(own)).replace(" ", "\n ")), []),
        (lists(lambda own: repr(np.array(own))), []),
        (lists(lambda own: repr(list(np.array(own)))), []),
        (lists(lambda own: repr(tuple(own))), []),
        (lists(lambda own: "{" + repr(own)[1:-1] + "}"), []),
        (lists(lambda own: "{" + ",".join(own) + "}"), []),
        (lists(lambda own: f"[{', '.join(own)}]"), []),
        (lists(lambda own: f"c({json.dumps(own)[1:-1]})"), []),
        (lists(lambda own: json.dumps({"choices": own})), []),
        (lists(lambda own: json.dumps([{"x": 0.5, "rectanglelabels": [n]} for n in own])), []),
        (lists(lambda own: json.dumps({name: name in own for name in NAMES})), []),
        (lists("\n".join), []),
        (lists(", ".join, "id,genres"), []),
        (
            lists(" ".join, "image,things"),
            ["--id-column", "image", "--label-column", "things", "--separator", " "],
        ),
        ("id,label,x,y\na1,cat,3,0\na2,cat,0,0\na2,dog,5,9\na3,dog,1,1\n007,bird,2,2\n", []),
        ("id,label1,label2\na1,cat,\na2,cat,dog\na3,dog,\n007,,bird\n", []),
        ("id,labels\na1,cat\na2,cat;dog\n\ufeffID,Labels\na3,dog\n007,bird\n", []),
        (WIDE.rename_axis(None).to_csv(), []),
        (WIDE.replace({1: "x", 0: ""}).to_csv(), ["--unlisted", "absent"]),
        (WIDE.assign(age=[3, 4, 5, 6]).to_csv(), ["--ignore-column", "age"]),
        (WIDE.assign(flag=1).to_csv(), [f"--label-column={name}" for name in NAMES]),
    ],
)
def test_a_table_with_one_meaning_gives_those_labels(labels, text, options):
    dataset = labels(text, *options)
    assert by_name(dataset) == PRESENT
    assert dataset.targets.min() == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (pairs("missing", "0", "1"), "--value-column missing"),
        (pairs("score", "0.9", "0"), "--value-column score"),
        (pairs("present", "yes", ""), "--unlisted"),
        (
            pairs("present", "1", "0") + "a1,cat,0\n",
            "line 14: id 'a1' has another verdict on 'cat'",
        ),
        (with_column("split", ["train", "train", "eval", "eval"]), "--partition-alias eval=test"),
        (with_column("split", ["train", "", "val", "test"]), "column 'split'"),
        (with_column("also", ["", "", "cat", ""]), "column 'also' seems to list labels"),
        ("id,labels\na1,cat;dog\na2,dog|bird\n", "'dog|bird'"),
        ('id,labels\na1,cat;dog\na2,"dog, cat"\n', "'dog, cat' may be one label or several"),
        ("id,labels\na1,cat\nlabels,id\ndog,a2\n", "line 3: a second header"),
        ("id,labels\na1,['cat' ... 'dog']\n", "middle was left out"),
        (lists(lambda own: [int(name in own) for name in NAMES]), "--vocabulary"),
        (lists(";".join, "image,labels"), "--id-column"),
        (lists(";".join, "id,things"), "--label-column"),
        (WIDE.replace({0: ""}).to_csv(), "--unlisted"),
    ],
)
def test_a_table_in_doubt_is_refused_with_what_settles_it(labels, text, message):
    assert message in labels(text, status=2)


def test_a_verdict_counts_however_far_down_it_is(labels, monkeypatch):
    monkeypatch.setattr(table, "_CHUNK_CELLS", 1)
    text = "id,label,Confidence\n" + "a1,cat,1\n" * 300 + "a2,dog,1\na1,dog,0\n"
    assert labels(text).targets.tolist() == [[1, 0], [0, 1]]
    assert labels(text, "--unlisted", "ignored").targets.tolist() == [[1, 0], [-1, 1]]


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("subset", ["Train", "training", "test", "test"], []),
        ("usage", ["train", "train", "test", "test"], []),
        ("is_train", [True, True, False, False], []),
        ("split", ["train", "train", "eval", "eval"], ["--partition-alias", "eval=test"]),
        (
            "fold",
            [1, 1, 2, 2],
            ["--partition-column=fold", "--partition-alias=1=train", "--partition-alias=2=test"],
        ),
    ],
)
def test_the_partition_is_found_in_both_forms_of_table(labels, column, cells, options):
    for text in (with_column(column, cells), WIDE.assign(**{column: cells}).to_csv()):
        dataset = labels(text, *options)
        assert by_name(dataset) == PRESENT
        assert set(dataset.ids[dataset.rows_in("test")]) == {"a3", "007"}


def test_a_group_column_can_be_named(labels):
    dataset = labels(with_column("patient", [7, 7, 8, 9]), "--group-column", "patient")
    assert dataset.groups.tolist() == ["9", "7", "7", "8"]


@pytest.mark.parametrize(
    ("form", "name", "vocabulary"),
    [
        (codes, "v.txt", "bird\ncat\ndog\n"),
        (lambda own: str(np.array(codes(own))), "v.json", json.dumps(NAMES)),
        (codes, "v.json", '{"dog": 2, "cat": 1, "bird": 0}'),
        (lambda own: [c + 1 for c in codes(own)], "v.txt", "1 bird\n2 cat\n3 dog\n"),
        (lambda own: [c + 10 for c in codes(own)], "v.csv", "name,id\ndog,12\ncat,11\nbird,010\n"),
        (lambda own: [float(name in own) for name in NAMES], "v.txt", "bird\ncat\ndog\n"),
    ],
)
def test_a_vocabulary_names_codes(labels, form, name, vocabulary):
    assert by_name(labels(lists(form), "--vocabulary", write(name, vocabulary))) == PRESENT


def test_codes_are_not_embedded_in_silence_or_counted_from_the_wrong_end(labels):
    assert "--vocabulary" in labels("id,labels\na1,17\na2,23;45\n").warnings
    vocabulary = ["--vocabulary", write("v.txt", "\n".join(NAMES))]
    assert "counts from 0" in labels("id,labels\na1,1\na2,2;3\n", *vocabulary, status=2)


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/labels.jsonl", LISTS.to_json(orient="records", lines=True))
        archive.writestr("__MACOSX/export/._labels.jsonl", "x")


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Notes"]]).to_excel(book, sheet_name="Notes", index=False, header=False)
        WIDE.astype(bool).to_excel(book, sheet_name="Labels", startrow=2, startcol=1)


FORMATS = {
    "lists.parquet": LISTS.to_parquet,
    "wide.parquet": WIDE.to_parquet,
    "lists.feather": LISTS.to_feather,
    "book.xlsx": workbook,
    "records.json": lambda path: LISTS.to_json(path, orient="records"),
    "columns.json": LISTS.to_json,
    "split.json": lambda path: LISTS.to_json(path, orient="split"),
    "table.json": lambda path: LISTS.to_json(path, orient="table", index=False),
    "index.json": lambda path: WIDE.to_json(path, orient="index"),
    "mapping.json": lambda path: LISTS.set_index("id")["labels"].to_json(path),
    "lines.json": lambda path: LISTS.to_json(path, orient="records", lines=True),
    "lines.jsonl.xz": lambda path: LISTS.to_json(path, orient="records", lines=True),
    "wide.csv.bz2": WIDE.to_csv,
    "wide.csv.zip": WIDE.to_csv,
    "export.zip": zipped,
    "named.npz": lambda path: np.savez(path, y=MATRIX, ids=list(PRESENT), classes=NAMES),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_of_table_gives_the_same_dataset(labels, name):
    FORMATS[name](name)
    assert labels(Path(name)).fingerprint() == labels(WIDE.to_csv()).fingerprint()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("y.npz", lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_matrix(MATRIX))),
        ("y.mtx", lambda path: scipy.io.mmwrite(path, scipy.sparse.coo_matrix(MATRIX))),
        ("y.mat", lambda path: scipy.io.savemat(path, {"target": 2.0 * MATRIX.T - 1})),
        ("y.npy", lambda path: np.save(path, MATRIX.astype(bool))),
    ],
)
def test_a_matrix_of_labels_follows_the_features_rows(labels, name, save):
    save(name)
    assert "--vocabulary" in labels(Path(name), status=2)
    assert by_name(labels(Path(name), "--vocabulary", write("v.txt", "\n".join(NAMES)))) == PRESENT


def test_one_table_gives_features_and_labels_and_never_labels_as_features(labels, cli):
    expected = labels(WIDE.to_csv()).fingerprint()
    FEATURES.join(WIDE).to_excel("all.xlsx")
    options = ["table", "--features", "all.xlsx", "--embeddings", "words.txt"]
    assert "--label-column" in imported(cli, *options, status=2)
    named = [f"--label-column={name}" for name in NAMES]
    assert imported(cli, *options, *named).fingerprint() == expected


def test_two_sheets_are_told_apart_by_flags(labels, cli):
    expected = labels(WIDE.to_csv()).fingerprint()
    with pd.ExcelWriter("all.xlsx") as book:
        FEATURES.to_excel(book, sheet_name="X")
        WIDE.to_excel(book, sheet_name="Y")
    files = {"features": "all.xlsx", "labels": "all.xlsx"}
    assert "--sheet" in import_table(cli, **files, status=2)
    assert import_table(cli, "--sheet=Y", "--feature-key=X", **files).fingerprint() == expected


def save_dataset_dict(column, cells):
    """As Hugging Face's `save_to_disk` does, with codes for labels and no ids."""
    feature = {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": "List"}
    stated = {"huggingface": json.dumps({"info": {"features": {"labels": feature}}})}
    whole = pa.table({column: cells, "labels": list(map(codes, LISTS["labels"]))}, metadata=stated)
    write("saved/dataset_dict.json", '{"splits": ["train", "test"]}')
    for split, part in [("train", whole[:3]), ("test", whole[3:])]:
        write(f"saved/{split}/state.json", "{}")
        with pa.ipc.new_stream(f"saved/{split}/data-00000-of-00001.arrow", part.schema) as file:
            file.write_table(part)


def test_a_saved_hugging_face_dataset_gives_vectors_labels_and_splits(labels, cli):
    save_dataset_dict("embedding", FEATURES.to_numpy().tolist())
    dataset = imported(cli, "table", "--features", "saved", "--embeddings", "words.txt")
    assert np.array_equal(dataset.targets, MATRIX)
    assert np.array_equal(dataset.instances.pooled, FEATURES)
    assert dataset.partition.tolist() == ["train", "train", "train", "test"]


def test_its_pictures_give_the_features_that_their_files_give(labels, cli, tiny):
    Path("album").mkdir()
    for number in range(4):
        Image.new("RGB", (9, 9), (60 * number, 0, 9)).save(f"album/{number:07}.jpg")
    files = sorted(Path("album").iterdir())
    save_dataset_dict("image", [{"bytes": file.read_bytes(), "path": None} for file in files])
    inside = import_table(cli, "--backbone", tiny("clip"), features="saved", labels="saved")
    write("l.csv", "id,label\n" + "".join(f"{file.stem},cat\n" for file in files))
    apart = import_table(cli, "--backbone", tiny("clip"), features="album", labels="l.csv")
    assert np.array_equal(inside.instances.pooled, apart.instances.pooled)


def test_min_count_leaves_out_rare_labels_before_they_need_a_vector(labels):
    dataset = labels(lists(";".join) + "a1,zebra\n", "--min-count", 2)
    assert (dataset.labels, len(dataset)) == (("cat", "dog"), 4)
    assert "the commonest has 2" in labels(WIDE.to_csv(), "--min-count", 3, status=2)


def test_a_dry_run_prints_the_account_with_which_an_import_ends(labels, cli):
    write("labels.csv", with_column("note", list("wxyz")))
    command = ["data", "import", "table", "--features", "features.csv", "--labels", "labels.csv"]
    account = cli(*command, "--dry-run").stdout
    assert not list(Path().rglob("*.h5"))
    assert "id: id; labels: labels; not used: note" in account
    assert "1 to 2 labels, 1.25 on average" in account
    assert (account.count("sample"), "a2: 'cat', 'dog'" in account) == (3, True)
    assert cli(*command, "--embeddings", "words.txt", "--out", "a.h5").stdout.endswith(account)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "tag\ncat\ndog\n"),
        ("a.csv", "n,Class Name\n1,cat\n2,dog"),
        ("a.csv", "cat,\ndog,"),
        ("a.csv", "My tags\n\ntag,\ncat,\ndog,"),
        ("a.csv", "sep=;\ntag\ncat\ndog"),
        ("a.json", '["cat", "dog"]'),
    ],
)
def test_a_lists_heading_is_no_label(name, text):
    assert read_names(write(name, text), "label") == ["cat", "dog"]


@pytest.mark.parametrize("header", [False, ["tags"]])
def test_a_list_may_be_a_workbook(header):
    pd.DataFrame(["cat", "dog"]).to_excel("a.xlsx", header=header, index=False)
    assert read_names(Path("a.xlsx"), "label") == ["cat", "dog"]


def test_a_name_like_a_heading_is_a_name_further_down():
    assert read_names(write("a.csv", "cat\nlabel\ntag"), "label") == ["cat", "label", "tag"]
    for heading in ("", "label\n"):
        assert read_names(write("a.csv", f"```csv\n{heading}cat\ndog\n```"), "label") == [
            "cat",
            "dog",
        ]


def test_a_separator_is_idle_for_a_table_with_a_column_for_each_label(labels):
    assert by_name(labels(WIDE.to_csv(), "--separator", ";")) == by_name(labels(WIDE.to_csv()))


def test_a_column_of_ids_that_no_table_has_is_named(labels):
    assert "`typo`" in labels(WIDE.to_csv(), "--id-column", "typo", status=2)
    FEATURES.rename_axis("image").to_csv("features.csv")
    assert by_name(labels(WIDE.to_csv(), "--id-column", "image")) == PRESENT
