import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import samples

RUN = ["run", "-d", samples.SMALL, "-p", "ifs", "--trials", "2"]
FAULTY = """
    import sys
    from dataclasses import dataclass
    import numpy as np
    import zsbench

    @dataclass
    class Faulty(zsbench.Method):
        fault: str = ""

        def fit(self, task):
            print("chatter")
            if self.fault == "raise":
                raise RuntimeError("boom")
            if self.fault == "exit":
                sys.exit(0)
            if self.fault == "unsupported":
                raise zsbench.Unsupported("needs audio")

        def score(self, instances, labels):
            scores = np.ones((len(instances), len(labels)))
            faults = dict(nan=scores * np.nan, inf=scores * np.inf, shape=scores.T, none=None)
            return faults.get(self.fault, scores)

    class Broken(zsbench.Metric, zsbench.Scenario, zsbench.Protocol, zsbench.DatasetSource):
        def compute(self, *_):
            raise RuntimeError("boom")
        columns = split = load = compute
"""


@pytest.fixture
def faulty(install):
    install(
        {"faulty.py": FAULTY, "unimportable.py": "import no_such_library"},
        methods=["faulty = faulty:Faulty", "unimportable = unimportable:X", "odd = faulty:np"],
        **{
            kind: ["broken = faulty:Broken"]
            for kind in ("metrics", "scenarios", "protocols", "datasets")
        },
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "jrle"], "Did you mean 'jlre'"),
        (["-m", "jlre:los=hinge"], "Did you mean 'loss'"),
        (["-m", "jlre:epochs=many"], "epochs=many is not valid"),
        (["-m", "jlre:epochs=0"], "greater than 0"),
        (["-p", "lsf"], "Did you mean 'lfs'"),
        (["-p", "lfs:val=999"], "lfs:val=999 on kitchen"),
        (["-d", "kitchn"], "Did you mean 'kitchen'"),
        (["-d", "absent.h5"], "no dataset file at absent.h5"),
        (["-d", "text.h5"], "cannot read"),
        (["--metric", "imap"], "Did you mean 'i-map'"),
        (["--metric", "f1:k=0"], "greater than 0"),
        (["--scenario", "unsen"], "Did you mean 'unseen'"),
        (["--embedding", "word"], "Did you mean 'words'"),
        (["--out", "text.h5"], "cannot keep results in"),
        (["absent.toml"], "unknown study"),
    ],
)
def test_bad_input_stops_before_any_training(cli, arguments, message):
    Path("text.h5").write_text("not HDF5")
    result = cli(*RUN, "-m", "prior", *arguments, status=2)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert not Path("results").exists()


def test_a_missing_method_or_store_says_what_to_do(cli):
    assert "choose a method with -m" in cli("run", status=2).stderr
    assert "holds no results" in cli("report", "nowhere", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "faulty:fault=raise"], "RuntimeError: boom (faulty.py, line 14)"),
        (["-m", "faulty:fault=exit"], "SystemExit"),
        (["-m", "faulty:fault=nan"], "scores are NaN"),
        (["-m", "faulty:fault=inf"], "scores are infinite"),
        (["-m", "faulty:fault=shape"], "scores have shape (16, 60)"),
        (["-m", "faulty:fault=none"], "scores must be real numbers"),
        (["-m", "unimportable"], "method unimportable failed to load: ModuleNotFoundError"),
        (["-m", "odd"], "not a subclass of zsbench.Method"),
        (["--metric", "broken"], "metric broken failed: RuntimeError: boom"),
        (["--scenario", "broken"], "scenario broken failed"),
        (["-p", "broken"], "protocol broken on kitchen"),
        (["-d", "broken"], "dataset broken failed"),
    ],
)
def test_a_faulty_plugin_costs_only_its_own_rows(cli, faulty, arguments, message):
    sound = [*RUN, "-m", "prior", "--metric", "i-map", "--scenario", "gzsl", "--format", "json"]
    result = cli("run", *arguments, *sound[1:], status=1)
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert cli("report", "--format", "json", status=1).stdout == result.stdout
    scored = [row for row in json.loads(result.stdout) if row["mean"] is not None]
    assert scored == json.loads(cli(*sound).stdout)


def test_an_unsupported_method_is_skipped_and_no_failure(cli, faulty):
    printed = cli(*RUN, "-m", "faulty:fault=unsupported", "-m", "prior").stdout
    assert "skipped: needs audio" in printed


def test_pdb_opens_where_a_method_raises(cli, faulty, monkeypatch):
    opened = []
    monkeypatch.setattr("pdb.post_mortem", opened.append)
    assert "Traceback" in cli(*RUN, "-m", "faulty:fault=raise", "--pdb", status=1).stderr
    assert len(opened) == 2


def test_list_shows_parameters_and_broken_plugins(cli, faulty):
    printed = " ".join(cli("list").stdout.split())
    for expected in ["loss=ranknet", "[stranger 1.0]", "no_such_library", "voc-map", "kitchen"]:
        assert expected in printed


def test_two_distributions_cannot_share_a_name(cli, install):
    install({"other.py": "pass"}, "other", methods=["prior = other:Prior"])
    assert "each register a method named 'prior'" in cli(*RUN, "-m", "prior", status=2).stderr
    cli(*RUN, "-m", "rgs:repeats=1")


def test_run_again_and_report_print_the_same(cli):
    first, again = (cli(*RUN, "-m", samples.QUICK_JLRE, "-m", "prior") for _ in range(2))
    assert "4 to run, 0 reused" in first.stderr
    assert "0 to run, 4 reused" in again.stderr
    elsewhere = cli(*RUN, "-m", samples.QUICK_JLRE, "-m", "prior", "--out", "new")
    assert first.stdout == again.stdout == elsewhere.stdout == cli("report", "new").stdout


def test_a_study_file_names_methods_and_yields_to_flags(cli):
    Path("study").mkdir()
    samples.write_plain("study/data.h5", samples.entries())
    Path("study/unseen.txt").write_text("label 1\nlabel 2")
    Path("study/mine.toml").write_text("""
        datasets = ["data.h5"]
        protocols = ["ifs:unseen_file=unseen.txt"]
        methods = [{ spec = "prior", name = "Label prior" }]
        metrics = ["i-map"]
        trials = 5
    """)
    assert "Label prior †" in cli("run", "study/mine.toml").stdout
    row = json.loads(cli("run", "study/mine.toml", "--trials", 2, "--format", "json").stdout)[0]
    assert (row["dataset"], row["method"], row["name"]) == ("data", "prior", "Label prior")
    assert len(row["values"]) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trails = 3", "Did you mean 'trials'"),
        ("trials = 'three'", "trials: Input should be a valid integer"),
        ("methods = [{ name = 'x' }]", "an entry has `spec`"),
        ("methods = [", "mine.toml"),
    ],
)
def test_a_bad_study_file_is_refused(cli, text, message):
    Path("mine.toml").write_text(text)
    assert message in cli("run", "mine.toml", status=2).stderr


def test_data_info_shows_sizes_overlap_and_labels_without_positives(cli):
    content = samples.entries(groups=[f"s{row % 6}" for row in range(120)])
    content["targets"][:, 0] = 0
    samples.write_plain("data.h5", content)
    printed = cli("data", "info", "data.h5", "-p", "supervised", "-p", "lfs", "--trials", 1).stdout
    supervised, lfs = (line.split() for line in printed.splitlines() if line.startswith("0 "))
    assert supervised == ["0", "80", "20", "20", "12", "0", "1", "0", "of", "1"]
    assert lfs[-3:] == ["6", "of", "6"]


@pytest.mark.parametrize("arguments", [["--help"], ["report"], ["report", "--metric", "f1:k=2"]])
def test_help_and_report_never_import_torch(cli, arguments):
    cli(*RUN, "-m", samples.QUICK_JLRE, "-m", "rgs:repeats=2")
    command = [sys.executable, "-X", "importtime", "-m", "zsbench", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "click" in imported
    assert "torch" not in imported


@pytest.mark.skipif(sys.platform != "linux", reason="reads a Linux pseudo-terminal")
def test_a_terminal_gets_a_bar_with_the_time_left():
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "zsbench", *RUN, "-m", "prior"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, env=environment, check=True)
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    os.close(screen)
    os.close(terminal)
    assert "━" in shown
    assert "left" in shown


@pytest.mark.parametrize("given", [None, "7"])
@pytest.mark.parametrize(
    ("name", "usual"), [("GOMP_SPINCOUNT", "2000"), ("OPENBLAS_THREAD_TIMEOUT", "22")]
)
def test_the_command_shortens_the_spin_of_threads_unless_told(cli, monkeypatch, name, usual, given):
    monkeypatch.delenv(name, raising=False)
    if given:
        monkeypatch.setenv(name, given)
    cli("list", "scenarios")
    assert os.environ[name] == (given or usual)
