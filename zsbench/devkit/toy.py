"""An easy synthetic task: features are a linear map of the sum of the labels' vectors."""

from typing import NamedTuple

import numpy as np

from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset
from zsbench.core.instances import Instances
from zsbench.core.preprocessing import unit_length
from zsbench.core.split import Split
from zsbench.core.task import Task, make_task

_TRAIN, _VAL, _TEST = 240, 60, 200
_LABELS, _UNSEEN, _WORD_SIZE, _DIM = 24, 6, 8, 16


class Toy(NamedTuple):
    task: Task
    test: Instances
    targets: Array


def toy_problem(steps: int, empty_labels: int = 0) -> Toy:
    """The first `empty_labels` seen labels have no training positive."""
    rng = np.random.default_rng(0)
    count = _TRAIN + _VAL + _TEST
    words = unit_length(rng.standard_normal((_LABELS, _WORD_SIZE)))
    seen = rng.permutation(_LABELS) >= _UNSEEN
    chances = rng.random((count, _LABELS))
    chances[: _TRAIN + _VAL, ~seen] = 1
    chances[:_TRAIN, np.flatnonzero(seen)[:empty_labels]] = 1
    targets = chances.argsort(axis=1).argsort(axis=1) < rng.integers(1, 3, (count, 1))
    clean = targets @ words @ rng.standard_normal((_WORD_SIZE, _DIM))
    similarity = (1 + words @ words.T) / 2
    dataset = Dataset(
        features=(clean[:, None] + 0.2 * rng.standard_normal((count, steps, _DIM))).astype("f"),
        lengths=rng.integers((steps + 1) // 2, steps + 1, count),
        targets=targets,
        labels=[f"label {number}" for number in range(_LABELS)],
        ids=[f"row {number:03}" for number in range(count)],
        embeddings={"words": words},
        similarities={"hierarchy": similarity, "cooccurrence": similarity},
        synthetic=True,
    )
    train, val, test = np.split(np.arange(count), [_TRAIN, _TRAIN + _VAL])
    task = make_task(dataset, "words", Split(train, val, test, seen))
    return Toy(task, dataset.instances.take(test), dataset.targets[test])
