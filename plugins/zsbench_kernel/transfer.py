"""A Gaussian process over labels, which writes each label as a mixture of the taught ones."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh, lapack
from scipy.optimize import minimize

from zsbench import Array, unit_length

_SHARPNESS = 0.5
# Of a similarity's log weight. With few labels the evidence is weak, and the weight stays put.
_PRIOR_VARIANCE = 3.0

MANY_LABELS = 2048
"""Past this, matrices over labels are float32, and the evidence is that of a sample of labels."""


def word_kernel(words: Array, others: Array, centre: Array) -> Array:
    """Between label vectors, less the direction `centre` that they all share."""
    dtype = _dtype_for(len(others))
    left, right = (unit_length(unit_length(w.astype(dtype)) - centre) for w in (words, others))
    kernel = left @ right.T
    kernel -= 1
    kernel *= _SHARPNESS
    return np.divide(np.exp(kernel, out=kernel), _SHARPNESS, out=kernel)


def _dtype_for(labels: int) -> type:
    return np.float64 if labels <= MANY_LABELS else np.float32


def similarity_kernel(similarity: Array) -> Array:
    """A positive semi-definite matrix near a similarity, whatever its scale and its diagonal."""
    matrix: Array = (similarity + similarity.T).astype(_dtype_for(len(similarity)))
    np.fill_diagonal(matrix, 0)
    nearest = np.abs(matrix).max(axis=1)
    scale = np.sqrt(np.where(nearest > 0, nearest, 1))
    matrix /= np.outer(scale, scale)
    np.fill_diagonal(matrix, 1)
    spectrum, vectors = eigh(matrix, driver="evd")
    return (vectors * spectrum.clip(0)) @ vectors.T


def inverse(covariance: Array) -> Array:
    """By Cholesky's method, which is three times as fast as elimination."""
    factor, invert = lapack.get_lapack_funcs(["potrf", "potri"], [covariance])
    root, failed = factor(covariance.T)
    if failed:  # Rounding can outweigh a tiny `label_noise`.
        return np.linalg.inv(covariance)
    upper, _ = invert(root, overwrite_c=True)
    return upper.T + np.triu(upper, 1)


def left_out_mixtures(precision: Array) -> Array:
    """Row c is label c's mixture in a process that has only the other labels."""
    mixtures = precision / -np.diag(precision)[:, None]
    np.fill_diagonal(mixtures, 0)
    return mixtures


def own_mixtures(precision: Array, noise: float) -> Array:
    """K (K + noise I)^-1, which is I - noise P: the mixtures of the process's own labels."""
    mixtures = -noise * precision
    np.fill_diagonal(mixtures, mixtures.diagonal() + 1)
    return mixtures


def spreads(mixtures: Array, moments: Array) -> Array:
    """Each mixture's standard deviation, given the second moments of what it mixes."""
    return np.sqrt(np.einsum("ls,ls->l", mixtures @ moments, mixtures).clip(1e-12))


def likeliest_weights(base: Array, kernels: Sequence[Array], moments: Array, start: float) -> Array:
    """The w under which the covariance base + sum(w kernels), at its best scale, fits `moments`."""
    if not kernels or not moments.any():
        return np.full(len(kernels), start)
    every = slice(None, None, math.ceil(len(base) / MANY_LABELS))
    base, moments, *kernels = (m[every, every].astype(float) for m in (base, moments, *kernels))

    def surprise(logs: Array) -> float:
        factor = cho_factor(base + np.tensordot(start * np.exp(logs), kernels, 1))
        scale = np.trace(cho_solve(factor, moments)) / np.trace(moments)
        evidence = np.log(np.diag(factor[0])).sum() + len(base) * np.log(scale) / 2
        return evidence + logs @ logs / (2 * _PRIOR_VARIANCE)

    origin = np.zeros(len(kernels))
    found = minimize(surprise, origin, bounds=[(-8, 8)] * len(kernels), options={"eps": 1e-5})
    return start * np.exp(found.x)
