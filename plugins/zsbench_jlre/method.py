"""JLRE as a zsbench method."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

import zsbench
from zsbench import Array
from zsbench.training import (
    Linear,
    PairLoss,
    as_tensor,
    load_weights,
    regularised_rank_loss,
    tensor_batches,
    valid_steps,
    weights_of,
)
from zsbench_jlre.algorithm import AlternateLearning, Schedule, pass_size
from zsbench_jlre.networks import LSTM, JointModel, VisualModel, dense, semantic_model
from zsbench_jlre.pooling import Pooling, PoolingKind, relatedness

Rate = Annotated[float, Field(ge=0, lt=1)]


@dataclass
class JLRE(zsbench.Method):
    """Joint latent ranking embedding of an LSTM and a label network (Wang and Chen)."""

    loss: Literal["ranknet", "hinge", "fusion"] = "ranknet"
    margin: PositiveFloat = 1.0
    pooling: PoolingKind = "avg"
    windows: PositiveInt = 5
    hidden: PositiveInt = 128
    dense: PositiveInt = 512
    semantic_hidden: PositiveInt = 500
    embedding_size: PositiveInt = 200
    dropout: Rate = 0.5
    lr: PositiveFloat = 1e-3
    semantic_lr: PositiveFloat = 1e-5
    batch_size: PositiveInt = 64
    epochs: PositiveInt = 100
    patience: PositiveInt = 10

    def __post_init__(self) -> None:
        self.transductive = self.loss == "fusion"

    def fit(self, task: zsbench.Task) -> None:
        self.shape = (task.train.steps, task.train.dim, task.labels.embeddings.shape[1])
        scaler = zsbench.Scaler.fit_steps(task.train)
        self.models: list[JointModel] = []
        for index, loss in enumerate(self.losses):
            # Each half of a fusion is the very model that its loss gives alone.
            torch.manual_seed(task.seed)
            model = self.build(*self.shape).to(task.device)
            model.visual.standardise.adopt(scaler)
            self.learning(model, task, loss).train(
                **({"model": index} if self.transductive else {})
            )
            self.models.append(model)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        scores = [self._score(model, instances, labels) for model in self.models]
        return fuse(scores, scores) if len(scores) > 1 else scores[0]

    def score_steps(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        steps = [self._score_steps(model, instances, labels) for model in self.models]
        if len(steps) == 1:
            return steps[0]
        return fuse(steps, [self._score(model, instances, labels) for model in self.models])

    def state(self) -> dict[str, Any]:
        return {"shape": self.shape, "weights": list(map(weights_of, self.models))}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.shape = state["shape"]
        self.models = [self.build(*self.shape) for _ in state["weights"]]
        for model, weights in zip(self.models, state["weights"], strict=True):
            load_weights(model.eval(), weights)

    @property
    def losses(self) -> list[PairLoss]:
        return ["ranknet", "hinge"] if self.loss == "fusion" else [self.loss]

    def build(self, steps: int, dim: int, word_size: int) -> JointModel:
        """Vector data has no order to learn, so a dense layer stands in for the LSTM."""
        first = LSTM(dim, self.hidden) if steps > 1 else dense(dim, self.hidden)
        hidden = nn.Sequential(first, nn.Dropout(self.dropout), dense(self.hidden, self.dense))
        embed = Linear(self.dense, self.embedding_size)
        return JointModel(
            VisualModel(dim, hidden, embed, Pooling(self.pooling, self.windows)),
            semantic_model(word_size, self.semantic_hidden, self.embedding_size),
        )

    def learning(self, model: JointModel, task: zsbench.Task, loss: PairLoss) -> AlternateLearning:
        schedule = Schedule(
            lr=self.lr,
            semantic_lr=self.semantic_lr,
            batch_size=self.batch_size,
            epochs=self.epochs,
            patience=self.patience,
        )
        words = self.words(task.labels.take(task.labels.seen)).to(task.device)
        rank_loss = partial(regularised_rank_loss, loss=loss, margin=self.margin)
        return AlternateLearning(model, task, words, rank_loss, schedule)

    def words(self, labels: zsbench.Labels) -> Tensor:
        return as_tensor(zsbench.unit_length(labels.embeddings))

    @torch.no_grad()
    def _score(
        self, model: JointModel, instances: zsbench.Instances, labels: zsbench.Labels
    ) -> Array:
        embedded = model.semantic(self.words(labels).to(model.device))
        scores = np.empty((len(instances), len(labels)), np.float32)
        for rows, x, lengths in tensor_batches(instances, pass_size(instances), model.device):
            scores[rows.cpu().numpy()] = relatedness(model.visual(x, lengths), embedded).cpu()
        return scores

    @torch.no_grad()
    def _score_steps(
        self, model: JointModel, instances: zsbench.Instances, labels: zsbench.Labels
    ) -> Array:
        """Eq. 3."""
        embedded = model.semantic(self.words(labels).to(model.device))
        scores = np.empty((len(instances), instances.steps, len(labels)), np.float32)
        for rows, x, lengths in tensor_batches(instances, pass_size(instances), model.device):
            steps = model.visual.each_step(x) @ embedded.T
            steps[~valid_steps(lengths, instances.steps)] = torch.nan
            scores[rows.cpu().numpy()] = steps.cpu()
        return scores


def fuse(scores: list[Array], test_scores: list[Array]) -> Array:
    """Eqs. 14 and 15: the mean of the models' scores, each scaled by its range on the test set."""
    scaled = [
        (own - test.min()) / (np.ptp(test) or 1)
        for own, test in zip(scores, test_scores, strict=True)
    ]
    return np.mean(scaled, axis=0)
