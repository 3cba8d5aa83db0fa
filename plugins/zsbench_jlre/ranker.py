"""What every network that ranks labels by dot products shares: fitting, scoring and saving."""

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

import zsbench
from zsbench import Array, Range, Space
from zsbench.training import as_tensor, load_weights, tensor_batches, weights_of
from zsbench_jlre.algorithm import AlternateLearning, RankLoss, Schedule, pass_size
from zsbench_jlre.networks import JointModel, VisualModel, semantic_model
from zsbench_jlre.pooling import relatedness

Rate = Annotated[float, Field(ge=0, lt=1)]


class Shape(NamedTuple):
    steps: int
    dim: int
    word_size: int


@dataclass
class Ranker(zsbench.Method):
    """Trains one model for each of its losses by Algorithm 1, and fuses them if there are two."""

    lr: PositiveFloat = 2e-3
    batch_size: PositiveInt = 64
    epochs: PositiveInt = 50
    patience: PositiveInt = 10

    @property
    def paper_space(self) -> Space:
        """Subclasses each add their part of the grid."""
        return {}

    @abstractmethod
    def visual_model(self, shape: Shape, outputs: int) -> VisualModel:
        """An untrained model that embeds instances in `outputs` dimensions."""

    @abstractmethod
    def losses(self) -> list[RankLoss]:
        """A loss for each model."""

    def build(self, shape: Shape) -> JointModel:
        return JointModel(self.visual_model(shape, shape.word_size), nn.Identity())

    def inputs(self, instances: zsbench.Instances) -> zsbench.Instances:
        """The instances as the visual model reads them."""
        return instances

    def words(self, labels: zsbench.Labels) -> Tensor:
        """The labels as the semantic model reads them."""
        return as_tensor(zsbench.unit_length(labels.embeddings))

    def schedule(self) -> Schedule:
        return Schedule(
            lr=self.lr, batch_size=self.batch_size, epochs=self.epochs, patience=self.patience
        )

    def fit(self, task: zsbench.Task) -> None:
        task = dataclasses.replace(task, train=self.inputs(task.train), val=self.inputs(task.val))
        self.seed = task.seed
        self.shape = Shape(task.train.steps, task.train.dim, task.labels.embeddings.shape[1])
        scaler = zsbench.Scaler.fit_steps(task.train)
        self.models: list[JointModel] = []
        losses = self.losses()
        for index, loss in enumerate(losses):
            # Each half of a fusion is the very model that its loss gives alone.
            torch.manual_seed(task.seed)
            model = self.build(self.shape).to(task.device)
            model.visual.standardise.adopt(scaler)
            self.learning(model, task, loss).train(**({"model": index} if losses[1:] else {}))
            self.models.append(model)

    def learning(self, model: JointModel, task: zsbench.Task, loss: RankLoss) -> AlternateLearning:
        words = self.words(task.labels.take(task.labels.seen)).to(task.device)
        return AlternateLearning(model, task, words, loss, self.schedule())

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        scores = self.each_models_scores(instances, labels)
        return fuse(scores, scores)

    @torch.no_grad()
    def each_models_scores(
        self, instances: zsbench.Instances, labels: zsbench.Labels
    ) -> list[Array]:
        instances = self.inputs(instances)
        scores = np.empty((len(self.models), len(instances), len(labels)), np.float32)
        for model, own in zip(self.models, scores, strict=True):
            embedded = model.semantic(self.words(labels).to(model.device))
            for rows, x, lengths in tensor_batches(instances, pass_size(instances), model.device):
                own[rows.cpu().numpy()] = relatedness(model.visual(x, lengths), embedded).cpu()
        return list(scores)

    def state(self) -> dict[str, Any]:
        weights = list(map(weights_of, self.models))
        return {"seed": self.seed, "shape": list(self.shape), "weights": weights}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.seed, self.shape = state["seed"], Shape(*state["shape"])
        self.models = [self.build(self.shape) for _ in state["weights"]]
        for model, weights in zip(self.models, state["weights"], strict=True):
            load_weights(model.eval(), weights)


@dataclass
class WithSemanticModel(Ranker):
    """Adds JLRE's semantic model to a ranker that maps onto the label vectors themselves."""

    semantic_hidden: PositiveInt = 2048
    embedding_size: PositiveInt = 1024
    semantic_lr: PositiveFloat = 1e-5

    @property
    def search_space(self) -> Space:
        return {**super().search_space, "semantic_lr": Range(1e-6, 1e-3, log=True)}

    @property
    def paper_space(self) -> Space:
        sizes = {"semantic_hidden": [300, 500, 700], "embedding_size": [200, 500, 800]}
        return {**super().paper_space, **sizes, "semantic_lr": [1e-4, 1e-6]}

    def build(self, shape: Shape) -> JointModel:
        return JointModel(
            self.visual_model(shape, self.embedding_size),
            semantic_model(shape.word_size, self.semantic_hidden, self.embedding_size),
        )

    def schedule(self) -> Schedule:
        return dataclasses.replace(super().schedule(), semantic_lr=self.semantic_lr)


def fuse(scores: list[Array], test_scores: list[Array]) -> Array:
    """Eqs. 14 and 15: the mean of the models' scores, each scaled by its range on the test set."""
    if len(scores) == 1:
        return scores[0]
    scaled = [
        (own - test.min()) / (np.ptp(test) or 1)
        for own, test in zip(scores, test_scores, strict=True)
    ]
    return np.mean(scaled, axis=0)
