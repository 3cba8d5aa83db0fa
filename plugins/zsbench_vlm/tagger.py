"""Yes or no for each label, with no training: a label competes with a fixed background of words."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import zsbench
from zsbench import Array, unit_length
from zsbench_vlm.cosine import softmax_over_labels
from zsbench_vlm.directions import directions, unit_steps

CURVES = Path(__file__).with_name("tagger.toml")
_RIVALS = 50  # The background weighs as much as this many of its average words.
_NEARNESS = 150  # So sharp that an everyday word is nearly all of its own neighbours.


class Curve(NamedTuple):
    """How cosines become a probability, and where the line is. The defaults fit any model."""

    scale: float | None = None
    """None takes, for each vector, one over the deviation of its cosines with the background."""
    slope: float = 1.0
    intercept: float = 0.0
    prior: float = 0.0
    threshold: float = 0.3

    def probabilities(self, shares: Array, commonness: Array) -> Array:
        """sigmoid(slope logit(share) + prior commonness + intercept), for shares of 0 and 1 too."""
        odds = np.exp(self.prior * commonness + self.intercept) * shares**self.slope
        return odds / (odds + (1 - shares) ** self.slope)


def learnt_curve(space: str, regions: int) -> Curve | None:
    """More regions give a label more chances, so each number of them has its own curve."""
    for entry in tomllib.loads(CURVES.read_text(encoding="utf-8"))["curve"]:
        if zsbench.same_space(entry.pop("space"), space) and entry.pop("regions") == regions:
            return Curve(**entry)
    return None


def shares(x: Array, words: Array, background: Array, scale: float | None) -> Array:
    """p_c(x) = e(s_c) / (e(s_c) + 50 B). Here e(s) = exp(scale x . s), and B is its mean."""
    flat = x.reshape(-1, x.shape[-1])
    others = flat @ background.T
    sharpness = scale or 1 / np.maximum(others.std(axis=1, keepdims=True), 1e-6)
    centre = others.mean(axis=1, keepdims=True)
    rivals = _RIVALS * np.exp(sharpness * (others - centre), dtype=float).mean(axis=1)
    own = np.exp(np.minimum(sharpness * (flat @ words.T - centre), 700), dtype=float)
    return (own / (own + rivals[:, None])).reshape(*x.shape[:-1], len(words))


def fine_grid(regions: zsbench.Instances) -> tuple[int, int] | None:
    """Their grid, if two by two of them are less than the whole."""
    return regions.grid if regions.grid and min(regions.grid) > 2 else None


def wider_windows(x: Array, grid: tuple[int, int]) -> Array:
    """The direction of each two by two neighbouring regions, which holds a larger thing whole."""
    cells = x.reshape(len(x), *grid, -1)
    pairs = cells[:, :-1] + cells[:, 1:]
    return unit_length(pairs[:, :, :-1] + pairs[:, :, 1:]).reshape(len(x), -1, x.shape[-1])


def best_around(wider: Array, grid: tuple[int, int]) -> Array:
    """For each region, the best value of the wider windows that hold it."""
    count, _, labels = wider.shape
    cells = wider.reshape(count, grid[0] - 1, grid[1] - 1, labels)
    cells = np.pad(cells, [(0, 0), (1, 1), (1, 1), (0, 0)])
    pairs = np.maximum(cells[:, :-1], cells[:, 1:])
    return np.maximum(pairs[:, :, :-1], pairs[:, :, 1:]).reshape(count, -1, labels)


@dataclass
class Tagger(zsbench.Method):
    """The probability of each label, from its lead over everyday words. It is what `tag` uses.

    A label's share is `e / (e + 50 B)`, where `e = exp(scale x . s)` and `B` is the mean of that
    over the everyday words. So it does not depend on the other labels. Half of the score is the
    share in the whole instance. The rest is the share in its best step, or in its best region and
    its best two by two regions.

    A logistic curve turns the score into a probability. For pictures it also favours common words,
    since captions seldom name what is everywhere, and the model so gives "person" low cosines. A
    label is as common as the everyday words nearest to it.

    The scale, the curve and the threshold were learnt once for the default models. For any other,
    the scale is one over the deviation of the background's cosines, there is no curve, and the
    threshold is 0.3.
    """

    open_vocabulary = True
    needs_training = False
    reads_views = "regions"

    def fit(self, task: zsbench.Task) -> None:
        space, regions = zsbench.require_joint_space(task.train, task.labels), task.train.regions
        self.background, self.uses = zsbench.background_words(space)
        learnt = learnt_curve(space, 0 if regions is None else regions.steps)
        self.calibrated, self.constants = learnt is not None, list(learnt or Curve())

    @property
    def curve(self) -> Curve:
        return Curve(*self.constants)  # type: ignore[arg-type]

    @property
    def threshold(self) -> float:
        return self.curve.threshold

    def threshold_for(self, precision: float) -> float:
        """If each answer is at least that likely, so are all together, however rare the label."""
        if not self.calibrated:
            raise zsbench.Unsupported(
                "it is not calibrated for this backbone, regions or prompts, so give --threshold"
            )
        return precision

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        return self.curve.probabilities(self.evidence(instances, labels), self.commonness(labels))

    def commonness(self, labels: zsbench.Labels) -> Array:
        """The mean of log10(1 + uses) over the everyday words, under a softmax of their cosines."""
        cosines = unit_length(labels.embeddings) @ self.background.T
        return softmax_over_labels(cosines, _NEARNESS) @ np.log10(1 + self.uses)

    def evidence(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """The mean of the shares in the whole and in the best parts."""
        words = unit_length(labels.embeddings)
        whole, regions = self._shares(directions(instances), words), instances.regions
        best = whole.copy() if regions is None else self._best_in_regions(regions, words)
        if instances.steps > 1 and regions is not instances:
            for rows, x, valid in self._batches(instances, words):
                # One step is the whole, and no part of it.
                valid &= instances.lengths[rows, None] > 1
                steps = (self._shares(x, words) * valid[..., None]).max(axis=1)
                best[rows] = np.maximum(best[rows], steps)
        return (whole + best) / 2

    def _best_in_regions(self, regions: zsbench.Instances, words: Array) -> Array:
        best = np.empty((len(regions), len(words)))
        for rows, x, valid in self._batches(regions, words):
            best[rows] = (self._shares(x, words) * valid[..., None]).max(axis=1)
            if grid := fine_grid(regions):
                wider = self._shares(wider_windows(x, grid), words).max(axis=1)
                best[rows] = (best[rows] + wider) / 2
        return best

    def score_steps(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        words, common = unit_length(labels.embeddings), self.commonness(labels)
        found = np.empty((len(instances), instances.steps, len(labels)), np.float32)
        for rows, x, valid in self._batches(instances, words):
            own = self.curve.probabilities(self._shares(x, words), common)
            found[rows] = np.where(valid[..., None], own, np.nan)
        return found

    def score_regions(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """A region counts with the best wider window around it, so that no stray spot wins."""
        regions, words = instances.regions, unit_length(labels.embeddings)
        if regions is None:
            raise zsbench.Unsupported("the instances have no regions")
        if not (grid := fine_grid(regions)):
            return self.score_steps(regions, labels)
        common = self.commonness(labels)
        found = np.empty((len(regions), regions.steps, len(labels)), np.float32)
        for rows, x, _ in self._batches(regions, words):
            around = best_around(self._shares(wider_windows(x, grid), words), grid)
            found[rows] = self.curve.probabilities((self._shares(x, words) + around) / 2, common)
        return found

    def _shares(self, x: Array, words: Array) -> Array:
        return shares(x, words, self.background, self.curve.scale)

    def _batches(
        self, instances: zsbench.Instances, words: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        return unit_steps(instances, max(len(words), len(self.background)))
