"""The examples in the manual work."""

import json
import re
import shlex
import sys
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.usefixtures("smaller_datasets")


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


def follow(cli, page, having=None):
    """What each of a page's commands printed, or each in the first block that has these words."""
    found = blocks(page, "sh")
    if having:
        found = [next(block for block in found if having in block)]
    lines = "".join(found).replace("\\\n", " ").splitlines()
    return [cli(*shlex.split(line, comments=True)[1:]).stdout for line in lines]


def means(results, scenario, metric):
    rows = (row for row in results.rows if (row.scenario, row.metric) == (scenario, metric))
    return {(row.protocol, row.method): row.mean for row in rows}


def test_the_example_methods_learn_and_the_other_plugins_take_part():
    Path("kitchen").unlink()
    Path("audioset-mini").unlink()
    ridge, bilinear, others = blocks("plugins.md", "python")
    found = {}
    for block in (ridge, bilinear):
        exec(block, {"__name__": "samples"})
        found |= means(zsbench.load_results(), "unseen", "l-map")
    prior = found.pop(("lfs", "prior"))
    assert len(found) == 2
    assert min(found.values()) > 1.5 * prior

    exec(others, {"__name__": "samples"})
    results = zsbench.load_results()
    (row,), truth = results.rows, results.stored_run(results.outcomes[0]).truth
    assert (row.scenario, row.metric, 0 < row.mean < 1) == ("Cutting", "OneError", True)
    assert [("apple" in label) for label in truth.labels] == list(~truth.seen)


def test_the_python_api_example_gives_five_trials_and_the_stated_value():
    block, from_arrays = blocks("running.md", "python")
    exec(from_arrays, {})
    ridge = zsbench.load_results().rows[1]
    assert (ridge.method, ridge.metric) == ("Ridge(alpha=10)", "top_is_right")
    exec(block, {})
    rows = zsbench.load_results().rows
    assert {(row.method, len(row.values)) for row in rows} == {("eszsl", 5), ("prior", 5)}
    call, stated = re.search(r"(zsbench\.evaluate.*) # (.*)", block).groups()
    assert eval(call) == float(stated)


def test_the_dataset_examples_write_a_file_that_loads():
    for block in blocks("datasets.md", "python"):
        exec(block, {})
        assert len(zsbench.load_dataset("mine.h5")) == 200


@pytest.mark.parametrize("page", ["running.md", "tuning.md"])
def test_a_study_example_plans_each_of_its_methods_in_each_trial(cli, page):
    for block in blocks(page, "toml"):
        Path("study.toml").write_text(block)
        study = tomllib.loads(block)
        runs = json.loads(cli("run", "study.toml", "--dry-run", "--format", "json").stdout)
        specs = [entry if isinstance(entry, str) else entry["spec"] for entry in study["methods"]]
        each = study.get("trials", 3) * len(study.get("protocols", ["ifs", "lfs"]))
        assert Counter(run["method"] for run in runs) == dict.fromkeys(specs, each)


def test_the_baseline_holds_the_runs_scores_and_passes(cli):
    _, checked = follow(cli, "ci.md")
    saved = json.loads(Path("baseline.json").read_text())["rows"]
    rows = zsbench.load_results().rows
    np.testing.assert_allclose(
        [row["values"] for row in saved], [r.values for r in rows], atol=1e-6
    )
    assert f"Passed: {len(rows)} same" in checked


def test_the_leaderboard_has_the_methods_of_both_files(cli):
    follow(cli, "leaderboard.md", having="board.json")
    page = Path("leaderboard.html").read_text(encoding="utf-8")
    assert set(re.findall('"name":"(.*?)"', page)) == {"eszsl", "dsp", "prior", "costa"}


@pytest.mark.slow
def test_a_newcomer_is_ranked_on_the_open_board_within_text(cli):
    _, ranked = follow(cli, "leaderboard.md", having="run open-suite")
    places = ranked.partition("Your places")[2]
    assert re.search(r" text +=?\d+ of \d\d", places)
    assert "add mine.json to zsbench/boards/open-suite/" in " ".join(places.split())


def test_the_wrappers_run_and_calibration_keeps_the_unseen_ranking(cli):
    follow(cli, "methods.md", having="calibrated:")
    wrapped = means(zsbench.load_results(), "unseen", "l-map")
    alone = means(zsbench.run(method="eszsl", trials=1), "unseen", "l-map")
    assert [method.partition(":")[0] for _, method in wrapped] == ["calibrated", "fusion"] * 2
    assert wrapped["ifs", "calibrated:method=eszsl"] == pytest.approx(alone["ifs", "eszsl"])


@pytest.mark.slow
def test_the_reports_show_the_runs_scores(cli):
    _, compared, trade_off, written = follow(cli, "reports.md", having="--trade-off")
    unseen = means(zsbench.load_results(), "unseen", "l-map")
    difference = 100 * (unseen["ifs", "eszsl"] - unseen["ifs", "prior"])
    assert re.search(r"eszsl - prior +(\S+)", compared)[1] == f"{difference:+.1f}"
    assert len(re.findall(r"^joint +eszsl( +[\d.]+ ± [\d.]+){4}$", trade_off, re.MULTILINE)) == 2
    assert written == "Wrote report.html\nWrote plots\n"
    assert f">{100 * unseen['ifs', 'eszsl']:.1f} ± " in Path("report.html").read_text("utf-8")
    assert len(list(Path("plots").glob("*-scores.pdf"))) == 2


@pytest.mark.slow
def test_the_papers_table_its_sweep_and_the_mistakes_come_out_as_described(cli):
    _, table, _ = follow(cli, "reports.md", having="tab:ablation")
    assert r"Method & $\lambda$ & emoji & nlupp" in table
    assert len(list(Path("figures").glob("*-sweep-label_penalty.pdf"))) == 2
    _, listed = follow(cli, "reports.md", having="--fails")
    assert {line.split(",")[4] for line in listed.splitlines()} == {"method", "dsp"}
    Path("study.toml").write_text(blocks("reports.md", "toml")[0])
    printed = cli("run", "study.toml", "--trials", 1, "--format", "latex").stdout
    assert r"Ours ($\tau=0.1$)~\cite{ours} &" in printed


@pytest.mark.slow
def test_until_adds_trials_up_to_its_limit(cli):
    follow(cli, "reports.md", having="--until")
    assert 5 < len(zsbench.load_results().rows[0].values) <= 20


def test_the_examples_of_shots_and_partial_labels_say_what_their_splits_did(cli):
    (few,), (partial,) = (follow(cli, "protocols.md", having=key) for key in ("shots", "annotated"))
    assert "prior † ¶" in few
    assert "8 training cells of unseen labels are revealed" in " ".join(few.split())
    assert "positives of seen labels are hidden" in " ".join(partial.split())


def test_saved_splits_are_the_ones_that_info_shows_and_run_uses(cli):
    info, written, _ = follow(cli, "protocols.md", having="data split")
    splits = [json.loads(Path(path).read_text()) for path in written.split()]
    sizes = [len(splits[0][part]) for part in ("train", "val", "test")]
    assert re.search(r"^0 +(\d+) +(\d+) +(\d+)", info, re.MULTILINE).groups() == tuple(
        map(str, sizes)
    )
    results = zsbench.load_results()
    tested = [results.stored_run(outcome).ids.tolist() for outcome in results.outcomes]
    assert (len(splits), tested) == (5, [split["test"] for split in splits])


@pytest.mark.slow
def test_the_dry_run_counts_the_runs_that_the_jobs_then_store(cli):
    planned, _, usage = follow(cli, "scaling.md")
    assert "In all, 40 to run and 0 stored" in planned
    assert [outcome.status for outcome in zsbench.load_results().outcomes] == ["done"] * 40
    assert re.search(r"Needed by the latest commands +41 ", usage)


def test_the_ci_job_is_the_one_that_plugin_new_writes(cli):
    cli("plugin", "new", "mine")
    last_step = (ROOT / "docs/ci.md").read_text(encoding="utf-8").splitlines()[-1].strip()
    assert Path("mine/.github/workflows/ci.yml").read_text().endswith(f"run: {last_step}\n")


def test_the_tour_of_a_run_names_files_that_a_run_passes_through(monkeypatch, patches_reach_runs):
    monkeypatch.setattr("zsbench.study.executors.local.call_in_fork", lambda make, log: make(log))
    text = (ROOT / "docs/development.md").read_text(encoding="utf-8")
    tour = re.findall(r"^\d+\. \*\*`(\S+\.py)`", text, re.MULTILINE)
    entered = set()
    run = zsbench.run
    sys.setprofile(lambda frame, event, _: entered.add(frame.f_code.co_filename))
    try:
        run(method=samples.Ridge, protocol="ifs", trials=1).table()
    finally:
        sys.setprofile(None)
    assert 1 < len(tour) <= 8
    assert {str(Path(zsbench.__file__).parent / name) for name in tour} <= entered
