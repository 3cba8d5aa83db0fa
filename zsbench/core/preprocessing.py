"""Scaling for methods to share. Nothing here needs torch."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from zsbench._utils.formats import storable
from zsbench.core.arrays import Array
from zsbench.core.instances import Instances


def unit_length(vectors: Array) -> Array:
    """Vectors along the last axis scaled to length 1. A zero vector stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


@storable
@dataclass(frozen=True, eq=False)
class Scaler:
    """Gives each feature mean 0 and variance 1 on the rows that it was fitted on.

    Call it on an array to standardise that.
    """

    mean: Array
    scale: Array

    @classmethod
    def fit(cls, x: Array) -> Self:
        """Fit on the rows of an (n, d) matrix, such as `task.train.pooled`."""
        return cls.fit_steps(Instances(x))

    @classmethod
    def fit_steps(cls, instances: Instances) -> Self:
        """Fit on every valid step of some sequences, in two passes over them."""
        count = instances.lengths.sum()
        total, squares = np.zeros((2, instances.dim))
        for _, x in instances.blocks():
            total += x.sum(axis=(0, 1), dtype=np.float64)
        mean = total / count
        for rows, x in instances.blocks():
            steps = x[np.arange(instances.steps) < instances.lengths[rows, None]] - mean
            squares += np.einsum("nd,nd->d", steps, steps)
        # A feature that is constant in training would otherwise explode where it is not.
        deviation = np.sqrt(squares / count)
        varies = deviation > 1e-6 * np.abs(mean)
        usual = np.median(deviation[varies]) if varies.any() else 1.0
        return cls(mean.astype(np.float32), np.where(varies, deviation, usual).astype(np.float32))

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) / self.scale


@storable
@dataclass(frozen=True, eq=False)
class LinearFeatures:
    """Pooled features for a linear model: standardised, of unit length, then a constant 1.

    At unit length, one penalty suits features of any scale and number.
    """

    scaler: Scaler

    @classmethod
    def fit(cls, instances: Instances) -> Self:
        """Fit on the training instances. Call the result on any instances for their features."""
        return cls(Scaler.fit(instances.pooled))

    def __call__(self, instances: Instances) -> Array:
        features = np.ones((len(instances), instances.dim + 1), np.float32)
        for rows, x in Instances(instances.pooled).blocks():
            features[rows, :-1] = unit_length(self.scaler(x[:, 0]))
        return features
