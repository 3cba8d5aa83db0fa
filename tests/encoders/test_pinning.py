"""Hub models are stored with their commits. The hub is a local cache of tiny models, offline."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import zsbench
from own_files import imported, own_cache  # noqa: F401
from tiny_models import write_album
from zsbench.encoders.catalogue import pinned
from zsbench.encoders.names import same_space, short_name

OLD, NEW = "a" * 40, "b" * 40
NAME = "someone/tiny"
ROOT = Path("hub/models--someone--tiny")


@pytest.fixture(autouse=True)
def hub(monkeypatch, tiny):
    """`main` and the tag `v1` are the old commit, and the new one has other weights."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").resolve()))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for commit in (OLD, NEW):
        shutil.copytree(tiny("clip"), ROOT / "snapshots" / commit)
    file = ROOT / "snapshots" / NEW / "model.safetensors"
    save_file({k: np.asarray(w + 0.01) for k, w in load_file(file).items()}, file, {"format": "pt"})
    (ROOT / "refs").mkdir()
    for ref in ("main", "v1"):
        (ROOT / "refs" / ref).write_text(OLD)
    write_album()


@pytest.fixture
def album(cli):
    return lambda *more, status=0: imported(
        cli, "table", "--features", "album", *more, status=status
    )


def move_main():
    (ROOT / "refs/main").write_text(NEW)


@pytest.mark.parametrize("spelling", [NAME, f"{NAME}@main", f"{NAME}@v1", f"{NAME}@{OLD}"])
def test_every_spelling_of_a_commit_is_one_space(album, spelling):
    dataset, space = album("--backbone", spelling, "--embeddings", NAME), f"{NAME}@{OLD}"
    assert dataset.instances.space == dataset.recipe.backbone == space
    assert dataset.embedding_spaces == dataset.recipe.embeddings == {"tiny": space}
    sides = [file.read_text() for file in Path("cache/features").glob("*/model.txt")]
    assert sides == [space + "\n"] * 2


def test_a_model_is_pinned_to_the_commit_that_its_files_come_from(monkeypatch):
    (ROOT / "refs/main").unlink()
    served = ROOT / "snapshots" / NEW / "config.json"
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: str(served))
    monkeypatch.setattr("huggingface_hub.resolve_revision", lambda *_, **__: Mock(resolved=OLD))
    assert pinned(NAME) == f"{NAME}@{NEW}"


def test_two_commits_are_two_spaces_with_their_own_vectors(album):
    dataset = album("--backbone", f"new={NAME}@{NEW}", "--backbone", f"old={NAME}")
    assert dataset.embedding_spaces == {"new": f"{NAME}@{NEW}", "old": f"{NAME}@{OLD}"}
    assert dataset.instances.views["old"].space == f"{NAME}@{OLD}"
    assert not np.allclose(dataset.instances.pooled, dataset.instances.views["old"].pooled)


def test_predict_and_embed_keep_to_the_commit_after_main_has_moved(cli, album):
    before = album("--backbone", NAME)
    cli("fit", "-d", "out.h5", "-m", "cosine", "--no-calibrate", "--out", "m.npz")
    predict = ["predict", "m.npz", "album", "--label", "scene", "--with-known"]
    expected = cli(*predict).stdout
    move_main()
    shutil.rmtree("cache")
    assert cli(*predict).stdout == expected
    assert cli(*predict, "--backbone", NAME, "--embeddings", NAME).stdout == expected
    assert "other weights" in cli(*predict, "--backbone", f"{NAME}@main", status=2).stderr

    cli("data", "embed", "out.h5", "--embeddings", f"again={NAME}", "-o", "out.h5")
    after = zsbench.load_dataset("out.h5")
    assert after.embedding_spaces["again"] == after.instances.space
    np.testing.assert_array_equal(after.embeddings["again"], before.embeddings["tiny"])


@pytest.mark.parametrize("revision", ["v2", "c" * 40, ""])
@pytest.mark.parametrize("flag", ["--backbone", "--embeddings"])
def test_a_revision_that_does_not_exist_is_named(album, flag, revision):
    other = ["--backbone", NAME] if flag == "--embeddings" else []
    message = album(*other, flag, f"{NAME}@{revision}", status=2)
    assert (f"revision {revision!r} of {NAME}" if revision else "has no revision") in message


def test_files_with_no_commit_work_beside_those_with_one(cli, album):
    album("--backbone", NAME)
    shutil.copy("out.h5", "old.h5")
    with h5py.File("old.h5", "r+") as file:
        file["features"].attrs["space"] = file["embeddings/tiny"].attrs["space"] = NAME
        file.attrs["recipe"] = file.attrs["recipe"].replace(f"@{OLD}", "")
    cli("data", "embed", "old.h5", "--embeddings", f"again={NAME}", "-o", "old.h5")
    assert zsbench.load_dataset("old.h5").embedding_spaces == {"tiny": NAME, "again": NAME}

    scores = []
    for trained in ("old.h5", "out.h5"):
        model = zsbench.fit("cosine", trained)
        for given in ("album", "old.h5", "out.h5"):
            scores.append(model.predict(given, ["cat", "scene"])["score"].to_numpy())
    np.testing.assert_allclose(scores, [scores[0]] * 6, atol=1e-5)
    move_main()
    with pytest.raises(zsbench.InputError, match="other weights"):
        zsbench.fit("cosine", "old.h5").predict("album")


def test_offline_a_sentence_encoder_has_all_of_its_settings_or_is_refused(tiny):
    folder = ROOT / "snapshots" / OLD
    shutil.rmtree(folder)
    shutil.copytree(tiny("sentences"), folder)
    modules = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    settings = {
        "modules.json": modules,
        "config_sentence_transformers.json": {"prompts": {"q": "a "}, "default_prompt_name": "q"},
        "sentence_bert_config.json": {"max_seq_length": 8, "do_lower_case": True},
        "1_Pooling/config.json": {"word_embedding_dimension": 16, "pooling_mode_cls_token": True},
    }
    for file, content in settings.items():
        with pytest.raises(zsbench.Unsupported, match=f"lacks {file} .* hf download {NAME}"):
            zsbench.text_encoder(NAME)
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(json.dumps(content))
    found, expected = (zsbench.text_encoder(n).encode_texts(["Cat"]) for n in (NAME, str(folder)))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (f"Someone/Tiny@{OLD}", f"tiny@{OLD}", True),
        (NAME, f"{NAME}@{OLD}", True),
        (f"{NAME}@{NEW}", f"{NAME}@{OLD}", False),
        (f"open_clip:{NAME}@{OLD}", f"{NAME}@{OLD}", False),
        ("someone/other", f"{NAME}@{OLD}", False),
        ("my space", "My space", False),
        (None, NAME, False),
    ],
)
def test_spaces_of_two_files(one, other, same):
    assert same_space(one, other) == same_space(other, one) == same


def test_names_of_views_have_no_revision_or_library():
    names = {
        f"{NAME}@refs/pr/1": "tiny",
        "timm:resnet18.a1_in1k": "resnet18",
        "open_clip:ViT-B-32:openai": "vit-b-32",
        "open_clip:hf-hub:timm/ViT-B-16-SigLIP": "vit-b-16-siglip",
        "mine.py:Colours": "colours",
        "vectors/glove.6B.txt": "glove",
    }
    assert {source: short_name(source) for source in names} == names
