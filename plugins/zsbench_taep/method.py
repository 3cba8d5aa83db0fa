"""TAEP as a zsbench method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

import zsbench
from zsbench import Array, Range, Space, unit_length
from zsbench.training import as_tensor
from zsbench_taep.objective import Objective
from zsbench_taep.regularisers import normalised_laplacian, transfer_matrix
from zsbench_taep.solver import orthonormal, solve

_MOST_LABELS, _MOST_CELLS = 10_000, 500_000_000
_NUDGE = 0.3
_WEIGHTS = [0.0, 0.001, 0.01, 0.03, 0.1, 0.3, 1.0]


@dataclass
class TAEP(zsbench.Method):
    """Max-margin ranking in a projection of label space that favours transfer (Ye and Guo).

    It relates instance i and label c by `F(i, c) = x_i W U' s_c`. W projects the features, and U,
    which has `rank` orthonormal columns, projects the label vectors. It minimises the slides' whole
    objective:

    - Two max-hinge losses for each instance put its positives above a dummy score and its negatives
      below it. The dummy score has weights of its own, W0.
    - The squared weights are penalised by beta / 2.
    - The regulariser H(U) spreads the unseen labels apart and draws them towards the seen ones,
      through a matrix Q over pairs of labels, with weight gamma. Q is zero when every label is
      seen. With one unseen label it is undefined, and the method is skipped unless `gamma=0`.
    - `similarity=NAME` adds the normalised Laplacian of one of the dataset's similarities, made
      symmetric, to H(U) with weight lambda. On a dataset that lacks it, the method is skipped.

    A score is F(i, c) less the instance's dummy score, so a positive score is the method's yes.
    That threshold is loose under the default beta, so for tags use `predict --decide`.
    `above_dummy=false` gives F(i, c) itself. That changes only the metrics in which a label ranks
    instances, and can be the better ranking, so `--tune` tries both. Our choices:

    - The loss grows with the n training instances and the other terms do not. So the objective's
      gamma and lambda are n times `gamma` and `similarity_weight`. Unless `beta` is given, it is
      sqrt(n) times `penalty`, which `--tune` searches, as the best value differs between datasets.
    - Q is a mean over pairs of the L labels, and the Laplacian is a sum, so `similarity_weight` is
      2 / L² by default. Under `--dev`, no weight that we tried made `hierarchy` help on VOC2007 or
      AudioSet.
    - Training rows with no seen label are left out, unless `unlabelled_rows=true`. They often have
      an unseen label, and would teach the dummy score to reject it.
    - The solver is L-BFGS on W, W0 and U together, in stages that smooth the hinges less and less.
      It starts with U near the label vectors' principal directions, and stops at a duality gap of
      `gap` or after `iterations`. The problem is not convex in U, so the gap certifies W and W0
      only for the U that was reached.
    - The slides give no rank. Ours is 64, or half the label vectors' size if that is less.
    - They give no list of unseen classes, and no rule that turns scores into predictions. The study
      files draw their splits, and predict each instance's top 3 labels.
    """

    rank: PositiveInt | None = None
    beta: PositiveFloat | None = None
    gamma: NonNegativeFloat = 0.1
    similarity: str | None = None
    similarity_weight: NonNegativeFloat | None = None
    gap: PositiveFloat = 0.02
    iterations: PositiveInt = 600
    penalty: PositiveFloat = 2.5
    above_dummy: bool = True
    unlabelled_rows: bool = False

    open_vocabulary = False
    reads_views = "none"
    slow = True

    @property
    def search_space(self) -> Space:
        space: dict[str, Any] = {"gamma": _WEIGHTS, "rank": [None, 8, 16, 32, 128]}
        if self.beta is None:
            space |= {"penalty": Range(0.3, 20.0, log=True), "above_dummy": [True, False]}
        else:
            space["beta"] = Range(1.0, 300.0, log=True)
        if self.similarity:
            unset = [None] if self.similarity_weight is None else []
            space["similarity_weight"] = [*unset, *_WEIGHTS]
        return space

    def load_state(self, state: Mapping[str, Any]) -> None:
        """A model of the first release has no W0, and scores as it did then."""
        super().load_state({"w0": None, **state})

    def fit(self, task: zsbench.Task) -> None:
        objective, basis, start = self.problem(task)
        w, w0, u = solve(objective, start, self.gap, self.iterations, task.log).point
        self.w, self.u = w.cpu().numpy(), basis @ u.cpu().numpy()
        self.w0 = w0.cpu().numpy() if self.above_dummy else None

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """F(i, c) - F(i, 0) = x_i W U' M_c' - x_i W0, which is positive for a yes."""
        x = self.features(instances)
        scores = x @ self.w @ (unit_length(labels.embeddings) @ self.u).T
        return scores if self.w0 is None else scores - (x @ self.w0)[:, None]

    def problem(self, task: zsbench.Task) -> tuple[Objective, Array, Tensor]:
        """The objective in a small basis of label space, that basis, and the first U."""
        zsbench.require_size(task, labels=_MOST_LABELS, why="Q has a cell for each pair of labels")
        zsbench.require_size(task, cells=_MOST_CELLS, why="each iteration sorts all of them")
        if not self.unlabelled_rows:
            # Such a row often has an unseen label, and would teach the dummy to reject that.
            rows = np.flatnonzero(task.sparse_train.count(1, axis=1))
            task = task.with_targets(task.sparse_train.take(rows), task.sparse_val)
            task = task.replace(train=task.train.take(rows))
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
            beta=self.beta or self.penalty * len(task.train) ** 0.5,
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
        # Q is a mean over pairs of labels, where the Laplacian is a sum.
        weight = 2 / len(labels) ** 2 if self.similarity_weight is None else self.similarity_weight
        return transfer + weight * normalised_laplacian(similarity)


@dataclass
class TAEPH(TAEP):
    """TAEP that keeps labels close which are close in a hierarchy."""

    similarity: str | None = "hierarchy"


@dataclass
class TAEPC(TAEP):
    """TAEP that keeps labels close which occur together in outside data."""

    similarity: str | None = "cooccurrence"
