"""The one trainer for networks: Adam on shuffled batches, until validation I-MAP stops rising."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from zsbench.core.arrays import PRESENT, Array
from zsbench.core.method import Method
from zsbench.core.metric import checked_scores
from zsbench.core.task import Task
from zsbench.metrics.average_precision import InstanceMAP
from zsbench.metrics.base import Rankings
from zsbench.training.batching import target_masks, tensor_batches
from zsbench.training.runtime import autocast

Rate = Annotated[float, Field(ge=0, lt=1)]
BatchLoss = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""From a batch's (x, lengths, positive, ignored) to its mean loss."""


@dataclass
class NetworkMethod(Method):
    """A method with the parameters that `Trainer` reads.

    They are `lr`, `batch_size`, `epochs` and `patience`. It is `slow` unless it says otherwise.
    """

    lr: PositiveFloat = 2e-3
    batch_size: PositiveInt = 64
    epochs: PositiveInt = 50
    patience: PositiveInt = 10

    slow = True


class Trainer:
    """Trains a method's network on a task. The method's own `score` validates each epoch.

    It uses Adam, and stops early on the validation I-MAP. `loss` takes a batch's `(x, lengths,
    positive, ignored)`.
    """

    def __init__(
        self, method: NetworkMethod, network: nn.Module, task: Task, loss: BatchLoss
    ) -> None:
        self.method, self.network, self.task, self.loss = method, network, task, loss
        self.targets = task.sparse_train
        self.optimiser = adam(network, method.lr)

    def train(self, **tags: float) -> None:
        """Leave the network with its best epoch's weights. `tags` go into the learning curve."""
        stopping = EarlyStopping(self.network, self.method.epochs, self.method.patience)
        for epoch in stopping:
            values = self.epoch()
            self.network.eval()
            if self.task.sparse_val.count(PRESENT):
                with torch.no_grad():
                    values |= self.validate()
            stopping.update(values.get("val_i_map"))
            self.task.log(**tags, epoch=epoch, **values)

    def epoch(self) -> dict[str, float]:
        """One pass over the training instances, and its mean loss."""
        task, size, total = self.task, self.method.batch_size, 0.0
        self.network.train()
        for rows, x, lengths in tensor_batches(task.train, size, task.device, shuffle=True):
            with autocast(task):
                loss = self.loss(x, lengths, *target_masks(self.targets, rows))
            total += len(rows) * descend(self.optimiser, loss)
        return {"loss": total / len(task.train)}

    def validate(self) -> dict[str, float]:
        scores = self.method.score(self.task.val, self.task.labels.take(self.task.labels.seen))
        return {"val_i_map": validation_i_map(self.task, scores) or 0.0}


class EarlyStopping:
    """Counts epochs from 1 until `patience` of them bring no gain, then restores the best weights.

    For example::

        stopping = EarlyStopping(network, epochs=100, patience=10)
        for epoch in stopping:
            ...
            stopping.update(validation_i_map(task, scores))

    Where there is nothing to validate on, all epochs run and the last weights stay.
    """

    def __init__(self, network: nn.Module, epochs: int, patience: int) -> None:
        self.network, self.epochs, self.patience = network, epochs, patience
        self.best = -np.inf
        self.best_epoch = self.epoch = 0
        self._weights: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[int]:
        for epoch in range(1, self.epochs + 1):
            self.epoch = epoch
            yield epoch
            if self._weights is not None and self.epoch - self.best_epoch >= self.patience:
                break
        if self._weights is not None:
            self.network.load_state_dict(self._weights)

    def update(self, value: float | None) -> None:
        """Give this epoch's validation value, of which higher is better."""
        if value is not None and value > self.best:
            self.best, self.best_epoch = value, self.epoch
            self._weights = copy.deepcopy(self.network.state_dict())


def validation_i_map(task: Task, scores: Array | Tensor) -> float | None:
    """I-MAP of (validation instances, seen labels) scores; None if they have no positive."""
    if isinstance(scores, Tensor):
        scores = scores.detach().float().cpu().numpy()
    if not np.isfinite(scores).all():
        raise FloatingPointError("training diverged: try a lower learning rate")
    targets = task.sparse_val
    return InstanceMAP().of_rankings(Rankings.of(checked_scores(scores, targets.shape), targets))


def adam(network: nn.Module, lr: float) -> torch.optim.Optimizer:
    """The trainer's optimiser, for a loop of your own."""
    return torch.optim.Adam(network.parameters(), lr, fused=True)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> float:
    """Take one step of an optimiser on a loss, and return the loss's value."""
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.item()
