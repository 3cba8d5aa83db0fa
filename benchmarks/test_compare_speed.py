"""`zsbench compare` for one pair at the size of NUS-WIDE's test set, on synthetic data."""

import subprocess
import sys

import numpy as np
from sklearn.metrics import average_precision_score

import zsbench

TEST, TRAIN, LABELS = 107_859, 4_000, 1_006


def test_a_pair_at_the_size_of_nus_wide(benchmark, timed, speedup, tmp_path):
    rng, count = np.random.default_rng(0), TRAIN + TEST
    vectors = rng.standard_normal((LABELS, 32), np.float32)
    targets = (rng.random((count, LABELS), np.float32) < 0.006).astype(np.int8)
    dataset = zsbench.Dataset(
        features=targets @ vectors + rng.standard_normal((count, 32), np.float32),
        targets=targets,
        ids=[str(number) for number in range(count)],
        labels=[f"label {number}" for number in range(LABELS)],
        embeddings={"random": vectors},
        partition=["train"] * TRAIN + ["test"] * TEST,
    )
    results = zsbench.run(
        dataset=dataset,
        method=["eszsl", "eszsl:label_penalty=100"],
        protocol="ifs:unseen=81",
        scenario="gzsl",
        metric=["l-map", "i-map"],
        trials=1,
        out=tmp_path,
    )
    command = [sys.executable, "-m", "zsbench", "compare", tmp_path]
    benchmark.pedantic(
        subprocess.run, (command,), {"check": True, "capture_output": True}, rounds=2
    )

    run = results.stored_run(results.outcomes[0])
    assert run.scores.shape == (TEST, LABELS)
    truth = run.truth.sparse_targets.dense()
    seconds, _ = timed(lambda: average_precision_score(truth, run.scores))
    assert speedup("one L-MAP by scikit-learn", seconds) >= 2  # The aim is 3.
