"""JLRE as a zsbench method."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

import zsbench
from zsbench import Array, Range, Space
from zsbench.training import Linear, PairLoss, Rate, regularised_rank_loss, valid_steps
from zsbench_jlre.networks import LSTM, PoolingVisualModel
from zsbench_jlre.pooling import Pooling, PoolingKind
from zsbench_joint import (
    FeatureDropout,
    Ranker,
    RankLoss,
    Shape,
    VisualModel,
    WithSemanticModel,
    dense,
)


def fuse(scores: list[Array], test_scores: list[Array]) -> Array:
    """Eqs. 14 and 15: the mean of the models' scores, each scaled by its range on the test set."""
    if len(scores) == 1:
        return scores[0]
    scaled = [
        (own - test.min()) / (np.ptp(test) or 1)
        for own, test in zip(scores, test_scores, strict=True)
    ]
    return np.mean(scaled, axis=0)


@dataclass
class SequenceRanker(Ranker):
    """JLRE's visual model and losses, which its ablations share."""

    loss: Literal["ranknet", "hinge", "fusion"] = "ranknet"
    margin: PositiveFloat = 1.0
    pooling: PoolingKind = "avg"
    windows: PositiveInt = 5
    hidden: PositiveInt = 128
    dense: PositiveInt = 256
    dropout: Rate = 0.5

    def __post_init__(self) -> None:
        self.transductive = self.loss == "fusion"

    @property
    def search_space(self) -> Space:
        own = {"lr": Range(1e-4, 5e-3, log=True), "dropout": Range(0, 0.7)}
        return {**super().search_space, **own, "hidden": [128, 256, 512], **self._margins}

    @property
    def paper_space(self) -> Space:
        sizes = {"hidden": [256, 512, 1024], "dense": [1024, 2048]}
        rates = {"lr": [1e-2, 1e-4], "dropout": [0.0, 0.5]}
        return {**super().paper_space, **sizes, **rates, **self._margins}

    @property
    def _margins(self) -> Space:
        return {} if self.loss == "ranknet" else {"margin": [0.1, 1.0, 10.0]}

    def losses(self) -> list[RankLoss]:
        kinds: list[PairLoss] = ["ranknet", "hinge"] if self.loss == "fusion" else [self.loss]
        return [partial(regularised_rank_loss, loss=kind, margin=self.margin) for kind in kinds]

    def first_layer(self, shape: Shape) -> nn.Module:
        """Vector data has no order to learn, so a dense layer stands in for the LSTM."""
        return LSTM(shape.dim, self.hidden) if shape.steps > 1 else dense(shape.dim, self.hidden)

    def visual_model(self, shape: Shape, outputs: int) -> VisualModel:
        layers = (
            FeatureDropout(self.dropout),
            self.first_layer(shape),
            dense(self.hidden, self.dense),
        )
        embed = Linear(self.dense, outputs)
        return PoolingVisualModel(
            shape.dim, nn.Sequential(*layers), embed, Pooling(self.pooling, self.windows)
        )

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        scores = self.each_models_scores(instances, labels)
        return fuse(scores, scores)

    @torch.no_grad()
    def score_steps(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """Eq. 3."""
        size = (len(self.models), len(instances), instances.steps, len(labels))
        scores = np.empty(size, np.float32)
        for model, own in zip(self.models, scores, strict=True):
            embedded = model.semantic(self.words(labels).to(model.device))
            for rows, x, lengths in model.batches(instances):
                steps = model.visual.each_step(x) @ embedded.T
                steps[~valid_steps(lengths, instances.steps)] = torch.nan
                own[rows.cpu().numpy()] = steps.cpu()
        pooled = self.each_models_scores(instances, labels) if self.transductive else []
        return fuse(list(scores), pooled)


@dataclass
class JLRE(SequenceRanker, WithSemanticModel):
    """Joint latent ranking embedding of an LSTM and a label network (Wang and Chen).

    This is the method of their section 3, and the equation numbers are theirs. The visual model
    embeds each step with an LSTM (`hidden` units), a ReLU layer (`dense` units) and a linear layer.
    The semantic model embeds each label with a ReLU layer (`semantic_hidden` units) and a linear
    layer. Both end in `embedding_size` dimensions, and a score is the dot product of the two,
    pooled over time.

    The models learn in turn, an epoch each (Algorithm 1). First the visual model learns at the rate
    `lr`, with each instance ranking the labels. Then the semantic model learns at the rate
    `semantic_lr`, with each label ranking the instances.

    - `loss` is `ranknet` (Eqs. 8, 9), `hinge` with `margin` (Eqs. 10, 11), or `fusion`, which
      trains one model under each and fuses their scores (Eqs. 14, 15). It scales them by their
      range on the test set, so it is transductive.
    - `pooling` over steps is `avg` (Eq. 4), `max` (Eq. 22), or `lagm`, which averages within each
      of `windows` half-overlapping windows and takes the best (Eq. 23).

    We correct four misprints. Eq. 9's second sum lacks its logarithm, Eqs. 19 and 20 divide by k
    once too often, the layer above the LSTM is ReLU (as in section 3.1) and not linear, and "8092"
    units are 8,192. Our choices:

    - Padding takes no part in pooling. Eq. 23's windows divide each instance's own length, and the
      last is clipped at the instance's end.
    - Dropout removes the same input features from all steps, as Keras does for an LSTM.
    - The semantic model trains on batches of `batch_size` labels. Ranking all training instances
      takes time in proportion to the square of their number, so past 8,192 each epoch deals them
      into random blocks of at most that size, and compares a positive only with the negatives of
      its block.
    - The two models of a fusion have the same sizes and seed.
    """
