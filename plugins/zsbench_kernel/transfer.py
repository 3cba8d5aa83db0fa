"""A Gaussian process over labels, which writes each label as a mixture of the taught ones."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from zsbench import Array, unit_length

_SHARPNESS = 0.5
# Of a similarity's log weight. With few labels the evidence is weak, and the weight stays put.
_PRIOR_VARIANCE = 3.0


def word_kernel(words: Array, others: Array, centre: Array) -> Array:
    """Between label vectors, less the direction `centre` that they all share."""
    left, right = (unit_length(unit_length(w.astype(np.float64)) - centre) for w in (words, others))
    return np.exp(_SHARPNESS * (left @ right.T - 1)) / _SHARPNESS


def similarity_kernel(similarity: Array) -> Array:
    """A positive semi-definite matrix near a similarity, whatever its scale and its diagonal."""
    matrix = (similarity + similarity.T).astype(np.float64)
    np.fill_diagonal(matrix, 0)
    nearest = np.abs(matrix).max(axis=1)
    scale = np.sqrt(np.where(nearest > 0, nearest, 1))
    matrix /= np.outer(scale, scale)
    np.fill_diagonal(matrix, 1)
    spectrum, vectors = np.linalg.eigh(matrix)
    return (vectors * spectrum.clip(0)) @ vectors.T


def left_out_mixtures(covariance: Array) -> Array:
    """Row c is label c's mixture in a process that has only the other labels."""
    precision = np.linalg.inv(covariance)
    return np.eye(len(precision)) - precision / np.diag(precision)[:, None]


def spreads(mixtures: Array, moments: Array) -> Array:
    """Each mixture's standard deviation, given the second moments of what it mixes."""
    return np.sqrt(np.einsum("ls,ls->l", mixtures @ moments, mixtures).clip(1e-12))


def likeliest_weights(base: Array, kernels: Sequence[Array], moments: Array, start: float) -> Array:
    """The w under which the covariance base + sum(w kernels), at its best scale, fits `moments`."""
    if not kernels or not moments.any():
        return np.full(len(kernels), start)

    def surprise(logs: Array) -> float:
        factor = cho_factor(base + np.tensordot(start * np.exp(logs), kernels, 1))
        scale = np.trace(cho_solve(factor, moments)) / np.trace(moments)
        evidence = np.log(np.diag(factor[0])).sum() + len(base) * np.log(scale) / 2
        return evidence + logs @ logs / (2 * _PRIOR_VARIANCE)

    origin = np.zeros(len(kernels))
    found = minimize(surprise, origin, bounds=[(-8, 8)] * len(kernels), options={"eps": 1e-5})
    return start * np.exp(found.x)
