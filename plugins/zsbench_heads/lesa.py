"""Shared multi-attention (Huynh and Elhamifar 2020), over steps in place of a picture's regions."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize, pad, relu

from zsbench import Space
from zsbench.training import Linear, linear, pair_sums
from zsbench_heads.head import Head, Network


def violated_hinge(scores: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Each instance's margin-1 hinge, divided by the number of pairs that violate it."""
    rivals = scores.detach().masked_fill(~negative, -torch.inf).sort(dim=1).values
    violated = scores.shape[1] - torch.searchsorted(rivals, scores.detach() - 1, right=True)
    return pair_sums(scores, positive, negative, "hinge") / (violated * positive).sum(1).clamp(1)


def overlap(pooled: Tensor) -> Tensor:
    """The mean cosine between two heads' features, for each instance."""
    units, heads = normalize(pooled, dim=-1), pooled.shape[1]
    between = units.sum(dim=1).square().sum(dim=1) - units.square().sum(dim=(1, 2))
    return between / max(1, heads * (heads - 1))


def shortfall(scores: Tensor, plain: Tensor, positive: Tensor) -> Tensor:
    """How far the positives' scores fall below those of mean pooling, for each instance."""
    return (relu(plain - scores) * positive).sum(dim=1)


def imbalance(by_head: Tensor, positive: Tensor) -> Tensor:
    """The sum of the heads' squared shares of a batch's positives, least when they are equal."""
    shares = (by_head.transpose(1, 2)[positive]).softmax(dim=1).sum(dim=0)
    return (shares / positive.sum().clamp(min=1)).square().sum()


class SharedAttention(Network):
    def __init__(self, dim: int, word_size: int, method: "LESA") -> None:
        super().__init__(dim, method.dropout)
        self.weights = (method.diversity, method.relevance, method.balance)
        self.attend = nn.Sequential(
            Linear(dim, method.hidden), nn.Tanh(), Linear(method.hidden, method.heads, bias=False)
        )
        self.embed = Linear(dim, word_size)

    def pool(self, steps: Tensor, valid: Tensor) -> Tensor:
        """(b, heads + 1, d): each head's z_t, and last the steps' plain mean."""
        if steps.shape[1] == 1:  # Every head can only attend to the one step.
            return steps.expand(-1, 2, -1)
        logits = pad(self.attend(steps), (0, 1)).masked_fill(~valid[..., None], -torch.inf)
        return logits.softmax(dim=1).transpose(1, 2) @ steps

    def scores(self, pooled: Tensor, words: Tensor) -> Tensor:
        """z_t' W s_c, in the cheaper order of products."""
        if len(words) < pooled.shape[0] * pooled.shape[1] // 2:
            return linear(pooled, words @ self.embed.weight, words @ self.embed.bias)
        return linear(self.embed(pooled), words)

    def forward(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        return self.scores(self.pool(steps, valid)[:, :-1], words).amax(dim=1)

    def loss(
        self, steps: Tensor, valid: Tensor, words: Tensor, positive: Tensor, negative: Tensor
    ) -> Tensor:
        pooled = self.pool(steps, valid)
        every = self.scores(pooled, words).to(words.dtype)
        by_head, plain = every[:, :-1], every[:, -1]
        scores = by_head.max(dim=1).values
        diversity, relevance, balance = self.weights
        each = (
            violated_hinge(scores, positive, negative)
            + diversity * overlap(pooled[:, :-1])
            + relevance * shortfall(scores, plain, positive)
        )
        return each.mean() + balance * imbalance(by_head, positive)


@dataclass
class LESA(Head):
    """Attention heads that all labels share pool the steps, and each label takes its best."""

    heads: PositiveInt = 10
    hidden: PositiveInt = 64
    diversity: NonNegativeFloat = 0.01
    relevance: NonNegativeFloat = 0.001
    balance: NonNegativeFloat = 0.1

    @property
    def search_space(self) -> Space:
        return {**super().search_space, "heads": [2, 5, 10]}

    def build(self, dim: int, word_size: int) -> Network:
        return SharedAttention(dim, word_size, self)
