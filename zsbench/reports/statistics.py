"""Intervals for a mean over trials, which answer two questions.

*Here*: what would more trials of this protocol on this dataset give? Given the dataset, trials are
independent, so this is the plain t interval.

*In general*: what would new instances and new labels give? Trials share both, so their mean has the
variance s^2 / trials + c, where c is the covariance of two trials. It is estimated from the labels
and the instances that trials have in common.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Any

import numpy as np

from zsbench.core.arrays import Array
from zsbench.metrics.jackknife import Influence

ALPHA = 0.05
POWER = 0.8
MOST_TRIALS = 1000

_NO_SPREAD = 1e-20


@dataclass(frozen=True)
class Estimate:
    mean: float
    trials: int
    by_trial: float
    """The variance of one trial that more trials average away."""
    shared: float = 0.0
    """The variance that they do not."""
    freedom: float | None = None
    """Degrees of freedom, where they are not those of the trials."""

    @property
    def error(self) -> float:
        return self._error(self.trials)

    @property
    def correlation(self) -> float:
        return self.shared / (self.shared + self.by_trial) if self.shared else 0.0

    def half_width(self, alpha: float, trials: int | None = None) -> float:
        """Of the interval; or what it would be after some number of trials."""
        trials = trials or self.trials
        return float(_special().stdtrit(self._freedom(trials), 1 - alpha / 2)) * self._error(trials)

    def interval(self, alpha: float) -> tuple[float, float]:
        half = self.half_width(alpha)
        return self.mean - half, self.mean + half

    def p_value(self) -> float:
        if self.error**2 < _NO_SPREAD:
            return float(self.mean**2 < _NO_SPREAD)
        tail = _special().stdtr(self._freedom(self.trials), -abs(self.mean) / self.error)
        return float(2 * tail)

    def holds_zero(self) -> bool:
        """Of the 95% interval. Over trials this needs no scipy, since every table asks it."""
        if self.freedom or self.error**2 < _NO_SPREAD:
            return self.p_value() > ALPHA
        return _t_within(abs(self.mean) / self.error, self.trials - 1) < 1 - ALPHA

    def trials_needed(self, alpha: float) -> int | None:
        """How many would find a true difference like this one 4 times in 5, if any number would."""

        def is_enough(trials: int) -> bool:
            freedom, special = self._freedom(trials), _special()
            bar, shift = special.stdtrit(freedom, 1 - alpha / 2), self.mean / self._error(trials)
            return not special.nctdtr(freedom, abs(shift), bar) > 1 - POWER

        counts = range(self.trials + 1, MOST_TRIALS + 1)
        if not counts or self.error**2 < _NO_SPREAD or not is_enough(counts[-1]):
            return None
        return counts[bisect_left(counts, True, key=is_enough)]

    def _error(self, trials: int) -> float:
        return math.sqrt(self.shared + self.by_trial / trials)

    def _freedom(self, trials: int) -> float:
        return self.freedom or trials - 1


def _special() -> Any:
    from scipy import special  # It would add a third to the time that a stored study takes.

    return special


def _t_within(t: float, freedom: int) -> float:
    """The chance that Student's t is within ±t, by the finite series for whole degrees."""
    angle, odd = math.atan(t / math.sqrt(freedom)), freedom % 2
    total, term = 0.0, math.cos(angle) ** odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total


def here(values: Sequence[float], one_split: bool = False) -> Estimate | None:
    """None for a single trial, and for copies of one split that all gave one value."""
    if len(values) < 2 or (one_split and variance(values) < _NO_SPREAD):
        return None
    return Estimate(fmean(values), len(values), variance(values))


def in_general(values: Sequence[float], influences: Sequence[Influence]) -> Estimate | None:
    """None without two labels and two blocks of instances to resample."""
    trials, units = len(values), np.unique(np.concatenate([own.units for own in influences]))
    sizes = np.sum([own.block_sizes for own in influences], axis=0)
    if len(units) < 2 or np.count_nonzero(sizes) < 2:
        return None
    by_label, by_cell = np.zeros((trials, len(units))), np.zeros((trials, len(units), len(sizes)))
    for trial, own in enumerate(influences):
        places = np.searchsorted(units, own.units)
        by_label[trial, places], by_cell[trial, places] = own.by_label, own.by_cell
    by_block = np.array([own.by_block for own in influences])
    labels, blocks, both = map(_variance_and_covariance, (by_label, by_block, by_cell))
    # Each of two crossed factors includes what they share, which must count once.
    single, shared = np.max([labels + blocks - both, labels, blocks], axis=0).tolist()
    shared = min(max(shared, 0), single)
    # Seeds and training sets can move a whole trial, which only the spread of trials shows.
    extra = max(0, variance(values) - (single - shared)) if trials > 1 else 0
    resampled = shared + (single - shared) / trials
    share_of_labels = min(1, labels[0] / single) if single else 1
    freedom = _satterthwaite(
        (resampled * share_of_labels, _freedom_of(by_label)),
        (resampled * (1 - share_of_labels), max(1, sizes.sum() ** 2 / (sizes**2).sum() - 1)),
        (extra / trials, max(1, trials - 1)),
    )
    return Estimate(fmean(values), trials, single - shared + extra, shared, freedom)


def _variance_and_covariance(influences: Array) -> Array:
    """Of one trial, and between two, each averaged over the trials."""
    trials = len(influences)
    squares, of_sum = np.square(influences).sum(), np.square(influences.sum(axis=0)).sum()
    between = (of_sum - squares) / (trials * (trials - 1)) if trials > 1 else squares
    return np.array([squares / trials, between])


def _freedom_of(by_label: Array) -> float:
    """Fewer than the labels where a few of them make most of the variance, as common ones do."""
    squares = np.square(by_label.sum(axis=0)[by_label.any(axis=0)])
    if len(squares) < 2 or not squares.var():
        return max(1, len(squares) - 1)
    return max(1, min(len(squares) - 1, 2 * len(squares) * squares.mean() ** 2 / squares.var()))


def _satterthwaite(*parts: tuple[float, float]) -> float:
    """The degrees of freedom of a sum of variances, from each one and its own."""
    spread = sum(part**2 / freedom for part, freedom in parts)
    return sum(part for part, _ in parts) ** 2 / spread if spread else 1


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them is at most the level."""
    adjusted, highest = [math.nan] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted
