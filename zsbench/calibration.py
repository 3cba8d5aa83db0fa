"""From scores to probabilities, and from those to yes or no, as learnt on the validation rows."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Protocol, Self, runtime_checkable

import numpy as np
from pydantic import BaseModel

from zsbench._utils.errors import PLUGIN_FAULTS, InputError, describe_error, some
from zsbench.core.arrays import IGNORED, PRESENT, Array
from zsbench.core.method import Method, fit_method, score_matrices
from zsbench.core.task import Labels, Task
from zsbench.metrics.base import Decide
from zsbench.splits.leaks import with_twins

log = logging.getLogger(__name__)

_FOLDS = 4
_MOST_CELLS = 5_000_000
_NEWTON_STEPS = 20
_MOST_THRESHOLDS = 200


@runtime_checkable
class Deciding(Protocol):
    """A fitted method whose scores are probabilities, and that knows where to draw the line."""

    threshold: float
    calibrated: bool

    def threshold_for(self, precision: float) -> float: ...


class Curve(BaseModel):
    """A rising map from scores to probabilities, and what thresholds on those gave."""

    scores: list[float]
    probabilities: list[float]
    shifts: dict[str, float] = {}
    """Of single labels' log odds."""
    best_f1: float = 1.0
    precisions: list[tuple[float, float]] = []
    """Rising thresholds, each with a precision that no lower one reached."""

    @classmethod
    def fit(cls, scores: Array, targets: Array, names: Sequence[str] = ()) -> Self | None:
        """With `names`, each column gets a shift. None if the cells are all of one kind."""
        from scipy.special import logit  # Slow to import, and a stored study needs none.

        judged = targets != IGNORED
        is_present = (targets == PRESENT)[judged]
        if is_present.all() or not is_present.any():
            return None
        knots, probabilities = _isotonic(scores[judged].astype(np.float64), is_present)
        curve = cls(scores=knots.tolist(), probabilities=probabilities.tolist())
        if names:
            shifts = _shifts(logit(curve.of(scores, ())), targets)
            curve.shifts = dict(zip(names, shifts.tolist(), strict=True))
        curve.best_f1, curve.precisions = _thresholds(curve.of(scores, names)[judged], is_present)
        return curve

    def of(self, scores: Array, names: Sequence[str]) -> Array:
        from scipy.special import expit, logit

        shifts = [self.shifts.get(name, 0.0) for name in names] or 0.0
        return expit(logit(np.interp(scores, self.scores, self.probabilities)) + shifts)

    def threshold(self, min_precision: float | None) -> float:
        """Infinite where no threshold had that precision."""
        if min_precision is None:
            return self.best_f1
        return next((own for own, found in self.precisions if found >= min_precision), np.inf)


class Calibration(BaseModel):
    seen: Curve | None = None
    unseen: Curve | None = None
    """From seen labels that were held out of further fits."""

    def check_covers(self, labels: Labels) -> None:
        for curve, side in [(self.seen, labels.seen), (self.unseen, ~labels.seen)]:
            if curve is None and side.any():
                raise InputError(
                    f"the model has no probabilities for {some(labels.take(side).names)}: `fit` "
                    "had too few labels or validation instances to calibrate them"
                )

    def probabilities(self, scores: Array, labels: Labels) -> Array:
        """Of scores whose last axis is the labels."""
        found = np.full(scores.shape, np.nan)
        for curve, side in self._sides(labels):
            found[..., side] = curve.of(scores[..., side], labels.take(side).names)
        return found

    def thresholds(self, labels: Labels, min_precision: float | None) -> Array:
        found = np.full(len(labels), np.nan)
        for curve, side in self._sides(labels):
            found[side] = curve.threshold(min_precision)
        if np.isinf(found).any():
            log.warning(
                "no threshold had a precision of %g on the validation instances, so these labels "
                "are never given: %s",
                *(min_precision, some(labels.take(np.isinf(found)).names)),
            )
        return found

    def _sides(self, labels: Labels) -> Iterator[tuple[Curve, Array]]:
        for curve, side in [(self.seen, labels.seen), (self.unseen, ~labels.seen)]:
            if curve is not None and side.any():
                yield curve, side


def own_calibration(fitted: Method) -> Calibration | None:
    """For a method that draws its own line, so that a run's F1 is that of `tag`'s answers."""
    if not isinstance(fitted, Deciding):
        return None
    unchanged = Curve(scores=[0, 1], probabilities=[0, 1], best_f1=fitted.threshold)
    return Calibration(seen=unchanged, unseen=unchanged)


def deciding(
    calibration: Calibration | None, scores: Array, names: tuple[str, ...], seen: Array
) -> Decide | None:
    """For the metrics. The probabilities are made once, and only if one asks for them."""
    if calibration is None:
        return None

    @cache
    def decide() -> tuple[Array, Array]:
        labels = Labels(names, np.empty((len(names), 0)), seen)
        return calibration.probabilities(scores, labels), calibration.thresholds(labels, None)

    return decide


def calibrate(fitted: Method, task: Task, new_labels: bool = True) -> Calibration | None:
    """It reads only the task, and so no test row and nothing of a label that the method lacks.

    For `new_labels`, each fold of the seen labels is held out of one more fit, or only the first if
    the method is slow. A fault here loses no model.
    """
    rows = slice(None, None, math.ceil((len(task.val) * len(task.labels) + 1) / _MOST_CELLS))
    val, targets = task.val.take(rows), task.sparse_val.take(rows).dense()
    if not (targets == PRESENT).any():
        log.warning("no validation instance has a label, so the model will give no probabilities")
        return None

    def seen_scores(method: Method, shown: Task) -> Array:
        return next(score_matrices(method, val, shown.labels, task.seed))[:, task.labels.seen]

    calibration = Calibration()
    try:
        names = task.labels.take(task.labels.seen).names
        calibration.seen = Curve.fit(seen_scores(fitted, task), targets, names)
        scores, truth = [], []
        for held in _folds(task)[: 1 if fitted.slow else None] if new_labels else ():
            inner = task.holding_out(held).replace(on_log=None)
            scores.append(seen_scores(fit_method(fitted, inner), inner)[:, held])
            truth.append(targets[:, held])
        if scores:
            calibration.unseen = Curve.fit(np.hstack(scores), np.hstack(truth))
    except PLUGIN_FAULTS as error:
        which = "new labels" if calibration.seen else "any label"
        log.warning("the model will give no probabilities for %s: %s", which, describe_error(error))
    return calibration if calibration.seen else None


def _folds(task: Task) -> list[Array]:
    """Masks of the seen labels. Each has two labels or more, if there are three or more."""
    taught = np.flatnonzero(task.sparse_train.count(PRESENT, axis=0))
    order = np.random.default_rng(task.seed).permutation(taught)
    if len(order) < 3:
        return []
    folds = np.array_split(order, min(_FOLDS, len(order) // 2)) if len(order) > 3 else [order[:2]]
    names = task.labels.take(task.labels.seen).names
    # A twin that stayed in the fit would make a held-out label easier than a new one is.
    masks = (with_twins(names, np.isin(np.arange(len(names)), fold)) for fold in folds)
    return [held for held in masks if not held[taught].all()]


def _isotonic(scores: Array, is_present: Array) -> tuple[Array, Array]:
    """The mean score and the share of positives in each step of an isotonic regression."""
    from scipy.optimize import isotonic_regression

    distinct, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    positives = np.bincount(places, is_present)
    starts = isotonic_regression(positives / counts, weights=counts).blocks[:-1]
    sizes, hits, sums = (np.add.reduceat(a, starts) for a in (counts, positives, distinct * counts))
    # One more cell of the usual kind keeps a step of few cells away from 0 and 1.
    return sums / sizes, np.maximum.accumulate((hits + is_present.mean()) / (sizes + 1))


def _shifts(log_odds: Array, targets: Array) -> Array:
    """Each column's likeliest shift, under a standard normal prior."""
    from scipy.special import expit

    judged, shifts = targets != IGNORED, np.zeros(targets.shape[1])
    for _ in range(_NEWTON_STEPS):
        expected = expit(log_odds + shifts) * judged
        slope = np.sum((targets == PRESENT) - expected, axis=0) - shifts
        shifts += np.clip(slope / (np.sum(expected * (1 - expected), axis=0) + 1), -1, 1)
    return shifts


def _thresholds(probabilities: Array, is_present: Array) -> tuple[float, list[tuple[float, float]]]:
    distinct, places, counts = np.unique(probabilities, return_inverse=True, return_counts=True)
    given, hits = (np.cumsum(a[::-1])[::-1] for a in (counts, np.bincount(places, is_present)))
    # Half way to the next lower value, so that rounding moves no cell across.
    thresholds = (distinct + np.append(0, distinct[:-1])) / 2
    best = np.argmax(2 * hits / (given + is_present.sum()))
    precisions = hits / given
    levels = np.floor(np.maximum.accumulate(precisions) * _MOST_THRESHOLDS + 1e-9)
    rising = np.flatnonzero(np.diff(levels, prepend=-1))
    pairs = zip(thresholds[rising].tolist(), precisions[rising].tolist(), strict=True)
    return float(thresholds[best]), list(pairs)
