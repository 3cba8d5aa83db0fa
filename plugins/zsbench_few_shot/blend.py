"""F_c(x) = x . s_c + weight (G_c(x) - its mean), where examples of label c teach G_c."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat

import zsbench
from zsbench import Array, Instances, Labels, Scaler, unit_length

# The spread of the weighted term over that of the cosines. The first serves where none is chosen.
_RATIOS = (0.5, 0.0, 0.125, 0.25, 0.35, 0.7, 1.0, 1.4, 2.0, 4.0, 16.0)
_LEAST_BACKGROUND = 20
_MOST_CELLS = 1 << 26
_SAMPLE_ROWS = 2048
_SAMPLE_LABELS = 48

Term = dict[str, Any]
"""What a method learns from examples, as arrays and numbers."""


class Rows(NamedTuple):
    """Instances as G reads them, with their cosines and targets for some labels."""

    x: Array
    cosines: Array
    targets: Array

    def of_labels(self, columns: Array) -> "Rows":
        return Rows(self.x, self.cosines[:, columns], self.targets[:, columns])


def l_map(scores: Array, targets: Array) -> float:
    """Every column must have a positive. Ignored cells rank last, where they change nothing."""
    order = np.argsort(np.where(targets < 0, np.inf, -scores), axis=0)
    hits = np.take_along_axis(targets, order, axis=0) == 1
    precisions = hits.cumsum(axis=0) / np.arange(1, len(hits) + 1)[:, None]
    return float(np.mean((precisions * hits).sum(axis=0) / hits.sum(axis=0)))


def spread(scores: Array) -> float:
    return float(np.sqrt(scores.var(axis=0).mean()))


@dataclass
class Blend(zsbench.Method):
    """An unseen label's examples are its shots, and a seen label's are its training targets."""

    weight: NonNegativeFloat | None = None

    open_vocabulary = True  # Until `fit` finds no joint space.
    uses_shots = True
    reads_views = "none"

    @abstractmethod
    def candidates(self) -> Sequence[float]:
        """The values to try for the term's own parameter. The first serves where none is chosen."""

    @abstractmethod
    def learn(self, x: Array, examples: Array, parameter: float) -> Term:
        """`examples` has a column for each label: 1, 0 for a known absence, or else -1."""

    @abstractmethod
    def apply(self, term: Term, x: Array) -> Array:
        """G."""

    def seen_examples(self, targets: Array, seed: int) -> Array:
        return targets

    def fit(self, task: zsbench.Task) -> None:
        zsbench.require_size(task, cells=_MOST_CELLS, why="it holds dense matrices of them")
        labels, space = task.labels, task.train.space
        self.open_vocabulary = space is not None and space == labels.space
        if not (self.open_vocabulary or task.has_shots or labels.seen.all()):
            raise zsbench.Unsupported(
                "it knows an unseen label by its shots or through a joint space, and has neither"
            )
        self.names = list(labels.names)
        self.terms: list[Term] = []
        # Shots are no sample of the data, and their mean would take away what they share.
        background = task.train.pooled[task.shots.count(-1, axis=1) == len(labels)]
        if len(background) < _LEAST_BACKGROUND:
            background = np.zeros((1, task.train.dim), np.float32)
        self.scaler = Scaler.fit(unit_length(background))

        seen = labels.take(labels.seen)
        train = Rows(*self._read(task.train, seen), task.sparse_train.dense())
        sample = np.arange(len(task.val))[:: 1 + len(task.val) // _SAMPLE_ROWS]
        val = Rows(*self._read(task.val.take(sample), seen), task.sparse_val.take(sample).dense())
        examples = self.seen_examples(train.targets, task.seed)
        self._add_term(task, train.x, seen, examples, self._choose(train.x, examples, val))
        if task.has_shots:
            as_few_shot = task.holding_out(np.ones(len(seen), bool)).shots.take(columns=labels.seen)
            choice = self._choose(train.x, as_few_shot.dense(), val)
            columns = task.shots.count(-1, axis=0) < len(task.train)
            shots = task.shots.take(columns=columns).dense()
            self._add_term(task, train.x, labels.take(columns), shots, choice)

    def _read(self, instances: Instances, labels: Labels) -> tuple[Array, Array]:
        """The standardised unit vectors that G reads, and x . s_c or else zeros."""
        x = unit_length(instances.pooled)
        cosines = np.zeros((len(x), len(labels)), np.float32)
        if self.open_vocabulary:
            cosines = x @ unit_length(labels.embeddings).T
        return unit_length(self.scaler(x)), cosines

    def _choose(self, x: Array, examples: Array, val: Rows) -> tuple[float, float]:
        """The parameter and the ratio under which seen labels have the best validation L-MAP."""
        usable = np.flatnonzero((examples == 1).any(axis=0) & (val.targets == 1).any(axis=0))
        if len(usable) == 0:
            return self.candidates()[0], _RATIOS[0]
        columns = usable[:: 1 + (len(usable) - 1) // _SAMPLE_LABELS]
        val, found = val.of_labels(columns), {}
        is_free = self.open_vocabulary and self.weight is None
        for parameter in self.candidates():
            added = self.apply(self.learn(x, examples[:, columns], parameter), val.x)
            for ratio in _RATIOS if is_free else _RATIOS[:1]:
                scores = val.cosines + self._weight(ratio, val.cosines, added) * added
                found[parameter, ratio] = l_map(scores, val.targets)
        return max(found, key=found.__getitem__)

    def _weight(self, ratio: float, cosines: Array, added: Array) -> float:
        if self.weight is not None:
            return self.weight
        if not self.open_vocabulary:
            return 1 / (spread(added) or 1)
        # A single training row has no spread.
        return ratio * (spread(cosines) or 1) / (spread(added) or 1)

    def _add_term(
        self,
        task: zsbench.Task,
        x: Array,
        labels: Labels,
        examples: Array,
        choice: tuple[float, float],
    ) -> None:
        taught = np.flatnonzero((examples >= 0).any(axis=0))
        if len(taught) == 0:
            return
        labels, (parameter, ratio) = labels.take(taught), choice
        term = self.learn(x, examples[:, taught], parameter)
        sample, cosines = self._read(
            task.train.take(slice(0, None, 1 + len(x) // _SAMPLE_ROWS)), labels
        )
        added = self.apply(term, sample)
        weight = self._weight(ratio, cosines, added)
        self.terms.append(
            term | {"names": list(labels.names), "weight": weight, "mean": added.mean(axis=0)}
        )

    def score(self, instances: Instances, labels: Labels) -> Array:
        if not self.open_vocabulary and (new := set(labels.names).difference(self.names)):
            raise zsbench.Unsupported(f"it has no shot of {min(new)!r}, and no joint space")
        x, scores = self._read(instances, labels)
        for term in self.terms:
            places = {name: place for place, name in enumerate(term["names"])}
            asked = [column for column, name in enumerate(labels.names) if name in places]
            added = term["weight"] * (self.apply(term, x) - term["mean"])
            scores[:, asked] += added[:, [places[labels.names[column]] for column in asked]]
        return scores
