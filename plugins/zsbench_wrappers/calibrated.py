"""Calibrated stacking (Chao et al. 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import zsbench
from zsbench import Array
from zsbench.training import validation_i_map
from zsbench_wrappers.wrapper import Wrapper

# In standard deviations of the scores. The smallest come first, and so win a tie.
_SHIFTS = sorted(np.linspace(-4, 4, 81).tolist(), key=abs)


def hold_out(task: zsbench.Task) -> tuple[zsbench.Task, Array]:
    """The task with only its seen labels, of which some are now unseen, and which are kept."""
    train, val = task.sparse_train, task.sparse_val
    usable = np.flatnonzero((train.count(1, axis=0) > 0) & (val.count(1, axis=0) > 0))
    if len(usable) < 3:
        raise zsbench.Unsupported(
            "choosing the shift needs three seen labels with training and validation positives; "
            "shift= does without them"
        )
    count = np.clip(round(train.width * np.mean(~task.labels.seen)), 2, len(usable) - 1)
    held = np.random.default_rng(task.seed).permutation(usable)[:count]
    kept = ~np.isin(np.arange(train.width), held)
    inner_task = task.holding_out(~kept)
    return inner_task.replace(labels=inner_task.labels.take(task.labels.seen), on_log=None), kept


@dataclass
class Calibrated(Wrapper):
    """Calibrated stacking: a method's scores, less a constant on the seen labels.

    The constant changes only the metrics in which an instance ranks labels, and only under the
    scenario `gzsl`. If you give no `shift`, the wrapper first trains with some seen labels held
    out, keeping all rows, and takes the shift with the best validation I-MAP.
    """

    method: zsbench.InnerMethod
    shift: float | None = None

    def inner(self) -> Sequence[zsbench.Method]:
        return [self.method]

    def fit(self, task: zsbench.Task) -> None:
        self.constants = [self.best_shift(task) if self.shift is None else self.shift]
        self.members = [zsbench.fit_method(self.method, task)]

    def best_shift(self, task: zsbench.Task) -> float:
        """The shift with the best validation I-MAP, where held-out labels stand in for unseen."""
        inner_task, kept = hold_out(task)
        fitted = zsbench.fit_method(self.method, inner_task)
        scores = np.asarray(fitted.score(task.val, inner_task.labels))
        shifts = [shift * float(scores.std()) for shift in _SHIFTS]
        return max(shifts, key=lambda shift: validation_i_map(task, scores - shift * kept) or 0.0)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        # In float32, the subtraction would make ties among the seen labels' scores.
        scores = np.asarray(self.members[0].score(instances, labels), np.float64)
        return scores - self.constants[0] * labels.seen

    def score_steps(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return self.members[0].score_steps(instances, labels) - self.constants[0] * labels.seen

    def score_regions(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return self.members[0].score_regions(instances, labels) - self.constants[0] * labels.seen
