"""Kernel transfer, each seen label's own classifier and a joint space, on one scale."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat
from scipy.special import expit

import zsbench
from zsbench import Array, Instances, Labels
from zsbench_kernel.alignment import alignment, softmax_scale
from zsbench_kernel.method import KernelTransfer, Regressions, log_sum_exp, spreads_of
from zsbench_kernel.ridge import RidgePath
from zsbench_kernel.self_training import among_possible, peaks, share_present
from zsbench_kernel.stacking import Slope, Stack, blended, fit_stack, stacked_logits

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
    "offset": Slope(1.0),
    "possible": Slope(0.0),
    "self-trained": Slope(1.0),
    "residual": Slope(1.0),
    "peak": Slope(-0.5, low=-np.inf, high=0.0),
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


class Sample(NamedTuple):
    """The taught labels' targets on some training rows. Every `step`th row teaches the stacks."""

    targets: Array
    step: int
    seed: int

    def stack(self, evidence: Mapping[str, Array], slopes: Mapping[str, Slope] = _SLOPES) -> Stack:
        return fit_stack(evidence, slopes, self.targets[:: self.step], self.seed)


@dataclass
class StackedTransfer(KernelTransfer):
    """Kernel transfer, seen labels' own classifiers and any joint space, stacked on one scale."""

    focus: PositiveFloat = 2.0
    smoothing: bool = True
    joint: bool = True
    correction: bool = True
    self_training: bool = True

    reads_views = "regions"  # type: ignore[assignment]

    def fit(self, task: zsbench.Task) -> None:
        """The stacks learn from rows that were left out of the regressions."""
        learnt = self._fit_kernels(task)
        step = math.ceil(learnt.path.sample_targets.size / _STACKED_CELLS)
        path = learnt.path.every(step)
        columns = np.isin(np.flatnonzero(task.labels.seen), self.taught)
        targets = task.sparse_train.take(learnt.path.rows, columns).dense()
        sample = Sample(targets, step, task.seed)
        seen = self._fit_own_classifiers(learnt, path)
        unseen = {"transferred": self._left_out_logits(learnt, path)}

        space = task.train.space
        self.open_vocabulary = self.joint and space is not None and space == task.labels.space
        if not self.open_vocabulary:
            self.seen_stack = sample.stack(seen)
            self.unseen_stack = self.new_stack = sample.stack(unseen, _TRANSFER_ALONE)
            return

        instances = task.train.take(learnt.path.rows)
        self.scale = softmax_scale(instances, self.words)
        aligned = alignment(instances, self.words, self.words[:0], self.scale)
        seen["aligned"] = unseen["aligned"] = aligned[::step, self.taught]
        self.seen_stack = sample.stack(seen)
        if self.correction:
            unseen["offset"] = self._fit_offsets(learnt, sample, unseen["aligned"])
        self.unseen_stack = self.new_stack = sample.stack(unseen)
        # Self-training harms where the unseen labels have no training instances, as under `lfs`.
        if self.self_training and (trust := share_present(aligned, self.taught, targets)):
            unseen |= self._fit_self_training(learnt, sample, aligned, seen["own"])
            self.unseen_stack = blended(sample.stack(unseen), self.new_stack, trust)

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

    def _fit_offsets(self, learnt: Regressions, sample: Sample, aligned: Array) -> Array:
        """How far alignment underrates each taught label, as the labels like it predict that."""
        evidence = {"aligned": aligned}
        guessed = expit(stacked_logits(sample.stack(evidence), evidence)).mean(axis=0)
        self.underrated = np.log(self.frequency / (guessed + 1e-9))
        self.offsets = (learnt.mixtures @ self.underrated).astype(np.float32)
        return learnt.left_out_mixtures @ self.underrated

    def _fit_self_training(
        self, learnt: Regressions, sample: Sample, aligned: Array, own: Array
    ) -> dict[str, Array]:
        """Regress every label's guessed probabilities, which smooths them over like instances."""
        taught, step = self.taught, sample.step
        clues = {"aligned": aligned, "possible": among_possible(aligned, taught, sample.targets)}
        teacher = sample.stack({name: clue[::step, taught] for name, clue in clues.items()})
        guesses = expit(stacked_logits(teacher, clues))
        mean = self.pseudo_frequency = guesses.mean(axis=0).clip(1e-6, 1 - 1e-6)
        targets = (guesses - mean) / np.sqrt(mean * (1 - mean))
        self.pseudo_weights, left_out = learnt.path.on_sample(targets, _PSEUDO_PENALTY)
        self_trained = log_probabilities(left_out[::step, taught], mean[taught])
        if not self.correction:
            return {"self-trained": self_trained}

        # A label with no instance peaks low, and must not be raised more than any seen one is.
        found = peaks(aligned)
        self.peaks = found.clip(found[taught].min(), found[taught].max())
        self.untaught = np.delete(np.arange(len(found)), taught)
        self.untaught_mixtures = learnt.mixtures[self.untaught].astype(np.float32)
        residual = (own - self_trained) @ learnt.left_out_mixtures.T
        return {"self-trained": self_trained, "residual": residual, "peak": found[taught]}

    def _own_estimates(self, values: Array, among_taught: Array | slice) -> Array:
        predictions = values @ self.own_weights[:, among_taught]
        return log_probabilities(predictions, self.frequency[among_taught])

    def _self_trained(self, values: Array, places: Array) -> Array:
        predictions = values @ self.pseudo_weights[:, places]
        return log_probabilities(predictions, self.pseudo_frequency[places])

    def _self_training_evidence(self, values: Array, places: Array) -> dict[str, Array]:
        evidence = {}
        if "self-trained" in self.unseen_stack:
            evidence["self-trained"] = self._self_trained(values, places)
        if "residual" in self.unseen_stack:
            missed = self._own_estimates(values, slice(None))
            missed -= self._self_trained(values, self.taught)
            mixtures = self.untaught_mixtures[np.searchsorted(self.untaught, places)]
            evidence |= {"residual": missed @ mixtures.T, "peak": self.peaks[places]}
        return evidence

    def _step_scores(
        self, instances: Instances, labels: Labels
    ) -> Iterator[tuple[Array, Array, Array]]:
        places = self._places(labels)
        new, taught = places < 0, np.isin(places, self.taught)
        unseen = ~new & ~taught
        among_taught = np.searchsorted(self.taught, places[taught])
        shared = {}
        if "offset" in self.new_stack:
            offsets = self.offsets[places]
            offsets[new] = self._new_mixtures(labels.embeddings[new]) @ self.underrated
            shared["offset"] = offsets[None]
        if self.open_vocabulary:
            aligned = alignment(instances, self.words, labels.embeddings[new], self.scale)
            aligned = aligned[:, np.where(new, len(self.words) + np.cumsum(new) - 1, places)]

        for rows, valid, values, logits in self._step_logits(instances, labels):
            shared |= {"smoothed": logits, "transferred": logits}
            if self.open_vocabulary:
                shared["aligned"] = aligned[rows].repeat(valid.shape[1], axis=0)
            of_taught = {
                "own": self._own_estimates(values, among_taught),
                "frequency": np.log(self.frequency[among_taught]),
            }
            scores = np.empty_like(logits)
            for columns, stack, evidence in [
                (taught, self.seen_stack, of_taught),
                (unseen, self.unseen_stack, self._self_training_evidence(values, places[unseen])),
                (new, self.new_stack, {}),
            ]:
                chosen = {name: own[:, columns] for name, own in shared.items() if name in stack}
                scores[:, columns] = stacked_logits(stack, chosen | evidence)
            yield rows, scores.reshape(*valid.shape, -1), valid
