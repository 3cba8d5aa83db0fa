"""The interface of a metric, and the checks on what it is given and gives."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from zsbench._utils.concurrency import in_threads
from zsbench._utils.errors import InputError
from zsbench.core.arrays import Array, read_only_view, real_array
from zsbench.core.targets import row_blocks


class Metric(ABC):
    """A dataclass whose fields are its parameters.

    `scores` are (n, L) floats without NaN, and `targets` (n, L) int8: 1 present, 0 absent and
    -1 ignored. Both are read-only, and neither is empty.
    """

    higher_is_better: bool = True
    """False for a loss."""

    needs_probabilities: bool = False
    """It refuses raw scores. Under `--decide` it is given probabilities, whatever it says here."""

    @abstractmethod
    def compute(self, scores: Array, targets: Array) -> float | None:
        """The value as a fraction, or None where it is undefined."""

    @property
    def heading(self) -> str | None:
        """The column's heading in tables. By default it is the spec."""
        return None

    def left_out(self, targets: Array) -> int:
        """How many labels or instances take no part in the value."""
        return 0

    def warning(self, targets: Array) -> str | None:
        """Why the value would mislead on these targets, if it would."""
        return None


def checked_scores(values: ArrayLike, shape: tuple[int, ...], finite: bool = False) -> Array:
    """Scores as float32 or float64, whichever holds them without making ties."""
    scores = real_array(values, "scores")
    if scores.shape != shape:
        raise InputError(f"scores have shape {scores.shape}, but (instances, labels) is {shape}")
    scores = scores.astype(np.result_type(scores.dtype, np.float32), copy=False)

    def is_sound(rows: slice) -> bool:
        own = scores[rows]
        return bool(np.isfinite(own).all() if finite else not np.isnan(own.min(initial=0)))

    if all(in_threads(is_sound, row_blocks(shape))):
        return scores
    if count := np.isnan(scores).sum():
        raise InputError(f"{count} of the {scores.size} scores are NaN")
    raise ValueError(f"{np.isinf(scores).sum()} of the {scores.size} scores are infinite")


def apply_metric(metric: Metric, scores: Array, targets: Array) -> float | None:
    """The metric's value on checked arrays. An undefined value is None, never NaN."""
    if scores.size == 0:
        return None
    value = metric.compute(read_only_view(scores), read_only_view(targets))
    return None if value is None or not math.isfinite(value) else float(value)


def exact_mean(values: Array) -> float | None:
    """A mean that does not depend on the order of the values."""
    return math.fsum(values.tolist()) / len(values) if len(values) else None
