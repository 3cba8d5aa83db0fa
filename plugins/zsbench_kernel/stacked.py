"""Kernel transfer, each seen label's own classifier and a joint space, on one scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat
from scipy.special import expit

import zsbench
from zsbench import Array, Instances, Labels
from zsbench_kernel.alignment import alignment, softmax_scale
from zsbench_kernel.method import KernelTransfer, Regressions, log_sum_exp, spreads_of
from zsbench_kernel.ridge import RidgePath
from zsbench_kernel.stacking import Slope, fit_stack, stacked_logits

_OWN_PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_PSEUDO_PENALTY = 3.0
_STACKED_CELLS = 1 << 20
_SOFTNESS = 0.3

_SLOPES = {
    "own": Slope(1.0),
    "frequency": Slope(0.0, low=-np.inf),
    "smoothed": Slope(0.5),
    "transferred": Slope(0.0),
    "aligned": Slope(1.0, low=0.1),
    "self-trained": Slope(1.0),
}
# Few labels tend to exclude each other, and a fitted slope would then turn the ranking over.
_TRANSFER_ALONE = {"transferred": Slope(0.75, low=0.75, high=0.75)}


def log_probabilities(predictions: Array, frequency: Array) -> Array:
    """From a regression onto standardised targets, whose estimates are softly kept above zero."""
    deviation = np.sqrt(frequency * (1 - frequency))
    softened = np.logaddexp(0, (predictions + frequency / deviation) / _SOFTNESS)
    return np.log(softened * (_SOFTNESS * deviation) + 1e-6)


def least_error_penalty(path: RidgePath) -> float:
    return min(
        _OWN_PENALTIES, key=lambda p: np.square(path.left_out(p) - path.sample_targets).sum()
    )


@dataclass
class StackedTransfer(KernelTransfer):
    """Kernel transfer, seen labels' own classifiers and any joint space, stacked on one scale."""

    focus: PositiveFloat = 2.0
    smoothing: bool = True
    joint: bool = True
    self_training: bool = True

    reads_views = "regions"  # type: ignore[assignment]

    def fit(self, task: zsbench.Task) -> None:
        """Both stacks learn from rows that were left out of the regressions."""
        learnt = self._fit_kernels(task)
        step = math.ceil(learnt.path.sample_targets.size / _STACKED_CELLS)
        path = learnt.path.every(step)
        columns = np.isin(np.flatnonzero(task.labels.seen), self.taught)
        targets = task.sparse_train.take(path.rows, columns).dense()
        seen = self._fit_own_classifiers(learnt, path)
        unseen = {"transferred": self._left_out_logits(learnt, path)}

        space = task.train.space
        self.open_vocabulary = self.joint and space is not None and space == task.labels.space
        if self.open_vocabulary:
            sample = task.train.take(learnt.path.rows)
            self.scale = softmax_scale(sample, self.words)
            aligned = alignment(sample, self.words, self.words[:0], self.scale)
            seen["aligned"] = unseen["aligned"] = aligned[::step, self.taught]
            self.new_stack = fit_stack(unseen, _SLOPES, targets, task.seed)
            if self.self_training:
                alone = fit_stack({"aligned": seen["aligned"]}, _SLOPES, targets, task.seed)
                pseudo = expit(stacked_logits(alone, {"aligned": aligned}))
                left_out = self._fit_pseudo_classifiers(learnt.path, pseudo)
                unseen["self-trained"] = left_out[::step, self.taught]
        self.seen_stack = fit_stack(seen, _SLOPES, targets, task.seed)
        slopes = _SLOPES if self.open_vocabulary else _TRANSFER_ALONE
        self.unseen_stack = fit_stack(unseen, slopes, targets, task.seed)
        if not self.open_vocabulary:
            self.new_stack = self.unseen_stack

    def _fit_own_classifiers(self, learnt: Regressions, path: RidgePath) -> dict[str, Array]:
        """The evidence about each taught label, on the rows of `path`."""
        penalty = least_error_penalty(path)
        self.own_weights = path.coefficients(penalty)
        self.frequency = learnt.frequency.astype(np.float32)
        own = log_probabilities(path.left_out(penalty), self.frequency)
        evidence = {"own": own, "frequency": np.log(self.frequency)}
        if self.smoothing:
            smoothed = path.mixed(learnt.mixtures[self.taught]).left_out(learnt.penalty)
            evidence["smoothed"] = smoothed / learnt.scales[self.taught] + self.biases[self.taught]
        return evidence

    def _left_out_logits(self, learnt: Regressions, path: RidgePath) -> Array:
        """What kernel transfer would give each taught label if it were unseen."""
        predictions = path.mixed(learnt.left_out_mixtures).left_out(learnt.penalty)
        logits = predictions / self._scales(spreads_of(predictions), False)
        logits += self._biases(learnt.left_out_mixtures)
        rivalry = log_sum_exp(logits, 1)
        return logits - self.competition * (rivalry - rivalry.mean())

    def _fit_pseudo_classifiers(self, path: RidgePath, probabilities: Array) -> Array:
        """Regress every label's guessed probabilities, which smooths them over like instances."""
        mean = self.pseudo_frequency = probabilities.mean(axis=0).clip(1e-6, 1 - 1e-6)
        targets = (probabilities - mean) / np.sqrt(mean * (1 - mean))
        self.pseudo_weights, left_out = path.on_sample(targets, _PSEUDO_PENALTY)
        return log_probabilities(left_out, mean)

    def _step_scores(
        self, instances: Instances, labels: Labels
    ) -> Iterator[tuple[Array, Array, Array]]:
        places = self._places(labels)
        new, taught = places < 0, np.isin(places, self.taught)
        unseen = ~new & ~taught
        among_taught = np.searchsorted(self.taught, places[taught])
        own_weights, frequency = self.own_weights[:, among_taught], self.frequency[among_taught]
        self_trained = "self-trained" in self.unseen_stack
        if self_trained:
            pseudo_weights = self.pseudo_weights[:, places[unseen]]
            pseudo_frequency = self.pseudo_frequency[places[unseen]]
        if self.open_vocabulary:
            aligned = alignment(instances, self.words, labels.embeddings[new], self.scale)
            aligned = aligned[:, np.where(new, len(self.words) + np.cumsum(new) - 1, places)]

        for rows, valid, values, logits in self._step_logits(instances, labels):
            shared = {"smoothed": logits, "transferred": logits}
            if self.open_vocabulary:
                shared["aligned"] = aligned[rows].repeat(valid.shape[1], axis=0)
            of_taught = {
                "own": log_probabilities(values @ own_weights, frequency),
                "frequency": np.log(frequency),
            }
            of_unseen = {}
            if self_trained:
                predictions = values @ pseudo_weights
                of_unseen["self-trained"] = log_probabilities(predictions, pseudo_frequency)
            scores = np.empty_like(logits)
            for columns, stack, evidence in [
                (taught, self.seen_stack, of_taught),
                (unseen, self.unseen_stack, of_unseen),
                (new, self.new_stack, {}),
            ]:
                chosen = {name: own[:, columns] for name, own in shared.items() if name in stack}
                scores[:, columns] = stacked_logits(stack, chosen | evidence)
            yield rows, scores.reshape(*valid.shape, -1), valid
