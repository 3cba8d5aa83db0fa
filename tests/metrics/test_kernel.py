"""When the compiled kernel is loaded, and what that does to a process and to a run."""

import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import samples
import zsbench
from zsbench.metrics import counting

MEASURE = """
import os, sys, numpy as np, zsbench
from zsbench.metrics import counting
from zsbench.study.processes.server import exit_status, fork, is_safe_to_fork

def measure():
    return zsbench.evaluate(np.arange(9.0).reshape(3, 3), np.eye(3), "l-map")

plain = measure()
print("numba" in sys.modules)
counting.LEAST_COMPILED = 0
print(measure() == plain, is_safe_to_fork(), exit_status(fork(lambda: int(measure() != plain))))
from zsbench.metrics.kernel import count_in_lines
print(len(count_in_lines.stats.cache_misses))
"""


def printed(**environment):
    command = [sys.executable, "-c", MEASURE]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.slow
def test_it_is_compiled_once_and_for_large_inputs_alone_and_a_fork_can_use_it(tmp_path):
    first, second = (printed(NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first == ["False", "True", "True", "0", "1"]
    assert second == [*first[:-1], "0"]


@pytest.mark.slow
def test_it_runs_where_there_is_no_folder_to_keep_it_in():
    no_folder = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert printed(**no_folder) == ["False", "True", "True", "0", "1"]


@dataclass
class Validating(zsbench.Method):
    def fit(self, task):
        counting.LEAST_COMPILED = 0
        zsbench.evaluate(np.ones(task.sparse_val.shape), task.sparse_val, "i-map")
        assert "numba" in sys.modules

    def score(self, instances, labels):
        return np.zeros((len(instances), len(labels)))


@pytest.mark.slow
def test_a_run_that_loads_it_is_reused():
    study = {"dataset": samples.SMALL, "method": Validating(), "protocol": "ifs", "trials": 1}
    outcomes = [zsbench.run(**study).outcomes[0] for _ in range(2)]
    assert [(own.status, own.reused) for own in outcomes] == [("done", False), ("done", True)]
