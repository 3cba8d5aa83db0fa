"""Label vectors less their mean, for one method of a study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import zsbench
from zsbench import Array
from zsbench_wrappers.wrapper import Wrapper


@dataclass
class Centred(Wrapper):
    """A method that gets the label vectors less their mean over the task's labels.

    It is `--embedding NAME:centre=true` for one method of a study, so that each can have the choice
    that suits it. Among the built-in methods, only `kernel-transfer` and `stacked-transfer` centre
    the vectors by themselves.
    """

    method: zsbench.InnerMethod

    def inner(self) -> Sequence[zsbench.Method]:
        return [self.method]

    def fit(self, task: zsbench.Task) -> None:
        self.constants = task.labels.embeddings.mean(axis=0, dtype=np.float64).tolist()
        centred = task.replace(labels=self.centred(task.labels))
        self.members = [zsbench.fit_method(self.method, centred)]

    def centred(self, labels: zsbench.Labels) -> zsbench.Labels:
        """They are then in no joint space."""
        vectors = labels.embeddings - np.array(self.constants, np.float32)
        return replace(labels, embeddings=vectors, space=None)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return self.members[0].score(instances, self.centred(labels))

    def score_steps(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return self.members[0].score_steps(instances, self.centred(labels))

    def score_regions(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return self.members[0].score_regions(instances, self.centred(labels))
