"""Semantic diversity learning (Ben-Cohen et al. 2021)."""

from dataclasses import dataclass

from pydantic import PositiveInt
from torch import Tensor

import zsbench
from zsbench import Range, Space
from zsbench.training import Linear, Rate, linear, pair_sums
from zsbench_heads.head import Head, Network


def diversity(words: Tensor, positive: Tensor) -> Tensor:
    """D: the variance of each instance's positive labels' vectors, summed over their components."""
    shares = positive.to(words.dtype) / positive.sum(dim=1, keepdim=True).clamp(min=1)
    return shares @ words.square().sum(dim=1) - (shares @ words).square().sum(dim=1)


class Directions(Network):
    def __init__(self, dim: int, word_size: int, method: "SDL") -> None:
        super().__init__(dim, method.dropout)
        self.count, self.agreement = method.directions, method.agreement
        self.predict = Linear(dim, self.count * word_size)

    def directions(self, steps: Tensor) -> Tensor:
        """(b, K, m)."""
        return self.predict(steps).view(len(steps), self.count, -1)

    def forward(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        return linear(self.directions(steps), words).amax(dim=1)

    def loss(
        self, steps: Tensor, valid: Tensor, words: Tensor, positive: Tensor, negative: Tensor
    ) -> Tensor:
        directions = self.directions(steps)
        scores = linear(directions, words).max(dim=1).values.to(words.dtype)
        ranking = pair_sums(scores, positive, negative, "ranknet") / positive.sum(dim=1).clamp(1)
        deviations = directions - directions.mean(dim=1, keepdim=True)
        spread = deviations.square().sum(dim=(1, 2)) / self.count
        weight = (1 - self.agreement) * (1 + diversity(words, positive))
        return (weight * ranking + self.agreement * spread).mean()


@dataclass
class SDL(Head):
    """Semantic diversity learning: each label takes the best of several predicted directions.

    A linear layer predicts the `directions` in label space. The loss is pairwise and logistic, and
    weighs an instance more if its positives' vectors vary more. `agreement` is the share of the
    loss that draws the directions together, which the paper sets to 0.3 on NUS-WIDE.

    Our loss differs from [the authors' code](https://github.com/Alibaba-MIIL/ZS_SDL) in three ways.
    Both of our variances, of the directions and of the positives' vectors, divide by the count
    where theirs divide by one less. They double the whole loss. They count ignored cells as
    negatives, where we leave them out.
    """

    directions: PositiveInt = 7
    agreement: Rate = 0.7

    @property
    def search_space(self) -> Space:
        return {**super().search_space, "directions": Range(2, 10), "agreement": Range(0, 0.9)}

    def inputs(self, instances: zsbench.Instances) -> zsbench.Instances:
        return zsbench.Instances(instances.pooled)

    def build(self, dim: int, word_size: int) -> Network:
        return Directions(dim, word_size, self)
