"""Algorithm 1: the visual and the semantic model learn in turn, each against the other's output."""

import math
from collections.abc import Callable
from statistics import fmean

import torch
from torch import Tensor

from zsbench import Task
from zsbench.training import (
    NetworkMethod,
    Trainer,
    adam,
    autocast,
    descend,
    target_masks,
    validation_i_map,
)
from zsbench_joint.networks import JointModel, relatedness

RankLoss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From (scores, positive, ignored) to a loss for each row."""

MOST_RANKED = 8192  # Instances that a label ranks at once, in time that grows with their square.
_CELLS_AT_ONCE = 1 << 22


class JointTrainer(Trainer):
    """`words` are the seen labels' vectors. Without `semantic_lr`, only the visual model learns."""

    def __init__(
        self,
        method: NetworkMethod,
        model: JointModel,
        task: Task,
        words: Tensor,
        rank_loss: RankLoss,
        semantic_lr: float | None,
    ) -> None:
        super().__init__(method, model, task, self._visual_loss)
        self.model, self.words, self.rank_loss = model, words, rank_loss
        self.optimiser = adam(model.visual, method.lr)
        self.semantic_optimiser = adam(model.semantic, semantic_lr) if semantic_lr else None

    def epoch(self) -> dict[str, float]:
        with torch.no_grad():
            self.labels = self.model.semantic(self.words)
        losses = {"visual_loss": super().epoch()["loss"]}
        if self.semantic_optimiser:
            ranked = (self._rank_instances(b, self.semantic_optimiser) for b in self._blocks())
            losses["semantic_loss"] = fmean(ranked)
        return losses

    def _visual_loss(self, x: Tensor, lengths: Tensor, positive: Tensor, ignored: Tensor) -> Tensor:
        """Eq. 6: each instance ranks the labels, whose embeddings stand still."""
        scores = relatedness(self.model.visual(x, lengths), self.labels)
        return self.rank_loss(scores, positive, ignored).mean()

    def _blocks(self) -> list[Tensor]:
        """All rows, or random blocks of them. A positive meets only its own block's negatives."""
        count = len(self.task.train)
        if count <= MOST_RANKED:
            return [torch.arange(count)]
        blocks = torch.randperm(count).tensor_split(math.ceil(count / MOST_RANKED))
        return [block.sort().values for block in blocks]

    def _rank_instances(self, rows: Tensor, optimiser: torch.optim.Optimizer) -> float:
        """Eq. 7: each label ranks the instances, whose embeddings stand still."""
        task, total = self.task, 0.0
        with autocast(task):
            instances = self.model.embed(task.train.take(rows.numpy()))
        rows = rows.to(task.device)
        positive, ignored = (mask.T for mask in target_masks(self.targets, rows))
        order = torch.randperm(len(self.words)).to(task.device)
        for columns in order.split(self.method.batch_size):
            with autocast(task):
                scores = relatedness(instances, self.model.semantic(self.words[columns]))
            losses = self.rank_loss(scores.T, positive[columns], ignored[columns])
            total += len(columns) * descend(optimiser, losses.mean())
        return total / len(self.words)

    def validate(self) -> dict[str, float]:
        task = self.task
        with autocast(task):
            scores = relatedness(self.model.embed(task.val), self.model.semantic(self.words))
        targets, rows = task.sparse_val, torch.arange(len(task.val), device=scores.device)
        losses = [
            self.rank_loss(scores[block], *target_masks(targets, block))
            for block in rows.split(max(1, _CELLS_AT_ONCE // len(self.words)))
        ]
        values = {
            "val_i_map": validation_i_map(task, scores) or 0.0,
            "val_visual_loss": torch.cat(losses).mean().item(),
        }
        if self.semantic_optimiser:
            ranked = (scores[:MOST_RANKED], *target_masks(targets, rows[:MOST_RANKED]))
            loss = self.rank_loss(*(cells.T for cells in ranked))
            values["val_semantic_loss"] = loss.mean().item()
        return values
