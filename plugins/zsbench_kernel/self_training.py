"""What the training rows suggest about labels for which they have no targets."""

import numpy as np

from zsbench import Array

_PEAK_ROWS = 3
_LEAST_CONTRAST = 0.05


def peaks(aligned: Array) -> Array:
    """Each label's mean alignment with the few rows that fit it best."""
    count = min(_PEAK_ROWS, len(aligned))
    return np.partition(aligned, -count, axis=0)[-count:].mean(axis=0)


def share_present(aligned: Array, taught: Array, targets: Array) -> float:
    """An estimate of the share of the other labels that occur in these rows.

    The taught labels show how high a label peaks if it occurs and, with their positives hidden,
    if it does not. The other labels' peaks are ranked between those two.
    """
    every = peaks(aligned)
    others = np.delete(every, taught)
    if not len(others):
        return 0.0
    absent = np.sort(peaks(np.where(targets == 1, aligned.min(), aligned[:, taught])))

    def excess(own: Array) -> float:
        return float(np.searchsorted(absent, own).mean()) / len(absent) - 0.5

    return float(np.clip(excess(others) / max(excess(every[taught]), _LEAST_CONTRAST), 0, 1))


def among_possible(aligned: Array, taught: Array, targets: Array) -> Array:
    """Each label's log share once the other labels that a row is known to lack are ruled out."""
    possible = np.ones(aligned.shape, bool)
    possible[:, taught] = targets != 0
    shares = np.exp(aligned)
    total = (shares * possible).sum(axis=1, keepdims=True) + shares * ~possible
    return aligned - np.log(total + 1e-12)
