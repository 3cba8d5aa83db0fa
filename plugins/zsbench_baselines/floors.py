"""What can be scored without looking at the features."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat, PositiveInt

import zsbench
from zsbench import Array


@dataclass
class RandomGuess(zsbench.Method):
    """Random guess of scores: the level of chance."""

    floor = True

    repeats: PositiveInt = 100

    def fit(self, task: zsbench.Task) -> None:
        """There is nothing to learn."""

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        # The harness seeds numpy anew for each repeat.
        generator = np.random.default_rng(np.random.randint(2**31))
        return generator.random((len(instances), len(labels)), np.float32)


@dataclass
class Prior(zsbench.Method):
    """Each label's training frequency, which an unseen label takes from similar seen ones."""

    floor = True

    temperature: PositiveFloat = 0.1

    def fit(self, task: zsbench.Task) -> None:
        seen = task.labels.take(task.labels.seen)
        annotated = np.maximum(np.sum(~task.train_ignored, axis=0), 1)
        self.names = seen.names
        self.words = zsbench.unit_length(seen.embeddings)
        self.frequencies = task.train_targets.sum(axis=0) / annotated

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        cosines = zsbench.unit_length(labels.embeddings).astype(np.float64) @ self.words.T
        weights = np.exp((cosines - cosines.max(axis=1, keepdims=True)) / self.temperature)
        carried = weights @ self.frequencies / weights.sum(axis=1)
        known = dict(zip(self.names, self.frequencies, strict=True))
        priors = [known.get(name, guess) for name, guess in zip(labels.names, carried, strict=True)]
        return np.tile(np.array(priors, np.float32), (len(instances), 1))
