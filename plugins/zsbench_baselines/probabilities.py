"""Two ways to label probabilities, for ConSE.

Both work in float64. In float32, L-BFGS stops at a point that differs between processors.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from zsbench import Array
from zsbench.training import as_tensor


def fit_multinomial(x: Array, positive: Array, ignored: Array, c: float) -> Array:
    """Multinomial logistic regression, in which each positive is a sample of its label."""
    features, counts, hidden = as_tensor(x).double(), as_tensor(positive), as_tensor(ignored)
    samples = counts.sum(dim=1)

    def objective(weights: Tensor) -> Tensor:
        logits = (features @ weights).masked_fill(hidden, -1e9)
        surprise = (samples * logits.logsumexp(dim=1)).sum()
        return (c * (surprise - logits[counts].sum()) + weights.square().sum() / 2) / (c * len(x))

    return _minimise(objective, torch.zeros(x.shape[1], positive.shape[1])).float().numpy()


def fit_platt(decisions: Array, positive: Array, ignored: Array) -> Array:
    """Platt's slope and offset for each label, as a (2, labels) array.

    A weak pull towards slope 1 and offset 0 keeps them finite for a label with no positive.
    """
    values, truth, counted = (as_tensor(a).double() for a in (decisions, positive, ~ignored))
    # Each label's values are centred, so that its slope and its offset do not trade off.
    centre = values.mean(dim=0)
    values = values - centre

    def objective(line: Tensor) -> Tensor:
        logits = (1 + line[0]) * values + line[1]
        surprise = binary_cross_entropy_with_logits(logits, truth, counted, reduction="sum")
        return (surprise + 0.01 * line.square().sum()) / len(values)

    slope, offset = _minimise(objective, torch.zeros(2, positive.shape[1]))
    return torch.stack([1 + slope, offset - (1 + slope) * centre]).float().numpy()


def _minimise(objective: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    point = start.double().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [point],
        max_iter=300,
        history_size=10,
        tolerance_grad=1e-6,
        tolerance_change=1e-10,
        line_search_fn="strong_wolfe",
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = objective(point)
        value.backward()
        return value.detach()

    optimiser.step(evaluate)
    return point.detach()
