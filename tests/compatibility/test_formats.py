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


def test_a_tuned_baseline_of_the_first_release_is_read_with_its_defaults_and_its_rule(cli):
    assert "Passed: 8 same" in cli("check", "tuned-baseline.json").stdout
    baseline = json.loads(Path("tuned-baseline.json").read_text())
    baseline["study"]["defaults_of"] = "0.2.0"
    Path("today.json").write_text(json.dumps(baseline))
    cli("check", "today.json", "--only", "taep", status=1)
