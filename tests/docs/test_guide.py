"""Runs the code and the commands of the guides in docs/, in order."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

from own_files import hub_model, own_cache  # noqa: F401
from tiny_models import save_joint, write_album
from zsbench.encoders import pictures as backbone
from zsbench.encoders.base import PICTURE_PROMPTS
from zsbench.encoders.kinds import DEFAULT_BACKBONE, DEFAULT_ENCODER, DEFAULT_JOINT_MODEL

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "own-data.md").read_text(encoding="utf-8")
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


@pytest.mark.slow
def test_the_guide_leads_from_files_to_a_table_and_to_predictions(cli):
    imported, *_, compared, _, _, predicted = follow(cli, FROM_FEATURES)
    assert "400 instances, 12 labels" in imported
    theirs, ours = (
        float(re.search(rf"{name} +([\d.]+) ±", compared)[1]) for name in ("splits §", "jlre")
    )
    assert ours > 2 * theirs
    best = [row["label"] for row in csv.DictReader(predicted.splitlines()) if row["rank"] == "1"]
    assert best == ["zebra", "zebra"]


def draw_shapes(folder, count):
    """A coloured shape on each picture, and each picture's tags by its file's name."""
    Path(folder).mkdir()
    rng, tags = np.random.default_rng(count), {}
    for number in range(count):
        colour, shape = ["red", "blue"][number % 2], ["square", "disc"][number // 2 % 2]
        picture, (left, top) = Image.new("RGB", (64, 64), "white"), rng.choice([8, 16], 2)
        pen = ImageDraw.Draw(picture)
        (pen.ellipse if shape == "disc" else pen.rectangle)(
            [left, top, left + 40, top + 40], colour
        )
        picture.save(f"{folder}/IMG_{number:04}.jpg")
        tags[f"IMG_{number:04}.jpg"] = f"{colour}, {shape}"
    return tags


@pytest.mark.slow
def test_the_guide_leads_from_a_spreadsheet_and_a_folder_to_yes_or_no(cli):
    hub_model(DEFAULT_BACKBONE), hub_model(DEFAULT_ENCODER)
    tags, new = draw_shapes("photos", 40), draw_shapes("new", 4)
    sheet = pd.DataFrame({"Photo": list(tags), "Tags": list(tags.values()), "Notes": "blurred"})
    sheet.to_excel("tags.xlsx", index=False)
    account, imported, _, predicted = follow(cli, FROM_PICTURES)
    assert "id: Photo; labels: Tags; not used: Notes" in account
    assert "40 instances, 4 labels, 2,048 features" in imported
    rows = csv.DictReader(predicted.splitlines())
    found = {(f"{row['id']}.jpg", row["label"]) for row in rows if row["seen"] == "true"}
    assert found == {(name, tag) for name, own in new.items() for tag in own.split(", ")}


def test_the_page_on_joint_spaces_and_the_readme_lead_from_pictures_to_tables(cli, tiny):
    """With tiny models in place of the real ones, under their names."""
    write_album("photos", 40)
    for name, kind in [(DEFAULT_JOINT_MODEL, "siglip"), (DEFAULT_ENCODER, "sentences")]:
        shutil.copytree(tiny(kind), name)
    page = (ROOT / "docs/joint-spaces.md").read_text(encoding="utf-8")
    imported, table, per_label, _, views, _, prompts, _ = follow(cli, page)
    assert "40 instances, 4 labels, 16 features, views: regions" in imported
    assert re.search(r"local-cosine § +[\d.]+ ±", table)
    assert re.search("L-MAP features +L-MAP regions", views)
    assert "L-MAP plain" in prompts
    assert re.search(r"^unseen +\w+ +\d", per_label, re.MULTILINE)
    assert "data:image/jpeg" in Path("report.html").read_text("utf-8")
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    commands = re.findall(r"^zsbench .*photos\.h5.*", readme, re.MULTILINE)
    assert len(commands) == 2
    assert all(command in page for command in commands)


def test_the_manual_lists_the_backbones_and_prompts_that_the_code_has():
    page = (ROOT / "docs/encoders.md").read_text(encoding="utf-8")
    listed = set(
        re.findall(r"`([\w-]+)`", "".join(re.findall(r"^\| plain.*`.*", page, re.MULTILINE)))
    )
    with_regions = backbone.CONVOLUTIONAL + backbone.WITH_CLASS_TOKEN + backbone.WITH_POOLED_TOKENS
    assert listed == {*with_regions, *backbone.WITHOUT_REGIONS, *backbone.TWO_SIDED}
    assert "\n    ".join(PICTURE_PROMPTS) in page


@pytest.mark.slow
def test_the_page_on_functions_puts_a_pipeline_beside_cosine(cli, monkeypatch):
    """With a tiny model in place of the real one, under its name."""
    write_album("photos", 40)
    monkeypatch.setattr("tiny_models.MOST_TOKENS", 64)  # The pipeline pads to as many.
    save_joint(DEFAULT_JOINT_MODEL, "siglip")
    page = (ROOT / "docs/functions.md").read_text(encoding="utf-8")
    function = re.search(r"```python\n(.*?)```", page, re.DOTALL)
    Path("pipe.py").write_text(function[1])
    _, table, compared = follow(cli, page[function.end() :])
    assert re.search(r"pipe.py:score § +[\d.]+ ±", table)
    assert re.search(r"(cosine . - pipe.py:score|pipe.py:score . - cosine)", compared)


def test_the_manuals_own_encoder_conforms_and_tags(cli):
    page = (ROOT / "docs/encoders.md").read_text(encoding="utf-8")
    source, commands = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    Path("mine.py").write_text(source)
    Path("photos").mkdir()
    for colour in ("red", "blue"):
        Image.new("RGB", (8, 8), colour).save(f"photos/{colour}.png")
    checked, tagged = follow(cli, f"```sh\n{commands}```")
    assert checked.count("passed") == 6
    assert re.findall(r"^(red|blue) +\1 ", tagged, re.MULTILINE) == ["blue", "red"]
