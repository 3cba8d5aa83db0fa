"""ML-Decoder's zero-shot head (Ridnik et al. 2023)."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding, relu

from zsbench import Instances, Space
from zsbench.training import Linear, Rate, Standardise, asymmetric_loss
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
        self.inner_dropout, self.simplified = method.inner_dropout, method.simplified
        self.centre = nn.Identity() if method.simplified else Standardise(word_size)

    def adopt(self, train: Instances, words: Tensor) -> None:
        """What all labels' vectors share would swamp the queries, and stall the first epochs."""
        super().adopt(train, words)
        if isinstance(self.centre, Standardise):
            self.centre.mean.copy_(words.mean(dim=0))
            self.centre.scale.fill_(words.var(dim=0, correction=0).mean().sqrt().item() or 1.0)

    def dropped(self, x: Tensor) -> Tensor:
        return dropout(x, self.inner_dropout, self.training)

    def queries(self, words: Tensor) -> Tensor:
        """(L, size). In place of self-attention, the authors add the query to itself."""
        queries = relu(self.query(self.centre(words)))
        return self.norms[0](queries if self.simplified else queries + self.dropped(queries))

    def attended(self, memory: Tensor, valid: Tensor, asked: Tensor) -> Tensor:
        """What (b, q, size) queries find in the steps. They never attend to one another."""
        asked, keys, values = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (asked, self.key(memory), self.value(memory))
        )
        # With few steps, softmax is several times as fast along an outer axis.
        logits = keys @ asked.transpose(2, 3) * keys.shape[3] ** -0.5
        attention = logits.masked_fill(~valid[:, None, :, None], -torch.inf).softmax(dim=2)
        return (self.dropped(attention).transpose(2, 3) @ values).transpose(1, 2).flatten(2)

    def decode(self, steps: Tensor, valid: Tensor, words: Tensor, columns: Tensor) -> Tensor:
        """(b, q) logits of the labels in each row's `columns`."""
        queries = self.queries(words)
        # Unit vectors' components shrink as they get more, and layers expect a variance of 1.
        memory = relu(self.memory(steps * steps.shape[2] ** 0.5))
        if steps.shape[1] == 1:  # Every label finds the same there, so it is computed once.
            found = self.value(memory)
        else:
            found = self.attended(memory, valid, embedding(columns, self.ask(queries)))
        mixed = self.norms[1](embedding(columns, queries) + self.dropped(self.merge(found)))
        inner = self.dropped(self.feed_forward[:2](mixed))
        return self.output(self.norms[2](mixed + self.dropped(self.feed_forward[2](inner))))[..., 0]

    def forward(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        columns = torch.arange(len(words), device=words.device).expand(len(steps), -1)
        return self.decode(steps, valid, words, columns)

    def loss(
        self, steps: Tensor, valid: Tensor, words: Tensor, positive: Tensor, negative: Tensor
    ) -> Tensor:
        columns, weights = sample_labels(positive, negative, self.negatives)
        logits = self.decode(steps, valid, words, columns).to(words.dtype)
        losses = asymmetric_loss(
            logits, positive.gather(1, columns), self.focus, self.clip, detach=not self.simplified
        )
        return (weights * losses).sum(dim=1).mean()


@dataclass
class MLDecoder(Head):
    """Each label's vector is a query that attends to the steps, under an asymmetric loss.

    The loss has the parameters `focus` and `clip`, and no gradient passes through its weights. The
    head differs from [the authors' code](https://github.com/Alibaba-MIIL/ML_Decoder) in these ways:

    - It is far smaller, so that it trains on two cores, and this may cost it accuracy.
      `hidden=768,dense=2048,heads=8` has their sizes.
    - We train each instance on its positives and at least `negatives` random negatives, which are
      weighted to stand for all its negatives.
    - We drop half of the input features, which did better under `--dev` than a fifth.
      `inner_dropout=0.1` adds their dropout inside the decoder, which did not help so narrow a
      head.
    - We standardise the label vectors by the seen ones. The first layer could learn the same, but
      without it training stalls for the first epochs.
    - We have no weight decay, one-cycle schedule or moving average of the weights. Theirs are set
      for training a whole backbone.

    `simplified=true` is the form up to release 0.2.0, in which gradients pass through the loss's
    weights, and label vectors are not standardised.
    """

    dropout: Rate = 0.5
    hidden: PositiveInt = 64
    dense: PositiveInt = 64
    heads: PositiveInt = 4
    negatives: PositiveInt = 32
    focus: NonNegativeFloat = 4.0
    clip: Rate = 0.05
    inner_dropout: Rate = 0.0
    simplified: bool = False

    def __post_init__(self) -> None:
        if self.hidden % self.heads:
            raise ValueError(f"hidden={self.hidden} must be a multiple of heads={self.heads}")

    @property
    def search_space(self) -> Space:
        return {**super().search_space, "hidden": [64, 128, 256]}

    def build(self, dim: int, word_size: int) -> Network:
        return Decoder(dim, word_size, self)
