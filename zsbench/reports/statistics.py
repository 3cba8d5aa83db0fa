"""Paired tests for trials whose splits overlap.

Trials share test instances and unseen labels, so their differences are correlated, and the plain
paired t-test finds too much. With a correlation of rho, the variance of their mean is
s^2 (1 / trials + rho / (1 - rho)). This is Nadeau and Bengio's corrected resampled t-test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np
from scipy import stats

POWER = 0.8
MOST_TRIALS = 1000


@dataclass(frozen=True)
class PairedTest:
    differences: Sequence[float]
    overlap: float
    """rho: the expected correlation between two trials' differences."""

    @property
    def mean(self) -> float:
        return fmean(self.differences)

    @property
    def testable(self) -> bool:
        """Trials that all give one difference, as copies of one split do, show no spread."""
        return len(self.differences) > 1 and stdev(self.differences) > 1e-12

    def interval(self, alpha: float) -> tuple[float, float]:
        trials = len(self.differences)
        half = float(stats.t.isf(alpha / 2, trials - 1) * self._error(trials))
        return self.mean - half, self.mean + half

    def p_value(self) -> float:
        trials = len(self.differences)
        return float(2 * stats.t.sf(abs(self.mean) / self._error(trials), trials - 1))

    def trials_needed(self, alpha: float) -> int | None:
        """How many would find a true difference like this one 4 times in 5, if any number would."""
        trials = np.arange(len(self.differences) + 1, MOST_TRIALS + 1)
        bar = stats.t.isf(alpha / 2, trials - 1)
        enough = stats.nct.sf(bar, trials - 1, abs(self.mean) / self._error(trials)) >= POWER
        return int(trials[enough][0]) if enough.any() else None

    def _error(self, trials: int | np.ndarray) -> np.ndarray:
        return stdev(self.differences) * np.sqrt(1 / trials + self.overlap / (1 - self.overlap))


def split_overlap(instance_share: float, label_share: float) -> float:
    """rho, from the shares of all instances and of all labels on which a trial is judged.

    Nadeau and Bengio take the first. Where the labels are the thinner sample, as the unseen ones
    mostly are, it is their draw that makes trials differ, and their share that trials have in
    common.
    """
    return min(instance_share, label_share)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them is at most the level."""
    adjusted, highest = [math.nan] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted
