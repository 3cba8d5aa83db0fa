"""SPARC (Miller et al. 2025): standardised scores of single and compound prompts."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt

import zsbench
from zsbench import Array, Space, unit_length
from zsbench_vlm.directions import directions

_PROMPTS_AT_ONCE = 32
_MOST_CELLS = 500_000_000


def moments(values: Array, axis: int) -> tuple[Array, Array]:
    """The mean and the deviation, which is taken as 1 where the values do not vary."""
    deviation = values.std(axis=axis, keepdims=True)
    return values.mean(axis=axis, keepdims=True), np.where(deviation > 1e-9, deviation, 1)


def debiased(similarities: Array, instance_moments: tuple[Array, Array]) -> Array:
    """Less each instance's bias, as the single labels show it, and then less each prompt's."""
    by_instance = (similarities - instance_moments[0]) / instance_moments[1]
    mean, deviation = moments(by_instance, axis=0)
    return (by_instance - mean) / deviation


def fused(single: Array, compounds: Array) -> Array:
    """One label's scores: the mean of its own, and of all that name it along their main axis."""
    ranked = np.column_stack([-np.sort(-compounds, axis=1), single])
    centred = ranked - ranked.mean(axis=0)
    weights = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    weights = weights / np.abs(weights).sum() * (1 if weights.mean() > 0 else -1)
    return (ranked @ weights + single) / 2


def nearest_pairs(labels: zsbench.Labels, count: int) -> list[tuple[int, int]]:
    """Each label with its `count` nearest. Names settle the order, never positions."""
    if count == 0:
        return []
    by_name = np.argsort(labels.names)
    words = unit_length(labels.embeddings[by_name].astype(np.float64))
    pairs = set()
    for place, word in enumerate(words):
        nearest = np.argsort(-words @ word, kind="stable")
        pairs |= {
            (min(place, other), max(place, other)) for other in nearest[nearest != place][:count]
        }
    return [(int(by_name[one]), int(by_name[other])) for one, other in sorted(pairs)]


@dataclass
class SPARC(zsbench.Method):
    """Standardised cosines, fused with those of prompts that name two labels. No training.

    It standardises each instance's cosines over the labels, and then each prompt's over the test
    instances, so it is transductive. It also scores compound prompts, "A and B", which it
    standardises by the single labels' mean and deviation. For each label, an instance's scores of
    the compounds that name it are sorted, joined by the single score, and projected on their first
    principal direction. The result is the mean of that and the single score.

    The authors pair labels by co-occurrence, and add prompts from a language model. We pair each
    label with its `compound` nearest labels, and load the text encoder that their space names.
    `compound=0` only standardises, and needs no encoder.
    """

    compound: NonNegativeInt = 3

    transductive = True
    open_vocabulary = True
    needs_training = False
    reads_views = "none"

    @property
    def search_space(self) -> Space:
        return {"compound": [0, 1, 3, 6]}

    def fit(self, task: zsbench.Task) -> None:
        self.space = zsbench.require_joint_space(task.train, task.labels)
        self.prompt_vectors: dict[str, Array] = {}
        self._embedded(
            _prompts(task.labels, nearest_pairs(task.labels, self.compound)), task.device
        )

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        if len(instances) == 1 or len(labels) == 1:
            raise zsbench.Unsupported(
                "it standardises over instances and over labels: give several"
            )
        if len(instances) * len(labels) > _MOST_CELLS:
            raise zsbench.Unsupported(
                f"its limit is {_MOST_CELLS:,} scores: it holds several float64 copies"
            )
        x = directions(instances).astype(np.float64)
        singles = x @ unit_length(labels.embeddings).T
        instance_moments = moments(singles, axis=1)
        scores = debiased(singles, instance_moments)
        if pairs := nearest_pairs(labels, self.compound):
            vectors, named = np.stack(self._embedded(_prompts(labels, pairs))), np.array(pairs)
            for column in range(len(labels)):
                compounds = x @ vectors[(named == column).any(axis=1)].T
                scores[:, column] = fused(scores[:, column], debiased(compounds, instance_moments))
        return scores

    def _embedded(self, prompts: list[str], device: str = "cpu") -> list[Array]:
        if new := [prompt for prompt in prompts if prompt not in self.prompt_vectors]:
            try:
                encoder = zsbench.text_encoder(self.space, device)
            except zsbench.Unsupported as reason:
                raise zsbench.Unsupported(f"{reason}. sparc:compound=0 needs none") from None
            for start in range(0, len(new), _PROMPTS_AT_ONCE):
                some = new[start : start + _PROMPTS_AT_ONCE]
                self.prompt_vectors |= zip(some, encoder.encode_texts(some), strict=True)
        return [self.prompt_vectors[prompt] for prompt in prompts]


def _prompts(labels: zsbench.Labels, pairs: list[tuple[int, int]]) -> list[str]:
    phrases = labels.phrases
    return [f"{phrases[one]} and {phrases[other]}" for one, other in pairs]
