"""What a few examples of an unseen label add to its zero-shot logit."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import expit

from zsbench import Array
from zsbench_kernel.ridge import RidgePath
from zsbench_kernel.stacking import Cells, Slope, Stack, fit_stack, stacked_logits

_PENALTY = 30.0
_LEAST_COMPANY = 0.5
_DRAWS = 3
_MOST_DOUBLINGS = 5

_SLOPES = {"zero-shot": Slope(1.0, low=0.1), "likeness": Slope(0.7), "company": Slope(0.0)}


class Rows(NamedTuple):
    """Some instances, as the zero-shot model sees them."""

    values: Array
    """Centred kernel values."""
    logits: Array
    """Of the labels that have shots."""
    lifts: Array
    """Each taught label's probability over its frequency."""


class Examples(NamedTuple):
    """Training rows, some of whose cells are revealed."""

    values: Array
    logits: Array
    taught: Array
    """The taught labels' targets."""
    revealed: Array
    """1 for a shot, 0 for an absence and -1 in other cells."""


class Stage(NamedTuple):
    """A rehearsal in which all cells of the hidden labels are at hand, to draw shots from."""

    path: RidgePath
    train: Examples
    test: Rows
    test_targets: Array


class Lesson(TypedDict):
    """What the shots teach, with a column for each of their labels."""

    weights: Array
    """From kernel values to an instance's likeness to the shots."""
    company: Array
    """The share of the shots that have each taught label."""


def lesson_of(path: RidgePath, examples: Examples) -> Lesson:
    values, logits, taught, revealed = examples
    shots, absences = ((revealed == value).astype(np.float32) for value in (1, 0))
    # The gradient of the log likelihood: a shot that was expected anyway teaches little.
    errors = shots - (shots + absences) * expit(logits)
    weights, _ = path.discriminants(errors.T @ values, _PENALTY)
    _, spreads = path.discriminants((shots - absences).T @ values, _PENALTY)
    company = (taught == 1).T @ shots / shots.sum(axis=0).clip(1)
    return {"weights": (weights / spreads).astype(np.float32), "company": company}


def evidence_of(lesson: Lesson, rows: Rows) -> dict[str, Array]:
    return {
        "zero-shot": rows.logits,
        "likeness": rows.values @ lesson["weights"],
        "company": np.log(rows.lifts @ lesson["company"] + _LEAST_COMPANY),
    }


def rehearsed_stack(stages: Sequence[Stage], count: int, seed: int) -> Stack:
    """The stack for labels with `count` shots, from hidden labels that are given as many."""
    if count == 0:  # Absences alone say nothing of how common the label is.
        slope = rehearsed_stack(stages, 1, seed)["likeness"]
        return {"zero-shot": 1.0, "likeness": slope, "company": 0.0, "intercept": 0.0}
    rng, cells = np.random.default_rng(seed), []
    for stage in list(stages) * _DRAWS:
        present = stage.train.revealed == 1
        turns = np.where(present, rng.random(present.shape), 1).argsort(axis=0).argsort(axis=0)
        drawn = present & (turns < count)
        used = drawn.any(axis=1)
        examples = stage.train._replace(revealed=np.where(drawn, 1, -1))
        lesson = lesson_of(stage.path, Examples(*(part[used] for part in examples)))
        answers = np.where(drawn.any(axis=0), stage.test_targets, -1)
        cells.append(Cells(evidence_of(lesson, stage.test), answers))
    return fit_stack(cells, _SLOPES, seed)


def stacks_for(revealed: Array, stages: Sequence[Stage], seed: int) -> list[Stack]:
    """Each label's. Numbers of shots are rounded to powers of two, so that few are rehearsed."""
    counts = np.sum(revealed == 1, axis=0)
    doublings = np.log2(counts.clip(1)).round().clip(max=_MOST_DOUBLINGS)
    rounded = np.where(counts > 0, 2**doublings, 0).astype(int).tolist()
    stacks = {count: rehearsed_stack(stages, count, seed) for count in set(rounded)}
    return [stacks[count] for count in rounded]


def few_shot_logits(lesson: Lesson, stacks: Sequence[Stack], chosen: Array, rows: Rows) -> Array:
    """Of the lesson's labels at the positions `chosen`."""
    own: Lesson = {"weights": lesson["weights"][:, chosen], "company": lesson["company"][:, chosen]}
    slopes = {name: np.array([stacks[c][name] for c in chosen], "f") for name in stacks[0]}
    return stacked_logits(slopes, evidence_of(own, rows))
