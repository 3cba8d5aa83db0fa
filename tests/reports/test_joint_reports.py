"""Open-vocabulary marks, views side by side, each label's AP and the worst mistakes."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

import samples
import zsbench
from zsbench.reports.html.mistakes import worst_mistakes

METHODS = ["cosine", "eszsl", "local-cosine", "prior"]


def study(methods=METHODS, data=None, **choices):
    usual = {"protocol": "ifs", "scenario": "unseen", "metric": "l-map"}
    return zsbench.run(
        dataset=data or samples.joint_dataset(name="joint"), method=methods, **usual | choices
    )


def test_each_kind_has_its_own_block_and_its_own_best():
    results = study([*METHODS, "calibrated:method=cosine"])
    (table,) = results.tables()
    strict, marked = ([line[1].text for line in block] for block in table.blocks)
    assert strict == ["eszsl", "prior †"]
    assert marked == ["cosine §", "local-cosine §", "calibrated:method=cosine §"]
    assert all(any(line[2].bold for line in block) for block in table.blocks)
    assert any("not strictly zero-shot" in line for line in table.key)
    assert [row["open_vocabulary"] for row in results.records()] == [True, False, True, False, True]
    assert r"cosine \S{}" in results.table("latex")


def test_mean_ranks_are_within_a_kind_and_one_trial_tells_none_apart(cli):
    study(trials=1)
    records = json.loads(cli("compare", "--format", "json").stdout)
    ranks = {r[side]: r[f"{side}_mean_rank"] for r in records for side in ("method", "against")}
    assert ranks == dict.fromkeys(METHODS, 1.5)
    assert "Mean ranks of open-vocabulary methods" in cli("compare").stdout


def test_views_and_embeddings_stand_side_by_side():
    results = study(
        ["eszsl", "cosine"], view=["features", "regions"], embedding=["words", "words:centre=true"]
    )
    (table,) = results.tables()
    variants = [(v, e) for v in (None, "regions") for e in ("words", "words:centre=true")]
    assert table.headings[2:] == [f"L-MAP {view or 'features'}, {name}" for view, name in variants]
    means = {(row.view, row.embedding): row.mean for row in results.rows if row.method == "eszsl"}
    (eszsl,), (cosine,) = table.blocks
    assert [cell.text.split()[0] for cell in eszsl[2:]] == [
        f"{100 * means[v]:.1f}" for v in variants
    ]
    assert [cell.text == "skipped" for cell in cosine[2:]] == [False, True, False, True]
    assert study("eszsl", view="regions").tables()[0].title.endswith("ifs, view regions")


def test_each_labels_ap_is_scikit_learns_and_is_in_every_format(cli):
    labels = ["=1+1", "a_b & <i>", *(f"label {number}" for number in range(2, 12))]
    results = study(data=samples.joint_dataset(labels=labels))
    expected = {}
    for outcome in results.outcomes:
        run = results.stored_run(outcome)
        for label, seen, truth, scores in zip(
            labels, run.truth.seen, run.truth.targets.T, run.scores.T, strict=True
        ):
            if truth.any():
                expected.setdefault((outcome.method, label, seen), []).append(
                    average_precision_score(truth, scores)
                )
    printed = {
        f: cli("report", "--per-label", "--format", f).stdout
        for f in ("json", "csv", "table", "markdown", "latex")
    }
    found = {(r["method"], r["label"], r["seen"]): r["values"] for r in json.loads(printed["json"])}
    assert found == {key: pytest.approx(values) for key, values in expected.items()}
    assert "'=1+1" in {row["label"] for row in csv.DictReader(printed["csv"].splitlines())}
    mean = f"{100 * np.mean(expected['cosine', 'label 5', True]):.1f}"
    for form in ("table", "markdown", "latex"):
        assert re.search(rf"label 5\b.*{mean}", printed[form])
    assert r"a\_b \& \textless{}i" in printed["latex"]


@pytest.fixture
def pictures():
    Path("photos").mkdir()
    for name in samples.entries()["ids"]:
        Image.new("RGB", (60, 30), "teal").save(f"photos/{name}.jpg")
    return {path.stem: path for path in Path("photos").iterdir()}


def test_a_mistake_is_a_labels_worst_and_its_box_is_the_best_region(pictures):
    data = samples.joint_dataset(count=120)
    results = study("local-cosine", data, trials=1, protocol="ifs:test=90")
    run, (record,) = results.stored_run(results.outcomes[0]), results.manifest.datasets.values()
    mistakes = worst_mistakes(run, pictures, record)
    assert {mistake.present for mistake in mistakes} == {False, True}
    words = data.embeddings["words"]
    for mistake in mistakes:
        row, column = run.ids.tolist().index(mistake.id), data.labels.index(mistake.label)
        scores, present = run.scores[:, column], run.truth.targets[:, column] == 1
        assert not run.truth.seen[column]
        assert scores[row] == (scores[present].min() if mistake.present else scores[~present].max())
        _, (regions,), _ = next(data.instances.regions.take(int(mistake.id)).batches(1))
        odds = np.exp(50 * zsbench.unit_length(regions).astype(float) @ words.T)
        down, across = divmod(np.argmax(odds[:, column] / odds.sum(axis=1)), 2)
        assert mistake.box == (across / 2, down / 2, 0.5, 0.5)
    cropped = worst_mistakes(run, pictures, record.model_copy(update={"centre_crop": True}))
    assert cropped[0].box == (0.25 + mistakes[0].box.left / 2, mistakes[0].box.top, 0.25, 0.5)


@pytest.mark.usefixtures("pictures")
def test_the_page_has_thumbnails_only_where_the_pictures_are_at_hand(cli):
    study("local-cosine", trials=1, protocol="ifs:test=90")
    cli("report", "--html", "page.html", "--pictures", "photos")
    page = Path("page.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == page.count('class="region"') > 0
    assert "AP of each label" in page
    Path("none").mkdir()
    assert "no test instance" in cli("report", "--html", "page.html", "--pictures", "none").stderr
    assert "Worst mistakes" not in Path("page.html").read_text("utf-8")
