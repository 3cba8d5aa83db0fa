"""A method's probabilities, moved towards a few answers near the instances that have them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveFloat
from scipy.linalg import eigh
from scipy.optimize import minimize
from scipy.special import expit, logit

import zsbench
from zsbench import Array, unit_length
from zsbench_wrappers.wrapper import Wrapper

_SUREST = 1e-6
_LEAST_DISTANCE = 0.2  # A few rows that are all alike don't show how far apart instances are.


def likeliest_coefficients(kernel: Array, logits: Array, answers: Array) -> Array:
    """The a for which K a is the likeliest f, if the answers are drawn from expit(logits + f)."""
    spectrum, vectors = eigh(kernel.astype(np.float64))
    root = vectors * np.sqrt(spectrum.clip(0))

    def loss(white: Array) -> tuple[float, Array]:
        moved = logits + root @ white
        value = np.sum(np.logaddexp(0, moved) - answers * moved) + white @ white / 2
        return value, root.T @ (expit(moved) - answers) + white

    white = minimize(loss, np.zeros(len(answers)), jac=True, method="L-BFGS-B", tol=1e-12).x
    return answers - expit(logits + root @ white)


@dataclass
class Corrected(Wrapper):
    """A method that scores probabilities, with its mistakes mended near the shots.

    It needs no seen label, and learns from a no as from a yes. A label with no shot keeps its
    scores, and the threshold of `method` is kept too.

    Each label's logit gains the likeliest function under a Gaussian process, whose kernel is
    `strength² exp(-(1 - x . z) / (reach d))`. Here `d` is the mean of `1 - x . z` over the training
    rows. So `strength` is how far a logit is expected to be wrong, and `reach` is how far a shot's
    effect carries.
    """

    method: zsbench.InnerMethod
    strength: PositiveFloat = 5.0
    reach: PositiveFloat = 0.45

    def __post_init__(self) -> None:
        super().__post_init__()
        self.uses_shots = True

    def inner(self) -> Sequence[zsbench.Method]:
        return [self.method]

    def fit(self, task: zsbench.Task) -> None:
        self.members = [zsbench.fit_method(self.method, task.without_shots())]
        self._keep_threshold()
        self.constants, self.corrections = [], {}
        if not task.has_shots:
            return
        x = unit_length(task.train.pooled)
        distance = 1 - np.square(x.mean(axis=0)).sum()  # The mean of 1 - x . z over all pairs.
        self.constants = [self.reach * max(_LEAST_DISTANCE, float(distance))]
        rows = np.flatnonzero(task.shots.count(-1, axis=1) < len(task.labels))
        x, revealed = x[rows], task.shots.take(rows).dense()
        logits = _logits(self._probabilities(task.train.take(rows), task.labels))
        for column in np.flatnonzero((revealed >= 0).any(axis=0)):
            own = revealed[:, column] >= 0
            found = likeliest_coefficients(
                self._kernel(x[own], x[own]), logits[own, column], revealed[own, column]
            )
            self.corrections[task.labels.names[column]] = [x[own], found]

    def _keep_threshold(self) -> None:
        """What `predict --decide` reads of a method that draws its own line."""
        for name in ("threshold", "calibrated", "threshold_for"):
            if hasattr(self.members[0], name):
                setattr(self, name, getattr(self.members[0], name))

    def _kernel(self, x: Array, shots: Array) -> Array:
        return self.strength**2 * np.exp((x @ shots.T - 1) / self.constants[0])

    def _probabilities(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        scores = np.array(self.members[0].score(instances, labels), np.float64)
        if np.any((scores < 0) | (scores > 1)):
            raise zsbench.Unsupported("the method that it corrects must score from 0 to 1")
        return scores

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        scores, x = self._probabilities(instances, labels), unit_length(instances.pooled)
        for column, name in enumerate(labels.names):
            if name in self.corrections:
                shots, coefficients = self.corrections[name]
                moves = self._kernel(x, shots) @ coefficients
                scores[:, column] = expit(_logits(scores[:, column]) + moves)
        return scores

    def state(self) -> dict[str, Any]:
        return super().state() | {"corrections": list(map(list, self.corrections.items()))}

    def load_state(self, state: Mapping[str, Any]) -> None:
        super().load_state(state)
        self._keep_threshold()
        self.corrections = dict(state["corrections"])


def _logits(probabilities: Array) -> Array:
    return logit(_SUREST + (1 - 2 * _SUREST) * probabilities)
