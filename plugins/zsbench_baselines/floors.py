"""What can be scored without looking at the features."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat, PositiveInt

import zsbench
from zsbench import Array


@dataclass
class RandomGuess(zsbench.Method):
    """Random guess of scores: the level of chance.

    Its metrics are averaged over `repeats` draws.
    """

    floor = True

    repeats: PositiveInt = 100

    open_vocabulary = False
    reads_views = "none"

    def fit(self, task: zsbench.Task) -> None:
        """There is nothing to learn."""

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        # The harness seeds numpy anew for each repeat.
        generator = np.random.default_rng(np.random.randint(2**31))
        return generator.random((len(instances), len(labels)), np.float32)


@dataclass
class Prior(zsbench.Method):
    """Each label's training frequency, carried to unseen labels by ridge regression.

    The regression is from the labels' vectors, with `penalty`. This is the floor to beat in I-MAP.
    In L-MAP all instances tie, so its value is the share of positives, a little below that of
    `rgs`.
    """

    floor = True

    penalty: PositiveFloat = 0.1

    open_vocabulary = False
    reads_views = "none"

    def fit(self, task: zsbench.Task) -> None:
        seen = task.labels.take(task.labels.seen)
        targets = task.sparse_train
        annotated = np.maximum(len(targets) - targets.count(-1, axis=0), 1)
        frequencies = targets.count(1, axis=0) / annotated
        self.known = dict(zip(seen.names, frequencies.tolist(), strict=True))
        words = zsbench.unit_length(seen.embeddings).astype(np.float64)
        centred = words - words.mean(axis=0)
        gram = centred.T @ centred + self.penalty * np.eye(words.shape[1])
        self.slope = np.linalg.solve(gram, centred.T @ frequencies)
        self.offset = frequencies.mean() - words.mean(axis=0) @ self.slope

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        carried = zsbench.unit_length(labels.embeddings) @ self.slope + self.offset
        priors = [self.known.get(*label) for label in zip(labels.names, carried, strict=True)]
        return np.tile(np.array(priors, np.float32), (len(instances), 1))
