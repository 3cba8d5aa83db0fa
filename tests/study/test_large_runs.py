"""What lets a run be large: blocks, shared targets, metrics without scores, and disk room."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import samples
import zsbench
from zsbench.core import method as core_method
from zsbench.core.targets import SparseTargets

STUDY = ["-d", samples.SMALL, "-p", "ifs", "--trials", 2, "-m", "eszsl", "-m", "prior"]


def run(**choices):
    usual = {"dataset": samples.SMALL, "method": ["eszsl", "prior"], "protocol": "ifs"}
    return zsbench.run(**usual | {"trials": 2, "metric": "l-map"} | choices)


@dataclass
class BlockSize(zsbench.Method):
    transductive: bool = False

    def fit(self, task):
        pass

    def score(self, instances, labels):
        return np.full((len(instances), len(labels)), len(instances) + 1e-12)


@pytest.fixture
def small_blocks(monkeypatch, patches_reach_runs):
    monkeypatch.setattr(core_method, "_MOST_CELLS_IN_ONE_CALL", 16 * 25)
    monkeypatch.setattr(core_method, "_BLOCK_CELLS", 16 * 25)


def test_scoring_in_blocks_gives_the_same_values(request):
    expected = samples.values(run())
    request.getfixturevalue("small_blocks")
    for key, values in samples.values(run(force=True)).items():
        assert values == pytest.approx(expected[key])


@pytest.mark.parametrize(("transductive", "sizes"), [(False, [10, 25]), (True, [60])])
def test_only_a_transductive_method_scores_all_instances_at_once(small_blocks, transductive, sizes):
    results = run(method=BlockSize(transductive))
    scores = results.stored_run(results.outcomes[0]).scores
    assert np.unique(scores).tolist() == [size + 1e-12 for size in sizes]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["cosine", "eszsl", "fast0tag", "sdl", "kernel-transfer", "stacked-transfer", "prior"]
)
@pytest.mark.usefixtures("patches_reach_runs")
def test_no_dense_targets_are_made_for_a_method_that_must_scale(monkeypatch, name):
    data, dense, sizes = samples.joint_dataset(count=600), SparseTargets.dense, []
    monkeypatch.setattr("zsbench.core.targets._BLOCK_CELLS", 12 * 64)
    monkeypatch.setattr(
        SparseTargets, "dense", lambda self: sizes.append(self.shape) or dense(self)
    )
    method = samples.shrunk(samples.method_named(name))
    results = run(dataset=data, method=method, protocol="ifs:val=50", metric=["i-map", "f1"])
    assert {outcome.status for outcome in results.outcomes} == {"done"}
    assert max(rows * columns for rows, columns in sizes) <= 12 * 64


def test_a_method_past_its_limit_is_skipped_with_the_limit_as_the_reason():
    task, *_ = samples.task_of(samples.dataset())
    zsbench.require_size(task, labels=12, cells=77 * 9)
    with pytest.raises(zsbench.Unsupported, match="its limit is 11 labels, and there are 12"):
        zsbench.require_size(task, labels=11)
    with pytest.raises(zsbench.Unsupported, match="692 training cells, and there are 77 instances"):
        zsbench.require_size(task, cells=77 * 9 - 1)


def test_taep_says_why_it_has_a_limit():
    data = samples.dataset(count=20, width=10_001)
    (outcome,) = run(dataset=data, method="taep", trials=1).outcomes
    assert outcome.reason == (
        "its limit is 10,000 labels, and there are 10,001: Q has a cell for each pair of labels"
    )


def test_reports_read_the_stored_ap_of_each_label_and_compute_it_for_an_older_run():
    results = run(method="eszsl", trials=1)
    stored = results.stored_run(results.outcomes[0])

    def reported(precisions):
        details = stored.details._replace(label_precisions=precisions)
        results.store.write(replace(stored, details=details))
        rows = json.loads(zsbench.report(results, per_label=True).table("json"))
        return {row["label"]: row["mean"] for row in rows}

    computed = reported(np.empty(0))
    assert computed == reported(stored.details.label_precisions)
    assert np.mean(list(computed.values())) == pytest.approx(results.rows[0].mean)
    assert set(reported(np.full(len(stored.truth.labels), 0.25)).values()) == {0.25}


def test_runs_on_a_split_share_its_targets():
    results = run(protocol="lfs")
    assert [len(list(Path("results/runs", f).iterdir())) for f in ("store", "targets")] == [4, 2]
    data, stored = zsbench.load_dataset(samples.SMALL), results.stored_run(results.outcomes[0])
    assert np.array_equal(stored.truth.targets, data.targets[np.isin(data.ids, stored.ids)])


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"PK")])
def test_lost_or_damaged_targets_are_made_again(harm):
    expected = samples.values(run(metric="i-map", out="other"))
    run()
    for path in Path("results/runs/targets").iterdir():
        harm(path)
    assert samples.values(run(metric="i-map")) == expected
    assert zsbench.load_results(metric="f1").rows[0].mean > 0


def test_pruning_keeps_the_targets_of_the_runs_that_stay(cli):
    run(protocol="lfs")
    run(protocol="lfs", trials=1)
    cli("store", "--prune")
    assert len(list(Path("results/runs/targets").iterdir())) == 1
    assert zsbench.load_results(metric="f1").rows[0].mean > 0


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [None, 1])
def test_without_scores_the_metrics_are_kept_and_reused(jobs):
    expected = samples.values(run(out="whole"))
    assert samples.values(run(keep_scores=False, jobs=jobs)) == expected
    assert not Path("results/runs/targets").exists()
    assert all(np.load(path).files == ["header"] for path in Path("results/runs/store").iterdir())
    assert samples.trained(run(keep_scores=False)) == 0


def test_runs_without_scores_train_again_for_a_new_metric_or_for_their_scores():
    run(keep_scores=False)
    assert samples.trained(run(keep_scores=False, metric="i-map")) == 4
    assert samples.trained(run(metric="i-map")) == 4
    assert samples.trained(run(keep_scores=False, metric="f1")) == 0


def test_reports_that_need_scores_say_how_to_get_them(cli):
    printed = cli("run", *STUDY, "--no-scores").stdout
    assert cli("report").stdout == printed
    cli("compare")
    for option in (["--per-label"], ["--trade-off"], ["--metric", "voc-map"]):
        assert "again with --keep-scores" in cli("report", *option, status=2).stderr
    assert "again with --keep-scores" in cli("mistakes", status=2).stderr
    assert "0 to run" in cli("run", *STUDY, "--no-scores", "--dry-run").stdout
    assert "4 to run" in cli("run", *STUDY, "--dry-run").stdout


def test_the_dry_run_foretells_the_disk_that_a_study_takes(cli):
    zsbench.save_dataset(samples.dataset(count=5000, width=500), "wide.h5")
    study = ["run", "-d", "wide.h5", "-p", "ifs", "--trials", 2, "-m", "prior", "-m", "eszsl"]
    foretold = float(cli(*study, "--dry-run").stdout.split("need about ")[1].split(" MB")[0])
    cli(*study)
    taken = sum(path.stat().st_size for path in Path("results").rglob("*.*")) / 1e6
    assert taken == pytest.approx(foretold, rel=0.1)


def test_a_study_that_will_not_fit_is_refused_before_it_trains(cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100_000))
    assert "--no-scores" in cli("run", *STUDY, "--dry-run").stdout
    refused = cli("run", *STUDY, status=2).stderr
    assert "0.1 MB is free" in refused
    assert "to run" not in refused
    cli("run", *STUDY, "--no-scores")


def test_each_labels_precision_goes_by_its_name_when_trials_leave_out_other_labels(cli):
    names = [f"{word}{end}" for word in ("ab", "cd", "ef", "gh", "ij", "kl") for end in ("", "s")]
    results = run(dataset=samples.dataset(labels=names), protocol="ifs:leaks=drop", trials=4)
    stored = {o.trial: results.stored_run(o) for o in results.outcomes if o.method == "eszsl"}
    assert len({own.truth.labels for own in stored.values()}) > 1
    for row in json.loads(cli("report", "--per-label", "--format", "json").stdout):
        for trial, value in zip(row["trials"], row["values"], strict=True):
            own = stored[trial]
            column = [own.truth.labels.index(row["label"])]
            expected = zsbench.evaluate(
                own.scores[:, column], own.truth.targets[:, column], "l-map"
            )
            assert row["method"] != "eszsl" or value == pytest.approx(expected)
