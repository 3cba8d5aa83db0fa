"""TAEP as a zsbench method."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

import zsbench
from zsbench import Array, Range, Space, unit_length
from zsbench.training import as_tensor
from zsbench_taep.objective import Objective
from zsbench_taep.regularisers import normalised_laplacian, transfer_matrix
from zsbench_taep.solver import orthonormal, solve

# Each iteration sorts several dense matrices of instances by labels.
_MOST_LABELS, _MOST_CELLS = 5_000, 500_000_000
_NUDGE = 0.3
_WEIGHTS = [0.0, 0.001, 0.01, 0.03, 0.1, 0.3, 1.0]


@dataclass
class TAEP(zsbench.Method):
    """Max-margin ranking in a projection of label space that favours transfer (Ye and Guo).

    The loss grows with the n training instances and H(U) does not, so the objective's gamma
    and lambda are n times `gamma` and `similarity_weight`.
    """

    rank: PositiveInt | None = None
    beta: PositiveFloat = 30.0
    gamma: NonNegativeFloat = 0.1
    similarity: str | None = None
    similarity_weight: NonNegativeFloat = 0.001
    gap: PositiveFloat = 0.02
    iterations: PositiveInt = 600

    reads_views = "none"

    @property
    def search_space(self) -> Space:
        space: Space = {"beta": Range(1.0, 300.0, log=True), "rank": [None, 8, 16, 32, 128]}
        side = {"similarity_weight": _WEIGHTS} if self.similarity else {}
        return {**space, "gamma": _WEIGHTS, **side}

    def fit(self, task: zsbench.Task) -> None:
        objective, basis, start = self.problem(task)
        w, _, u = solve(objective, start, self.gap, self.iterations, task.log).point
        self.w, self.u = w.cpu().numpy(), basis @ u.cpu().numpy()

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """F(i, c) = x_i W U' M_c'."""
        return self.features(instances) @ self.w @ (unit_length(labels.embeddings) @ self.u).T

    def problem(self, task: zsbench.Task) -> tuple[Objective, Array, Tensor]:
        """The objective in a small basis of label space, that basis, and the first U."""
        zsbench.require_size(task, labels=_MOST_LABELS, cells=_MOST_CELLS)
        regulariser = len(task.train) * self.regulariser(task.labels)
        words = unit_length(task.labels.embeddings)
        # At full rank U would be a rotation, on which H(U) has no effect.
        rank = self.rank or min(64, (words.shape[1] + 1) // 2)
        # U can only use the span of the L vectors, and up to r directions that they all miss.
        basis = np.linalg.svd(words)[2][: len(words) + rank].T
        words = words @ basis
        self.features = zsbench.LinearFeatures.fit(task.train)
        objective = Objective(
            x=as_tensor(self.features(task.train), task.device),
            positive=as_tensor(task.train_targets, task.device),
            negative=as_tensor(~(task.train_targets | task.train_ignored), task.device),
            seen_words=as_tensor(words[task.labels.seen], task.device),
            c=as_tensor(words.T @ regulariser @ words, task.device).float(),
            beta=self.beta,
        )
        # The principal directions themselves are a saddle point once they span all L vectors.
        principal = np.eye(basis.shape[1])[:, :rank]
        nudge = np.random.default_rng(task.seed).standard_normal(principal.shape)
        start = as_tensor(principal + _NUDGE * nudge / np.sqrt(len(nudge)), task.device).float()
        return objective, basis, orthonormal(start)

    def regulariser(self, labels: zsbench.Labels) -> Array:
        """(gamma Q + lambda Q^A) / n."""
        if self.gamma and np.sum(~labels.seen) == 1:
            raise zsbench.Unsupported("Q needs two unseen labels or more; gamma=0 does without it")
        transfer = self.gamma * transfer_matrix(labels.seen)
        if self.similarity is None:
            return transfer
        if self.similarity not in labels.similarities:
            raise zsbench.Unsupported(
                f"needs the label similarity {self.similarity!r}, and the dataset has "
                f"{', '.join(labels.similarities) or 'none'}"
            )
        similarity = labels.similarities[self.similarity]
        if similarity.min() < 0:
            raise zsbench.Unsupported(f"the similarity {self.similarity!r} has negative values")
        return transfer + self.similarity_weight * normalised_laplacian(similarity)


@dataclass
class TAEPH(TAEP):
    """TAEP that keeps labels close which are close in a hierarchy."""

    similarity: str | None = "hierarchy"


@dataclass
class TAEPC(TAEP):
    """TAEP that keeps labels close which occur together in outside data."""

    similarity: str | None = "cooccurrence"
