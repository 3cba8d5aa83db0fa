"""JLRE as a zsbench method."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

import zsbench
from zsbench import Array, Range, Space
from zsbench.training import Linear, PairLoss, regularised_rank_loss, tensor_batches, valid_steps
from zsbench_jlre.algorithm import RankLoss, Schedule, pass_size
from zsbench_jlre.networks import (
    LSTM,
    FeatureDropout,
    JointModel,
    VisualModel,
    dense,
    semantic_model,
)
from zsbench_jlre.pooling import Pooling, PoolingKind
from zsbench_jlre.ranker import Ranker, Rate, Shape, fuse

SEMANTIC_SPACE: Space = {"semantic_lr": Range(1e-6, 1e-3, log=True)}
SEMANTIC_GRID: Space = {
    "semantic_hidden": [300, 500, 700],
    "embedding_size": [200, 500, 800],
    "semantic_lr": [1e-4, 1e-6],
}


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
        return {**own, "hidden": [128, 256, 512], **self._margins}

    @property
    def paper_space(self) -> Space:
        sizes = {"hidden": [256, 512, 1024], "dense": [1024, 2048]}
        return {**sizes, "lr": [1e-2, 1e-4], "dropout": [0.0, 0.5], **self._margins}

    @property
    def _margins(self) -> Space:
        return {} if self.loss == "ranknet" else {"margin": [0.1, 1.0, 10.0]}

    def losses(self) -> list[RankLoss]:
        kinds: list[PairLoss] = ["ranknet", "hinge"] if self.loss == "fusion" else [self.loss]
        return [partial(regularised_rank_loss, loss=kind, margin=self.margin) for kind in kinds]

    def first_layer(self, shape: Shape) -> nn.Module:
        """Vector data has no order to learn, so a dense layer stands in for the LSTM."""
        return LSTM(shape.dim, self.hidden) if shape.steps > 1 else dense(shape.dim, self.hidden)

    def visual_model(self, shape: Shape, embedding_size: int) -> VisualModel:
        layers = (
            FeatureDropout(self.dropout),
            self.first_layer(shape),
            dense(self.hidden, self.dense),
        )
        embed = Linear(self.dense, embedding_size)
        return VisualModel(
            shape.dim, nn.Sequential(*layers), embed, Pooling(self.pooling, self.windows)
        )

    @torch.no_grad()
    def score_steps(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """Eq. 3."""
        size = (len(self.models), len(instances), instances.steps, len(labels))
        scores = np.empty(size, np.float32)
        for model, own in zip(self.models, scores, strict=True):
            embedded = model.semantic(self.words(labels).to(model.device))
            for rows, x, lengths in tensor_batches(instances, pass_size(instances), model.device):
                steps = model.visual.each_step(x) @ embedded.T
                steps[~valid_steps(lengths, instances.steps)] = torch.nan
                own[rows.cpu().numpy()] = steps.cpu()
        pooled = self.each_models_scores(instances, labels) if self.transductive else []
        return fuse(list(scores), pooled)


@dataclass
class JLRE(SequenceRanker):
    """Joint latent ranking embedding of an LSTM and a label network (Wang and Chen)."""

    semantic_hidden: PositiveInt = 2048
    embedding_size: PositiveInt = 1024
    semantic_lr: PositiveFloat = 1e-5

    @property
    def search_space(self) -> Space:
        return {**super().search_space, **SEMANTIC_SPACE}

    @property
    def paper_space(self) -> Space:
        return {**super().paper_space, **SEMANTIC_GRID}

    def build(self, shape: Shape) -> JointModel:
        return JointModel(
            self.visual_model(shape, self.embedding_size),
            semantic_model(shape.word_size, self.semantic_hidden, self.embedding_size),
        )

    def schedule(self) -> Schedule:
        return dataclasses.replace(super().schedule(), semantic_lr=self.semantic_lr)
