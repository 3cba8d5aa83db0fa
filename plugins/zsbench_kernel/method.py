"""Kernel ridge regression onto the seen labels, passed on to the others by a second kernel."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

import zsbench
from zsbench import Array, Instances, Labels, Range, Space, SparseTargets, unit_length
from zsbench_kernel import transfer
from zsbench_kernel.landmarks import Landmarks, step_batches
from zsbench_kernel.ridge import RidgePath
from zsbench_kernel.targets import Targets

_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0)
_MOST_LABELS = 20_000


def log_sum_exp(values: Array, axis: int) -> Array:
    """Several times as fast as SciPy's, which takes most of the time of scoring."""
    top = values.max(axis=axis, keepdims=True)
    return top + np.log(np.exp(values - top).sum(axis=axis, keepdims=True))


def soft_maximum(steps: Array, valid: Array, focus: float) -> Array:
    steps[~valid] = -np.inf
    return (log_sum_exp(focus * steps, 1)[:, 0] - np.log(valid.sum(1, keepdims=True))) / focus


def spreads_of(predictions: Array) -> Array:
    return np.sqrt((np.einsum("nl,nl->l", predictions, predictions) / len(predictions)).clip(1e-12))


def best_penalty(path: RidgePath, without_each: RidgePath) -> float:
    """The one that best predicts a label which was left out, on a row which was left out."""

    def correlation(penalty: float) -> float:
        guesses = without_each.left_out(penalty)
        products = np.einsum("nl,nl->l", guesses, path.sample_targets)
        return float(np.sum(products / spreads_of(guesses)))

    return max(_PENALTIES, key=correlation)


class Regressions(NamedTuple):
    """What fitting leaves behind, for a method that builds on it."""

    path: RidgePath
    penalty: float
    mixtures: Array
    """Of each label."""
    scales: Array
    frequency: Array


class Transferred(NamedTuple):
    """Of some steps, with a row for each."""

    logits: Array
    rivals: Array
    """The logits of the task's unseen labels, before they compete."""


@dataclass
class KernelTransfer(zsbench.Method):
    """Kernel ridge from steps to seen labels, then a kernel over labels for the unseen ones.

    Past 2,048 labels, the Gaussian process is solved in float32, and the similarities' weights are
    fitted on that many evenly spaced labels.
    """

    landmarks: PositiveInt = 1536
    sharpness: PositiveFloat = 0.5
    penalty: PositiveFloat | None = None
    label_noise: PositiveFloat = 0.7
    similarity_weight: NonNegativeFloat = 0.5
    competition: Annotated[float, Field(ge=0, lt=1)] = 0.7
    focus: PositiveFloat = 1.5

    open_vocabulary = False
    reads_views = "none"

    @property
    def search_space(self) -> Space:
        return {
            "sharpness": Range(0.1, 4.0, log=True),
            "label_noise": Range(0.05, 5.0, log=True),
            "focus": Range(0.2, 5.0, log=True),
        }

    def fit(self, task: zsbench.Task) -> None:
        self._fit_kernels(task)

    def _fit_kernels(self, task: zsbench.Task) -> Regressions:
        zsbench.require_size(task, labels=_MOST_LABELS, why="it holds matrices of their pairs")
        if not task.sparse_train.count(1):
            raise zsbench.Unsupported(
                "it learns from seen labels, and none has a training positive"
            )
        landmarks = Landmarks.draw(task.train, self.landmarks, self.sharpness, task.seed)
        self.scaler, self.points = landmarks.scaler, landmarks.points
        values, whitening = landmarks.of_instances(task.train), landmarks.whitening()
        return self._fit_regressions(values, whitening, task.sparse_train, task.labels, task.seed)

    def _fit_regressions(
        self, values: Array, whitening: Array, train: SparseTargets, labels: Labels, seed: int
    ) -> Regressions:
        counts = train.count(1, axis=0)
        # A seen label with no positive teaches nothing, and is scored as an unseen one is.
        self.taught = np.flatnonzero(labels.seen)[counts > 0]
        self.names, self.words = list(labels.names), labels.embeddings
        frequency = (counts[counts > 0] + 1) / (len(train) + 2)
        self.log_prior = np.log(frequency) - np.log(frequency).mean()
        positives = train.take(columns=counts > 0).positives()
        targets = Targets.standardised(positives, np.sqrt(frequency * (1 - frequency)))

        path = RidgePath(values, whitening, targets, seed)
        penalty, mixtures, without_each = self._fit_transfer(labels, path)
        left_out_spreads = spreads_of(path.mixed(without_each).left_out(penalty))
        self.coefficients, self.centre = path.coefficients(penalty), path.centre

        mixed = path.mixed(mixtures)
        predictions = mixed.left_out(penalty)
        spreads = spreads_of(predictions)
        self.usual_spreads = [
            float(np.sqrt(np.mean(own**2))) for own in (left_out_spreads, spreads[self.taught])
        ]
        scales = self._scales(spreads, np.isin(np.arange(len(labels)), self.taught))
        self.weights = mixed.coefficients(penalty) / scales
        self.biases = self._biases(mixtures)

        self.rivals = np.flatnonzero(~labels.seen)
        self.usual_rivalry = 0.0
        if len(self.rivals):
            logits = predictions[:, self.rivals] / scales[self.rivals] + self.biases[self.rivals]
            self.usual_rivalry = float(log_sum_exp(logits, 1).mean())
        return Regressions(path, penalty, mixtures, scales, frequency)

    def _fit_transfer(self, labels: Labels, path: RidgePath) -> tuple[float, Array, Array]:
        """The penalty, each label's mixture, and each taught one's if it is left out."""
        taught, among = self.taught, np.ix_(self.taught, self.taught)
        others = np.setdiff1d(np.arange(len(labels)), taught)
        self.word_centre = unit_length(labels.embeddings).mean(axis=0)
        words = transfer.word_kernel(self.words, self.words, self.word_centre)
        base, across = words[among], words[np.ix_(others, taught)]
        del words
        np.fill_diagonal(base, base.diagonal() + self.label_noise)
        given = labels.similarities.values() if self.similarity_weight else []
        kernels = [transfer.similarity_kernel(matrix) for matrix in given]
        parts = [kernel[among] for kernel in kernels]

        precision = self.word_precision = transfer.inverse(base)
        if kernels:
            precision = transfer.inverse(base + self.similarity_weight * sum(parts))
        without_each = transfer.left_out_mixtures(precision)
        penalty = self.penalty or best_penalty(path, path.mixed(without_each))
        predictions = path.left_out(penalty)
        self.moments = (predictions.T @ predictions).astype(base.dtype) / len(predictions)
        if kernels:
            weights = transfer.likeliest_weights(base, parts, self.moments, self.similarity_weight)
            for weight, kernel, part in zip(weights.tolist(), kernels, parts, strict=True):
                base += weight * part
                across += weight * kernel[np.ix_(others, taught)]
            precision = transfer.inverse(base)
            without_each = transfer.left_out_mixtures(precision)

        mixtures = np.empty((len(labels), len(taught)), base.dtype)
        mixtures[taught] = transfer.own_mixtures(precision, self.label_noise)
        mixtures[others] = across @ precision
        return penalty, mixtures, without_each

    def load_state(self, state: Mapping[str, Any]) -> None:
        super().load_state(state)
        if "weights" not in state:  # The first release saved mixtures in their place.
            taught = np.isin(np.arange(len(self.names)), self.taught)
            self.weights, self.biases = self._logits(vars(self).pop("mixtures"), taught)

    def _places(self, labels: Labels) -> Array:
        """Each label's position in the task, or -1 for a new one."""
        known = {
            (name, word.tobytes()): place
            for place, (name, word) in enumerate(zip(self.names, self.words, strict=True))
        }
        asked = zip(labels.names, labels.embeddings, strict=True)
        return np.array([known.get((name, word.tobytes()), -1) for name, word in asked], int)

    def _new_mixtures(self, words: Array) -> Array:
        """A new label has no similarities, so only its vector places it."""
        near = transfer.word_kernel(words, self.words, self.word_centre)
        return near[:, self.taught] @ self.word_precision

    def _scales(self, spreads: Array, taught: Array | bool) -> Array:
        """Halfway to a z-score: a label that is far from all taught ones keeps a weaker voice."""
        usual = np.where(taught, self.usual_spreads[1], self.usual_spreads[0])
        return np.sqrt(spreads * usual).astype(np.float32)

    def _biases(self, mixtures: Array) -> Array:
        return (mixtures @ self.log_prior.astype(mixtures.dtype)).astype(np.float32)

    def _logits(self, mixtures: Array, taught: Array | bool) -> tuple[Array, Array]:
        """The weights and biases that turn centred kernel values into labels' logits."""
        scales = self._scales(transfer.spreads(mixtures, self.moments), taught)
        return self.coefficients @ (mixtures.T / scales).astype(np.float32), self._biases(mixtures)

    def _transfer(self, labels: Labels) -> Callable[[Array], Transferred]:
        """What takes centred kernel values to these labels' logits."""
        places = self._places(labels)
        new, columns = places < 0, np.concatenate([places, self.rivals])
        weights, biases = self.weights.take(columns, axis=1), self.biases[columns]
        if new.any():
            mixtures, own = self._new_mixtures(labels.embeddings[new]), np.flatnonzero(new)
            weights[:, own], biases[own] = self._logits(mixtures, False)
        competes = self.competition * np.float32(new | np.isin(places, self.rivals))

        def transferred(values: Array) -> Transferred:
            logits, rivals = np.hsplit(values @ weights + biases, [len(labels)])
            if len(self.rivals):
                logits -= competes * (log_sum_exp(rivals, 1) - self.usual_rivalry)
            return Transferred(logits, rivals)

        return transferred

    def _step_values(self, instances: Instances) -> Iterator[tuple[Array, Array, Array]]:
        """Yield (rows, each step's centred kernel values, (b, T) mask of valid steps)."""
        landmarks = Landmarks(self.scaler, self.points, self.sharpness)
        for rows, x, valid in step_batches(instances):
            yield rows, (landmarks.of_steps(x) - self.centre).reshape(valid.size, -1), valid

    def _step_scores(
        self, instances: Instances, labels: Labels
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield (rows, (b, T, L) scores, mask of valid steps)."""
        transferred = self._transfer(labels)
        for rows, values, valid in self._step_values(instances):
            yield rows, transferred(values).logits.reshape(*valid.shape, -1), valid

    def _focus_on_steps(self) -> float:
        return self.focus

    def score(self, instances: Instances, labels: Labels) -> Array:
        scores = np.empty((len(instances), len(labels)), np.float32)
        for rows, steps, valid in self._step_scores(instances, labels):
            if instances.steps == 1:
                scores[rows] = steps[:, 0]
                continue
            scores[rows] = soft_maximum(steps, valid, self._focus_on_steps())
        return scores

    def score_steps(self, instances: Instances, labels: Labels) -> Array:
        scores = np.empty((len(instances), instances.steps, len(labels)), np.float32)
        for rows, steps, valid in self._step_scores(instances, labels):
            scores[rows] = np.where(valid[..., None], steps, np.nan)
        return scores
