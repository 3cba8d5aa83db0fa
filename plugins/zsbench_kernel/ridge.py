"""Kernel ridge regression for every penalty at once, with its leave-one-out predictions."""

import copy
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from zsbench import Array
from zsbench_kernel.targets import Targets

_SAMPLE_ROWS = 4096


class RidgePath:
    """Regresses centred targets on `values` times `whitening`, with a free intercept.

    Features are scaled to a total variance of 1, so a penalty means the same on any data.
    `values` is overwritten.
    """

    def __init__(self, values: Array, whitening: Array, targets: Targets, seed: int) -> None:
        self.count = count = len(values)
        sample = self.rows = np.sort(np.random.default_rng(seed).permutation(count)[:_SAMPLE_ROWS])
        self.centre = values.mean(axis=0, dtype=np.float64).astype(np.float32)
        for start in range(0, count, _SAMPLE_ROWS):  # In place, as this is the largest array.
            block = values[start : start + _SAMPLE_ROWS]
            block[:] = (block - self.centre) @ whitening
        spectrum, axes = _principal_axes(values)
        spread = float(np.sqrt(spectrum.sum() / count)) or 1.0
        self.spectrum, axes = spectrum / spread**2, axes / spread
        self.to_axes = whitening @ axes
        self.products = axes.T @ targets.products(values)
        self.sample, self._sampled = values[sample] @ axes, targets.take(sample)
        self.sample_targets = self._sampled.dense()

    def mixed(self, mixtures: Array) -> Self:
        """The path of a regression onto mixtures of the targets, with one in each row."""
        matrix = np.ascontiguousarray(mixtures.T, np.float32)
        mixed = copy.copy(self)
        mixed.products, mixed.sample_targets = self.products @ matrix, self._sampled.times(matrix)
        return mixed

    def every(self, step: int) -> Self:
        """The same regression, with a smaller sample of rows to leave out."""
        thinned = copy.copy(self)
        thinned.rows, thinned.sample = self.rows[::step], self.sample[::step]
        thinned.sample_targets = self.sample_targets[::step]
        thinned._sampled = self._sampled.take(np.arange(0, len(self.rows), step))
        return thinned

    def coefficients(self, penalty: float) -> Array:
        """(landmarks, targets): predictions are (kernel values - `centre`) times these."""
        return self.to_axes @ (self.products / (self.spectrum + penalty)[:, None])

    def left_out(self, penalty: float) -> Array:
        """For each row of `sample_targets`, the predictions of a model that never saw that row."""
        shrunk = self.sample / (self.spectrum + penalty)
        leverage = np.einsum("nm,nm->n", shrunk, self.sample)[:, None] + 1 / self.count
        predictions = shrunk @ self.products
        predictions -= leverage * self.sample_targets
        predictions /= np.maximum(1 - leverage, 1e-6)
        return predictions

    def discriminants(self, directions: Array, penalty: float) -> tuple[Array, Array]:
        """(C + penalty)^-1 d for each row d, where C is the features' scatter.

        They come as coefficients, with the spread of each one's values over the training rows.
        """
        solved = directions @ self.to_axes / (self.spectrum + penalty)
        variances = np.square(solved) @ self.spectrum / self.count
        return self.to_axes @ solved.T, np.sqrt(variances.clip(1e-20))

    def on_sample(self, targets: Array, penalty: float) -> Array:
        """The coefficients for centred targets of the sample alone."""
        gram = self.sample.T @ self.sample
        np.fill_diagonal(gram, gram.diagonal() + penalty)
        return self.to_axes @ cho_solve(cho_factor(gram), self.sample.T @ targets)


def _principal_axes(x: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of X'X, from the smaller of X'X and XX'."""
    wide = len(x) < x.shape[1]
    spectrum, vectors = eigh(x @ x.T if wide else x.T @ x, driver="evd")
    kept = spectrum > 1e-6 * spectrum[-1]
    spectrum, vectors = spectrum[kept], vectors[:, kept]
    return spectrum, x.T @ (vectors / np.sqrt(spectrum)) if wide else vectors
