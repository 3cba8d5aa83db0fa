"""A residual adapter on frozen features, after CLIP-Adapter (Gao et al. 2021)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

import zsbench
from zsbench import Array, Range, Space, unit_length
from zsbench.training import (
    EarlyStopping,
    Linear,
    NetworkMethod,
    Rate,
    Trainer,
    as_tensor,
    asymmetric_loss,
    load_weights,
    weights_of,
)
from zsbench_vlm.directions import directions

_ROWS_AT_ONCE = 4096


class Residual(nn.Module):
    """It starts as the plain cosine, since its last layer starts at zero."""

    def __init__(self, dim: int, share: float) -> None:
        super().__init__()
        self.share, narrow = share, max(1, dim // 4)
        self.down, self.up = Linear(dim, narrow, bias=False), Linear(narrow, dim, bias=False)
        nn.init.zeros_(self.up.weight)
        self.log_scale, self.bias = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor, words: Tensor) -> Tensor:
        """F_c = t cos(x', s_c) + b, where x' = (1 - a) x + a MLP(x)."""
        adapted = (1 - self.share) * x + self.share * self.up(self.down(x).relu())
        return self.log_scale.exp() * (normalize(adapted, dim=1) @ words.T).float() + self.bias

    @torch.no_grad()
    def calibrate(self, x: Tensor, words: Tensor) -> None:
        """Spaces' cosines differ in level and spread, so t and b start by standardising them."""
        deviation, mean = torch.std_mean(x @ words.T, correction=0)
        self.log_scale.copy_(-deviation.clamp(min=1e-3).log())
        self.bias.copy_(-mean * self.log_scale.exp() - 2)


@dataclass
class Adapter(NetworkMethod):
    """A small residual network on joint features, stopped before it erodes held-out labels.

    It scores `t cos(x', s_c) + b`, where `x' = (1 − a) x + a MLP(x)`, a is `share`, and the MLP's
    bottleneck is a quarter of the width. The rest is our choice. The MLP's last layer starts at
    zero, so training starts from `cosine`, and the loss is asymmetric, like ML-Decoder's.

    Fitting the seen labels erodes the unseen ones. So the method first trains without the share
    `held_out` of its seen labels, and finds the epoch at which their validation L-MAP is best. It
    then trains on all seen labels for that many epochs, which may be none.
    """

    lr: PositiveFloat = 1e-4
    batch_size: PositiveInt = 256
    epochs: PositiveInt = 30
    patience: PositiveInt = 5
    share: Rate = 0.2
    held_out: Rate = 0.3
    focus: NonNegativeFloat = 4.0
    clip: Rate = 0.05

    open_vocabulary = True
    reads_views = "none"

    @property
    def search_space(self) -> Space:
        return {"lr": Range(1e-5, 3e-3, log=True), "share": Range(0.05, 0.8)}

    def fit(self, task: zsbench.Task) -> None:
        zsbench.require_joint_space(task.train, task.labels)
        self.dim = task.train.dim
        train = zsbench.Instances(directions(task.train))
        epochs = self.best_epochs(task, train)
        trainer = self._trainer(task, train, np.ones(task.labels.seen.sum(), bool))
        for epoch in range(1, epochs + 1):
            task.log(model=2, epoch=epoch, **trainer.epoch())

    def best_epochs(self, task: zsbench.Task, train: zsbench.Instances) -> int:
        """How long training helps labels that it does not see, by their L-MAP. It may be 0."""
        judged, truth = task.val, task.sparse_val
        if not truth.count(1):
            judged, truth = task.train, task.sparse_train
        usable = np.flatnonzero(truth.count(1, axis=0))
        count = min(math.ceil(self.held_out * len(usable)), len(usable) - 1)
        if count < 1:
            return self.epochs
        held = np.random.default_rng(task.seed).permutation(usable)[:count]
        trainer = self._trainer(task, train, ~np.isin(np.arange(truth.width), held))
        x, words = directions(judged), task.labels.embeddings[task.labels.seen][held]
        targets = truth.take(columns=held)

        def held_out_map() -> float:
            return zsbench.evaluate(self._scores(x, words), targets, "l-map") or 0.0

        stopping = EarlyStopping(self.network, self.epochs, self.patience)
        stopping.update(held_out_map())
        for epoch in stopping:
            values = trainer.epoch() | {"held_out_l_map": held_out_map()}
            stopping.update(values["held_out_l_map"])
            task.log(model=1, epoch=epoch, **values)
        return stopping.best_epoch

    def _trainer(self, task: zsbench.Task, train: zsbench.Instances, kept: Array) -> Trainer:
        """For a new network, on some of the seen labels."""
        seen = task.labels.embeddings[task.labels.seen]
        words, columns = (
            as_tensor(unit_length(seen[kept]), task.device),
            as_tensor(kept, task.device),
        )
        network = self.network = Residual(self.dim, self.share).to(task.device)
        sample = train.take(slice(None, None, 1 + len(train) // _ROWS_AT_ONCE))
        network.calibrate(as_tensor(sample.pooled, task.device), words)

        def loss(x: Tensor, lengths: Tensor, positive: Tensor, ignored: Tensor) -> Tensor:
            logits = network(x[:, 0], words)
            losses = asymmetric_loss(logits, positive[:, columns], self.focus, self.clip)
            return (losses * ~ignored[:, columns]).sum(dim=1).mean()

        return Trainer(self, network, task.replace(train=train), loss)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return self._scores(directions(instances), labels.embeddings)

    @torch.no_grad()
    def _scores(self, x: Array, embeddings: Array) -> Array:
        device = self.network.bias.device
        words = as_tensor(unit_length(embeddings), device)
        parts = as_tensor(x).split(_ROWS_AT_ONCE)
        return torch.cat([self.network(part.to(device), words).cpu() for part in parts]).numpy()

    def state(self) -> dict[str, Any]:
        return {"dim": self.dim, "weights": weights_of(self.network)}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.dim = state["dim"]
        self.network = Residual(self.dim, self.share)
        load_weights(self.network, state["weights"])
