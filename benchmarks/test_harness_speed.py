"""What the harness itself costs, against benchopt and a forkserver; and what a second job gains."""

import compileall
import subprocess
import sys
from pathlib import Path

import pytest

import zsbench

TRIVIAL = """
import numpy as np
import zsbench

class Trivial(zsbench.Method):
    def fit(self, task):
        pass

    def score(self, instances, labels):
        return np.zeros((len(instances), len(labels)))
"""
PEER = {
    "objective.py": """
from benchopt import BaseObjective

class Objective(BaseObjective):
    name = "trivial"
    def set_data(self, x): self.x = x
    def get_objective(self): return dict(x=self.x)
    def get_one_result(self): return dict(scores=self.x)
    def evaluate_result(self, scores): return float(scores.mean())
""",
    "datasets/small.py": """
import numpy as np
from benchopt import BaseDataset

class Dataset(BaseDataset):
    name = "small"
    def get_data(self): return dict(x=np.ones((100, 16)))
""",
    "solvers/trivial.py": """
from benchopt import BaseSolver

class Solver(BaseSolver):
    name = "trivial"
    sampling_strategy = "run_once"
    def set_objective(self, x): self.x = x
    def run(self, _): pass
    def get_result(self): return dict(scores=0 * self.x)
""",
}
FORKSERVER = """
import multiprocessing
import sys

import zsbench
from zsbench.core.task import make_task
from zsbench.registry.resolve import choose

def run(trial):
    data = zsbench.load_dataset("audioset-mini")
    split = choose("protocol", "ifs").plugin.split(data, zsbench.Draw(0, trial))
    task, method = make_task(data, data.default_embedding, split), choose("method", "prior").plugin
    method.fit(task)
    scores = method.score(data.instances.take(split.test), task.labels)
    zsbench.evaluate(scores, data.targets[split.test], "i-map")

if __name__ == "__main__":
    run(0)  # So that the server preloads every module that a run needs.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([name for name in sys.modules if name.startswith("zsbench")])
    with context.Pool(1, maxtasksperchild=1) as pool:
        pool.map(run, range(int(sys.argv[1])), chunksize=1)
"""


def call(program, *arguments, cwd):
    script = Path(sys.executable).with_name(program)
    subprocess.run([script, *map(str, arguments)], check=True, capture_output=True, cwd=cwd)


@pytest.fixture
def commands(tmp_path):
    """For each harness, a command that makes some number of trivial runs, with one metric."""
    pytest.importorskip("benchopt")
    # pip compiled benchopt's modules. Python may be set never to keep an editable package's.
    compileall.compile_dir(Path(zsbench.__file__).parent, quiet=1)
    for name, source in {"trivial.py": TRIVIAL, **PEER}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)

    def ours(runs, again):
        study = ["-d", "kitchen:instances=100,labels=16,steps=1,dim=16", "-p", "ifs"]
        options = [
            "--scenario",
            "gzsl",
            "--metric",
            "i-map",
            "--trials",
            runs,
            *["--force"] * again,
        ]
        call("zsbench", "run", "-m", "trivial.py:Trivial", *study, *options, cwd=tmp_path)

    def theirs(runs, again):
        options = ["--no-plot", "-r", runs, *["-f", "trivial"] * again]
        call("benchopt", "run", ".", *options, cwd=tmp_path)

    return ours, theirs


def test_cost_of_one_more_run(commands, timed, figure):
    ours, theirs = (
        (timed(lambda c=c: c(410, True), 2)[0] - timed(lambda c=c: c(10, True), 2)[0]) / 400
        for c in commands
    )
    figure(f"{1000 * ours:.1f} ms, benchopt {1000 * theirs:.1f} ms")
    assert ours < 2.8 * theirs  # The aim is 1.


def test_one_more_run_against_a_forkserver(timed, figure, tmp_path):
    """The peer also gives each run a new process, but it neither records nor stores anything."""
    (tmp_path / "peer.py").write_text(FORKSERVER)

    def ours(runs):
        study = ["-d", "audioset-mini", "-p", "ifs", "--scenario", "gzsl", "--metric", "i-map"]
        call("zsbench", "run", "-m", "prior", *study, "--trials", runs, "--force", cwd=tmp_path)

    def theirs(runs):
        call("python", "peer.py", runs, cwd=tmp_path)

    own, peer = (
        (timed(lambda c=c: c(23), 2)[0] - timed(lambda c=c: c(3), 2)[0]) / 20
        for c in (ours, theirs)
    )
    figure(f"{1000 * own:.0f} ms, the forkserver {1000 * peer:.0f} ms")
    assert own < peer


def test_printing_a_stored_study(benchmark, commands, timed, speedup):
    ours, theirs = commands
    for command in commands:
        command(200, False)
    benchmark.pedantic(ours, (200, False), rounds=3)
    assert speedup("benchopt", timed(lambda: theirs(200, False), 3)[0]) >= 1.4  # The aim is 4.


def test_two_jobs(timed, figure, tmp_path):
    def study(jobs):
        methods = ["-m", "taep", "-m", "conse", "-m", "eszsl", "-m", "latem-m:epochs=5"]
        options = ["--trials", 25, "--threads", 1, "--force", "--jobs", jobs]
        call("zsbench", "run", "-d", "kitchen", *methods, *options, cwd=tmp_path)

    # The two take turns, since a machine's speed drifts within the minutes that they take.
    rounds = [[timed(lambda n=jobs: study(n))[0] for jobs in (2, 1)] for _ in range(2)]
    two, one = map(min, zip(*rounds, strict=True))
    each = ", ".join(f"{own:.0f} s against {other:.0f} s" for own, other in rounds)
    figure(f"{two:.1f} s, one job {one:.1f} s, ratio {one / two:.2f}; the rounds took {each}")
    assert one >= 1.5 * two  # The aim is 1.7.
