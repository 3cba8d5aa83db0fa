"""What the heads share: one network, trained until validation I-MAP stops rising."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

import zsbench
from zsbench import Array, Range, Space
from zsbench.training import (
    EarlyStopping,
    Standardise,
    as_tensor,
    autocast,
    load_weights,
    tensor_batches,
    valid_steps,
    validation_i_map,
    weights_of,
)

Rate = Annotated[float, Field(ge=0, lt=1)]


class Network(nn.Module, ABC):
    """Reads (b, T, d) steps, a (b, T) mask that is False on padding, and (L, m) label vectors."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.standardise, self.dropout = Standardise(dim), dropout

    def read(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised steps of unit length, which all lose the same features, and their mask."""
        steps = nn.functional.normalize(self.standardise(x), dim=-1)
        kept = nn.functional.dropout(torch.ones_like(steps[:, :1]), self.dropout, self.training)
        return steps * kept, valid_steps(lengths, x.shape[1])

    @abstractmethod
    def forward(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        """(b, L) scores."""

    @abstractmethod
    def loss(
        self, steps: Tensor, valid: Tensor, words: Tensor, positive: Tensor, negative: Tensor
    ) -> Tensor:
        """The mean loss of a batch."""


@dataclass
class Head(zsbench.Method):
    lr: PositiveFloat = 2e-3
    batch_size: PositiveInt = 64
    epochs: PositiveInt = 50
    patience: PositiveInt = 10
    dropout: Rate = 0.2

    @property
    def search_space(self) -> Space:
        return {"lr": Range(1e-4, 1e-2, log=True), "dropout": Range(0, 0.7)}

    @abstractmethod
    def build(self, dim: int, word_size: int) -> Network:
        """An untrained network."""

    def inputs(self, instances: zsbench.Instances) -> zsbench.Instances:
        """The instances as the network reads them."""
        return instances

    def fit(self, task: zsbench.Task) -> None:
        train, seen = self.inputs(task.train), task.labels.take(task.labels.seen)
        self.sizes = [train.dim, seen.embeddings.shape[1]]
        network = self.network = self.build(*self.sizes).to(task.device)
        network.standardise.adopt(zsbench.Scaler.fit_steps(train))
        words = as_tensor(zsbench.unit_length(seen.embeddings), task.device)
        positive = as_tensor(task.train_targets, task.device)
        negative = as_tensor(~(task.train_targets | task.train_ignored), task.device)
        optimiser = torch.optim.Adam(network.parameters(), self.lr, fused=True)
        stopping = EarlyStopping(network, self.epochs, self.patience)
        for epoch in stopping:
            network.train()
            values = {"loss": 0.0}
            for rows, x, lengths in tensor_batches(train, self.batch_size, task.device, True):
                steps, valid = network.read(x, lengths)
                with autocast(task):
                    loss = network.loss(steps, valid, words, positive[rows], negative[rows])
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                values["loss"] += loss.item() * len(rows) / len(train)
            if task.val_targets.any():
                values["val_i_map"] = validation_i_map(task, self.score(task.val, seen)) or 0.0
            stopping.update(values.get("val_i_map"))
            task.log(epoch=epoch, **values)

    @torch.no_grad()
    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        network = self.network.eval()
        device = network.standardise.mean.device
        words = as_tensor(zsbench.unit_length(labels.embeddings), device)
        scores = np.empty((len(instances), len(labels)), np.float32)
        for rows, x, lengths in tensor_batches(self.inputs(instances), self.batch_size, device):
            scores[rows.cpu().numpy()] = network(*network.read(x, lengths), words).cpu()
        return scores

    def state(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "weights": weights_of(self.network)}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.sizes = state["sizes"]
        self.network = self.build(*self.sizes)
        load_weights(self.network, state["weights"])
