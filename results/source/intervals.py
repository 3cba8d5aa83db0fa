"""Measures how often the 95% intervals of `compare` cover the truth, for results/intervals.md.

`python results/source/intervals.py synthetic`, or `audioset` with that file in ZSBENCH_DATA.
"""

import sys
from collections import defaultdict
from itertools import combinations, product
from statistics import fmean
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

import zsbench
from zsbench import Array
from zsbench.core.task import make_task
from zsbench.metrics.base import Rankings
from zsbench.metrics.jackknife import Influence, blocks_of, influence_of
from zsbench.registry.resolve import choose
from zsbench.reports.statistics import Estimate, here, in_general

ALPHA = 0.05
METRICS = {spec: choose("metric", spec).plugin for spec in ("l-map", "i-map", "f1:k=3")}

Measured = tuple[float, Influence]


def measured(spec: str, scores: Array, targets: Array, labels: Array, blocks: Array) -> Measured:
    rankings = Rankings.of(scores, zsbench.SparseTargets.of_dense(targets.astype(np.int8)))
    value = METRICS[spec].of_rankings(rankings)
    return value, influence_of(METRICS[spec], rankings, labels, blocks)


def general(one: list[Measured], other: list[Measured]) -> Estimate:
    pairs = [(a - b, own.less(theirs)) for (a, own), (b, theirs) in zip(one, other, strict=True)]
    estimate = in_general(*zip(*pairs, strict=True))
    assert estimate
    return estimate


def covers(estimate: Estimate | None, truth: float) -> bool:
    assert estimate
    return abs(estimate.mean - truth) <= estimate.half_width(ALPHA)


class Design(NamedTuple):
    name: str
    labels: int
    unseen: int
    trials: int
    drawn: bool


DESIGNS = [
    Design("Fixed split, 17 labels, 1 trial", 17, 17, 1, False),
    Design("Fixed split, 81 labels, 1 trial", 81, 81, 1, False),
    Design("Fixed split, 17 labels, 5 seeds", 17, 17, 5, False),
    Design("10 of 20 labels drawn, 10 trials", 20, 10, 10, True),
    Design("40 of 157 labels drawn, 3 trials", 157, 40, 3, True),
    Design("40 of 157 labels drawn, 10 trials", 157, 40, 10, True),
]


class World:
    """Synthetic labels and groups. Two methods differ by chance on each, and by `gap`."""

    INSTANCES, GROUPS = 400, 80

    def __init__(self, design: Design, gap: float, rng: np.random.Generator) -> None:
        self.design, self.rng, shape = design, rng, (self.INSTANCES, design.labels)
        groups = rng.integers(self.GROUPS, size=self.INSTANCES)
        self.blocks = blocks_of(map(str, groups))
        rates = np.exp(rng.normal(-2.6, 0.6, design.labels) + rng.normal(0, 0.4, (self.GROUPS, 1)))
        self.targets = rng.random(shape) < rates[groups]
        skill = rng.normal(1, 0.4, design.labels) + np.array([gap, 0])[:, None, None]
        skill = skill + rng.normal(0, 0.3, (2, 1, design.labels))
        self.skill = skill + rng.normal(0, 0.2, (2, self.GROUPS, 1))[:, groups]
        self.errors = 0.6 * rng.standard_normal(shape) + 0.7 * rng.standard_normal((2, *shape))

    def trial(self) -> tuple[Array, Array, Array]:
        """Both methods' scores, the targets and the labels. Each trial trains anew."""
        design, rng = self.design, self.rng
        labels = np.sort(rng.permutation(design.labels)[: design.unseen])
        targets, noise = self.targets[:, labels], 1 if design.drawn else 0.3
        luck = rng.normal(0, 0.2, (2, 1, len(labels))) + rng.normal(0, 0.03, (2, 1, 1))
        errors = self.errors[..., labels] + 0.4 * noise * rng.standard_normal((2, *targets.shape))
        return (self.skill[..., labels] + noise * luck) * targets + errors, targets, labels

    def difference(self, spec: str) -> float:
        scores, targets, _ = self.trial()
        one, other = (zsbench.evaluate(own, targets, METRICS[spec]) or 0 for own in scores)
        return one - other

    def study(self, spec: str) -> tuple[list[Measured], list[Measured]]:
        trials = [self.trial() for _ in range(self.design.trials)]
        one, other = (
            [measured(spec, scores[own], *rest, self.blocks) for scores, *rest in trials]  # type: ignore[call-arg]
            for own in (0, 1)
        )
        return one, other


def synthetic(repeats: int = 300) -> str:
    """Half of the worlds have equal methods. The truth of the others is a mean over many worlds."""
    lines = []
    for number, design in enumerate(DESIGNS):
        rng, found = np.random.default_rng(number), defaultdict(list)
        for spec in METRICS:
            truth = fmean(World(design, 0.3, rng).difference(spec) for _ in range(1000))
            for repeat in range(repeats):
                gap = 0.3 * (repeat % 2)
                world = World(design, gap, rng)
                one, other = world.study(spec)
                covered = covers(general(one, other), truth if gap else 0)
                found[spec].append(covered)
                found["told apart"] += [] if gap else [not covered]
            for _ in range(4 if design.trials > 1 else 0):
                world = World(design, 0.3, rng)
                values = [world.difference(spec) for _ in range(100 * design.trials)]
                studies = np.reshape(values, (100, -1)).tolist()
                found["here"] += [covers(here(study), fmean(values)) for study in studies]
        lines.append([design.name, *(percent(found[k]) for k in ("here", *METRICS, "told apart"))])
        print(lines[-1], file=sys.stderr)
    return tabulate(lines, ["design", "here", *METRICS, "equal told apart"], "github")


METHODS = ["eszsl", "eszsl:feature_penalty=100,label_penalty=30", "dmp:max_size=1", "prior"]
TRIALS = 3


def trials_on(
    data: zsbench.Dataset, rows: Array, kept: Array, seed: int
) -> dict[tuple[str, str], list[Measured]]:
    """Methods trained and tested within one half of the clips and one half of the labels."""
    half, rng, found = data.with_labels(kept), np.random.default_rng(seed), defaultdict(list)
    train, test = np.split(rng.permutation(rows), [len(rows) * 2 // 3])
    for _ in range(TRIALS):
        seen = rng.permutation(len(half.labels)) >= len(half.labels) // 5
        split = zsbench.Split(train, train[:0], test, seen)
        task = make_task(half, half.default_embedding, split)
        instances = half.instances.take(split.test)
        targets = half.sparse_targets.take(split.test, ~seen).dense()
        blocks = blocks_of(instances.ids)
        for method in METHODS:
            fitted = zsbench.fit_method(choose("method", method).plugin, task)
            scores = fitted.score(instances, task.labels.take(~seen))
            for spec in METRICS:
                found[method, spec].append(
                    measured(spec, scores, targets, np.flatnonzero(~seen), blocks)
                )
    return found


def halves_of(data: zsbench.Dataset, seed: int) -> list[dict[tuple[str, str], list[Measured]]]:
    rng = np.random.default_rng(seed)
    rows = np.array_split(rng.permutation(len(data)), 2)
    first = rng.permutation(len(data.labels)) < len(data.labels) // 2
    return [trials_on(data, rows[n], first ^ bool(n), 2 * seed + n) for n in (0, 1)]


def agree(one: Estimate, other: Estimate) -> bool:
    """Whether two independent estimates are as close as their intervals say."""
    reach = np.hypot(one.half_width(ALPHA), other.half_width(ALPHA))
    return bool(abs(one.mean - other.mean) <= reach)


def audioset(halvings: int = 150) -> str:
    whole = zsbench.load_dataset("audioset").without_test()
    data = zsbench.Dataset(
        features=whole.instances.pooled,
        targets=whole.sparse_targets,
        labels=whole.labels,
        ids=whole.ids,
        embeddings=whole.embeddings,
    )
    halves = [half for seed in range(halvings) for half in halves_of(data, seed)]
    agreeing: dict[tuple[int, str], list[bool]] = defaultdict(list)
    covering: dict[tuple[int, str], list[bool]] = defaultdict(list)
    for trials, spec, (one, other) in product((1, TRIALS), METRICS, combinations(METHODS, 2)):
        found = [general(half[one, spec][:trials], half[other, spec][:trials]) for half in halves]
        agreeing[trials, spec] += map(agree, found[::2], found[1::2])
        overall = fmean(estimate.mean for estimate in found)
        covering[trials, spec] += [covers(estimate, overall) for estimate in found]
    lines = [
        [name, trials, *(percent(outcomes[trials, spec]) for spec in METRICS)]
        for name, outcomes in [("the other half", agreeing), ("the mean of all halves", covering)]
        for trials in (1, TRIALS)
    ]
    return tabulate(lines, ["against", "trials", *METRICS], "github")


def percent(outcomes: list[bool]) -> str:
    return f"{100 * fmean(outcomes):.1f}" if outcomes else "–"


if __name__ == "__main__":
    print({"synthetic": synthetic, "audioset": audioset}[sys.argv[1]](*map(int, sys.argv[2:])))
