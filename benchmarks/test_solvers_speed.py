"""The linear solver and TAEP on VOC2007, which must be in the folder that ZSBENCH_DATA names."""

import numpy as np
import pytest
import torch
from sklearn.svm import LinearSVR

import samples
import zsbench
from zsbench.data.file import named_files
from zsbench.splits.protocols import InstanceFirst
from zsbench_baselines.linear import DSP
from zsbench_baselines.networks import Fast0Tag
from zsbench_taep import TAEP
from zsbench_taep.solver import solve

SAMPLED_OUTPUTS = 10


@pytest.fixture(scope="module")
def task():
    if "voc2007" not in named_files():
        pytest.skip("voc2007.h5 is not in the folder that ZSBENCH_DATA names")
    protocol = InstanceFirst(unseen=10, train="labelled")
    return samples.task_of(zsbench.load_dataset("voc2007"), protocol)[0]


def test_dsp(benchmark, timed, speedup, task):
    method = DSP()
    benchmark.pedantic(method.fit, (task,), rounds=3)
    x, y = method.regression(task)
    outputs = np.random.default_rng(0).choice(y.shape[1], SAMPLED_OUTPUTS, replace=False)
    peer = LinearSVR(C=method.c, epsilon=method.epsilon, fit_intercept=False, random_state=0)
    seconds, theirs = timed(lambda: np.column_stack([peer.fit(x, y[:, j]).coef_ for j in outputs]))

    def objective(weights):
        misses = np.maximum(0, np.abs(x @ weights - y[:, outputs]) - method.epsilon)
        return np.sum(weights**2) / 2 + method.c * misses.sum()

    excess = objective(method.weights[:, outputs]) / objective(theirs) - 1
    peer_name = f"LinearSVR (our objective {excess:+.2%})"
    assert speedup(peer_name, seconds * y.shape[1] / SAMPLED_OUTPUTS) >= 20
    assert excess <= 0.01


def test_taep(benchmark, timed, speedup, task):
    method = TAEP(gap=0.02)

    def fit(learn_u=True):
        torch.manual_seed(0)
        objective, _, start = method.problem(task)
        return solve(objective, start, method.gap, method.iterations, task.log, learn_u)

    def fit_fast0tag():
        torch.manual_seed(0)
        Fast0Tag().fit(task)

    solution = benchmark.pedantic(fit, rounds=3)
    at_start = fit(learn_u=False)
    found = f"gap {solution.gap:.1%}, objective {solution.value:.0f} from {at_start.value:.0f}"
    assert speedup(f"Fast0Tag ({found})", timed(fit_fast0tag, rounds=3)[0]) >= 1
    assert solution.gap <= 0.02
    assert solution.value < at_start.value
