import dataclasses
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import samples
import zsbench
from zsbench.core import task as task_module
from zsbench.gate.baseline import BaselineRow
from zsbench.gate.check import calibrated_tolerances
from zsbench.study import trial as run_module
from zsbench.training import losses

NETWORK = "fast0tag:hidden=32,dense=32,epochs=8,lr=0.01"
KITCHEN = "kitchen:instances=400,labels=24,steps=4,dim=16"
STUDY = ["-d", KITCHEN, "-p", "ifs", "--trials", "1"]
MEASURES = ["--scenario", "known", "--scenario", "unseen", "--metric", "l-map"]
NOISY = """
import numpy as np
import zsbench

class Noisy(zsbench.Method):
    def fit(self, task):
        pass

    def score(self, instances, labels):
        return np.random.random((len(instances), len(labels)))
"""


def read(path="base.json"):
    return json.loads(Path(path).read_text())


def edit(**changes):
    Path("base.json").write_text(json.dumps(read() | changes))


def shift(points, method="eszsl"):
    """Move a method's old scores, as if today's differed by minus that much."""
    rows = read()["rows"]
    for row in rows:
        row["values"] = [v + points / 100 * (row["method"] == method) for v in row["values"]]
    edit(rows=rows)


@pytest.fixture
def save(cli):
    def run(*arguments, path="base.json", trials=1, status=0):
        methods = [] if "-m" in arguments else ["-m", "eszsl", "-m", "prior"]
        study = [*(STUDY[2:4] if "-d" in arguments else STUDY[:4]), "--trials", trials]
        command = ["run", *study, *MEASURES, *methods, *arguments, "--save-baseline", path]
        return cli(*command, status=status)

    return run


@pytest.fixture(scope="module")
def usual_text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    study = {"dataset": KITCHEN, "protocol": "ifs", "trials": 1, "method": ["eszsl", "prior"]}
    measures = {"scenario": ["known", "unseen"], "metric": "l-map"}
    zsbench.run(**study, **measures, out=folder, save_baseline=folder / "base.json")
    return (folder / "base.json").read_text()


@pytest.fixture
def saved(usual_text):
    """What `save()` would write, without its training."""
    Path("base.json").write_text(usual_text)


def flip_the_loss(monkeypatch):
    sound = losses.pair_sums
    monkeypatch.setattr(losses, "pair_sums", lambda scores, *rest: sound(-scores, *rest))


def shuffle_the_label_vectors(monkeypatch):
    sound = task_module.labels_of

    def shuffled(*arguments):
        labels = sound(*arguments)
        order = np.random.default_rng(0).permutation(len(labels))
        return dataclasses.replace(labels, embeddings=labels.embeddings[order])

    monkeypatch.setattr(task_module, "labels_of", shuffled)


def leak_the_test_rows(monkeypatch):
    sound = run_module.make_task

    def leaking(dataset, embedding, split, **settings):
        leaked = dataclasses.replace(split, train=np.union1d(split.train, split.test))
        return sound(dataset, embedding, leaked, **settings)

    monkeypatch.setattr(run_module, "make_task", leaking)


@pytest.mark.parametrize(
    ("plant", "method", "verdict"),
    [
        (flip_the_loss, NETWORK, "FELL"),
        (shuffle_the_label_vectors, "eszsl", "FELL"),
        (leak_the_test_rows, "eszsl", "GAINED"),
    ],
)
def test_a_planted_bug_fails_though_the_store_holds_the_old_runs(
    cli, save, monkeypatch, request, plant, method, verdict
):
    save("-m", method)
    edit(both_directions=True)
    plant(monkeypatch)
    request.getfixturevalue("patches_reach_runs")
    assert "0 to run" in cli("run", *STUDY, "-m", method).stderr
    assert verdict in cli("check", "base.json", status=1).stdout


@pytest.mark.slow
def test_unchanged_code_passes_on_other_threads(cli, save):
    save("-m", NETWORK, "-m", samples.QUICK_JLRE, "-m", "eszsl", "--threads", 2)
    edit(both_directions=True)
    result = cli("check", "base.json", "--threads", 1)
    assert "3 to run, 0 reused" in result.stderr
    assert "Passed: 6 same" in result.stdout


@pytest.mark.slow
def test_a_fall_past_the_tolerance_fails_and_a_gain_only_if_asked(cli, saved):
    shift(0.4)
    cli("check", "base.json")
    strict = cli("check", "base.json", "--tolerance", 0.3, "--format", "markdown", status=1)
    assert "-0.40" in strict.stdout
    shift(0.2)
    (row, *_) = json.loads(cli("check", "base.json", "--format", "json", status=1).stdout)
    assert (row["finding"], row["difference"]) == ("fell", pytest.approx(-0.006, abs=1e-6))
    shift(-5)
    assert "gained" in cli("check", "base.json").stdout
    edit(both_directions=True)
    cli("check", "base.json", status=1)


def test_tolerances_can_be_set_for_a_method_and_a_metric(cli, save):
    save("--metric", "f1:k=2")
    shift(2)
    edit(overrides=[{"method": "eszsl", "metric": "f1", "tolerance": 3}])
    rows = json.loads(cli("check", "base.json", "--format", "json", status=1).stdout)
    assert {(r["method"], r["metric"]) for r in rows if not r["passes"]} == {("eszsl", "l-map")}
    edit(overrides=[{"mehtod": "eszsl", "tolerance": 3}])
    assert "mehtod" in cli("check", "base.json", status=2).stderr


def test_a_metric_that_is_better_low_regresses_upwards(cli, save):
    example = Path(__file__).parents[2] / "plugins/example/zsbench_example/__init__.py"
    save("--metric", f"{example}:OneError")
    shift(-3)
    rows = json.loads(cli("check", "base.json", "--format", "json", status=1).stdout)
    findings = {(r["metric"] == "l-map", r["finding"]) for r in rows if r["method"] == "eszsl"}
    assert findings == {(True, "gained"), (False, "fell")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda text: text.replace("pass", "raise RuntimeError('boom')"), "FAILED"),
        (lambda text: text.replace("pass", "raise zsbench.Unsupported('no')"), "MISSING"),
        (lambda text: text.replace("Noisy", "Renamed"), "MISSING"),
        (lambda text: text + "import absent_library", "MISSING"),
    ],
)
def test_a_failed_run_or_a_missing_row_fails_and_is_never_saved(cli, save, change, verdict):
    Path("mine.py").write_text(NOISY)
    save("-m", "mine.py:Noisy", "-m", "prior")
    Path("mine.py").write_text(change(NOISY))
    assert f" {verdict}\n" in cli("check", "base.json", "--junit", "out.xml", status=1).stdout
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert suite.get("failures") == str(len(suite.findall("testcase/failure"))) == "2"
    if verdict == "FAILED":
        before = read()
        cli("check", "base.json", "--update", status=1)
        save("-m", "mine.py:Noisy", status=1)
        assert read() == before


@pytest.mark.slow
@pytest.mark.parametrize("entry", ["features", "embeddings", "unseen", "absent"])
def test_missing_or_changed_data_is_no_regression(cli, save, entry):
    content = samples.entries()
    samples.write_plain("data.h5", content)
    Path("unseen.txt").write_text("label 1\nlabel 2")
    save("-d", "data.h5", "-p", "lfs:unseen_file=unseen.txt")
    content["features"][0, 0] += entry == "features"
    content["embeddings"]["words"][0, 0] += entry == "embeddings"
    samples.write_plain("data.h5", content)
    if entry == "unseen":
        Path("unseen.txt").write_text("label 1\nlabel 3")
    if entry == "absent":
        Path("data.h5").unlink()
    assert "to run" not in cli("check", "base.json", status=2).stderr
    if entry != "absent":
        cli("check", "base.json", "--update")
        cli("check", "base.json")


def test_a_baseline_moves_with_its_folder(cli, save, tmp_path, monkeypatch):
    project = tmp_path / "project"
    (project / "named").mkdir(parents=True)
    monkeypatch.setenv("ZSBENCH_DATA", str(project / "named"))
    samples.write_plain(project / "data.h5", samples.entries())
    samples.write_plain(project / "named/other.h5", samples.entries(seed=1))
    (project / "unseen.txt").write_text("label 1\nlabel 2")
    (project / "mine.py").write_text(NOISY)
    cli(
        "data",
        "split",
        project / "data.h5",
        "-p",
        "lfs",
        "--trials",
        1,
        "--out",
        project / "splits",
    )
    save(
        *("-d", project / "data.h5", "-d", "other", "-m", f"{project}/mine.py:Noisy"),
        *("-p", f"ifs:unseen_file={project}/unseen.txt", "-p", project / "splits"),
        path=project / "results/base.json",
    )
    assert str(tmp_path) not in (project / "results/base.json").read_text()
    assert read(project / "results/base.json")["study"]["datasets"] == ["../data.h5", "other"]
    shutil.move(project, "moved")
    monkeypatch.setenv("ZSBENCH_DATA", "moved/named")
    assert "Passed: 12 same" in cli("check", "moved/results/base.json").stdout
    assert "Passed: 6 same" in cli("check", "moved/results/base.json", "--only", "data").stdout


@pytest.mark.parametrize(("factor", "kept"), [(0.6, True), (3, False)])
def test_saving_again_keeps_all_the_old_times_or_none(save, factor, kept):
    save()
    first, second = measured = read()["settings"]
    old = [
        first | {"fit_seconds": 1.5 * first["fit_seconds"]},
        second | {"fit_seconds": factor * second["fit_seconds"]},
    ]
    edit(settings=old)
    save()  # From the stored runs, so with the same times.
    assert read()["settings"] == (old if kept else measured)


def test_only_checks_and_updates_a_part(cli, saved):
    original = Path("base.json").read_text()
    shift(5)
    shift(5, "prior")
    edit(tolerance=0.25)
    assert "Did you mean 'prior'" in cli("check", "base.json", "--only", "prio", status=2).stderr
    cli("check", "base.json", "--only", "prior", "--update")
    assert "1 to run" in cli("check", "base.json", "--only", "prior").stderr
    part = cli("check", "base.json", "--only", "eszsl", "--only", "unseen", status=1)
    assert "FAILED: 1 fell" in part.stdout
    cli("check", "base.json", "--update")
    assert Path("base.json").read_text() == original.replace(
        '"tolerance": 0.5', '"tolerance": 0.25'
    )
    assert sum('"values"' in line for line in original.splitlines()) == 4


def test_a_tuned_study_is_checked_tuned(cli):
    Path("study.toml").write_text(
        'methods = { spec = "eszsl", space = { label_penalty = [50, 99] } }'
    )
    cli("run", "study.toml", *STUDY, *MEASURES, "--tune", "--dev", "--save-baseline", "base.json")
    cli("check", "base.json", "--tolerance", 0)
    edit(study=read()["study"] | {"tune": False})
    edit(both_directions=True)
    cli("check", "base.json", "--tolerance", 0, status=1)


def test_another_file_is_never_overwritten_and_an_empty_baseline_never_passes(cli, save, saved):
    Path("notes.json").write_text('{"mine": 1}')
    assert "to run" not in save(path="notes.json", status=2).stderr
    assert read("notes.json") == {"mine": 1}
    edit(rows=[])
    assert "no scores" in cli("check", "base.json", status=2).stderr
    edit(version=99)
    assert "upgrade zsbench" in cli("check", "base.json", status=2).stderr


@pytest.mark.slow
def test_calibration_lets_a_new_seed_pass(cli, save):
    floor = NOISY + "\n    floor = True"
    Path("mine.py").write_text(floor)
    save("-m", "mine.py:Noisy", path="plain.json", trials=2)
    save("-m", "mine.py:Noisy", "-m", "eszsl", "--calibrate", 5, trials=2)
    assert {r["method"] for r in read()["rows"] if "tolerance" in r} == {"mine.py:Noisy"}
    Path("mine.py").write_text(floor.replace("return np", "np.random.random(7); return np"))
    plain = json.loads(Path("plain.json").read_text()) | {"both_directions": True}
    Path("plain.json").write_text(json.dumps(plain))
    edit(both_directions=True)
    cli("check", "plain.json", status=1)
    cli("check", "base.json")


def test_a_calibration_under_which_guessing_passes_is_not_written(cli, save):
    Path("mine.py").write_text(NOISY)
    save("-m", "mine.py:Noisy")
    before = read()
    assert "guessing would pass" in save("-m", "mine.py:Noisy", "--calibrate", 2, status=2).stderr
    assert "guessing would pass" in cli("check", "base.json", "--calibrate", 2, status=2).stderr
    assert read() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "lower_is_better"),
    [("file", False), ("override", True), ("row", False), ("flag", True)],
)
def test_a_tolerance_may_reach_nearly_to_a_guess_and_no_further(cli, save, place, lower_is_better):
    example = Path(__file__).parents[2] / "plugins/example/zsbench_example/__init__.py"
    study = [*STUDY, "--scenario", "known", "-m", "eszsl", "--metric"]
    study.append(f"{example}:OneError" if lower_is_better else "l-map")
    own, guess = json.loads(cli("run", *study, "-m", "rgs:repeats=10", "--format", "json").stdout)
    lead = 100 * abs(own["mean"] - guess["mean"])
    cli("run", *study, "--save-baseline", "base.json")
    for tolerance, status in [(lead / 2, 0), (lead + 2, 2)]:
        changes = {
            "file": {"tolerance": tolerance},
            "override": {"overrides": [{"method": "eszsl", "tolerance": tolerance}]},
            "row": {"rows": [read()["rows"][0] | {"tolerance": tolerance}]},
        }
        edit(**changes.get(place, {}))
        flag = ["--tolerance", tolerance] if place == "flag" else []
        said = cli("check", "base.json", *flag, status=status).stderr
    assert "guessing would pass" in said
    assert "to run" not in said


def test_one_row_that_guessing_would_pass_is_refused_though_others_are_tight(cli, saved):
    edit(overrides=[{"method": "eszsl", "scenario": "known", "tolerance": 90}])
    assert "in known l-map" in cli("check", "base.json", status=2).stderr
    cli("check", "base.json", "--only", "unseen")


def test_an_override_must_match_a_row_of_the_file(cli, save, saved):
    edit(overrides=[{"method": "eszsl", "tolerance": 0.1}])
    cli("check", "base.json", "--only", "prior")
    strays = {"method": "esz", "metric": "i-map", "view": "regions", "protocol": "ifs:val=0"}
    for field, word in strays.items():
        edit(overrides=[{"scenario": "known", "tolerance": 0.1, field: word}])
        refused = cli("check", "base.json", status=2).stderr
        assert f'"{word}"' in refused
        assert "matches no row" in refused
    before = read()
    for refused in (cli("check", "base.json", "--update", status=2), save(status=2)):
        assert "matches no row" in refused.stderr
    assert read() == before


def test_check_names_the_methods_that_the_baseline_skipped(cli, save):
    Path("mine.py").write_text(NOISY.replace("pass", "raise zsbench.Unsupported('no video')"))
    save("-m", "mine.py:Noisy", "-m", "prior")
    said = cli("check", "base.json").stdout
    assert "mine.py:Noisy: not checked: no video" in said
    assert "Passed: 2 same, 2 skipped" in said
    rows = json.loads(cli("check", "base.json", "--format", "json").stdout)
    assert {row["method"] for row in rows if row["finding"] == "skipped"} == {"mine.py:Noisy"}
    alone = cli("check", "base.json", "--only", "mine.py:Noisy", status=2)
    assert "nothing was checked" in alone.stderr


def test_calibrated_tolerances_give_few_false_alarms():
    rng = np.random.default_rng(0)
    seeds = rng.random((1, 4000, 3)) + 0.01 * rng.standard_normal((6, 4000, 3))
    place = dict.fromkeys(["dataset", "embedding", "protocol", "scenario", "metric"], "")
    repeats = [
        [BaselineRow(**place, method=str(n), values=v) for n, v in enumerate(rows.tolist())]
        for rows in seeds[:5]
    ]
    tolerances = np.array(list(calibrated_tolerances(repeats).values()))
    moves = 100 * np.abs((seeds[5] - seeds[0]).mean(axis=1))
    assert np.mean(moves > tolerances) < 0.004
    assert np.mean(moves > tolerances / 2) > 0.02


def test_names_stay_text_in_junit(cli):
    name = '<b a="1">&\x1b\uffff'
    samples.write_plain("data.h5", samples.entries(), name=name)
    zsbench.run(
        dataset="data.h5", method="prior", protocol="ifs", trials=1, save_baseline="base.json"
    )
    cli("check", "base.json", "--junit", "out.xml")
    case = ElementTree.parse("out.xml").find("testsuite/testcase")
    assert case.get("classname").startswith('<b a="1">&')


def test_our_own_baselines_cover_every_method_in_both_directions():
    folder = Path(__file__).parents[2] / "results/baselines"
    ours = [read(folder / name) for name in ("kitchen.json", "few-shot.json", "voc-siglip.json")]
    covered = {row["method"].partition(":")[0] for own in ours for row in own["rows"]}
    # dualcoop needs a model from the hub, without which a baseline would fail and not skip.
    assert covered == {*samples.built_in_methods(), "calibrated", "centred", "fusion"} - {
        "dualcoop"
    }
    assert all(own["both_directions"] for own in ours)


def test_check_uses_the_baselines_threads_unless_told(cli, save):
    source = NOISY.replace("pass", "import torch; print('on', torch.get_num_threads())")
    Path("mine.py").write_text(source)
    save("-m", "mine.py:Noisy", "--threads", 1)
    assert "on 1" in cli("check", "base.json").stderr
    assert "on 3" in cli("check", "base.json", "--threads", 3).stderr


def test_a_baseline_records_its_device_and_is_checked_there(cli, save):
    import torch

    save("--device", "cpu")
    assert read()["device"] == "cpu"
    assert "Passed" in cli("check", "base.json", "--jobs", 2, "--device", "cpu").stdout
    if not torch.cuda.is_available():
        edit(device="cuda")
        assert "made on a GPU" in cli("check", "base.json", status=2).stderr
        assert "Passed" in cli("check", "base.json", "--device", "cpu").stdout
