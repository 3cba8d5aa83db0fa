"""A logistic regression over a few kinds of evidence about a cell, which all labels share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from zsbench import Array

_MOST_NEGATIVES = 20_000

Stack = dict[str, float]
"""A slope for each kind of evidence, and the `intercept`."""


class Slope(NamedTuple):
    """Few cells leave a slope near `usual`, and none take it past its bounds."""

    usual: float
    low: float = 0.0
    high: float = np.inf


class Cells(NamedTuple):
    """Each kind of evidence broadcasts to the shape of `targets`."""

    evidence: Mapping[str, Array]
    targets: Array


def fit_stack(parts: Sequence[Cells], slopes: Mapping[str, Slope], seed: int) -> Stack:
    """A slope for each kind of evidence in `slopes`. Ignored cells take no part."""
    rng = np.random.default_rng(seed)
    negatives = sum(np.sum(part.targets == 0) for part in parts)
    kept_share = min(1.0, _MOST_NEGATIVES / max(1, negatives))
    tables = [np.empty((0, len(slopes) + 1))]
    for evidence, targets in parts:
        cells = (targets == 1) | ((targets == 0) & (rng.random(targets.shape) < kept_share))
        columns = [np.broadcast_to(evidence[name], targets.shape)[cells] for name in slopes]
        tables.append(np.column_stack([*columns, targets[cells]]))
    x = np.vstack(tables)
    y, x[:, -1] = x[:, -1].copy(), 1
    weights = np.where(y, 1, 1 / kept_share)
    centre = np.append(x[:, :-1].sum(axis=0) / max(1, len(y)), 0)
    x -= centre
    odds = (weights @ y + 1) / (weights @ (1 - y) + 1)
    priors = [*slopes.values(), Slope(float(np.log(odds)), -np.inf)]
    usual = np.array([prior.usual for prior in priors])

    def loss(coefficients: Array) -> tuple[float, Array]:
        logits, away = x @ coefficients, coefficients - usual
        value = weights @ (np.logaddexp(0, logits) - y * logits) + away @ away / 2
        return value, x.T @ (weights * (expit(logits) - y)) + away

    found = minimize(loss, usual, jac=True, bounds=[(p.low, p.high) for p in priors]).x
    found[-1] -= found @ centre
    return dict(zip([*slopes, "intercept"], found.tolist(), strict=True))


def stacked_logits(stack: Mapping[str, Any], evidence: Mapping[str, Array]) -> Array:
    """A slope is a number, or has one for each label."""
    terms = (slope * evidence[name] for name, slope in stack.items() if name != "intercept")
    return np.asarray(sum(terms, np.float32(stack["intercept"])))


def blended(one: Stack, other: Stack, weight: float) -> Stack:
    """The stack whose logit is `weight` times that of `one`, and for the rest that of `other`."""
    return {
        name: weight * one.get(name, 0) + (1 - weight) * other.get(name, 0) for name in one | other
    }
