"""Pictures and videos are what a viewer shows. These tests need only Pillow and PyAV."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from zsbench.encoders.kinds import BrokenFile
from zsbench.encoders.media import frames


def first_pixel(picture, name, **options):
    picture.save(name, **options)
    return next(frames(Path(name), 1)).getpixel((0, 0))


@pytest.mark.parametrize(
    ("picture", "name", "options", "expected"),
    [
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), "a.png", {}, 255),
        (Image.new("LA", (2, 2), (0, 128)), "a.png", {}, 127),
        (Image.new("P", (2, 2), 0), "a.gif", {"transparency": 0}, 255),
        (Image.new("RGB", (2, 2), (9, 9, 9)), "a.png", {"transparency": (9, 9, 9)}, 255),
        (Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)), "a.png", {}, 100),
        (Image.fromarray(np.full((2, 2), 100 * 257, ">u2")), "a.tif", {}, 100),
        (Image.fromarray(np.full((2, 2), 100 * 257, np.int32)), "a.tif", {}, 100),
        (Image.fromarray(np.full((2, 2), 100 / 255, np.float32)), "a.tif", {}, 100),
    ],
)
def test_transparency_is_white_and_deep_greys_are_scaled(picture, name, options, expected):
    assert first_pixel(picture, name, **options) == (expected,) * 3


def write_video(name, seconds, last=0.2, noise=0, title="pets"):
    """A frame at each of some times, whose grey is 20 times its number. Its rows need padding."""
    rng = np.random.default_rng(0)
    with av.open(name, "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream("mpeg4", rate=5)
        stream.width, stream.height, packets = 50, 34, []
        for number, second in enumerate(seconds):
            pixels = (20 * number + rng.integers(0, 1 + noise, (34, 50, 3))).astype(np.uint8)
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = round(5 * second), Fraction(1, 5)
            packets += stream.encode(frame)
        packets += stream.encode()
        packets[-1].duration = round(5 * last)
        container.mux(packets)
    return Path(name)


def shown(path, fps=1):
    pictures = [np.asarray(picture) for picture in frames(path, fps)]
    assert all(np.ptp(picture) < 8 for picture in pictures)
    return [round(picture.mean() / 20) for picture in pictures]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_frame_stays_until_the_next_and_the_last_until_the_end(name):
    assert shown(write_video(name, [0, 0.2, 3, 3.4], last=2.6)) == [0, 1, 1, 2, 3, 3]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.mov"])
def test_a_steady_video_has_a_step_for_each_second_that_it_starts(name):
    assert shown(write_video(name, np.arange(11) / 5)) == [0, 5, 10]


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4"])
def test_a_video_that_was_cut_off_is_named(name):
    path = write_video(name, np.arange(50) / 5, noise=250)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(BrokenFile, match=name):
        list(frames(path, 1))


def test_a_picture_that_was_cut_off_is_named():
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    for path in map(Path, ["a.jpg", "a.png"]):
        Image.fromarray(noise).save(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(BrokenFile, match=path.name):
            list(frames(path, 1))


def test_a_title_in_another_encoding_changes_nothing():
    path = write_video("a.avi", [0, 1], title="cafe?")
    path.write_bytes(path.read_bytes().replace(b"cafe?", "café?".encode("latin-1")))
    assert shown(path) == [0, 1]
