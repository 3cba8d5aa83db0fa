"""Metrics of the generalised scenario, which set the seen labels against the unseen."""

from dataclasses import dataclass, field

import numpy as np

from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.metric import Metric
from zsbench.metrics.average_precision import LabelMAP
from zsbench.metrics.base import Measurement, Rankings, Wrapping, measurement
from zsbench.metrics.top_k import TopK

_HUGE = 1e300  # It stands for an infinite score, since here infinity marks an empty place.


def harmonic_mean(one: float | None, other: float | None) -> float | None:
    if one is None or other is None:
        return None
    return 2 * one * other / (one + other) if one + other else 0.0


@dataclass
class Harmonic(Wrapping):
    """The harmonic mean of another metric on the seen labels alone and on the unseen alone."""

    metric: Metric = field(default_factory=LabelMAP)

    needs_both_sides = True

    @property
    def heading(self) -> str | None:
        return self.metric.heading and f"H({self.metric.heading})"

    def compute(self, scores: Array, targets: Array) -> float | None:
        """Bare arrays have no unseen label."""
        return None

    def measure(self, rankings: Rankings) -> Measurement:
        sides = (rankings.take(columns=side) for side in (rankings.seen, ~rankings.seen))
        seen, unseen = (measurement(self.metric, side) for side in sides)
        warning = unseen.warning or seen.warning
        return Measurement(
            harmonic_mean(seen.value, unseen.value),
            seen.left_out + unseen.left_out,
            warning and f"on one side, {warning}",
        )


@dataclass(frozen=True, eq=False)
class Curve:
    """Recall at k of the seen and the unseen labels, as a shift is taken off the seen scores.

    Point 0 holds below every shift, and point i + 1 from just above `shifts[i]`.
    """

    shifts: Array
    seen: Array
    unseen: Array

    def at(self, shift: float) -> tuple[float, float]:
        """Where the shift makes a tie, half way between its two sides."""
        sides = [np.searchsorted(self.shifts, shift, side) for side in ("left", "right")]
        return float(self.seen[sides].mean()), float(self.unseen[sides].mean())

    @property
    def area(self) -> float:
        """Under seen recall as a function of unseen recall. It does not depend on calibration."""
        return float(np.trapezoid([self.seen[0], *self.seen], [0, *self.unseen]))


def seen_unseen_curve(rankings: Rankings, k: int) -> Curve | None:
    """The exact curve, or None unless both kinds of label have a positive.

    As the shift grows, an instance's j-th best unseen label displaces its (k + 1 - j)-th best
    seen one. So the curve is a running sum over those n k exchanges.
    """
    scores, targets = rankings.grid.dense(), rankings.targets
    sides, k = (rankings.seen, ~rankings.seen), min(k, targets.width)
    seen_positives, unseen_positives = (targets.count(PRESENT, 0)[side].sum() for side in sides)
    if not (seen_positives and unseen_positives):
        return None
    leaving, lost, entering, won = np.empty((4, len(scores), k))
    for rows, block in targets.dense_blocks():
        (leaving[rows], lost[rows]), (entering[rows], won[rows]) = (
            _best(scores[rows].compress(side, axis=1), block.compress(side, axis=1), k)
            for side in sides
        )
    leaving, lost = leaving[:, ::-1], lost[:, ::-1]
    vacant = np.isinf(leaving)
    seen, unseen = lost.sum(), won[vacant].sum()
    contested = ~vacant & ~np.isinf(entering)
    shifts, exchange = np.unique(leaving[contested] - entering[contested], return_inverse=True)

    def running(hits: Array) -> Array:
        return np.cumsum([0, *np.bincount(exchange, hits[contested], len(shifts))])

    return Curve(
        shifts,
        np.maximum(seen - running(lost), 0) / seen_positives,
        (unseen + running(won)) / unseen_positives,
    )


def _best(scores: Array, targets: Array, k: int) -> tuple[Array, Array]:
    """Each row's k best scores, best first, and the hit that each place earns on average."""
    scores = np.where(targets == IGNORED, -np.inf, scores.astype(float).clip(-_HUGE, _HUGE))
    best = np.full((len(scores), k), -np.inf)
    count = min(k, scores.shape[1])
    best[:, :count] = np.sort(np.partition(scores, -count, axis=1)[:, -count:], axis=1)[:, ::-1]
    row, column = np.nonzero((scores >= best[:, count - 1, None]) & (targets != IGNORED))
    leading, present = scores[row, column], targets[row, column] == PRESENT
    hits = np.zeros_like(best)
    for place in range(count):
        tied = leading == best[row, place]
        rivals, positives = (
            np.bincount(row[t], minlength=len(best)) for t in (tied, tied & present)
        )
        hits[:, place] = positives / rivals.clip(1)
    return best, hits


@dataclass
class AUSUC(TopK):
    """Area under the curve of seen against unseen recall at k, as the seen scores are shifted."""

    symbol = "AUSUC"

    needs_both_sides = True

    def of_rankings(self, rankings: Rankings) -> float | None:
        curve = seen_unseen_curve(rankings, self.k)
        return curve.area if curve else None
