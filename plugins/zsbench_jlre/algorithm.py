"""Algorithm 1: the visual and the semantic model learn in turn, each against the other's output."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor, nn

from zsbench import Instances, Task
from zsbench.training import EarlyStopping, as_tensor, autocast, tensor_batches, validation_i_map
from zsbench_jlre.networks import JointModel
from zsbench_jlre.pooling import Windows, relatedness

RankLoss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From (scores, positive, ignored) to a loss for each row."""

MOST_RANKED = 8192  # Instances that a label ranks at once, in time that grows with their square.
STEPS_PER_PASS = 2048  # Steps embedded at once where no gradient is kept.


@dataclass(frozen=True, kw_only=True)
class Schedule:
    lr: float
    semantic_lr: float | None = None
    """None where there is no semantic model to learn."""
    batch_size: int
    epochs: int
    patience: int


class AlternateLearning:
    """Trains a model on a task. `words` are the seen labels' vectors."""

    def __init__(
        self, model: JointModel, task: Task, words: Tensor, loss: RankLoss, schedule: Schedule
    ) -> None:
        self.model, self.task, self.words, self.loss = model, task, words, loss
        self.schedule = schedule
        self.positive = as_tensor(task.train_targets, task.device)
        self.ignored = as_tensor(task.train_ignored, task.device)
        self.visual_optimiser = _adam(model.visual, schedule.lr)
        if schedule.semantic_lr:
            self.semantic_optimiser = _adam(model.semantic, schedule.semantic_lr)

    def train(self, **tags: float) -> None:
        """Alternate until validation I-MAP stops rising. `tags` go into the learning curve."""
        stopping = EarlyStopping(self.model, self.schedule.epochs, self.schedule.patience)
        for epoch in stopping:
            values = self.epoch() | self.validate()
            stopping.update(values.get("val_i_map"))
            self.task.log(**tags, epoch=epoch, **values)
        self.model.eval()

    def epoch(self) -> dict[str, float]:
        losses = {"visual_loss": self.visual_phase()}
        if self.schedule.semantic_lr:
            losses["semantic_loss"] = self.semantic_phase()
        return losses

    def visual_phase(self) -> float:
        """Lines 4 and 7, Eq. 6: each instance ranks the labels, whose embeddings stand still."""
        task, total = self.task, 0.0
        with torch.no_grad():
            labels = self.model.semantic(self.words)
        self.model.train()
        size = self.schedule.batch_size
        for rows, x, lengths in tensor_batches(task.train, size, task.device, shuffle=True):
            with autocast(task):
                scores = relatedness(self.model.visual(x, lengths), labels)
            losses = self.loss(scores, self.positive[rows], self.ignored[rows])
            total += _descend(self.visual_optimiser, losses)
        return total / len(task.train)

    def semantic_phase(self) -> float:
        """Lines 5 and 6, Eq. 7: each label ranks the instances, whose embeddings stand still."""
        count = len(self.task.train)
        if count <= MOST_RANKED:
            return self._rank_instances(torch.arange(count))
        # A positive then meets only the negatives of its own random block.
        blocks = torch.randperm(count).tensor_split(math.ceil(count / MOST_RANKED))
        return fmean(self._rank_instances(block.sort().values) for block in blocks)

    def _rank_instances(self, rows: Tensor) -> float:
        task, total = self.task, 0.0
        with autocast(task):
            instances = embed(self.model, task.train.take(rows.numpy()))
        positive, ignored = (
            cells[rows.to(task.device)].T for cells in (self.positive, self.ignored)
        )
        order = torch.randperm(len(self.words)).to(task.device)
        for columns in order.split(self.schedule.batch_size):
            with autocast(task):
                scores = relatedness(instances, self.model.semantic(self.words[columns]))
            losses = self.loss(scores.T, positive[columns], ignored[columns])
            total += _descend(self.semantic_optimiser, losses)
        return total / len(self.words)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        task = self.task
        if not task.val_targets.any():
            return {}
        with autocast(task):
            scores = relatedness(embed(self.model, task.val), self.model.semantic(self.words))
        positive = as_tensor(task.val_targets, task.device)
        ignored = as_tensor(task.val_ignored, task.device)
        values = {
            "val_i_map": validation_i_map(task, scores) or 0.0,
            "val_visual_loss": self.loss(scores, positive, ignored).mean().item(),
        }
        if self.schedule.semantic_lr:
            ranked = (cells[:MOST_RANKED].T for cells in (scores, positive, ignored))
            values["val_semantic_loss"] = self.loss(*ranked).mean().item()
        return values


@torch.no_grad()
def embed(model: JointModel, instances: Instances) -> Windows:
    model.eval()
    batches = tensor_batches(instances, pass_size(instances), model.device)
    vectors, valid = zip(*(model.visual(x, lengths) for _, x, lengths in batches), strict=True)
    return Windows(torch.cat(vectors), torch.cat(valid))


def pass_size(instances: Instances) -> int:
    return max(16, STEPS_PER_PASS // instances.steps)


def _adam(network: nn.Module, lr: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(network.parameters(), lr, fused=True)


def _descend(optimiser: torch.optim.Optimizer, losses: Tensor) -> float:
    optimiser.zero_grad()
    losses.mean().backward()
    optimiser.step()
    return losses.sum().item()
