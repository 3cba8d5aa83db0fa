"""`predict` and `tag` on pictures and texts, through tiny models, give the scores of a dataset."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import samples
import zsbench
from own_files import imported, own_cache, write, write_rows  # noqa: F401
from tiny_models import noise_picture, write_album
from zsbench.encoders.catalogue import load_picture_encoder

IDS = [f"p{number:02}" for number in range(12)]


@pytest.fixture
def album(cli, tiny):
    write_album()
    options = ["--backbone", tiny("clip"), "--regions", 2, "--prompt", "a small {}"]
    return imported(cli, "table", "--features", "album", *options)


@pytest.mark.parametrize(
    "choices",
    [
        ["-m", "local-cosine"],
        ["-m", "dualcoop:iterations=2"],
        ["-m", "biam:epochs=1"],
        ["-m", "lesa:epochs=1", "--view", "regions"],
    ],
    ids=lambda choices: choices[1],
)
def test_pictures_get_their_regions_as_in_the_dataset(cli, album, choices):
    cli("fit", "-d", "out.h5", *choices, "--out", "m.npz")
    model = zsbench.load_model("m.npz")
    expected = model.score(album.instances)
    for source in ("album", "out.h5"):
        cli("predict", "m.npz", source, "--scores", "s.csv")
        np.testing.assert_allclose(
            zsbench.read_scores("s.csv", IDS, album.labels), expected, atol=1e-4
        )
    with pytest.raises(zsbench.InputError, match="regions"):
        model.score(zsbench.Instances(album.instances.pooled))


@pytest.mark.parametrize("embedding", ["clip", "clip:centre=true"])
def test_a_new_name_gets_the_prompts_and_the_centring_of_training(cli, album, embedding):
    cli("fit", "-d", "out.h5", "-m", "eszsl", "--embedding", embedding, "--out", "m.npz")
    cli(
        "predict",
        "m.npz",
        "album",
        "--label",
        "bull",
        "--alias",
        "bull=cow",
        "--with-known",
        "--scores",
        "s.csv",
    )
    new, known = zsbench.read_scores("s.csv", IDS, ["bull", "cow"]).T
    np.testing.assert_allclose(new, known, atol=1e-5)


def test_a_dataset_with_no_recipe_finds_its_encoders_by_its_spaces(cli, tiny):
    write_album()
    dataset = imported(
        cli, "table", "--features", "album", "--backbone", tiny("clip"), "--regions", 2
    )
    with h5py.File("out.h5", "r+") as file:
        del file.attrs["recipe"]
    cli("fit", "-d", "out.h5", "-m", "cosine", "--out", "m.npz")
    cli("predict", "m.npz", "album", "--label", "bull", "--alias", "bull=cow", "--scores", "s.csv")
    expected = zsbench.load_model("m.npz").score(dataset.instances)[:, dataset.labels.index("cow")]
    np.testing.assert_allclose(
        zsbench.read_scores("s.csv", IDS, ["bull"])[:, 0], expected, atol=1e-5
    )


def test_a_first_release_model_on_clip_still_sees_pictures_whole(cli, tiny):
    """Its recipe has a backbone and nothing more, and its features came from uncropped pictures."""
    words = {"words": np.eye(12)}
    zsbench.save_dataset(
        samples.dataset(features=np.random.default_rng(0).random((120, 12)), embeddings=words),
        "old.h5",
    )
    with h5py.File("old.h5", "r+") as file:
        file.attrs["recipe"] = json.dumps({"backbone": tiny("clip")})
    cli("fit", "-d", "old.h5", "-m", "eszsl", "--out", "m.npz")
    noise_picture(0).save("wide.png")
    model, encoder = zsbench.load_model("m.npz"), load_picture_encoder(tiny("clip"))
    square = encoder.prepare(noise_picture(0).resize((32, 32), Image.Resampling.BICUBIC))
    expected = model.score(zsbench.Instances(encoder.encode_pictures([square]).whole))
    cli("predict", "m.npz", "wide.png", "--scores", "s.csv")
    np.testing.assert_allclose(
        zsbench.read_scores("s.csv", ["wide"], model.labels.names), expected, atol=1e-5
    )


def test_features_of_another_space_are_refused():
    model = zsbench.fit("cosine", samples.joint_dataset())
    with pytest.raises(zsbench.InputError, match="from another"):
        model.score(zsbench.Instances(np.ones((2, 16)), space="another"))


def test_tag_gives_the_scores_of_an_imported_dataset(cli, album, tiny):
    write("names.txt", "\n".join(album.labels))
    options = ["--backbone", tiny("clip"), "--regions", 2, "--prompt", "a small {}"]
    printed = cli(
        "tag", "album", "--labels", "names.txt", *options, "--scores", "s.csv", "-k", 1
    ).stdout
    expected = zsbench.fit("local-cosine", "out.h5").score(album.instances)
    np.testing.assert_allclose(zsbench.read_scores("s.csv", IDS, album.labels), expected, atol=1e-4)
    assert printed.splitlines()[3].split()[:2] == ["p00", album.labels[expected[0].argmax()]]


def test_tag_says_what_it_lacks(cli, tiny):
    write_album()
    tag = ["tag", "album", "--backbone", tiny("clip")]
    assert "needs annotations" in cli(*tag, "--label", "cat", "-m", "adapter", status=2).stderr
    assert "use cosine" in cli(*tag, "--label", "cat", "-m", "local-cosine", status=2).stderr
    assert "does not read words" in cli(*tag[:3], tiny("sentences"), "--label=cat", status=2).stderr
    assert "--text-column" in cli("tag", "album/labels.csv", "--label", "cat", status=2).stderr


def test_a_text_scores_the_same_from_a_table_a_file_and_the_command_line(cli, tiny):
    rows = [
        ["id", "labels", "body"],
        *([n, "cat" if n % 2 else "dog", "one cat " * n] for n in range(1, 7)),
    ]
    backbone = ["--backbone", tiny("sentences")]
    dataset = imported(
        cli, "table", "--features", write_rows("s.csv", rows), "--text-column", "body", *backbone
    )
    cli("fit", "-d", "out.h5", "-m", "cosine", "--out", "m.npz")
    expected = zsbench.load_model("m.npz").score(dataset.instances)[0]
    write("notes/first.txt", "\ufeffone cat\r\n")
    labels = ["--label", "cat", "--label", "dog"]
    for command in (["predict", "m.npz"], ["tag", *labels, *backbone, "-k", 2]):
        for source in (["s.csv", "--text-column", "body"], ["notes"], ["--text", "one cat"]):
            cli(*command, *source, "--scores", "scores.csv")
            first = Path("scores.csv").read_text().splitlines()[1].split(",")[1:]
            np.testing.assert_allclose(np.array(first, float), expected, atol=1e-5)
