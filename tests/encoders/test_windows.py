"""A long text is read whole, in windows, and a model from before that still cuts it."""

import json
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zsbench
from own_files import imported, own_cache, steps_of, write_rows  # noqa: F401
from zsbench.encoders.base import text_windows

SENTENCES = [
    "a photo of a cat in the scene with one bus. ",
    "there is a small dog with a cow in it.",
]
ROWS = [["id", "labels", "text"], ["long", "cat", "".join(SENTENCES)], ["short", "dog", "one dog"]]


def windows(text, most):
    def count(texts):
        return [2 + len("".join(own.split())) // 2 for own in texts]

    return text_windows(SimpleNamespace(most_tokens=most, count_tokens=count), text, *count([text]))


@given(st.text("ab .\n語。", max_size=400), st.integers(3, 40))
def test_windows_fit_and_lose_nothing_but_blanks(text, most):
    found = windows(text, most)
    assert max(found.values()) <= most
    assert all(one[1] <= other[0] for one, other in pairwise(found))
    assert "".join("".join(text[slice(*span)] for span in found).split()) == "".join(text.split())


@pytest.fixture
def table(cli, tiny):
    options = ["--features", write_rows("s.csv", ROWS), "--text-column", "text"]
    return lambda *more: imported(cli, "table", *options, "--backbone", tiny("sentences"), *more)


def test_the_steps_of_a_long_text_are_its_windows_in_import_and_predict(table, tiny):
    dataset = table()
    expected = zsbench.text_encoder(tiny("sentences")).encode_texts(SENTENCES)
    np.testing.assert_allclose(steps_of(dataset, "long"), expected, atol=1e-5)
    model = zsbench.fit("local-cosine", "out.h5", calibrate=False)
    model.predict(Path("s.csv"), scores="scores.csv")
    found = zsbench.read_scores("scores.csv", dataset.ids, dataset.labels)
    np.testing.assert_allclose(found, model.score(dataset.instances), atol=1e-5)
    assert model.predict(dataset.instances.pooled, k=1)["id"].tolist() == ["0", "1"]


def test_a_model_of_an_earlier_dataset_still_cuts_texts(table, tiny, caplog):
    labels = table("--segments", 1).labels
    with h5py.File("out.h5", "r+") as file:
        recipe = json.loads(file.attrs["recipe"])
        del recipe["whole_texts"]
        file.attrs["recipe"] = json.dumps(recipe)
    model = zsbench.fit("cosine", "out.h5", calibrate=False)
    cut = zsbench.text_encoder(tiny("sentences")).encode_texts([ROWS[1][2]])
    for _ in ("new", "from the cache"):
        caplog.clear()
        model.predict(ROWS[1][2], scores="scores.csv")
        found = zsbench.read_scores("scores.csv", ["text 1"], labels)
        np.testing.assert_allclose(found, model.score(zsbench.Instances(cut)), atol=1e-5)
        assert "1 of the 1 texts were cut at 16 tokens" in caplog.text


def test_several_backbones_each_average_their_own_windows(table, tiny):
    dataset = table("--backbone", f"joint={tiny('clip')}")
    expected = zsbench.text_encoder(tiny("sentences")).encode_texts(SENTENCES).mean(axis=0)
    np.testing.assert_allclose(steps_of(dataset, "long"), [expected], atol=1e-5)
    assert dataset.instances.views["joint"].steps == 1
