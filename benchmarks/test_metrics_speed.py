"""L-MAP plus I-MAP at the size of NUS-WIDE's test set, on synthetic scores."""

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, label_ranking_average_precision_score
from torchmetrics.functional.classification import (
    multilabel_average_precision,
    multilabel_ranking_average_precision,
)

import zsbench

SHAPE = (107_859, 1_006)


def test_mean_average_precisions(benchmark, timed, speedup):
    rng = np.random.default_rng(0)
    targets = (rng.random(SHAPE, np.float32) < 0.006).astype(np.int8)
    # Within [0, 1], or torchmetrics would apply a sigmoid and make ties of its own.
    scores = (rng.random(SHAPE, np.float32) + 0.1 * targets).astype(np.float32) / 1.1

    ours = benchmark.pedantic(
        lambda: [zsbench.evaluate(scores, targets, metric) for metric in ("l-map", "i-map")],
        rounds=6,
    )

    # The peers are spared the work of leaving out rows with no positive.
    labelled = targets.any(axis=1)
    rows = (targets[labelled], scores[labelled])
    torch_all = (torch.from_numpy(scores), torch.from_numpy(targets).long())
    torch_rows = (torch.from_numpy(rows[1]), torch.from_numpy(rows[0]).long())
    options = {"num_labels": SHAPE[1], "validate_args": False}
    peers = {
        "scikit-learn": (
            lambda: average_precision_score(targets, scores),
            lambda: label_ranking_average_precision_score(*rows),
        ),
        "torchmetrics": (
            lambda: multilabel_average_precision(*torch_all, **options),
            lambda: multilabel_ranking_average_precision(*torch_rows, **options),
        ),
    }
    ratios = []
    for peer, functions in peers.items():
        seconds, values = zip(*map(timed, functions), strict=True)
        # torchmetrics sums in float32.
        tolerance = 1e-9 if peer == "scikit-learn" else 1e-4
        assert ours == pytest.approx(list(map(float, values)), rel=tolerance)
        ratios.append(speedup(peer, sum(seconds)))
    assert ratios[0] >= 50  # The aim is 100.
