"""Runs the code and the commands of docs/own-data.md, in order."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
from PIL import Image

from own_files import hub_model, own_cache  # noqa: F401
from zsbench.encoders.kinds import DEFAULT_BACKBONE, DEFAULT_ENCODER

GUIDE = (Path(__file__).parents[2] / "docs" / "own-data.md").read_text(encoding="utf-8")
FROM_FEATURES, FROM_PICTURES = GUIDE.split("## From pictures or videos")


def follow(cli, text):
    """What each command printed."""
    printed = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, {})
        else:
            printed += [cli(*shlex.split(line)[1:]).stdout for line in code.splitlines()]
    return printed


def test_the_guide_leads_from_files_to_a_table_and_to_predictions(cli):
    imported, *_, compared, _, _, predicted = follow(cli, FROM_FEATURES)
    assert "400 instances, 12 labels" in imported
    theirs, ours = (
        float(re.search(rf"{name} +([\d.]+) ±", compared)[1]) for name in ("splits", "jlre")
    )
    assert ours > 2 * theirs
    best = [row["label"] for row in csv.DictReader(predicted.splitlines()) if row["rank"] == "1"]
    assert best == ["zebra", "zebra"]


def test_the_guide_leads_from_pictures_to_predictions(cli):
    hub_model(DEFAULT_BACKBONE), hub_model(DEFAULT_ENCODER)
    follow(cli, FROM_FEATURES.partition("## 2.")[0])
    Path("photos").mkdir()
    for number in range(8):
        noise = np.random.default_rng(number).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(noise).save(f"photos/clip{number:03}.jpg")
    imported, _, predicted = follow(cli, FROM_PICTURES)
    assert "8 instances, 12 labels, 2,048 features" in imported
    assert "photos/clip007.jpg" in predicted
