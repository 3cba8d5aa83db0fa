"""Minimises TAEP's objective by L-BFGS over W, W0 and U together.

Alternating a dual step for W with an eigenvector step for U is not a descent method, and
oscillates. Here the slacks are smoothed less and less, each stage starting where the last ended.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from zsbench_taep.objective import Objective, Point

_SMOOTHING = (0.3, 0.1, 0.03, 0.01, 0.003)
_ROUND = 25
_SHRUNK_DIRECTIONS = 64


@dataclass(frozen=True)
class Solution:
    point: Point
    value: float
    gap: float


class Variables:
    """Coordinates in which the objective is about as curved in every direction."""

    def __init__(self, objective: Objective, start: Tensor, learn_u: bool) -> None:
        x = objective.x
        _, singular, self.directions = torch.svd_lowrank(x, min(_SHRUNK_DIRECTIONS, *x.shape))
        curvatures = singular.square() + objective.beta
        self.shrinkage = 1 - (curvatures[-1] / curvatures).sqrt()
        # A step in U moves the scores of all n instances, so Z is stretched to match W.
        stretch = float(len(x) / curvatures[-1]) ** 0.5 / 3
        self.weights = x.new_zeros(x.shape[1], start.shape[1] + 1).requires_grad_()
        self.z = (start * stretch).contiguous().requires_grad_(learn_u)

    def point(self) -> Point:
        along = self.shrinkage[:, None] * (self.directions.T @ self.weights)
        weights = self.weights - self.directions @ along
        return Point(weights[:, :-1], weights[:, -1], orthonormal(self.z))


def orthonormal(z: Tensor) -> Tensor:
    """Z R^-1, where R'R = Z'Z. Unlike (Z'Z)^(-1/2), it has a stable gradient where Z'Z = I."""
    upper = torch.linalg.cholesky(z.T @ z, upper=True)
    return torch.linalg.solve_triangular(upper, z, upper=True, left=False)


def solve(
    objective: Objective,
    start: Tensor,
    gap: float,
    iterations: int,
    log: Callable[..., None],
    learn_u: bool = True,
) -> Solution:
    """Descend from U = `start` until the duality gap is small, or the iterations are spent."""
    variables = Variables(objective, start, learn_u)
    spent = 0
    for stage, t in enumerate(_SMOOTHING):
        descend = _descent(objective, variables, t)
        # Rough stages may not use up what the finer ones need.
        limit = spent + (iterations - spent) // max(1, len(_SMOOTHING) - 1 - stage)
        settled = False
        while not settled:
            steps = max(1, min(_ROUND, limit - spent))
            descend(steps)
            spent += steps
            with torch.no_grad():
                point = variables.point()
                solution = Solution(point, objective.value(point), objective.gap(point, t))
                unavoidable = objective.gap_of_smoothing(point, t)
            log(iteration=spent, objective=solution.value, gap=solution.gap)
            if solution.gap <= gap or spent >= iterations:
                return solution
            settled = spent >= limit or (unavoidable > gap / 2 and solution.gap < 1.5 * unavoidable)
    return solution


def _descent(objective: Objective, variables: Variables, t: float) -> Callable[[int], None]:
    learnt = [tensor for tensor in (variables.weights, variables.z) if tensor.requires_grad]
    optimiser = torch.optim.LBFGS(learnt, history_size=10, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = objective.smoothed(variables.point(), t)
        value.backward()
        return value.detach()

    def descend(steps: int) -> None:
        optimiser.param_groups[0].update(max_iter=steps, max_eval=2 * steps + 10)
        optimiser.step(evaluate)

    return descend
