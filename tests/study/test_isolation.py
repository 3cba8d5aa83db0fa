"""No run and no candidate is touched by what another has done."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

import samples
import zsbench

PREAMBLE = "import os, sys, samples\n"


def run(method, **choices):
    usual = {"dataset": samples.SMALL, "protocol": "ifs", "metric": "l-map", "force": True}
    return zsbench.run(method=method, **usual | choices)


def values(results, method=0):
    assert not results.failures
    name = list(dict.fromkeys(row.method for row in results.rows))[method]
    return [row.values for row in results.rows if row.method == name]


@pytest.fixture
def notebook():
    """The classes of `samples.STATEFUL`, defined as in a notebook's cell."""
    namespace = {"__name__": "__main__"}
    exec(samples.STATEFUL, namespace)
    return namespace


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Remembers", "Caches"])
@pytest.mark.parametrize("where", [{}, {"pdb": True}], ids=str)
def test_a_method_cannot_carry_labels_into_the_next_trial(name, where):
    Path("mine.py").write_text(samples.STATEFUL)
    assert values(run(f"mine.py:{name}", **where)) == values(run("mine.py:Forgets"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Remembers", "Caches"])
@pytest.mark.parametrize("picklable", [True, False])
def test_nor_can_a_class_from_a_notebook(notebook, name, picklable):
    if not picklable:
        notebook[name].lock = threading.Lock()
    assert values(run(notebook[name])) == values(run(notebook["Forgets"]))
    assert notebook["CACHE"] == notebook["Remembers"].means == {}


@dataclass
class Counts(samples.Ridge):
    fits = 0
    search_space = {"alpha": [1.0, 2.0, 3.0]}  # noqa: RUF012

    def fit(self, task):
        samples.tell(Counts.fits)
        Counts.fits += 1
        if self.alpha == 2:
            os._exit(3)
        super().fit(task)


def test_each_candidate_starts_afresh_and_one_that_dies_only_loses():
    results = run(Counts, tune=True, trials=1, selection="validation")
    assert samples.told() == [0, 0, 0, 0]
    candidates = results.stored_run(results.outcomes[0]).info.candidates
    assert [c.error for c in candidates if c.error] == ["its process exited with status 3"]


def test_so_do_the_candidates_of_fit(monkeypatch):
    monkeypatch.setattr(Counts, "fits", 0)
    zsbench.fit(Counts, samples.dataset(), tune=True, calibrate=False)
    assert samples.told() == [0, 0, 0, 0]


@pytest.mark.parametrize(
    "source",
    [
        "import torch\nclass Mine(samples.Ridge):\n  def fit(self, task):\n"
        "    torch.set_default_dtype(torch.float64)\n    super().fit(task)",
        "import torch\ntorch.set_default_dtype(torch.float64)\nclass Mine(samples.Ridge): pass",
    ],
    ids=["in fit", "on import"],
)
def test_a_changed_default_type_does_not_reach_the_next_method(source):
    import torch

    Path("mine.py").write_text(PREAMBLE + source)
    alone = run(samples.QUICK_JLRE, trials=1)
    try:
        assert values(run(["mine.py:Mine", samples.QUICK_JLRE], trials=1), 1) == values(alone)
    finally:
        torch.set_default_dtype(torch.float32)


def test_two_plugins_each_get_the_helper_beside_them_and_not_the_others_variables(monkeypatch):
    monkeypatch.delenv("LEAKED", raising=False)
    for folder, first in [("a", "os.environ['LEAKED'] = '1'"), ("b", "")]:
        Path(folder).mkdir()
        Path(folder, "shared_name.py").write_text(f"def only_in_{folder}(): return {folder!r}")
        Path(folder, "mine.py").write_text(
            f"{PREAMBLE}from shared_name import only_in_{folder} as name\n{first}\n"
            "class Mine(samples.Ridge):\n  def fit(self, task):\n"
            "    samples.tell((name(), os.environ.get('LEAKED')))\n    super().fit(task)"
        )
    try:
        assert not run(["a/mine.py:Mine", "b/mine.py:Mine"], trials=1).failures
    finally:
        os.environ.pop("LEAKED", None)
        sys.modules.pop("shared_name", None)
    assert samples.told() == [("a", "1"), ("b", None)]


def test_a_module_that_starts_a_thread_has_it_in_every_run():
    Path("mine.py").write_text(
        f"{PREAMBLE}from concurrent.futures import ThreadPoolExecutor\n"
        "POOL = ThreadPoolExecutor(1)\nPOOL.submit(int).result()\n"
        "class Mine(samples.Ridge):\n  def fit(self, task):\n"
        "    POOL.submit(super().fit, task).result(5)"
    )
    assert values(run("mine.py:Mine")) == values(run(samples.Ridge))


@pytest.mark.parametrize(("given", "expected"), [(None, "22"), ("26", "26")])
def test_idle_blas_threads_of_a_run_sleep_soon_unless_told_otherwise(monkeypatch, given, expected):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    if given:
        monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", given)
    Path("mine.py").write_text(
        f"{PREAMBLE}class Mine(samples.Ridge):\n  def fit(self, task):\n"
        "    raise ValueError('power ' + os.environ['OPENBLAS_THREAD_TIMEOUT'])\n"
    )
    (failure,) = run("mine.py:Mine", trials=1).failures
    assert f"power {expected}" in str(failure)


@pytest.mark.slow
def test_a_module_that_starts_torchs_threads_can_be_tuned(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    Path("mine.py").write_text(
        f"{PREAMBLE}import torch\nBASIS = torch.randn(600, 600).exp()\n"
        "class Mine(samples.Ridge):\n  search_space = dict(alpha=[1.0, 9.0])\n"
        "  def fit(self, task):\n    BASIS.log().sum()\n    super().fit(task)\n"
    )
    Path("plain.py").write_text(
        f"{PREAMBLE}class Mine(samples.Ridge):\n  search_space = dict(alpha=[1.0, 9.0])"
    )
    choices = {"tune": True, "trials": 1, "threads": 2, "selection": "validation"}
    results = run(["mine.py:Mine", "plain.py:Mine"], time_limit=200, **choices)
    assert values(results) == values(results, 1)
    assert len(results.stored_run(results.outcomes[0]).info.candidates) == 2


@pytest.mark.slow
def test_where_there_is_no_fork_each_run_has_a_new_interpreter(tmp_path):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os\ndel os.fork, os.register_at_fork")
    Path("mine.py").write_text(
        f"{samples.STATEFUL}\nclass Dies(Remembers):\n"
        "  def fit(self, task): __import__('os')._exit(3)"
    )
    study = ["run", "-d", samples.SMALL, "-p", "ifs", "--metric", "l-map", "--format", "json"]
    command = [sys.executable, "-m", "zsbench", *study, "--scenario", "unseen"]
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path])

    def rows(*options):
        env = os.environ | {"PYTHONPATH": path}
        done = subprocess.run([*command, *options], env=env, capture_output=True, text=True)
        return json.loads(done.stdout), done.stderr

    (remembers, dies), _ = rows("-m", "mine.py:Remembers", "-m", "mine.py:Dies", "--jobs", "2")
    honest = run("mine.py:Forgets", scenario="unseen", out="forked")
    assert remembers["mean"] == honest.rows[0].mean
    assert "its process exited with status 3" in dies["reason"]
    assert "0 to run, 3 reused" in rows("-m", "mine.py:Remembers")[1]
    tuning = ["--tune", "--selection", "validation", "--trials", "1"]
    assert rows("-m", "mine.py:Remembers", *tuning)[0][0]["mean"] == honest.rows[0].values[0]


def test_a_method_prints_to_the_caller_and_can_stop_at_a_breakpoint():
    Path("mine.py").write_text(
        "import numpy, zsbench\nclass Mine(zsbench.Method):\n"
        "  def fit(self, task):\n    print('fitting é'); secret = 6 * 7\n"
        "    breakpoint()\n    pass\n"
        "  def score(self, instances, labels): return numpy.ones((len(instances), len(labels)))"
    )
    command = [sys.executable, "-m", "zsbench", "run", "-m", "mine.py:Mine", "-p", "ifs"]
    typed = {"input": "p f'it is {secret}'\nc\n", "capture_output": True, "encoding": "utf-8"}
    said = subprocess.run([*command, "--trials", "1"], check=True, **typed).stderr
    assert ("fitting é" in said, "it is 42" in said) == (True, True)
