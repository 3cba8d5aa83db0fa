"""TAEP's objective, a smooth form of it, and the dual bound that certifies a solution."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


class Point(NamedTuple):
    w: Tensor
    """(d, r): projects the features."""
    w0: Tensor
    """(d,): gives the dummy score F(i, 0), which positives should exceed and negatives not."""
    u: Tensor
    """(m, r), orthonormal: projects the label vectors."""


@dataclass(frozen=True)
class Objective:
    """sum(xi) + sum(eta) + beta / 2 (|W|^2 + |W0|^2) + tr(U' C U) / 2."""

    x: Tensor
    positive: Tensor
    negative: Tensor
    seen_words: Tensor
    c: Tensor
    """M' (gamma Q + lambda Q^A) M."""
    beta: float

    def above_dummy(self, point: Point) -> Tensor:
        """F(i, c) - F(i, 0) for the seen labels, in the cheaper order of products."""
        labels = self.seen_words @ point.u
        if len(labels) <= labels.shape[1]:
            return self.x @ (point.w @ labels.T - point.w0[:, None])
        projected = self.x @ torch.column_stack([point.w, point.w0])
        return projected @ torch.column_stack([labels, -labels.new_ones(len(labels))]).T

    def violations(self, above: Tensor) -> tuple[Tensor, Tensor]:
        """How far each positive, and each negative, is inside its margin.

        A last column of zeros stands for xi >= 0 and eta >= 0, so a row's maximum is its slack.
        """
        return (
            pad((1 - above).masked_fill_(~self.positive, -torch.inf), (0, 1)),
            pad((1 + above).masked_fill_(~self.negative, -torch.inf), (0, 1)),
        )

    def penalties(self, point: Point) -> Tensor:
        weights = point.w.square().sum() + point.w0.square().sum()
        return self.beta / 2 * weights + self.projection_penalty(point.u)

    def projection_penalty(self, u: Tensor) -> Tensor:
        """H(U), with the Laplacian term in it. It can be negative."""
        return (u * (self.c @ u)).sum() / 2

    def value(self, point: Point) -> float:
        sides = self.violations(self.above_dummy(point))
        return float(sum(side.amax(dim=1).sum() for side in sides) + self.penalties(point))

    def soft_slacks(self, above: Tensor, t: float) -> tuple[Tensor, Tensor]:
        """The slacks' sum with each maximum as t log sum exp(z / t), and Psi.

        Psi holds the softmax weights, + on positives and - on negatives. It is minus the sum's
        gradient, and also a feasible set of multipliers for the dual.
        """
        total, weights = above.new_zeros((), dtype=torch.float64), []
        for side in self.violations(above):
            shares = side.div(t).softmax(dim=1)
            # The largest share is 1 / sum exp((z - max z) / t), which saves a second pass of exp.
            total += (side.amax(dim=1) - t * shares.amax(dim=1).log()).sum(dtype=torch.float64)
            weights.append(shares[:, :-1])
        # Denormal numbers would slow the products that follow tenfold.
        return total, torch.nn.functional.hardshrink(weights[0] - weights[1], 1e-12)

    def smoothed(self, point: Point, t: float) -> Tensor:
        """The objective with soft slacks, which can be differentiated once."""
        above = self.above_dummy(point)
        slacks, psi = self.soft_slacks(above.detach(), t)
        tangent = -torch.vdot(psi.ravel(), above.ravel())
        return slacks + (tangent - tangent.detach()) + self.penalties(point)

    def dual(self, psi: Tensor, u: Tensor) -> float:
        """A lower bound on the objective over all W and W0, for this U."""
        pulls = self.x.T @ psi
        squares = pulls.sum(dim=1).square().sum() + (pulls @ self.seen_words @ u).square().sum()
        return float(psi.abs().sum() - squares / (2 * self.beta) + self.projection_penalty(u))

    def gap(self, point: Point, t: float) -> float:
        """The duality gap, as a share of the terms that cannot be negative."""
        primal = self.value(point)
        _, psi = self.soft_slacks(self.above_dummy(point), t)
        return (primal - self.dual(psi, point.u)) / (
            primal - float(self.projection_penalty(point.u))
        )

    def gap_of_smoothing(self, point: Point, t: float) -> float:
        """The part of the gap that more descent at this t cannot close."""
        above = self.above_dummy(point)
        _, psi = self.soft_slacks(above, t)
        slacks = sum(side.amax(dim=1).sum() for side in self.violations(above))
        weighted = psi.abs().sum() - (psi * above).sum()
        return float((slacks - weighted) / (self.value(point) - self.projection_penalty(point.u)))
