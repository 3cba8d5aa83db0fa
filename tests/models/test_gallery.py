"""The gallery of `tag`, and the way from its corrections back to `predict`."""

import json
import re
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zsbench
from own_files import hub_model, own_cache, write  # noqa: F401
from tiny_models import noise_picture, write_album
from zsbench.encoders.kinds import DEFAULT_JOINT_MODEL
from zsbench.reports.html import gallery

METHOD = """
from dataclasses import dataclass
import zsbench

@dataclass
class Last(zsbench.Method):
    needs_training = False

    def fit(self, task):
        pass

    def score(self, instances, labels):
        return instances.pooled @ labels.embeddings.T

    def score_steps(self, instances, labels):
        return [[[step] * len(labels) for step in range(instances.steps)]] * len(instances)

    def score_regions(self, instances, labels):
        return [[[own == 1] * len(labels) for own in range(4)]] * len(instances)
"""


def page_of(inputs, labels, backbone, **keywords):
    frame = zsbench.tag(inputs, labels, backbone=backbone, html="g.html", **keywords)
    return frame, Path("g.html").read_text(encoding="utf-8")


def shown(page, label):
    section = page.split(f'data-label="{label}"')[1].split("<h3>")[0].split("</section>")[0]
    return re.findall(r'<figure data-id="(.*?)"', section)


def test_each_label_has_its_pictures_most_certain_first_with_the_deciding_region(tiny):
    write_album()
    write("last.py", METHOD)
    frame, page = page_of("album", ["cat", "dog"], tiny("siglip"), method="last.py:Last", regions=2)
    for label, own in frame.sort_values("score", ascending=False).groupby("label"):
        assert shown(page, label) == list(own["id"])
    boxes = re.findall(r'class="box" style="(.*?) "', page)
    assert boxes == ["left: 50.0%; top: 0.0%; width: 50.0%; height: 50.0%;"] * 24
    assert "corrections.csv" not in page


def test_a_text_shows_its_deciding_window_and_an_animation_its_frame(tiny):
    write("last.py", METHOD)
    text = "a photo of a cat in the scene with one bus. there is a small dog with a cow in it."
    _, page = page_of(text, "cat", tiny("sentences"), method="last.py:Last", threshold=-1)
    assert re.findall("<blockquote.*?>(.*?)<", page) == [text[44:]]
    assert "characters 45 to 82" in page
    stills = [noise_picture(seed) for seed in range(3)]
    stills[0].save("a.gif", save_all=True, append_images=stills[1:], duration=1000)
    _, page = page_of("a.gif", "cat", tiny("clip"), method="last.py:Last", regions=2)
    assert ("a.gif, frame 3" in page, 'class="box"' in page) == (True, False)


def test_a_page_of_many_is_bounded_and_says_what_it_leaves_out():
    rng, labels = np.random.default_rng(0), [f"label {number}" for number in range(130)]
    scores, found = rng.random((3000, 130)), gallery.Gallery(labels)
    scores[:100], scores[:, -10:] = 0, 0
    for rows in np.split(np.arange(3000), 10):
        found.add(rows, scores[rows], scores[rows] > 0.5, np.full((300, 130, 2), gallery.NOWHERE))
    ids = list(map(str, range(3000)))
    page = found.page("", [], gallery.Originals(ids, ids, [], 1, 0, None, False), [])
    assert 900 < page.count("<figure") <= gallery.MOST_TILES
    column = np.argmax(np.sum(scores > 0.5, axis=0))
    best = shown(page, labels[column])
    assert best == [ids[row] for row in np.argsort(-scores[:, column])[: len(best)]]
    for words in [
        f"leaves out the {np.sum(scores[:, column] > 0.5) - len(best):,} least certain",
        "leaves out 20 rarer labels",
        "any of the other 10 labels",
        "leaves out the last 40",
    ]:
        assert words in page


def follow(cli, page):
    """Download the corrections, run the page's commands, and give what the last one decides."""
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as("corrections.csv")
    *first, last = (shlex.split(line)[1:] for line in page.inner_text("pre").splitlines())
    for command in first:
        cli(*command)
    return json.loads(cli(*last, "--format", "json").stdout)


@pytest.mark.slow
def test_names_stay_text_from_the_page_to_the_corrected_model(cli, tiny, open_page):
    labels, names = ['=cat, "one" <b>', "-dog's $(one)"], ["=1+1", 'a,"b" <img src=x>', "x" * 200]
    write_album("my photos")
    for seed, name in enumerate(names, 20):
        noise_picture(seed).save(f"my photos/{name}.png")
    Image.new("RGB", (900, 1)).save("my photos/strip.png")
    page_of("my photos", labels, tiny("clip"), threshold=0, prompt="a small {}")
    page = open_page("g.html")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("img").count() == 2 * 16
    answers = [(name, labels[n % 2], n % 2) for n, name in enumerate(names)]
    for name, label, present in answers:
        group = page.get_by_role("group", name=f"Has {name} the label {label}?")
        for word in ["Yes", "No", "Yes"][: 2 + present]:
            group.get_by_text(word).click()
    follow(cli, page)
    dataset, model = zsbench.load_dataset("g-tagged.h5"), zsbench.load_model("g-corrected.npz")
    zsbench.tag("my photos", labels, backbone=tiny("clip"), prompt="a small {}", scores="s.csv")
    moves = model.score(dataset.instances) - zsbench.read_scores("s.csv", dataset.ids, labels)
    for name, label, present in answers:
        assert (moves[list(dataset.ids).index(name), labels.index(label)] > 0) == present


@pytest.mark.slow
def test_a_correction_of_a_real_picture_changes_its_answer(cli, browser, real_data):
    with tarfile.open(real_data("raw/voc2007-first60.tar.gz")) as archive:
        archive.extractall("voc", filter="data")
    Path("photos").mkdir()
    for file in sorted(Path("voc").rglob("*.jpg"))[:7]:
        shutil.copy(file, "photos")
    frame, _ = page_of("photos", ["car", "dog"], hub_model(DEFAULT_JOINT_MODEL))
    before = set(zip(frame["id"], frame["label"], strict=True))
    assert {("000001", "dog"), ("000007", "car")} <= before
    page = browser.new_page()
    page.goto(Path("g.html").absolute().as_uri())
    page.get_by_role("group", name="Has 000007 the label car?").get_by_text("No").click()
    page.get_by_role("group", name="Has 000004 the label car?").get_by_text("Yes").click()
    after = {(record["id"], record["label"]) for record in follow(cli, page)}
    assert after == before - {("000007", "car")} | {("000004", "car")}
