"""ML-Decoder's zero-shot head (Ridnik et al. 2023)."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import embedding, relu

from zsbench import Space
from zsbench.training import Linear, Rate, asymmetric_loss
from zsbench_heads.head import Head, Network


def sample_labels(positive: Tensor, negative: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each row, its positives and random negatives, with weights that make up for the rest."""
    count = min(count + int(positive.sum(dim=1).max()), positive.shape[1])
    turns = torch.rand(positive.shape, device=positive.device) + negative + 2 * positive
    columns = turns.topk(count, dim=1).indices
    drawn = negative.gather(1, columns)
    share = negative.sum(dim=1, keepdim=True) / drawn.sum(dim=1, keepdim=True).clamp(min=1)
    return columns, positive.gather(1, columns) + drawn * share


class Decoder(Network):
    def __init__(self, dim: int, word_size: int, method: "MLDecoder") -> None:
        super().__init__(dim, method.dropout)
        size, self.heads = method.hidden, method.heads
        self.negatives, self.focus, self.clip = method.negatives, method.focus, method.clip
        self.memory, self.query = Linear(dim, size), Linear(word_size, size)
        self.ask, self.key, self.value, self.merge = (Linear(size, size) for _ in range(4))
        self.feed_forward = nn.Sequential(
            Linear(size, method.dense), nn.ReLU(inplace=True), Linear(method.dense, size)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(3))
        self.output = Linear(size, 1)

    def queries(self, words: Tensor) -> Tensor:
        """(L, 2 size): each label's query, and beside it what that asks of the keys."""
        queries = self.norms[0](relu(self.query(words)))
        return torch.cat([queries, self.ask(queries)], dim=1)

    def decode(self, steps: Tensor, valid: Tensor, queries: Tensor) -> Tensor:
        """(b, q) logits for (b, q, 2 size) queries, which never attend to one another."""
        queries, asked = queries.chunk(2, dim=2)
        # Unit vectors' components shrink as they get more, and layers expect a variance of 1.
        memory = relu(self.memory(steps * steps.shape[2] ** 0.5))
        by_head = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (asked, self.key(memory), self.value(memory))
        )
        asked, keys, values = by_head
        # With few steps, softmax is several times as fast along an outer axis.
        logits = keys @ asked.transpose(2, 3) * keys.shape[3] ** -0.5
        attention = logits.masked_fill(~valid[:, None, :, None], -torch.inf).softmax(dim=2)
        found = (attention.transpose(2, 3) @ values).transpose(1, 2).flatten(2)
        mixed = self.norms[1](queries + self.merge(found))
        return self.output(self.norms[2](mixed + self.feed_forward(mixed)))[..., 0]

    def forward(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        return self.decode(steps, valid, self.queries(words).expand(len(steps), -1, -1))

    def loss(
        self, steps: Tensor, valid: Tensor, words: Tensor, positive: Tensor, negative: Tensor
    ) -> Tensor:
        columns, weights = sample_labels(positive, negative, self.negatives)
        logits = self.decode(steps, valid, embedding(columns, self.queries(words))).to(words.dtype)
        losses = asymmetric_loss(logits, positive.gather(1, columns), self.focus, self.clip)
        return (weights * losses).sum(dim=1).mean()


@dataclass
class MLDecoder(Head):
    """Each label's vector is a query that attends to the steps, under an asymmetric loss."""

    dropout: Rate = 0.5
    hidden: PositiveInt = 64
    dense: PositiveInt = 64
    heads: PositiveInt = 4
    negatives: PositiveInt = 32
    focus: NonNegativeFloat = 4.0
    clip: Rate = 0.05

    def __post_init__(self) -> None:
        if self.hidden % self.heads:
            raise ValueError(f"hidden={self.hidden} must be a multiple of heads={self.heads}")

    @property
    def search_space(self) -> Space:
        return {**super().search_space, "hidden": [64, 128, 256]}

    def build(self, dim: int, word_size: int) -> Network:
        return Decoder(dim, word_size, self)
