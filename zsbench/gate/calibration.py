"""Tolerances from reseeded runs: a harmless refactor can act as a new seed."""

import math
from collections.abc import Sequence

import numpy as np

from zsbench.gate.baseline import BaselineRow
from zsbench.reports.rows import RowKey

FALSE_ALARMS = 0.001  # For each row. A file has many rows, and any one of them fails it.


def calibrated_tolerances(repeats: Sequence[list[BaselineRow]]) -> dict[RowKey, float]:
    """For each row, in points, how far the mean of one more reseeded run could be from the first.

    `repeats` are the same rows under several seeds. Each trial's spread between seeds is pooled,
    which gives the bound far more degrees of freedom than the spread of the means would.
    """
    by_key: dict[RowKey, list[list[float | None]]] = {}
    for row in (row for rows in repeats for row in rows):
        by_key.setdefault(RowKey.of(row), []).append(row.values)
    return {key: _bound(100 * np.array(values, float)) for key, values in by_key.items()}


def _bound(points: np.ndarray) -> float:
    from scipy import stats  # It takes longer to import than a stored study does to print.

    points = points[:, ~np.isnan(points).any(axis=0)]
    seeds, trials = points.shape
    if seeds < 2 or trials == 0:
        return 0.0
    deviation_of_mean = math.sqrt(points.var(axis=0, ddof=1).mean() / trials)
    quantile = stats.t.isf(FALSE_ALARMS / 2, trials * (seeds - 1))
    # Both the baseline's mean and the next one carry that noise.
    return math.ceil(100 * quantile * math.sqrt(2) * deviation_of_mean) / 100
