"""Shared multi-attention (Huynh and Elhamifar 2020), over steps in place of a picture's regions."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize, pad, relu

from zsbench import Space
from zsbench.training import Linear, linear, pair_sums
from zsbench_heads.grid import GridConvolution, GridHead, RegionNorm
from zsbench_heads.head import Network

_BATCH = 32  # The authors sum two terms over a batch, so their weights are for this size.


def violated_hinge(scores: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Each instance's margin-1 hinge, divided by the number of pairs that violate it."""
    rivals = scores.detach().masked_fill(~negative, -torch.inf).sort(dim=1).values
    violated = scores.shape[1] - torch.searchsorted(rivals, scores.detach() - 1, right=True)
    return pair_sums(scores, positive, negative, "hinge") / (violated * positive).sum(1).clamp(1)


def overlap(logits: Tensor, valid: Tensor) -> Tensor:
    """The norm of the cosines between different heads' (b, T, heads) attention logits."""
    units = normalize(logits * valid[..., None], dim=1)
    cosines = (units.transpose(1, 2) @ units).triu(diagonal=1)
    return torch.linalg.vector_norm(cosines) * (2 * _BATCH / len(logits)) ** 0.5


def shortfall(scores: Tensor, plain: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """How far the positives score below mean pooling, and the negatives above it."""
    wrong_way = torch.where(positive, plain - scores, (scores - plain) * negative)
    return _BATCH * relu(wrong_way).sum(dim=1).mean()


def imbalance(by_head: Tensor, positive: Tensor) -> Tensor:
    """The mean square of each head's soft count of an instance's positives."""
    return (by_head.softmax(dim=1) * positive[:, None]).sum(dim=2).square().mean()


def simplified_terms(pooled: Tensor, every: Tensor, positive: Tensor) -> list[Tensor]:
    """In place of those three: on pooled features, on positives alone, and over a whole batch."""
    units, by_head, plain = normalize(pooled[:, :-1], dim=-1), every[:, :-1], every[:, -1]
    between = units.sum(dim=1).square().sum(dim=1) - units.square().sum(dim=(1, 2))
    shares = (by_head.transpose(1, 2)[positive]).softmax(dim=1).sum(dim=0)
    return [
        between.mean() / max(1, units.shape[1] * (units.shape[1] - 1)),
        (relu(plain - by_head.max(dim=1).values) * positive).sum(dim=1).mean(),
        (shares / positive.sum().clamp(min=1)).square().sum(),
    ]


class SharedAttention(Network):
    def __init__(self, dim: int, word_size: int, method: "LESA") -> None:
        super().__init__(dim, method.dropout)
        self.weights = (method.diversity, method.relevance, method.balance)
        self.simplified, self.convolves = method.simplified, method.convolution
        hidden = method.hidden or dim
        self.attend = nn.Sequential(
            Linear(dim, hidden),
            nn.Tanh(),
            Linear(hidden, method.heads, bias=not method.simplified),
        )
        self.embed = Linear(dim, word_size)
        if method.convolution:
            self.latent = GridConvolution(dim, dim, method.kernel(2), method.grid[0])
            self.norm = RegionNorm(dim)

    def features(self, steps: Tensor, valid: Tensor) -> Tensor:
        if not self.convolves:
            return steps
        return self.norm(self.latent(steps * steps.shape[2] ** 0.5, valid), valid).relu()

    def pool(self, x: Tensor, logits: Tensor, valid: Tensor) -> Tensor:
        """(b, heads + 1, d): each head's z_t, and last the steps' plain mean."""
        logits = pad(logits, (0, 1)).masked_fill(~valid[..., None], -torch.inf)
        return logits.softmax(dim=1).transpose(1, 2) @ x

    def scores(self, pooled: Tensor, words: Tensor) -> Tensor:
        """z_t' W s_c, in the cheaper order of products."""
        if len(words) < pooled.shape[0] * pooled.shape[1]:
            scores = linear(pooled, words @ self.embed.weight, words @ self.embed.bias)
        else:
            scores = linear(self.embed(pooled), words)
        return scores.to(words.dtype)

    def forward(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        x = self.features(steps, valid)
        pooled = x if x.shape[1] == 1 else self.pool(x, self.attend(x), valid)[:, :-1]
        return self.scores(pooled, words).amax(dim=1)

    def loss(
        self, steps: Tensor, valid: Tensor, words: Tensor, positive: Tensor, negative: Tensor
    ) -> Tensor:
        if steps.shape[1] == 1:  # All heads attend to the one step, so their terms are constant.
            return violated_hinge(self(steps, valid, words), positive, negative).mean()
        x = self.features(steps, valid)
        logits = self.attend(x)
        pooled = self.pool(x, logits, valid)
        every = self.scores(pooled, words)
        by_head, plain = every[:, :-1], every[:, -1]
        scores = by_head.max(dim=1).values
        if self.simplified:
            terms = simplified_terms(pooled, every, positive)
        else:
            terms = [
                overlap(logits, valid),
                shortfall(scores, plain, positive, negative),
                imbalance(by_head, positive),
            ]
        weighted = sum(weight * term for weight, term in zip(self.weights, terms, strict=True))
        return violated_hinge(scores, positive, negative).mean() + weighted


@dataclass
class LESA(GridHead):
    """Attention heads that all labels share pool the steps, and each label takes its best.

    The `heads` have a layer of `hidden` units, by default as many as there are features. The method
    reads regions under `--view regions`. Otherwise steps stand in for them, so on vector data it is
    one bilinear score. The loss is a hinge, averaged over the pairs that violate it, with three
    further terms: `diversity` keeps the heads apart, `relevance` keeps their scores ahead of mean
    pooling's, and `balance` keeps them evenly used.

    The terms are those of [the authors' code](https://github.com/hbdat/cvpr20_LESA), which trains
    with RMSProp. We scale its sums over a batch to its 32 instances. Two of its parts are off by
    default, and `--tune` tries both. Its `relevance=0.001` lowered L-MAP under `--dev` on the steps
    of Charades and AudioSet. Its `convolution=true` first passes the regions through a 2 × 2
    convolution, batch normalisation and a ReLU. On development samples of VOC2007 and AudioSet,
    that took longer and gained nothing overall.

    `simplified=true,hidden=64,relevance=0.001` is the form up to release 0.2.0, in which
    `diversity` is on pooled features, `relevance` on positives alone, and `balance` on a whole
    batch. On vector data it is the same model.
    """

    heads: PositiveInt = 10
    hidden: PositiveInt | None = None
    diversity: NonNegativeFloat = 0.01
    relevance: NonNegativeFloat = 0.0
    balance: NonNegativeFloat = 0.1
    convolution: bool = False
    simplified: bool = False

    @property
    def search_space(self) -> Space:
        space = {**super().search_space, "heads": [2, 5, 10]}
        authors: Space = {"relevance": [0.0, 0.001], "convolution": [False, True]}
        return space if self.simplified else {**space, **authors}

    def build(self, dim: int, word_size: int) -> Network:
        return SharedAttention(dim, word_size, self)
