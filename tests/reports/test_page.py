"""The report page in a real browser, at the widths of a desktop and of a phone."""

import base64
import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

import samples
import zsbench

ODD = '=<img src=x onerror="window.hit=1"></script> $\\frac$ & 5%, {a}#^~[1]'

slow = pytest.mark.slow


@dataclass
class Learner(samples.Ridge):
    def fit(self, task):
        super().fit(task)
        for epoch in range(3):
            task.log(epoch=epoch, loss=1 / (1 + epoch), val_loss=2 / (1 + epoch))


class Built(NamedTuple):
    results: zsbench.Results
    path: Path


def build(folder, pictures=(), **study):
    results = zsbench.run(out=folder / "runs", scenario="unseen", metric="l-map", **study)
    zsbench.report(results, html=folder / "page.html", pictures=pictures)
    return Built(results, folder / "page.html")


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A sweep with a floor, with pictures, and with a label that has over 1,000 positives."""
    folder = tmp_path_factory.mktemp("full")
    labels = [f"{ODD} {number}" for number in range(12)]
    made = samples.entries(count=1500, labels=labels, name=ODD, synthetic=True)
    made["targets"][:1400, 0] = 1
    (folder / "photos").mkdir()
    for name in made["ids"][::10]:
        Image.new("RGB", (60, 30), "teal").save(folder / f"photos/{name}.jpg")
    methods = [Learner(), Learner(1e4), {"spec": "prior", "name": ODD}, "taep-h"]
    study = {"dataset": zsbench.Dataset(**made), "protocol": "ifs:test=1200", "trials": 3}
    return build(folder, folder / "photos", method=methods, **study)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Two datasets and a protocol's sweep, with no stored scores."""
    datasets = [samples.dataset(name="first"), samples.dataset(seed=1, name="second")]
    study = {"protocol": ["ifs", "ifs:annotated=0.5"], "trials": 4, "keep_scores": False}
    methods = [samples.Ridge, "prior"]
    return build(tmp_path_factory.mktemp("bare"), dataset=datasets, method=methods, **study)


def unfolded(page, title):
    part = page.locator("details", has=page.get_by_text(title, exact=True)).first
    if part.get_attribute("open") is None:
        part.locator("summary").click()
    return part


def svg_of(image):
    return base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()


def texts_in(image):
    return re.findall(r">([^<]+)</text>", svg_of(image))


@slow
def test_all_fits_the_window_figures_can_be_read_and_names_stay_text(open_page, full):
    page = open_page(full.path)
    page.evaluate("document.querySelectorAll('details').forEach((own) => own.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("window.hit") is None
    assert page.locator("h2").inner_text() == f"{ODD} (synthetic), ifs:test=1200"
    assert page.locator(".label").first.text_content().startswith(ODD)
    images = page.locator(".panels img").all()
    assert len(images) == 9  # Sweep, scores, time, trade-off, two curves, and three of labels.
    for image in images:
        svg = svg_of(image)
        scale = image.bounding_box()["width"] / float(re.search(r'width="([\d.]+)pt', svg)[1])
        assert min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg))) * scale >= 11
        assert image.evaluate("(image) => image.naturalWidth") > 0


@slow
def test_it_says_whether_the_best_is_ahead_as_compare_does(open_page, full, bare):
    answers = set()
    for results, path in (full, bare):
        verdicts = open_page(path).locator(".verdict").all_inner_texts()
        rows = results.frame.dropna(subset="mean").groupby(["dataset", "protocol"], sort=False)
        pairs = zsbench.compare(results).set_index(["dataset", "protocol", "method", "against"])
        for verdict, (where, own) in zip(verdicts, rows, strict=True):
            two = own.sort_values("mean").method[-2:].sort_index()
            pair = pairs.loc[(*where, *two)]
            low, high = sorted(100 * np.sign(pair.difference) * pair[["low_here", "high_here"]])
            assert f"interval is {low:+z.1f} to {high:+z.1f}" in verdict
            assert ("Yes" in verdict, "No:" in verdict) == (low > 0, low <= 0)
            assert ("In general" in verdict) == (results is full.results)
            answers.add(low > 0)
    assert answers == {True, False}


@slow
def test_numbers_sort_as_numbers_and_a_name_stays_in_view(open_page, full):
    page = open_page(full.path)
    scores = page.locator("table").first
    for descending in (True, False):
        scores.get_by_role("button", name="L-MAP").click()
        *texts, last = scores.locator("td:nth-child(3)").all_inner_texts()
        means = [float(text.split()[0]) for text in texts]
        assert (means, last) == (sorted(means, reverse=descending), "skipped")
    table = unfolded(page, "AP of each label")
    table.get_by_role("button", name="Positives").click()
    texts = table.locator("tbody").last.locator("td:nth-child(4)").all_inner_texts()
    counts = [int(text.split("–")[0].replace(",", "")) for text in texts]
    assert counts == sorted(counts, reverse=True)
    assert counts[0] > 1000
    is_cut = table.locator(".scroll").evaluate("(box) => (box.scrollLeft = 9999, box.scrollLeft)")
    assert table.get_by_text("Scroll sideways").is_visible() == bool(is_cut)
    assert table.locator("td.name").first.bounding_box()["x"] >= 0


@slow
def test_a_table_is_copied_in_three_formats(open_page, full):
    page = open_page(full.path)

    def copied(form):
        page.locator(".grid").first.get_by_role("button", name=form).click()
        return page.evaluate("navigator.clipboard.readText()")

    assert copied("Markdown") == full.results.table("markdown")
    assert copied("LaTeX") == full.results.table("latex")
    header, first, _, floor, _ = csv.reader(copied("CSV").splitlines())
    assert header == ["Scenario", "Method", "L-MAP", "L-MAP SEM"]
    row = full.results.rows[0]
    assert first == ["unseen", "Learner", f"{100 * row.mean:.1f}", f"{100 * row.sem:.1f}"]
    assert floor[:2] == ["unseen", f"'{ODD} †"]
    bold = page.locator(".grid").first.locator(".best").all_inner_texts()
    assert bold == re.findall(r"\*\*(.*?)\*\*", full.results.table("markdown")) != []


@slow
def test_a_sweep_has_its_key_and_is_downloaded(open_page, full):
    page = open_page(full.path)
    sweep = unfolded(page, "Sweep of alpha")
    assert {"alpha", "Learner", "Synthetic data"} <= set(texts_in(sweep.locator("img")))
    with page.expect_download() as download:
        sweep.get_by_text("Download SVG").click()
    assert download.value.suggested_filename.endswith("sweep-alpha-1.svg")
    assert download.value.path().read_text("utf-8") == svg_of(sweep.locator("img"))


@slow
def test_learning_curves_and_the_worst_mistakes_are_shown(open_page, full):
    page = open_page(full.path)
    curve = unfolded(page, "Learning curves").locator("img").first
    assert curve.is_visible()
    assert {"Learner", "epoch", "loss", "val_loss"} <= set(texts_in(curve))
    worst = unfolded(page, "Worst mistakes")
    assert worst.locator("img").first.evaluate("(image) => image.naturalWidth") == 180
    captions = " ".join(worst.locator("figcaption").all_inner_texts())
    assert ("but ranks above" in captions, "but ranks below" in captions) == (True, True)


@slow
def test_the_error_analysis_exports_what_the_command_lists(open_page, full):
    page = open_page(full.path)
    errors = unfolded(page, "Error analysis")
    steps = [
        ("fails", "Learner:alpha=10000.0", {"fails": "Learner:alpha=10000.0"}),
        ("succeeds", "Learner", {"succeeds": "Learner"}),
        ("trial", "2", {"trial": 2}),
        ("label", f"{ODD} 3", {"label": f"{ODD} 3"}),
    ]
    choices, counts = {}, []
    for field, option, more in steps:
        errors.locator(f"[name={field}]").select_option(label=option)
        expected = zsbench.mistakes(full.results, **(choices := choices | more)).result
        counts.append(len(expected.records()))
        assert errors.locator("output").inner_text().startswith(f"{counts[-1]:,} mistake")
    assert counts[0] > counts[1] > counts[2] > counts[3] > 0
    assert errors.locator("tbody tr").count() == len(expected.tables()[0].blocks[0])
    with page.expect_download() as download:
        errors.get_by_text("Export all as CSV").click()
    exported = download.value.path().read_text("utf-8").splitlines()
    without_score = [line.rpartition(",")[0] for line in expected.table("csv").splitlines()]
    assert sorted(exported) == sorted(without_score)


@slow
def test_two_datasets_and_a_protocols_sweep_are_drawn_without_scores(open_page, bare):
    page = open_page(bare.path)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    side_by_side = page.locator(".overview").first.locator("th").all_inner_texts()
    assert side_by_side == ["Method", "first", "second"]
    page.get_by_role("link", name="second, across protocols").click()
    assert {"annotated", "Ridge"} <= set(texts_in(page.locator(":target img")))
    page.get_by_role("link", name="second, ifs", exact=True).click()
    second = page.locator(":target")
    (row,) = bare.results.frame.query(
        "dataset == 'second' and protocol == 'ifs' and method == 'Ridge'"
    ).itertuples()
    assert f"{100 * row.mean:.1f} ±" in second.locator("tbody tr").first.inner_text()
    assert second.locator("img").count() == 2
    assert "--keep-scores" in second.locator(".problem").inner_text()
    terms = unfolded(page, "What the terms mean").locator("dt").all_inner_texts()
    assert {"L-MAP", "unseen, ZSL", "ifs, IFS", "annotated", "SEM", "trial"} <= set(terms)
    assert "lfs, LFS" not in terms


@pytest.mark.parametrize("method", ["prior", "taep-h"], ids=["a floor", "all skipped"])
def test_a_page_with_little_to_show_is_written_and_no_table_is_printed(cli, method):
    study = {"protocol": "supervised", "trials": 1, "scenario": "gzsl", "metric": "l-map"}
    zsbench.run(dataset=samples.dataset(), method=method, **study)
    assert cli("report", "--html", "page.html").stdout == "Wrote page.html\n"
    assert method in Path("page.html").read_text(encoding="utf-8")
