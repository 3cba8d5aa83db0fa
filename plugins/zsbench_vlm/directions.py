"""Instances and labels as unit vectors. In a joint space, only directions matter."""

from collections.abc import Iterator

import numpy as np

import zsbench
from zsbench import Array, unit_length

_VALUES_AT_ONCE = 1 << 22


def unit_steps(
    instances: zsbench.Instances, width: int = 0
) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of (rows, x, valid), few enough that each step can be given `width` scores."""
    size = max(1, _VALUES_AT_ONCE // (instances.steps * max(instances.dim, width)))
    for rows, x, lengths in instances.batches(size):
        yield rows, unit_length(x), np.arange(instances.steps) < lengths[:, None]


def directions(instances: zsbench.Instances) -> Array:
    """x: each instance's unit vector. For a sequence, that of the mean of its unit steps."""
    found = np.empty((len(instances), instances.dim), np.float32)
    for rows, x, _ in unit_steps(instances):
        found[rows] = unit_length(x.sum(axis=1)) if instances.steps > 1 else x[:, 0]
    return found


def cosines(instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
    """x . s_c."""
    return directions(instances) @ unit_length(labels.embeddings).T


def step_cosines(instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
    """x_r . s_c, as (instances, steps, labels) with NaN on padding."""
    words = unit_length(labels.embeddings)
    found = np.empty((len(instances), instances.steps, len(labels)), np.float32)
    for rows, x, valid in unit_steps(instances, len(labels)):
        found[rows] = np.where(valid[..., None], x @ words.T, np.nan)
    return found
