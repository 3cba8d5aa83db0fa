"""Three terms G_c(x) that examples teach. All vectors x have unit length."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat
from scipy.optimize import minimize
from scipy.special import expit

from zsbench import Array, Range, Space, unit_length
from zsbench_few_shot.blend import Blend, Term

_CACHED_POSITIVES = 16
_KERNEL_VALUES = 1 << 22


@dataclass
class Prototype(Blend):
    """The cosine with the mean of a label's shots, blended with that with its vector.

    It scores `x . s_c + weight cos(x, m_c)`, where `m_c` is the mean of the shots. Our choice is to
    subtract from `m_c` the mean of any rows that are known to lack the label.
    """

    @property
    def search_space(self) -> Space:
        return {"weight": Range(0.003, 3.0, log=True)}

    def candidates(self) -> Sequence[float]:
        return [0.0]

    def learn(self, x: Array, examples: Array, parameter: float) -> Term:
        def mean(cells: Array) -> Array:
            return cells.T.astype(np.float32) @ x / cells.sum(axis=0).clip(1)[:, None]

        return {"prototypes": unit_length(mean(examples == 1) - mean(examples == 0)).astype("f")}

    def apply(self, term: Term, x: Array) -> Array:
        return x @ term["prototypes"].T


@dataclass
class TipAdapter(Blend):
    """Tip-Adapter (Zhang et al. 2022): the cosine, plus a kernel summed over a label's shots.

    It scores `x . s_c` plus `weight` times the sum, over the shots `x_i`, of
    `exp(-sharpness (1 - x . x_i))`. This is the form that needs no training. Our choices are that a
    revealed absence counts with the opposite sign, and that a seen label has up to 16 of its
    positives as shots.
    """

    sharpness: PositiveFloat | None = None

    @property
    def search_space(self) -> Space:
        return {"weight": Range(0.003, 3.0, log=True), "sharpness": Range(0.3, 20.0, log=True)}

    def candidates(self) -> Sequence[float]:
        return [self.sharpness] if self.sharpness else [2.0, 0.5, 1.0, 3.5, 5.5, 10.0]

    def seen_examples(self, targets: Array, seed: int) -> Array:
        """A few positives of each label, so that the cache stays small."""
        order = np.random.default_rng(seed).permutation(len(targets))
        present, cached = targets[order] == 1, np.empty_like(targets)
        cached[order] = np.where(present & (present.cumsum(axis=0) <= _CACHED_POSITIVES), 1, -1)
        return cached

    def learn(self, x: Array, examples: Array, parameter: float) -> Term:
        cached = (examples >= 0).any(axis=1)
        signs = (examples[cached] == 1).astype(np.int8) - (examples[cached] == 0)
        return {"keys": x[cached], "signs": signs, "sharpness": parameter}

    def apply(self, term: Term, x: Array) -> Array:
        """The sum over the shots x_i of exp(-b (1 - x . x_i)), less that over known absences."""
        keys, signs = term["keys"], term["signs"].astype(np.float32)
        blocks = np.array_split(x, 1 + len(x) * len(keys) // _KERNEL_VALUES)
        return np.vstack([np.exp(term["sharpness"] * (own @ keys.T - 1)) @ signs for own in blocks])


@dataclass
class LinearProbe(Blend):
    """Logistic regression of each label's shots against the other rows, added to the cosine.

    It scores `x . s_c + weight (w_c . x + b_c)`, and penalises `w_c` and `b_c` by `penalty / 2`
    times their squares. The usual probe has no cosine, and so nothing to go on without shots. Our
    other choice is that the rows which are not a label's shots count as absent, as in
    single-positive learning (Cole et al. 2021). Together they weigh as much as the shots do, less
    any known absences.
    """

    penalty: PositiveFloat | None = None

    @property
    def search_space(self) -> Space:
        return {"weight": Range(0.003, 3.0, log=True), "penalty": Range(0.01, 10.0, log=True)}

    def candidates(self) -> Sequence[float]:
        return [self.penalty] if self.penalty else [0.3, 0.03, 3.0]

    def learn(self, x: Array, examples: Array, parameter: float) -> Term:
        """Minimises the weighted logistic loss plus penalty |w|^2 / 2, for all labels at once."""
        x = np.column_stack([x, np.ones(len(x), np.float32)])
        present, weights = examples == 1, cell_weights(examples)
        # Each label's problem is scaled by its curvature, so that one solver suits them all.
        scales = 1 / np.sqrt(parameter + np.square(x).T @ weights / 4)

        def loss(flat: Array) -> tuple[float, Array]:
            w = flat.reshape(scales.shape) * scales
            logits = x @ w.astype(np.float32)
            losses = weights * np.logaddexp(0, np.where(present, -logits, logits))
            gradient = x.T @ (weights * (expit(logits) - present)) + parameter * w
            value = losses.sum(dtype=np.float64) + parameter * np.sum(w * w) / 2
            return value, (gradient * scales).ravel()

        options = {"maxiter": 200, "ftol": 1e-6, "maxcor": 5}
        found = minimize(loss, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options)
        return {"coefficients": (found.x.reshape(scales.shape) * scales).astype(np.float32)}

    def apply(self, term: Term, x: Array) -> Array:
        return x @ term["coefficients"][:-1] + term["coefficients"][-1]


def cell_weights(examples: Array) -> Array:
    """A known cell weighs 1. The others count as absent, and make up any lack of absences."""
    present, absent, unknown = (np.sum(examples == value, axis=0) for value in (1, 0, -1))
    return np.where(examples < 0, (present - absent).clip(0) / unknown.clip(1), 1).astype("f")
