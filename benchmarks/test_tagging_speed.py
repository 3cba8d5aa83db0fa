"""`zsbench tag` against transformers' zero-shot pipeline, on synthetic JPEG files.

Each side is a whole program with the same model, which is already downloaded.
"""

import csv
import os
import subprocess
import sys

import numpy as np
from PIL import Image

from zsbench.encoders.cache import picture_cache
from zsbench.encoders.kinds import DEFAULT_JOINT_MODEL

PICTURES = 60
LABELS = [
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "dining table", "dog", "horse", "motorbike", "person", "potted plant", "sheep", "sofa", "train",
    "tv monitor",
]  # fmt: skip

PIPELINE = """
import sys
from pathlib import Path
from transformers import pipeline

model, folder, *labels = sys.argv[1:]
classify = pipeline("zero-shot-image-classification", model=model)
for found in classify(sorted(map(str, Path(folder).iterdir())), candidate_labels=labels):
    print(len(found))
"""


def test_a_first_and_a_second_call(tmp_path, monkeypatch, timed, figure):
    rng, folder = np.random.default_rng(0), tmp_path / "pictures"
    folder.mkdir()
    for number in range(PICTURES):
        coarse = Image.fromarray(rng.integers(0, 256, (75, 100, 3), np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")
    monkeypatch.setenv("ZSBENCH_CACHE", str(tmp_path / "warm-up"))
    assert picture_cache(DEFAULT_JOINT_MODEL).encoder  # Neither side pays for a cold disk.

    def python(*arguments):
        fresh = os.environ | {"ZSBENCH_CACHE": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, *arguments], env=fresh, text=True)

    def tag():
        options = [f"--label={name}" for name in LABELS]
        return python("-m", "zsbench", "tag", folder, *options, "--format=csv", "--scores", scores)

    scores = tmp_path / "scores.csv"
    peer, counts = timed(lambda: python("-c", PIPELINE, DEFAULT_JOINT_MODEL, folder, *LABELS))
    (first, answers), (second, again) = timed(tag), timed(tag)
    figure(
        f"the pipeline {peer:.1f} s; a first call {first:.1f} s, ratio {peer / first:.1f}; "
        f"a second {second:.1f} s, {second / first:.0%} of the first"
    )
    assert counts.split() == [str(len(LABELS))] * PICTURES
    assert np.shape(list(csv.reader(scores.read_text().splitlines()))) == (
        PICTURES + 1,
        len(LABELS) + 1,
    )
    assert again == answers
    assert peer >= 4 * first
    assert second <= first / 10
