"""Files in each version of each stored format still open, whole.

The files under formats/ are synthetic. They are never regenerated: a new version adds a folder.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import samples
import zsbench
from zsbench._utils import formats


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).parents[1].glob("formats/*")), ids=lambda p: p.name
)
def stored_files(request, own_folder):
    """A later version's folder holds only the files and folders whose format changed."""
    for folder in (request.param.with_name("v1"), request.param):
        for changed in filter(Path.is_dir, folder.iterdir()):
            shutil.rmtree(changed.name, ignore_errors=True)
        shutil.copytree(folder, ".", dirs_exist_ok=True)


def test_a_dataset_a_split_and_a_baseline_give_their_scores(cli):
    assert "Passed: 2 same" in cli("check", "baseline.json").stdout
    assert json.loads(Path("baseline.json").read_text())["both_directions"]


def test_a_split_file_with_cells_reveals_and_hides_them(cli):
    splits = Path(__file__).parents[1] / "formats/v3/cells"
    printed = cli("run", "-d", "dataset.h5", "-p", splits, "-m", "prior").stdout
    assert "2 training cells of unseen labels are revealed" in printed
    assert "5 training positives of seen labels are hidden" in printed


def test_a_run_and_its_manifest_open_and_take_a_new_metric():
    results = zsbench.load_results("runs")
    again = zsbench.load_results("runs", metric=["l-map", "f1:k=2"])
    assert samples.values(results).items() < samples.values(again).items()
    run = results.stored_run(results.outcomes[0])
    assert zsbench.evaluate(run.scores, run.truth.targets, "l-map") == results.rows[0].mean


def test_a_model_gives_the_scores_of_its_run():
    results = zsbench.load_results("runs")
    run, data = results.stored_run(results.outcomes[0]), zsbench.load_dataset("dataset.h5")
    test = data.instances.take(np.isin(data.ids, run.ids))
    np.testing.assert_allclose(zsbench.load_model("model.npz").score(test), run.scores, atol=1e-5)


def test_newer_files_are_refused(cli):
    (manifest,) = Path("runs/manifests").iterdir()
    for path in (manifest, Path("splits/split-0.json")):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    formats.write_archive(Path("model.npz"), {"format": "zsbench-model", "version": 99}, {})
    for command in (
        ["report", "runs"],
        ["check", "baseline.json"],
        ["predict", "model.npz", "dataset.h5"],
    ):
        assert "upgrade zsbench" in cli(*command, status=2).stderr


def test_a_saved_model_of_each_method_gives_the_scores_that_it_gave():
    data = zsbench.load_dataset("dataset.h5")
    test_ids = json.loads(Path("splits/split-0.json").read_text())["test"]
    test = data.instances.take(np.isin(data.ids, test_ids))
    with np.load("model-scores.npz") as expected:
        assert len(expected) == len(list(Path("models").iterdir())) > 20
        for name, scores in expected.items():
            found = zsbench.load_model(f"models/{name}.npz").score(test)
            np.testing.assert_allclose(found, scores, atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_a_baseline_keeps_its_split_of_twins_and_its_methods_defaults(cli):
    baseline = json.loads(Path("twins-baseline.json").read_text())
    fusion = baseline["rows"][1]["method"]
    baseline |= {"both_directions": True, "overrides": [{"method": fusion, "tolerance": 0.4}]}
    Path("edited.json").write_text(json.dumps(baseline))
    assert "Passed: 3 same" in cli("check", "edited.json").stdout
    cli("leaderboard", "twins-baseline.json", "edited.json", "--html", "board.html")


def test_a_row_of_a_manifest_is_fitted_again_with_its_split_and_its_defaults(cli):
    cli("fit", "--from", "twins-runs", "-m", "taep", "--no-calibrate", "--out", "again.npz")
    model = zsbench.load_model("again.npz")
    assert model.labels.take(~model.labels.seen).names == ("dog", "cities", "boats")
    assert (model.method.beta, model.method.above_dummy) == (30, False)


def test_a_study_file_that_names_the_first_release_gets_its_defaults():
    Path("old.toml").write_text('defaults_of = "0.1.0"\nmethods = ["taep"]\ntrials = 1')
    choices = {"protocol": "ifs:leaks=keep", "scenario": "unseen", "metric": "l-map"}
    (row,) = zsbench.run("old.toml", dataset="twins.h5", **choices).rows
    stored = json.loads(Path("twins-baseline.json").read_text())["rows"][0]
    assert (row.name, row.values) == ("taep", pytest.approx(stored["values"], abs=0.005))


@pytest.mark.slow
def test_a_tuned_baseline_of_the_first_release_asks_for_an_update_and_then_passes(cli):
    for part in ([], ["--only", "eszsl", "--update"]):
        assert "--update" in cli("check", "tuned-baseline.json", *part, status=2).stderr
    cli("check", "tuned-baseline.json", "--update")
    assert "Passed: 2 same" in cli("check", "tuned-baseline.json", "--only", "taep").stdout
