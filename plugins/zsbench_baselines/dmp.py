"""Direct multi-label zero-shot prediction (after Fu et al. 2014)."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import zsbench
from zsbench import Array, Range, Space, unit_length
from zsbench_baselines.linear import ridge, seen_words
from zsbench_baselines.subsets import beam_search, listed_subsets, margins_among, sums_of


@dataclass
class DMP(zsbench.Method):
    """Regress onto the sum of the labels' vectors, then find the nearest set of labels.

    Nearness is the cosine between the prediction and a subset's summed vector. Ye and Guo only name
    DMP, so most of it is our choice:

    - The regression is ridge, with `penalty`.
    - A label's score is the best cosine of a subset that has the label, less the best cosine of a
      subset that lacks it. Subsets hold up to `max_size` labels.
    - With up to 4,096 subsets, the search is exact. With more, it keeps the best `beam` subsets of
      each size, and its time is linear in the number of labels.
    - `neighbours=K` first moves each subset's summed vector to the mean of its K nearest test
      predictions, which is transductive. Past 4,096 subsets, the only ones used are then the single
      labels and the subsets that are most often nearest.
    """

    penalty: PositiveFloat = 3.0
    max_size: PositiveInt = 3
    beam: PositiveInt = 16
    neighbours: NonNegativeInt = 0

    open_vocabulary = False
    reads_views = "none"

    def __post_init__(self) -> None:
        self.transductive = self.neighbours > 0

    @property
    def search_space(self) -> Space:
        return {"penalty": Range(0.01, 100.0, log=True), "max_size": Range(1, 6)}

    def fit(self, task: zsbench.Task) -> None:
        self.features = zsbench.LinearFeatures.fit(task.train)
        to_seen = ridge(self.features(task.train), task.sparse_train.positives(), self.penalty)
        self.weights = to_seen @ seen_words(task)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """The best cosine of a subset with the label, less the best of one without it."""
        points = unit_length(self.features(instances) @ self.weights)
        words = unit_length(labels.embeddings.astype(np.float64))
        margins, nearest = beam_search(points, words, self.max_size, self.beam)
        if not self.transductive:
            return margins
        subsets = listed_subsets(nearest, len(words), self.max_size)
        prototypes = move_to_neighbours(sums_of(subsets, words), points, self.neighbours)
        return margins_among(points, prototypes, subsets, len(words))


def move_to_neighbours(prototypes: Array, points: Array, count: int) -> Array:
    """Self-training: each prototype becomes the direction of its nearest points' mean."""
    count = min(count, len(points))
    moved = []
    for block in np.array_split(prototypes, len(prototypes) // 256 + 1):
        nearest = np.argpartition(block @ points.T, -count, axis=1)[:, -count:]
        moved.append(sum(points[column] for column in nearest.T))
    return unit_length(np.concatenate(moved))
