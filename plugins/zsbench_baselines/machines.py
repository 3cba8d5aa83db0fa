"""Linear support vector machines and regression, with all outputs solved together.

Both minimise |w|^2 / 2 + C sum_i (distance of x_i . w from [low_i, high_i]). The interval is
[1, inf) or (-inf, -1] for a machine's two classes, and y_i +- epsilon for regression. ADMM turns
this into ridge regressions on one matrix X, so one eigendecomposition serves every output and
every iteration. The duality gap says when to stop.
"""

import warnings

import numpy as np
import torch
from torch import Tensor

from zsbench import Array
from zsbench.training import as_tensor, linear

GAP = 0.005
_MOST_ITERATIONS = 2000
_CHECK_EVERY = 5
_SETTLING = 50
_RELAXATION = 1.6


def fit_svm(x: Array, positive: Array, ignored: Array, c: float) -> Array:
    """(d, outputs) weights under the hinge loss. An ignored cell costs nothing."""
    low = np.where(positive, 1, -np.inf)
    high = np.where(positive | ignored, np.inf, -1)
    return _fit(x, low, high, c)


def fit_svr(x: Array, y: Array, c: float, epsilon: float) -> Array:
    """(d, outputs) weights under the epsilon-insensitive loss."""
    return _fit(x, y - epsilon, y + epsilon, c)


def _fit(features: Array, lows: Array, highs: Array, c: float) -> Array:
    x = as_tensor(features).float()
    # An output is a row from here on, which is how `linear` likes its products.
    low, high = (as_tensor(bound.T).float().contiguous() for bound in (lows, highs))
    rotated, squares, directions = _rotate(x)
    rotated_t = rotated.T.contiguous()

    rho = torch.full((len(low), 1), min(c, 1.0))
    z = torch.zeros_like(low).clamp(low, high)
    u = torch.zeros_like(low)
    for iteration in range(1, _MOST_ITERATIONS + 1):
        pull = rho * linear(z - u, rotated_t)
        weights = pull / (1 + rho * squares)
        predicted = linear(weights, rotated)
        before = z
        v = torch.lerp(z, predicted, _RELAXATION).add_(u)
        nearest = v.clamp(low, high)
        u = (v - nearest).clamp_(-c / rho, c / rho)
        z = v - u
        if iteration % _CHECK_EVERY:
            continue
        multipliers = -rho * u
        misses = (predicted - predicted.clamp(low, high)).abs_()
        primal = weights.square().sum() / 2 + c * misses.sum()
        dual = (multipliers * nearest).sum() - linear(multipliers, rotated_t).square().sum() / 2
        if primal - dual <= GAP * primal:
            break
        # ADMM converges only if rho settles, so the changes fade.
        change = _balance(predicted, z, before, u) ** min(1, (_SETTLING / iteration) ** 2)
        rho, u = rho * change, u / change
    else:
        gap = (primal - dual) / primal
        warnings.warn(f"the linear solver stopped at a duality gap of {gap:.1%}", stacklevel=3)
    return (directions @ weights.T).numpy()


def _rotate(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """X V, whose columns are orthogonal, their squared lengths, and V."""
    wide = x.shape[1] > len(x)
    thin = (x if wide else x.T).double()
    # In float32, the small eigenvalues that a large C depends on would be rounding error.
    squares, vectors = torch.linalg.eigh(thin @ thin.T)
    kept = squares > 1e-10 * squares[-1]
    squares, vectors = squares[kept], vectors[:, kept]
    directions = (thin.T @ (vectors / squares.sqrt()) if wide else vectors).float()
    return linear(x, directions.T.contiguous()), squares.float(), directions


def _balance(predicted: Tensor, z: Tensor, before: Tensor, u: Tensor) -> Tensor:
    """A factor for each output's rho that evens out its relative primal and dual residuals."""

    def length(rows: Tensor) -> Tensor:
        return rows.norm(dim=1, keepdim=True) + 1e-12

    ratio = (length(predicted - z) / length(z)) / (length(z - before) / length(u))
    return ratio.sqrt().clamp(0.5, 2)
