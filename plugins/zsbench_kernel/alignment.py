"""What a joint space says about an instance and a label, with no training."""

from collections.abc import Iterator

import numpy as np

from zsbench import Array, Instances, unit_length
from zsbench_kernel.landmarks import step_batches
from zsbench_kernel.method import log_sum_exp

_LEAST_SPREAD = 1e-3


def softmax_scale(instances: Instances, words: Array) -> float:
    """The one under which an instance's cosines spread by 1. Spaces differ much in this."""
    cosines = _directions(instances) @ unit_length(words).T
    return 1 / max(_LEAST_SPREAD, float(cosines.std(axis=1).mean()))


def alignment(instances: Instances, words: Array, new_words: Array, scale: float) -> Array:
    """The log of each label's share of the whole, averaged with that of its best region or step.

    A share is a softmax over `words`. Each of `new_words`, whose columns come last, competes with
    those alone, so that no score depends on which other labels are asked for.
    """
    vectors = scale * unit_length(np.vstack([words, new_words]))

    def log_shares(x: Array) -> Array:
        logits = (x.reshape(-1, x.shape[-1]) @ vectors.T).reshape(*x.shape[:-1], -1)
        known, new = np.split(logits, [len(words)], axis=-1)
        total = log_sum_exp(known, -1)
        return np.concatenate([known - total, new - np.logaddexp(new, total)], axis=-1)

    whole = log_shares(_directions(instances))
    best = np.full_like(whole, -np.inf)
    for part in _parts(instances):
        for rows, x, valid in step_batches(part):
            local = np.where(valid[..., None], log_shares(unit_length(x)), -np.inf)
            best[rows] = np.maximum(best[rows], local.max(axis=1))
    return whole if np.isneginf(best).all() else np.logaddexp(whole, best) - np.float32(np.log(2))


def _directions(instances: Instances) -> Array:
    found = np.empty((len(instances), instances.dim), np.float32)
    for rows, x, valid in step_batches(instances):
        found[rows] = unit_length((unit_length(x) * valid[..., None]).sum(axis=1))
    return found


def _parts(instances: Instances) -> Iterator[Instances]:
    if instances.steps > 1:
        yield instances
    regions = instances.regions
    if regions is not None and regions is not instances:
        yield regions
