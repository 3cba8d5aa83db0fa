"""An epoch's arithmetic in each network, against this machine's rate for large matrix products.

The data is synthetic, with 1,024 features and 343 seen labels. Methods that read steps get nine.
DualCoOp has no epochs and needs a real text encoder, so it is timed for a step on `emoji`.
"""

import re
import time
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import profile
from torch.utils.flop_counter import FlopCounterMode

import samples
import zsbench
from zsbench.training import linear

DIM, LABELS, WORD_SIZE, POSITIVES = 1024, 343, 300, 4
ROUNDS = 4
PRODUCT = re.compile(r"aten::(.*mm$|mkldnn_linear|.*convolution|.*attention)")

# The aim is 0.5. Each is held somewhat below the lowest share that was measured.
LEAST_SHARES = {
    "fast0tag": 0.12, "sdl": 0.11, "lesa": 0.25, "ml-decoder": 0.06, "biam": 0.16, "jlre": 0.17,
    "dualcoop": 0.38,
}  # fmt: skip


def task_of(count, steps):
    rng = np.random.default_rng(0)
    instances = zsbench.Instances(rng.standard_normal((count, steps, DIM), np.float32))
    targets = (rng.random((count, LABELS)) < POSITIVES / LABELS).astype(np.int8)
    sparse = zsbench.SparseTargets.of_dense(targets)
    train, val = np.split(np.arange(count), [count * 4 // 5])
    words = rng.standard_normal((LABELS, WORD_SIZE))
    return zsbench.Task(
        train=instances.take(train).detached(),
        val=instances.take(val).detached(),
        sparse_train=sparse.take(train),
        sparse_val=sparse.take(val),
        labels=zsbench.Labels(range(LABELS), words, np.ones(LABELS, bool)),
    )


def between_logs(method, task, reading):
    """How far a reading moves in each epoch but the first, with the epoch's validation."""
    readings = []
    method.fit(task.replace(on_log=lambda _: readings.append(reading())))
    return np.diff(readings)


def operations(method, task):
    """Those of the products alone. torch counts none in oneDNN or in its fused attention."""
    with (
        mock.patch("torch.backends.mkldnn.is_available", return_value=False),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        return between_logs(method, task, counter.get_total_flops)[0]


def best_rate(timed):
    x = torch.rand(2048, 2048)
    return max(2 * len(x) ** 3 / timed(lambda f=f: f(x, x), 5)[0] for f in (torch.mm, linear))


def profiled_seconds(method, task):
    """In one epoch under the profiler: all of it, its products and its optimiser."""
    with profile(
        schedule=torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=1)
    ) as profiler:
        method.fit(task.replace(on_log=lambda _: profiler.step()))
    events = profiler.key_averages()
    return (
        sum(own.cpu_time_total for own in events if own.key.startswith("ProfilerStep")) / 1e6,
        sum(own.self_cpu_time_total for own in events if PRODUCT.match(own.key)) / 1e6,
        sum(own.cpu_time_total for own in events if own.key.startswith("Optimizer.step")) / 1e6,
    )


@pytest.mark.parametrize("name", LEAST_SHARES)
def test_share_of_the_machines_rate(name, timed, figure):
    if name == "dualcoop":
        task, rounds = samples.task_of(zsbench.load_dataset("emoji"))[0], "iterations"
        task = task.replace(labels=task.labels.take(task.labels.seen))
    else:
        task = task_of(4000, 1) if name in ("fast0tag", "sdl") else task_of(1200, 9)
        rounds = "epochs"
    short, long = (samples.method_named(f"{name}:{rounds}={n}") for n in (2, 1 + ROUNDS))
    count = operations(short, task)
    seconds, limit = between_logs(long, task, time.perf_counter).min(), best_rate(timed)
    epoch, products, optimiser = profiled_seconds(short, task)
    figure(
        f"{count / 1e9:.0f} GFLOP in {seconds:.2f} s, {count / seconds / limit:.2f} of "
        f"{limit / 1e9:.0f} GFLOP/s; products take {products / epoch:.0%} of the time at "
        f"{count / products / limit:.2f} of that rate, and the optimiser {optimiser / epoch:.0%}"
    )
    assert count / seconds >= LEAST_SHARES[name] * limit
