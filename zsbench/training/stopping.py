"""Early stopping on validation I-MAP."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

from zsbench.core.arrays import IGNORED, Array
from zsbench.core.metric import apply_metric
from zsbench.core.task import Task
from zsbench.metrics.average_precision import InstanceMAP


def validation_i_map(task: Task, scores: Array | Tensor) -> float | None:
    """I-MAP of (validation instances, seen labels) scores; None if they have no positive."""
    if isinstance(scores, Tensor):
        scores = scores.detach().float().cpu().numpy()
    if not np.isfinite(scores).all():
        raise FloatingPointError("training diverged: try a lower learning rate")
    targets = np.where(task.val_ignored, IGNORED, task.val_targets).astype(np.int8)
    return apply_metric(InstanceMAP(), scores, targets)


class EarlyStopping:
    """Counts epochs from 1 until `patience` of them bring no gain, then restores the best weights.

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
