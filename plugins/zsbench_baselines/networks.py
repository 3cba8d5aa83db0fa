"""Rivals that rank labels with a network on pooled features: Fast0Tag, Fast0Tag+ and LatEm-M."""

from dataclasses import dataclass
from functools import partial

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

import zsbench
from zsbench import Range, Space
from zsbench.training import Linear, Rate, mean_pair_loss
from zsbench_joint import (
    FeatureDropout,
    Ranker,
    RankLoss,
    Shape,
    VisualModel,
    Windows,
    WithSemanticModel,
    dense,
)


class UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x, dim=-1)


@dataclass
class PooledRanker(Ranker):
    def inputs(self, instances: zsbench.Instances) -> zsbench.Instances:
        return zsbench.Instances(instances.pooled)


@dataclass
class Fast0Tag(PooledRanker):
    """A network predicts a direction in label space that ranks an instance's labels first.

    It has two ReLU layers (`hidden` and `dense` units) and a linear one. Its loss is the mean of
    `log(1 + exp(F_n − F_p))` over the pairs of a positive p and a negative n, where F is a label's
    score. We put dropout after the first layer.
    """

    lr: PositiveFloat = 1e-3
    hidden: PositiveInt = 1024
    dense: PositiveInt = 512
    dropout: Rate = 0.5

    @property
    def search_space(self) -> Space:
        rates = {"lr": Range(1e-4, 3e-3, log=True), "dropout": Range(0, 0.7)}
        return {**super().search_space, **rates, "hidden": [512, 1024, 2048]}

    @property
    def paper_space(self) -> Space:
        sizes = {"hidden": [2048, 4096, 8192], "dense": [1024, 2048]}
        return {**super().paper_space, **sizes, "lr": [1e-2, 1e-4], "dropout": [0.0, 0.5]}

    def losses(self) -> list[RankLoss]:
        return [partial(mean_pair_loss, loss="ranknet")]

    def visual_model(self, shape: Shape, outputs: int) -> VisualModel:
        hidden = nn.Sequential(
            UnitLength(),
            dense(shape.dim, self.hidden),
            FeatureDropout(self.dropout),
            dense(self.hidden, self.dense),
        )
        return VisualModel(shape.dim, hidden, Linear(self.dense, outputs))


@dataclass
class Fast0TagPlus(Fast0Tag, WithSemanticModel):
    """Fast0Tag with JLRE's semantic model, trained in turn with it (Wang and Chen).

    When labels rank instances, we use Fast0Tag's loss, and JLRE's blocks of instances.
    """


class LatentMaps(VisualModel):
    """x' W_k for each of K maps, as K windows of which each label takes its best."""

    def __init__(self, dim: int, word_size: int, maps: int, dropout: float) -> None:
        hidden = nn.Sequential(UnitLength(), FeatureDropout(dropout))
        super().__init__(dim, hidden, Linear(dim, maps * word_size))
        self.maps = maps

    def forward(self, x: Tensor, lengths: Tensor) -> Windows:
        vectors = self.each_step(x).view(len(x), self.maps, -1)
        return Windows(vectors, x.new_ones((len(x), self.maps), dtype=torch.bool))


@dataclass
class LatEmM(PooledRanker):
    """Latent embeddings: the best of several bilinear maps, under a multi-label ranking loss.

    A score is the best of `maps` scores `x' W_k s_c`. We train it with a hinge of margin 1,
    averaged over the pairs of a positive and a negative. We give each map a bias, and apply dropout
    to the features.
    """

    maps: PositiveInt = 4
    dropout: Rate = 0.2

    @property
    def search_space(self) -> Space:
        return {"maps": Range(2, 10), "lr": Range(1e-4, 1e-2, log=True), "dropout": Range(0, 0.7)}

    @property
    def paper_space(self) -> Space:
        return {"maps": [2, 4, 6, 8, 10]}

    def losses(self) -> list[RankLoss]:
        return [partial(mean_pair_loss, loss="hinge", margin=1.0)]

    def visual_model(self, shape: Shape, outputs: int) -> VisualModel:
        return LatentMaps(shape.dim, outputs, self.maps, self.dropout)
