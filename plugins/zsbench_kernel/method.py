"""Kernel ridge regression onto the seen labels, passed on to the others by a second kernel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

import zsbench
from zsbench import Array, Instances, Labels, Range, Space, unit_length
from zsbench_kernel import transfer
from zsbench_kernel.landmarks import Landmarks, step_batches
from zsbench_kernel.ridge import RidgePath

_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0)


def log_sum_exp(values: Array, axis: int) -> Array:
    """Several times as fast as SciPy's, which takes most of the time of scoring."""
    top = values.max(axis=axis, keepdims=True)
    return top + np.log(np.exp(values - top).sum(axis=axis, keepdims=True))


def second_moments(x: Array) -> Array:
    return (x.T @ x).astype(np.float64) / len(x)


def best_penalty(path: RidgePath, mixtures: Array) -> float:
    """The one that best predicts a label which was left out, on a row which was left out."""

    def correlation(penalty: float) -> float:
        guesses = path.left_out(penalty) @ mixtures.T.astype(np.float32)
        return float(np.sum(unit_length(guesses.T) * path.sample_targets.T))

    return max(_PENALTIES, key=correlation)


@dataclass
class KernelTransfer(zsbench.Method):
    """Kernel ridge from steps to seen labels, then a kernel over labels for the unseen ones."""

    landmarks: PositiveInt = 1536
    sharpness: PositiveFloat = 0.5
    penalty: PositiveFloat | None = None
    label_noise: PositiveFloat = 0.7
    similarity_weight: NonNegativeFloat = 0.5
    competition: Annotated[float, Field(ge=0, lt=1)] = 0.7
    focus: PositiveFloat = 1.5

    reads_views = "none"

    @property
    def search_space(self) -> Space:
        return {
            "sharpness": Range(0.1, 4.0, log=True),
            "label_noise": Range(0.05, 5.0, log=True),
            "focus": Range(0.2, 5.0, log=True),
        }

    def fit(self, task: zsbench.Task) -> None:
        labels, counts = task.labels, task.train_targets.sum(axis=0)
        # A seen label with no positive teaches nothing, and is scored as an unseen one is.
        self.taught = np.flatnonzero(labels.seen)[counts > 0]
        self.names, self.words = list(labels.names), labels.embeddings
        frequency = (counts[counts > 0] + 1) / (len(task.train) + 2)
        self.log_prior = np.log(frequency) - np.log(frequency).mean()
        targets = task.train_targets[:, counts > 0].astype(np.float32)
        targets -= targets.mean(axis=0, dtype=np.float64)
        targets /= np.sqrt(frequency * (1 - frequency))

        landmarks = Landmarks.draw(task.train, self.landmarks, self.sharpness, task.seed)
        self.scaler, self.points = landmarks.scaler, landmarks.points
        path = RidgePath(landmarks, task.train, targets, task.seed)
        penalty, predictions = self._fit_transfer(labels, path)
        self.coefficients, self.centre = path.coefficients(penalty), path.centre

        self.rivals = np.flatnonzero(~labels.seen)
        self.usual_rivalry = 0.0
        if len(self.rivals):
            weights, biases = self._logits(self.mixtures[self.rivals], False)
            self.usual_rivalry = float(log_sum_exp(predictions @ weights + biases, 1).mean())

    def _fit_transfer(self, labels: Labels, path: RidgePath) -> tuple[float, Array]:
        """Sets each label's mixture. Gives the penalty, and its leave-one-out predictions."""
        taught, among = self.taught, np.ix_(self.taught, self.taught)
        self.word_centre = unit_length(labels.embeddings).mean(axis=0)
        words = transfer.word_kernel(self.words, self.words, self.word_centre)
        base = words[among] + self.label_noise * np.eye(len(taught))
        given = labels.similarities.values() if self.similarity_weight else []
        kernels = [transfer.similarity_kernel(matrix) for matrix in given]
        parts = [kernel[among] for kernel in kernels]

        first = base + self.similarity_weight * sum(parts)
        penalty = self.penalty or best_penalty(path, transfer.left_out_mixtures(first))
        predictions = path.left_out(penalty)
        self.moments = second_moments(predictions)
        weights = transfer.likeliest_weights(base, parts, self.moments, self.similarity_weight)

        side = sum((w * k for w, k in zip(weights, kernels, strict=True)), np.zeros_like(words))
        covariance = base + side[among]
        self.mixtures = np.linalg.solve(covariance, (words + side)[taught]).T
        self.word_precision = np.linalg.inv(base)
        self.usual_spreads = [
            float(np.sqrt(np.mean(transfer.spreads(mixtures, self.moments) ** 2)))
            for mixtures in (transfer.left_out_mixtures(covariance), self.mixtures[taught])
        ]
        return penalty, predictions

    def _places(self, labels: Labels) -> Array:
        """Each label's position in the task, or -1 for a new one."""
        known = {
            (name, word.tobytes()): place
            for place, (name, word) in enumerate(zip(self.names, self.words, strict=True))
        }
        asked = zip(labels.names, labels.embeddings, strict=True)
        return np.array([known.get((name, word.tobytes()), -1) for name, word in asked], int)

    def _logits(self, mixtures: Array, taught: Array | bool) -> tuple[Array, Array]:
        """The weights and biases that turn the regression's outputs into labels' logits."""
        # Halfway to a z-score: a label that is far from all taught ones keeps a weaker voice.
        usual = np.where(taught, self.usual_spreads[1], self.usual_spreads[0])
        scales = np.sqrt(transfer.spreads(mixtures, self.moments) * usual)
        biases = mixtures @ self.log_prior
        return (mixtures.T / scales).astype(np.float32), biases.astype(np.float32)

    def _step_scores(
        self, instances: Instances, labels: Labels
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield (rows, (b, T, L) scores, mask of valid steps)."""
        places = self._places(labels)
        new, taught = places < 0, np.isin(places, self.taught)
        # A new label has no similarities, so only its vector places it.
        near = transfer.word_kernel(labels.embeddings[new], self.words, self.word_centre)
        mixtures = self.mixtures[places]
        mixtures[new] = near[:, self.taught] @ self.word_precision
        weights, biases = self._logits(
            np.concatenate([mixtures, self.mixtures[self.rivals]]),
            np.concatenate([taught, np.zeros(len(self.rivals), bool)]),
        )
        weights = self.coefficients @ weights
        competes = self.competition * np.float32(new | np.isin(places, self.rivals))
        landmarks = Landmarks(self.scaler, self.points, self.sharpness)
        for rows, x, valid in step_batches(instances):
            values = (landmarks.of_steps(x) - self.centre).reshape(valid.size, -1)
            logits, rivals = np.hsplit(values @ weights + biases, [len(labels)])
            if len(self.rivals):
                logits -= competes * (log_sum_exp(rivals, 1) - self.usual_rivalry)
            yield rows, logits.reshape(*valid.shape, -1), valid

    def score(self, instances: Instances, labels: Labels) -> Array:
        scores = np.empty((len(instances), len(labels)), np.float32)
        for rows, steps, valid in self._step_scores(instances, labels):
            steps[~valid] = -np.inf
            pooled = log_sum_exp(self.focus * steps, 1)[:, 0] - np.log(valid.sum(1, keepdims=True))
            scores[rows] = pooled / self.focus
        return scores

    def score_steps(self, instances: Instances, labels: Labels) -> Array:
        scores = np.empty((len(instances), instances.steps, len(labels)), np.float32)
        for rows, steps, valid in self._step_scores(instances, labels):
            scores[rows] = np.where(valid[..., None], steps, np.nan)
        return scores
