"""Pictures and videos, with a tiny untrained backbone, and `data get` from a loopback server."""

import ast
import hashlib
import shutil
import sys
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import av
import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import zsbench
from own_files import (
    hub_model,
    import_table,
    own_cache,  # noqa: F401
    random_words,
    steps_of,
    wordnet,  # noqa: F401
    write,
    write_devkit,
)
from tiny_models import save_backbone
from zsbench.encoders import extract, kinds
from zsbench.encoders.base import BrokenFile
from zsbench.importers import download
from zsbench.importers.vectors import Aliases, embed_labels

COLOURS = [(250, 10, 10), (10, 250, 10), (10, 10, 250), (200, 200, 10)]


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    return save_backbone(tmp_path_factory.mktemp("backbone"), transformers.ResNetModel(config))


def write_video(path, colours, rate=5):
    """A second of each colour."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=rate, width=64, height=48)
        for colour in np.repeat(colours, rate, axis=0):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), colour, np.uint8), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.fixture
def album(cli, backbone):
    Path("album").mkdir()
    for number, colour in enumerate(COLOURS):
        Image.new("RGB", (40, 30), colour).save(f"album/p{number}.PNG")
    write("labels.csv", "id,label\np0,cat\np1,dog\np2,cat\np3,dog\nclip,cat\n")
    random_words(["cat", "dog", "cow"])
    return partial(import_table, cli, "--backbone", backbone, features="album")


def test_a_video_gives_the_features_of_its_frames(album):
    write_video("album/clip.mp4", COLOURS[::-1])
    dataset = album()
    pictures = dataset.instances.pooled[1:]
    nearest = [
        np.argmin(np.linalg.norm(pictures - step, axis=1)) for step in steps_of(dataset, "clip")
    ]
    assert nearest == [3, 2, 1, 0]
    assert len(steps_of(album("--fps", 2), "clip")) == 8


def test_a_videos_regions_are_the_means_of_its_frames(album):
    write_video("album/clip.mp4", COLOURS * 3)  # More frames than a batch holds.
    _, (video, *pictures), _ = next(album("--regions", 2).instances.regions.batches(5))
    error = np.abs(video - np.mean(pictures, axis=0)).max()
    assert error < 0.1 * np.abs(video - pictures[0]).max()


def test_one_thread_alone_parses_the_caches_headers(album, monkeypatch):
    """Two threads in `ast.parse` can end in a SystemError under Python 3.11."""
    write_video("album/clip.mp4", COLOURS)
    album("--regions", 2)
    parsers, parse = set(), ast.parse
    monkeypatch.setattr(
        ast, "parse", lambda *a, **k: parsers.add(threading.current_thread()) or parse(*a, **k)
    )
    album("--regions", 2)
    assert parsers == {threading.current_thread()}


def test_broken_files_are_named_and_finished_work_is_kept(album, monkeypatch):
    write("album/clip.mp4", "not a video")
    whole = Path("album/p1.PNG").read_bytes()
    Path("album/p1.PNG").write_bytes(whole[:60])
    message = album(status=2)
    assert "clip.mp4" in message
    assert "p1.PNG" in message
    assert not Path("out.h5").exists()

    decoded, frames = [], kinds.frames
    monkeypatch.setattr(extract, "frames", lambda p, fps: decoded.append(p.name) or frames(p, fps))
    Path("album/p1.PNG").write_bytes(whole)
    assert album("--skip-broken").ids.tolist() == ["p0", "p1", "p2", "p3"]
    assert set(decoded) == {"clip.mp4", "p1.PNG"}


def test_a_video_that_is_cut_short_is_broken():
    write_video("a.avi", COLOURS * 10)
    content = Path("a.avi").read_bytes()
    Path("a.avi").write_bytes(content[: len(content) // 2])
    with pytest.raises(BrokenFile, match=r"a\.avi"):
        list(kinds.frames(Path("a.avi"), 1))


def test_a_phones_video_is_turned_upright():
    red_on_the_left = np.zeros((48, 64, 3), np.uint8)
    red_on_the_left[:, :32, 0] = 255
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=64, height=48)
        stream.set_display_rotation(90)  # Anticlockwise.
        container.mux(stream.encode(av.VideoFrame.from_ndarray(red_on_the_left, "rgb24")))
        container.mux(stream.encode())
    (frame,) = kinds.frames(Path("a.mp4"), 1)
    assert frame.size == (48, 64)
    assert frame.getpixel((24, 56))[0] > 200 > 50 > frame.getpixel((24, 8))[0]


def test_pictures_are_upright_and_in_8_bit_rgb():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (40, 30)).save("turned.jpg", exif=exif)
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save("deep.png")
    (turned,), (deep,) = (kinds.frames(Path(name), 1) for name in ("turned.jpg", "deep.png"))
    assert (turned.size, turned.mode) == ((30, 40), "RGB")
    assert deep.getpixel((0, 0)) == (128, 128, 128)


def test_predictions_for_pictures_and_videos_use_the_backbone_of_training(cli, album):
    write_video("album/clip.mp4", COLOURS[:1] * 2)
    dataset = album()
    cli("fit", "-d", "out.h5", "-m", "jlre:hidden=4,dense=4,epochs=1", "--out", "m.npz")
    cli("predict", "m.npz", "album/clip.mp4", "album/p0.PNG", "--scores", "s.csv")
    found = zsbench.read_scores("s.csv", ["clip", "p0"], dataset.labels)
    expected = zsbench.load_model("m.npz").score(dataset.instances.take([0, 1]))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_missing_extra_or_backbone_says_what_to_do(album, monkeypatch):
    Path("empty").mkdir()
    assert "as a backbone" in album("--backbone", "empty", status=2)
    monkeypatch.setitem(sys.modules, "transformers", None)  # As if it were not installed.
    assert 'pip install ".[extract]"' in album(status=2)


@pytest.mark.slow
def test_the_sentence_encoder_reads_names_as_words():
    labels = ["put_egg2plate", "put egg to plate", "dog", "puppy", "\N{SNOWMAN}\N{COMET}"]
    found = embed_labels(hub_model(kinds.DEFAULT_ENCODER), labels, Aliases()).vectors
    assert list(found) == labels[:4]
    assert np.array_equal(found["put_egg2plate"], found["put egg to plate"])
    assert found["dog"] @ found["puppy"] > 0.7 > 0.4 > found["dog"] @ found["put_egg2plate"]


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """Serves files under the names of VOC's archives, with their checksums in place of the real."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(download, "ADDRESS", f"{address}/not-the-mirror")

    def serve(dataset, archive):
        for name in download.ARCHIVES[dataset]:
            Path("served", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(archive, Path("served", name))
            checksum = hashlib.md5(Path(archive).read_bytes()).hexdigest()
            monkeypatch.setitem(download.ARCHIVES[dataset], name, f"md5:{checksum}")

    serve.address, serve.requests = address, requests
    yield serve
    server.shutdown()
    server.server_close()


@pytest.fixture
def get(cli, mirror, backbone):
    for year in ("2007", "2012"):
        ids = write_devkit("VOCdevkit", year)
        Path(f"VOCdevkit/VOC{year}/JPEGImages").mkdir()
        for name, colour in zip([*ids, "unlisted"], [*COLOURS, "white"], strict=True):
            Image.new("RGB", (40, 30), colour).save(f"VOCdevkit/VOC{year}/JPEGImages/{name}.jpg")
        with tarfile.open("kit.tar", "w") as tar:
            tar.add(f"VOCdevkit/VOC{year}")
        mirror(f"voc{year}", "kit.tar")
    options = ["--backbone", backbone, "--embeddings", random_words(["cat", "dog"])]
    return partial(cli, "data", "get", "--mirror", mirror.address, *options)


@pytest.mark.usefixtures("wordnet")
def test_get_counts_on_the_other_year_and_downloads_once(get, mirror):
    get("voc2007")
    get("voc2012")
    old, new = zsbench.load_dataset("voc2007"), zsbench.load_dataset("voc2012")
    assert (len(old), len(new), len(mirror.requests)) == (4, 4, 3)
    assert old.similarities["cooccurrence"][0, 1] == pytest.approx(1 / 4)
    assert new.similarities["cooccurrence"][0, 1] == pytest.approx(1 / 3)
    assert old.similarities["hierarchy"][0, 1] == 1 / 4
    assert "--force" in get("voc2007", status=2).stderr


def test_get_refuses_a_wrong_checksum_and_does_without_what_is_optional(get, monkeypatch):
    write("served/" + next(iter(download.ARCHIVES["voc2012"])), "something else")
    assert "does not match" in get("voc2012", status=2).stderr
    assert not list(Path().rglob("*.h5"))
    monkeypatch.setenv("WNSEARCHDIR", "nowhere")
    warnings = get("voc2007").stderr
    assert "no `hierarchy`" in warnings
    assert "no `cooccurrence`" in warnings
    assert zsbench.load_dataset("voc2007").similarities == {}


@pytest.mark.slow
def test_get_on_the_real_sample_makes_the_name_work(cli, mirror, backbone, real_data):
    mirror("voc2007", real_data("raw/voc2007-first60.tar.gz"))
    mirror("voc2012", real_data("raw/voc-label-lists.tar.gz"))
    reference = zsbench.load_dataset(real_data("voc2007.h5"))
    options = ["--backbone", backbone, "--embeddings", random_words(reference.labels)]
    cli("data", "get", "voc2007", "--mirror", mirror.address, *options)
    dataset = zsbench.load_dataset("voc2007")
    assert np.array_equal(dataset.targets, reference.targets[:60])
    np.testing.assert_allclose(
        *(d.similarities["cooccurrence"] for d in (dataset, reference)), atol=1e-7
    )
    assert "voc2007" in cli("run", "-d", "voc2007", "-m", "prior", "--trials", 1).stdout


def test_optical_flow_is_not_taken_for_frames(album):
    Path("album/clip").mkdir()
    for number in (1, 2):
        shutil.copy(f"album/p{number}.PNG", f"album/clip/img_{number:05}.png")
        shutil.copy("album/p0.PNG", f"album/clip/flow_x_{number:05}.png")
    dataset = album()
    np.testing.assert_allclose(steps_of(dataset, "clip"), dataset.instances.pooled[2:4], atol=1e-5)
    assert "clip/flow_x_00001.png, clip/flow_x_00002.png" in dataset.warnings
    shutil.copy("album/p0.PNG", "album/clip/depth_00001.png")
    assert "depth_00001.png and img_00001.png" in album(status=2)
