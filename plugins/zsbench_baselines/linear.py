"""Rivals that are linear in the pooled features: ESZSL, DSP, ConSE and COSTA."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.linalg import solve
from scipy.spatial.distance import cdist
from scipy.special import log_expit, softmax

import zsbench
from zsbench import Array, Range, Space, unit_length
from zsbench_baselines.machines import fit_svm, fit_svr
from zsbench_baselines.probabilities import fit_multinomial, fit_platt

_BLOCK_ROWS = 8192
_MOST_CELLS = 500_000_000
_WHY_NOT_MORE = "it holds about 60 bytes for each"

PAPER_C: Space = {"c": [0.01, 1.0, 100.0]}
C_RANGE = Range(0.01, 100.0, log=True)


def ridge(x: Array, y: Any, penalty: float) -> Array:
    """(X'X + penalty I)^-1 X'Y, through the smaller of X'X and XX'. Y may be sparse."""
    if len(x) < x.shape[1]:
        x = x.astype(np.float64)
        return solve(x @ x.T + penalty * np.eye(len(x)), x, assume_a="pos").T @ y
    gram, moments = penalty * np.eye(x.shape[1]), np.zeros((x.shape[1], y.shape[1]))
    for start in range(0, len(x), _BLOCK_ROWS):  # All rows in float64 would triple the memory.
        block = x[start : start + _BLOCK_ROWS].astype(np.float64)
        gram += block.T @ block
        moments += block.T @ y[start : start + _BLOCK_ROWS].astype(np.float64)
    return solve(gram, moments, assume_a="pos")


def seen_words(task: zsbench.Task) -> Array:
    return unit_length(task.labels.embeddings[task.labels.seen])


@dataclass
class ESZSL(zsbench.Method):
    """Embarrassingly simple zero-shot learning: ridge regression on both sides, in closed form.

    It computes `V = (X'X + gI)⁻¹ X'YS (S'S + lI)⁻¹`, and scores `x V s_c`. X holds the features, Y
    the targets and S the seen labels' vectors; g is `feature_penalty` and l is `label_penalty`. Our
    choice is that Y holds 1 and 0.
    """

    feature_penalty: PositiveFloat = 3.0
    label_penalty: PositiveFloat = 1.0

    open_vocabulary = False
    reads_views = "none"

    @property
    def search_space(self) -> Space:
        penalties = Range(0.01, 100.0, log=True)
        return {"feature_penalty": penalties, "label_penalty": penalties}

    def fit(self, task: zsbench.Task) -> None:
        """V = (X'X + g I)^-1 X' Y S (S'S + l I)^-1."""
        self.features = zsbench.LinearFeatures.fit(task.train)
        positives = task.sparse_train.positives()
        to_seen = ridge(self.features(task.train), positives, self.feature_penalty)
        self.weights = ridge(seen_words(task), to_seen.T, self.label_penalty).T

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        directions = self.weights @ unit_length(labels.embeddings).T
        return self.features(instances) @ directions.astype(np.float32)


@dataclass
class DSP(zsbench.Method):
    """Direct semantic prediction: support vector regression onto the labels' mean vector.

    The regression is linear, with `c` and `epsilon`, and a score is the dot product of its
    prediction and the label's vector. We centre its targets, scale them to unit spread, and leave
    out rows with no positive.
    """

    c: PositiveFloat = 1.0
    epsilon: NonNegativeFloat = 0.1

    open_vocabulary = False
    reads_views = "none"

    @property
    def search_space(self) -> Space:
        return {"c": C_RANGE, "epsilon": Range(0.0, 1.0)}

    @property
    def paper_space(self) -> Space:
        return PAPER_C

    def fit(self, task: zsbench.Task) -> None:
        self.weights = fit_svr(*self.regression(task), self.c, self.epsilon)

    def regression(self, task: zsbench.Task) -> tuple[Array, Array]:
        """Inputs and targets. The targets have unit spread, so that epsilon suits any vectors."""
        self.features = zsbench.LinearFeatures.fit(task.train)
        counts = task.sparse_train.count(1, axis=1)
        labelled = counts > 0
        sums = task.sparse_train.take(labelled).positives() @ seen_words(task)
        means = sums / counts[labelled, None].astype(np.float32)
        self.centre = means.mean(axis=0)
        self.spread = float(np.std(means - self.centre)) or 1.0
        return self.features(task.train)[labelled], (means - self.centre) / self.spread

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        predicted = self.features(instances) @ self.weights * self.spread + self.centre
        return predicted @ unit_length(labels.embeddings).T


@dataclass
class ConSE(zsbench.Method):
    """Convex combination of the vectors of the seen labels that a classifier finds likeliest.

    It sums the vectors of an instance's `top` likeliest seen labels (5 in the paper), weighted by
    their probabilities at unit length, and scores a label by its dot product with that sum. The
    `classifier` has the parameter `c`. `svm` trains machines, as in Wang and Chen, whose
    probabilities we get by Platt scaling on the validation rows. `logistic` trains a multinomial
    model, as in Ye and Guo, in which we count each positive as one sample.
    """

    classifier: Literal["svm", "logistic"] = "svm"
    c: PositiveFloat = 1.0
    top: PositiveInt = 10

    open_vocabulary = False
    reads_views = "none"

    @property
    def search_space(self) -> Space:
        return {"c": C_RANGE, "top": [2, 5, 10, 20]}

    @property
    def paper_space(self) -> Space:
        return PAPER_C

    def fit(self, task: zsbench.Task) -> None:
        zsbench.require_size(task, cells=_MOST_CELLS, why=_WHY_NOT_MORE)
        self.features = zsbench.LinearFeatures.fit(task.train)
        self.words = seen_words(task)
        training = (self.features(task.train), task.train_targets, task.train_ignored)
        if self.classifier == "logistic":
            self.weights = fit_multinomial(*training, self.c)
            return
        self.weights = fit_svm(*training, self.c)
        # A machine is too sure of its own training rows, so other rows calibrate it if any can.
        validation = (self.features(task.val), task.val_targets, task.val_ignored)
        x, positive, ignored = validation if task.val_targets.any() else training
        self.platt = fit_platt(x @ self.weights, positive, ignored)

    def probabilities(self, instances: zsbench.Instances) -> Array:
        """Of the seen labels, up to a factor for each instance."""
        decisions = self.features(instances) @ self.weights
        if self.classifier == "svm":
            decisions = log_expit(self.platt[0] * decisions + self.platt[1])
        return softmax(decisions, axis=1)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        probabilities = self.probabilities(instances)
        least = np.sort(probabilities, axis=1)[:, -min(self.top, len(self.words)), None]
        weights = unit_length(probabilities * (probabilities >= least))
        return weights @ self.words @ unit_length(labels.embeddings).T


@dataclass
class COSTA(zsbench.Method):
    """An unseen label's classifier is a blend of the seen labels', by nearness of their vectors.

    Each seen label has a machine, with parameter `c`, and the blend's weights are softmax(−distance
    / `temperature`). We use the Euclidean distance. Between unit vectors, the paper's temperature
    of 1 gives nearly equal weights.
    """

    c: PositiveFloat = 1.0
    temperature: PositiveFloat = 0.1

    open_vocabulary = False
    reads_views = "none"

    @property
    def search_space(self) -> Space:
        return {"c": C_RANGE, "temperature": Range(0.02, 1.0, log=True)}

    @property
    def paper_space(self) -> Space:
        return PAPER_C

    def fit(self, task: zsbench.Task) -> None:
        zsbench.require_size(task, cells=_MOST_CELLS, why=_WHY_NOT_MORE)
        self.features = zsbench.LinearFeatures.fit(task.train)
        self.words = seen_words(task)
        self.names = task.labels.take(task.labels.seen).names
        x = self.features(task.train)
        self.weights = fit_svm(x, task.train_targets, task.train_ignored, self.c)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        distances = cdist(unit_length(labels.embeddings), self.words)
        blends = softmax(-distances / self.temperature, axis=1).astype(np.float32)
        itself = np.equal.outer(labels.names, self.names)
        blends = np.where(itself.any(axis=1, keepdims=True), itself, blends)
        return self.features(instances) @ (self.weights @ blends.T)
