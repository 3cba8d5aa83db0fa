"""Cosines in a joint space, with no training."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat

import zsbench
from zsbench import Array, Range, Space, unit_length
from zsbench_vlm.directions import cosines, step_cosines, unit_steps


def softmax_over_labels(similarities: Array, scale: float) -> Array:
    """p(x). In float32, the probabilities near 1 would tie."""
    logits = scale * similarities.astype(np.float64)
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


@dataclass
class Cosine(zsbench.Method):
    """The cosine between an instance and a label in a joint space, with no training."""

    open_vocabulary = True
    needs_training = False
    needs_blocks = False
    reads_views = "none"

    def fit(self, task: zsbench.Task) -> None:
        zsbench.require_joint_space(task.train, task.labels)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return cosines(instances, labels)

    def score_steps(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return step_cosines(instances, labels)


@dataclass
class LocalCosine(Cosine):
    """A softmax of the cosines over the labels, for the whole and for its best region or step.

    It scores `p_c(x) + max_r p_c(x_r)` with no training, where p(x) is the softmax over the labels
    of `scale` times the cosines. A video that has regions too takes the best of its steps and
    regions. With neither, only the first term is left.

    The labels compete, so a label's score depends on which others are asked for, and one label
    alone cannot be scored. The default `scale` suits SigLIP, and on texts it loses to `cosine`.
    `--tune` chooses it on the seen labels.
    """

    scale: PositiveFloat = 50.0

    needs_blocks = True
    reads_views = "regions"  # type: ignore[assignment]

    @property
    def search_space(self) -> Space:
        return {"scale": Range(5.0, 200.0, log=True)}

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """F_c = p_c(x) + max over r of p_c(x_r)."""
        if len(labels) == 1:
            raise zsbench.Unsupported(
                "labels compete in it, so one alone always scores 1: use cosine"
            )
        words = unit_length(labels.embeddings)
        best = np.zeros((len(instances), len(labels)))
        regions = instances.regions
        parts = [] if regions is None else [regions]
        if instances.steps > 1 and regions is not instances:
            parts.append(instances)
        for part in parts:
            for rows, x, valid in unit_steps(part, len(labels)):
                if regions is not None and part is not regions:
                    # A picture among videos has one step, which is its whole and no part of it.
                    valid &= instances.lengths[rows, None] > 1
                local = softmax_over_labels(x @ words.T, self.scale) * valid[..., None]
                best[rows] = np.maximum(best[rows], local.max(axis=1))
        return softmax_over_labels(cosines(instances, labels), self.scale) + best

    def score_steps(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return softmax_over_labels(step_cosines(instances, labels), self.scale)

    def score_regions(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        if instances.regions is None:
            raise zsbench.Unsupported("the instances have no regions")
        return self.score_steps(instances.regions, labels)
