"""Encoders of a user's own: in a file or installed, with their cache, checks and scaffold."""

import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zsbench
from own_files import imported, own_cache, random_words, write  # noqa: F401
from zsbench.testing import check_encoder, examine_encoder

COLOURS = ["red", "blue", "lime", "yellow"]
SPEC = "mine.py:Mine"


@pytest.fixture(autouse=True)
def scaffolded():
    """The scaffold's encoder as mine.py, which tells when it is run, and pictures of one colour."""
    zsbench.new_plugin("mine", out="package", encoder=True)
    source = Path("package/src/zsbench_mine/__init__.py").read_text()
    write("mine.py", f"{source}\n\nopen('ran', 'w').close()\n")
    rows = ["id,labels"]
    Path("album").mkdir()
    for number, colour in enumerate(COLOURS * 2):
        Image.new("RGB", (30 + number, 20), colour).save(f"album/p{number}.png")
        rows.append(f"p{number},{colour.replace('lime', 'green')}")
    write("album/labels.csv", "\n".join(rows))


@pytest.fixture
def album(cli):
    command = ["table", "--features", "album", "--backbone"]
    return lambda spec=SPEC, *more, status=0: imported(cli, *command, spec, *more, status=status)


def edit(old, new):
    source = Path("mine.py").read_text()
    assert old in source
    write("mine.py", source.replace(old, new))


def test_a_class_in_a_file_gives_features_regions_label_vectors_and_tags(album):
    dataset = album(SPEC, "--regions", 2)
    np.testing.assert_allclose(dataset.instances.pooled[0], [0.5, -0.5, -0.5])
    assert dataset.instances.regions.steps == 4
    space = f"{Path('mine.py').resolve()}:Mine"
    assert (dataset.instances.space, dataset.embedding_spaces) == (space, {"mine": space})
    tagged = zsbench.tag("album", ["red", "blue", "green", "yellow"], backbone=SPEC, k=1)
    assert tagged["label"].tolist() == ["red", "blue", "green", "yellow"] * 2


def test_tag_decides_through_a_class_in_a_file_that_it_is_given(album):
    with pytest.raises(zsbench.InputError, match=r"cannot tell apart\. Give -k"):
        zsbench.tag("album", ["blue"], backbone=SPEC)
    edit("np.zeros((len(texts), 3))", "np.sin([[len(text), 1, 2] for text in texts]) / 100")
    assert len(zsbench.tag("album", ["blue"], backbone=SPEC, threshold=0)) == 8
    with pytest.raises(zsbench.Unsupported, match="class in a file"):
        zsbench.background_words(SPEC)


def test_tag_does_without_regions_if_the_encoder_has_none(album):
    edit("def encode_regions", "def unused")
    assert zsbench.tag("album", ["blue", "red"], backbone=SPEC, k=1)["label"][0] == "red"
    assert "has no encode_regions()" in album(SPEC, "--regions", 2, status=2)


def test_the_scaffold_installs_is_listed_and_gives_methods_its_text_side(cli, album, install):
    project = tomllib.loads(Path("package/pyproject.toml").read_text())["project"]
    lines = [f"{k} = {v}" for k, v in project["entry-points"]["zsbench.encoders"].items()]
    install({"zsbench_mine/__init__.py": Path("mine.py").read_text()}, encoders=lines)
    assert "failed" not in cli("plugin", "test", "mine").stdout
    assert "mean colour" in cli("list", "encoders").stdout
    assert album("mine").instances.space == "mine"
    assert album("mine:large").instances.space == "mine:large"
    assert zsbench.text_encoder("mine").encode_texts(["red"])[0].argmax() == 0


def test_the_cache_is_reused_until_the_code_or_what_it_reads_changes(album):
    """Only pictures that are all red change, which no fixed input would show."""
    edit(
        "        return np.mean(pictures, axis=(1, 2))",
        "        means = np.mean(pictures, axis=(1, 2))\n"
        "        return means * np.where(means[:, :1] == 0.5, 1 * helper.GAIN * GAIN, 1)",
    )
    edit("SIDE = 48", "import helper\nSIDE = 48\nGAIN = float(open('gain.txt').read())")

    def redness(**files):
        for name, text in files.items():
            write(name.replace("_", "."), text)
        for name in [name for name in sys.modules if name.startswith(("helper", "_zsbench_file"))]:
            del sys.modules[name]
        shutil.rmtree("__pycache__", ignore_errors=True)
        return album().instances.pooled[0, 0]

    assert redness(helper_py="GAIN = 1", gain_txt="1") == 0.5
    written = {file: file.stat().st_mtime_ns for file in Path("cache").rglob("*.npy")}
    assert redness() == 0.5
    assert {file: file.stat().st_mtime_ns for file in Path("cache").rglob("*.npy")} == written
    assert redness(helper_py="GAIN = 2") == 1
    assert redness(gain_txt="2") == 2
    edit("1 * helper", "2 * helper")
    assert redness() == 4


def test_weights_that_were_read_unseen_renew_the_cache_and_stop_a_saved_model(cli, album):
    from safetensors.numpy import save_file

    edit("import zsbench\n", "import zsbench\nfrom safetensors.numpy import load_file\n")
    edit(
        "        self.colours =", "        self.w = load_file('w.bin')['w']\n        self.colours ="
    )
    edit("axis=(1, 2))\n\n", "axis=(1, 2)) * self.w\n\n")
    save_file({"w": np.ones(3)}, "w.bin")
    album()
    cli("fit", "-d", "out.h5", "-m", "cosine", "--no-calibrate", "--out", "m.npz")
    predict = ["predict", "m.npz", "album", "--backbone", SPEC]
    edit("SIDE = 48", "SIDE = 48  # A comment.")
    cli(*predict)
    save_file({"w": np.array([2.0, 1, 1])}, "w.bin")
    assert "has other weights" in cli(*predict, status=2).stderr
    assert album().instances.pooled[0, 0] == 1
    assert "had other weights" in cli("predict", "m.npz", "out.h5", status=2).stderr


def test_a_dataset_or_a_model_never_makes_the_file_run(cli, album):
    album(SPEC, "--regions", 2)
    Path("ran").unlink()
    edit("SIDE = 48", "SIDE = 48  # So that it would be imported again.")
    cli("fit", "-d", "out.h5", "-m", "cosine", "--no-calibrate", "--out", "m.npz")
    cli("predict", "m.npz", "out.h5")
    assert "with --backbone" in cli("predict", "m.npz", "album", status=2).stderr
    new = ["--label", "red blue"]
    assert "with --embeddings" in cli("predict", "m.npz", "out.h5", *new, status=2).stderr
    assert (
        "with --embeddings"
        in cli("fit", "-d", "out.h5", "-m", "cosine", *new, "--out", "n.npz", status=2).stderr
    )
    with pytest.raises(zsbench.Unsupported, match="class in a file"):
        zsbench.text_encoder(zsbench.load_dataset("out.h5").instances.space)
    assert not Path("ran").exists()
    assert "red blue" in cli("predict", "m.npz", "album", *new, "--backbone", SPEC).stdout


MEANS = "return np.mean(pictures, axis=(1, 2))"


@pytest.mark.parametrize(
    ("old", "new", "check", "words"),
    [
        (MEANS, f"{MEANS}[:1]", "loads", "the shape (1, 3), and not (3, 3)"),
        (MEANS, f"{MEANS} * np.nan", "loads", "NaN"),
        (MEANS, "return None", "loads", "NoneType"),
        (MEANS, "return 1 / 0", "loads", "ZeroDivisionError"),
        (MEANS, "return np.ones((len(pictures), 3))", "loads", "same vector"),
        (MEANS, f"{MEANS} * len(pictures)", "batch", "alone than in a batch"),
        ("- 0.5 for", "- np.random.default_rng().random() for", "loading again", "left random"),
        (
            "picture.resize((SIDE, SIDE))",
            "picture.resize((SIDE, SIDE), box=(0, 0, 9, 9))",
            "unusual",
            "prepare()",
        ),
        ("return vectors", "return vectors[:, :2]", "one space", "3 values and texts 2"),
        (
            "return self.encode_pictures(pictures),",
            "return -self.encode_pictures(pictures),",
            "regions",
            "other vectors",
        ),
    ],
)
def test_each_fault_fails_its_check(old, new, check, words):
    edit(old, new)
    failed = [f for f in examine_encoder(SPEC) if f.status == "failed"]
    assert any(check in f.check and words in f.message for f in failed), failed
    with pytest.raises(AssertionError):
        check_encoder(SPEC)


def test_regions_in_column_order_are_warned_of(cli):
    assert {finding.status for finding in examine_encoder(SPEC)} == {"passed"}
    edit("(pictures), regions", "(pictures), regions[:, [0, 2, 1, 3]]")
    assert "row order" in cli("plugin", "test", SPEC).stdout


def test_bad_names_and_missing_extras_say_what_to_do(album, monkeypatch):
    assert "mine.py:MyEncoder" in album("mine.py", status=2)
    assert "Did you mean 'Mine'" in album("mine.py:Min", status=2)
    assert "there is no file" in album("gone.py:Mine", status=2)
    assert "Did you mean 'open_clip'" in album("openclip:ViT-B-32", status=2)
    for module, extra in [("timm", "timm"), ("open_clip", "open-clip")]:
        monkeypatch.setitem(sys.modules, module, None)
        assert f'pip install ".[{extra}]"' in album(f"{module}:some/model", status=2)
    words = random_words(["red", "blue", "green", "yellow"])
    write("net/config.json", '{"architecture": "resnet18", "pretrained_cfg": {}}')
    assert 'pip install ".[timm]"' in album("net", "--embeddings", words, status=2)
