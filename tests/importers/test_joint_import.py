"""Imports through joint models and sentence encoders, and `data embed`. The models are tiny."""

import bz2
import lzma
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import samples
import zsbench
from own_files import imported, own_cache, random_words, write, write_rows  # noqa: F401
from tiny_models import noise_picture, write_album
from zsbench.encoders.base import PICTURE_PROMPTS
from zsbench.encoders.catalogue import load_picture_encoder
from zsbench.reports.html.mistakes import worst_mistakes

STORIES = [
    ["id", "labels", "Body"],
    ["a", "cat;dog", 'a "cat",\nand a dog'],
    ["b", "cow", "cow " * 30],
    ["c", "dog", "the dog"],
    ["d", "cat", "the dog"],
]


def mean_of(model, *phrases):
    return zsbench.unit_length(zsbench.text_encoder(model).encode_texts(phrases).mean(axis=0))


def vector(dataset, label, name=None):
    return dataset.embeddings[name or dataset.default_embedding][dataset.labels.index(label)]


@pytest.fixture
def album(cli, tiny):
    write_album()
    command = ["table", "--features", "album", "--backbone", tiny("clip")]
    return lambda *more, status=0: imported(cli, *command, *more, status=status)


def test_a_joint_backbone_embeds_the_labels_and_gives_regions_in_its_space(album, tiny):
    dataset, model = album("--regions", 3), tiny("clip")
    encoder = load_picture_encoder(model)
    whole, regions = encoder.encode_pictures(
        [encoder.prepare(noise_picture(n)) for n in range(12)], 3
    )
    view = dataset.instances.views["regions"]
    np.testing.assert_allclose(dataset.instances.pooled, whole, atol=1e-5)
    np.testing.assert_allclose(next(view.batches(12))[1], regions, atol=1e-5)
    assert (view.axis, view.grid, dataset.warnings) == ("regions", (3, 3), "")
    assert view.space == dataset.instances.space == dataset.embedding_spaces["clip"] == model
    expected = mean_of(model, *(prompt.format("cow") for prompt in PICTURE_PROMPTS))
    np.testing.assert_allclose(vector(dataset, "cow"), expected, atol=1e-5)


def test_regions_are_made_for_pictures_that_were_cached_without_them(album):
    before, after = album(), album("--regions", 2)
    assert (list(before.instances.views), after.instances.regions.steps) == ([], 4)
    assert before.fingerprint() == after.fingerprint()


def test_prompts_are_averaged_and_descriptions_replace_names(album, tiny):
    write("about.csv", "label,description\nCow,one small cow\ndog,\n")
    dataset = album("--prompt", "a {}", "--prompt", "{} in it", "--label-descriptions", "about.csv")
    for label, words in [("cow", "one small cow"), ("dog", "dog")]:
        expected = mean_of(tiny("clip"), f"a {words}", f"{words} in it")
        np.testing.assert_allclose(vector(dataset, label), expected, atol=1e-5)


def test_a_second_backbone_is_a_view_with_its_own_embedding(album, tiny):
    model = tiny("siglip")
    dataset, encoder = album("--backbone", f"other={model}"), load_picture_encoder(model)
    view = dataset.instances.views["other"]
    whole, _ = encoder.encode_pictures([encoder.prepare(noise_picture(n)) for n in range(12)], 2)
    np.testing.assert_allclose(view.pooled, whole, atol=1e-5)
    assert (dataset.instances.space, view.space) == (tiny("clip"), model)
    assert dataset.embedding_spaces == {"clip": tiny("clip"), "other": model}


def test_word_vectors_are_in_no_space_and_need_no_tokenizer(cli, tiny):
    write_album()
    shutil.copytree(tiny("clip"), "bare", ignore=shutil.ignore_patterns("token*"))
    words = random_words(["cat", "dog", "cow", "bus"])
    dataset = imported(
        cli, "table", "--features", "album", "--backbone", "bare", "--embeddings", words
    )
    assert (dataset.embedding_spaces, len(dataset)) == ({}, 12)


def test_bad_choices_are_named_and_write_nothing(cli, album, tiny):
    assert "'a photo' has no {}" in album("--prompt", "a photo", status=2)
    words = random_words(["cat"])
    assert "--prompt needs an encoder" in album("--prompt", "{}", "--embeddings", words, status=2)
    write("features.csv", "id,f0\n" + "".join(f"p{n:02},{n}.5\n" for n in range(12)))
    table = ["table", "--features", "features.csv", "--backbone", tiny("clip")]
    assert "--labels" in imported(cli, *table, status=2)
    table += ["--labels", "album/labels.csv"]
    assert "sizes differ: 1 and 12" in imported(cli, *table, status=2)
    assert "regions come from pictures" in imported(cli, *table, "--regions", 2, status=2)
    assert not Path("out.h5").exists()


@pytest.mark.parametrize(
    ("ending", "pack"), [("", bytes), (".xz", lzma.compress), (".bz2", bz2.compress)]
)
def test_texts_and_labels_share_a_space_and_a_long_text_has_windows(cli, tiny, ending, pack):
    model = tiny("sentences")
    Path(f"s.csv{ending}").write_bytes(pack(write_rows("plain.csv", STORIES).read_bytes()))
    dataset = imported(
        cli, "table", "--features", f"s.csv{ending}", "--text-column", "body", "--backbone", model
    )
    expected = [mean_of(model, row[2].replace("cow " * 30, "cow " * 10)) for row in STORIES[1:]]
    np.testing.assert_allclose(dataset.instances.pooled, expected, atol=1e-5)
    np.testing.assert_allclose(vector(dataset, "cow"), mean_of(model, "cow"), atol=1e-6)
    assert dataset.instances.space == dataset.embedding_spaces["sentences"] == model
    assert dataset.targets.tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert dataset.instances.lengths.tolist() == [1, 3, 1, 1]
    assert "were cut" not in dataset.warnings


def test_text_in_no_column_names_the_columns_and_the_flag(cli, tiny):
    table = ["table", "--features", write_rows("s.csv", STORIES), "--labels", "s.csv"]
    assert "`text`: it has id, labels, Body" in imported(
        cli, *table, "--text-column", "text", status=2
    )
    assert "--text-column" in imported(cli, *table, status=2)
    write_rows("s.csv", [*STORIES, ["a", "cow", "other"]])
    assert "two different texts for id 'a'" in imported(
        cli, *table, "--text-column", "Body", status=2
    )


def test_embed_adds_vectors_and_keeps_all_that_the_file_had(cli, tiny):
    content = samples.entries(width=3, labels=["dog", "cat", "cow"])
    samples.write_plain("mine.h5", content | {"notes": [1, 2, 3]})
    before = zsbench.load_dataset("mine.h5")
    command = ["data", "embed", "mine.h5", "--embeddings", f"new={tiny('siglip')}", "-o", "mine.h5"]
    cli(*command, "--prompt", "a {}")
    after = zsbench.load_dataset("mine.h5")
    np.testing.assert_allclose(
        vector(after, "cat", "new"), mean_of(tiny("siglip"), "a cat"), atol=1e-6
    )
    assert (after.fingerprint(), after.default_embedding) == (before.fingerprint(), "words")
    assert after.embedding_spaces == {"new": tiny("siglip")}
    with h5py.File("mine.h5") as file:
        assert file["notes"][()].tolist() == [1, 2, 3]
    assert "has an embedding named 'new'" in cli(*command, status=2).stderr


def test_embed_writes_a_plugins_dataset_and_stops_at_a_label_with_no_vector(cli):
    dataset = zsbench.load_dataset(samples.SMALL)
    words = random_words(sorted({word for label in dataset.labels for word in label.split()}))
    cli("data", "embed", samples.SMALL, "--embeddings", f"mine={words}", "--default", "-o", "k.h5")
    saved = zsbench.load_dataset("k.h5")
    assert (saved.fingerprint(), saved.default_embedding) == (dataset.fingerprint(), "mine")
    command = ["data", "embed", "k.h5", "--embeddings", random_words(["zebra"], "a"), "-o", "no.h5"]
    assert "no vector for 16 of the 16 labels" in cli(*command, status=2).stderr
    assert not Path("no.h5").exists()


def local_cosines(dataset, view, embedding):
    model = zsbench.fit("local-cosine", dataset, view=view, embedding=embedding, calibrate=False)
    return model, model.score(dataset.instances)


@pytest.mark.parametrize("copied", [True, False])
def test_one_set_of_weights_under_two_names_gives_equal_scores(album, tiny, copied):
    twin = shutil.copytree(tiny("clip"), "copy") if copied else tiny("clip")
    dataset = album("--backbone", f"twin={twin}", "--regions", 2, "--prompt", "a small {}")
    _, first = local_cosines(dataset, None, "clip")
    model, second = local_cosines(dataset, "twin", "twin")
    np.testing.assert_array_equal(first, second)
    model.predict("album", scores="s.csv")
    np.testing.assert_allclose(
        zsbench.read_scores("s.csv", dataset.ids, dataset.labels), first, atol=1e-4
    )
    assert not np.allclose(local_cosines(album("--prompt", "a small {}"), None, "clip")[1], first)


def test_a_view_of_other_pictures_has_their_regions(album):
    Path("turned").mkdir()
    for number in range(12):
        noise_picture(11 - number).save(f"turned/p{number:02}.png")
    dataset = album("--features", "turned=turned", "--regions", 2)
    _, first = local_cosines(dataset, None, "clip")
    np.testing.assert_allclose(local_cosines(dataset, "turned", "clip")[1], first[::-1], atol=1e-4)


def test_backbones_that_are_compared_embed_the_labels_beside_given_vectors(album, tiny):
    words = random_words(["cat", "dog", "cow", "bus"])
    dataset = album("--backbone", tiny("siglip"), "--embeddings", f"clip={words}")
    assert dataset.default_embedding == "clip"
    assert dataset.embedding_spaces == {"clip-labels": tiny("clip"), "siglip": tiny("siglip")}


@pytest.mark.slow
def test_a_views_best_region_is_drawn_as_its_own_backbone_saw_it(album, tiny):
    """CLIP crops the middle 40 of a picture's 56 pixels, and SigLIP sees all of them."""
    album("--backbone", tiny("siglip"), "--regions", 2)
    options = {"protocol": "supervised:test=0.5,val=0", "scenario": "gzsl", "trials": 1}
    results = zsbench.run(
        dataset="out.h5", method="local-cosine", view=["features", "siglip"], **options
    )
    pictures = {path.stem: path for path in Path("album").glob("*.png")}
    (record,) = results.manifest.datasets.values()
    widths = {
        run.view: worst_mistakes(results.stored_run(run), pictures, record)[0].box.width
        for run in results.outcomes
    }
    assert widths == pytest.approx({None: 20 / 56, "siglip": 0.5}, abs=0.01)
