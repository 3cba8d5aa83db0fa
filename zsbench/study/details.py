"""The few extra arrays that let a report show a run without its dataset or its method."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from zsbench._utils.errors import PLUGIN_FAULTS, Unsupported, describe_error
from zsbench.core.arrays import PRESENT, Array
from zsbench.core.instances import Instances
from zsbench.core.method import Method
from zsbench.core.preprocessing import unit_length
from zsbench.core.task import Labels
from zsbench.store.runs import Details
from zsbench.store.truth import Truth

log = logging.getLogger(__name__)

SAMPLES = 4

_MOST_CELLS_WITH_REGIONS = 10_000_000
_SCORES_AT_ONCE = 1 << 24


def gather_details(method: Method, test: Instances, labels: Labels, truth: Truth) -> Details:
    rows = _sample_rows(truth)
    steps = _step_scores(method, test.take(rows), labels)
    return Details(_nearest_seen(labels), rows, steps, *_regions(method, test, labels))


def _nearest_seen(labels: Labels) -> Array:
    """Each label's cosine to the nearest other seen one, without holding all pairs at once."""
    words, seen = unit_length(labels.embeddings), np.flatnonzero(labels.seen)
    nearest = np.full(len(words), -1, np.float32)
    size = max(1, _SCORES_AT_ONCE // len(words))
    for start in range(0, len(seen), size):
        some = seen[start : start + size]
        cosines = words[some] @ words.T
        cosines[np.arange(len(some)), some] = -1
        np.maximum(nearest, cosines.max(axis=0), out=nearest)
    return nearest


def _regions(method: Method, test: Instances, labels: Labels) -> tuple[Array, ...]:
    """Each cell's best region and the grid, if the regions have one and the method scores them."""
    regions = test.regions
    if regions is None or not regions.grid or len(test) * len(labels) > _MOST_CELLS_WITH_REGIONS:
        return ()
    best = np.empty((len(test), len(labels)), np.min_scalar_type(regions.steps))
    size = max(1, _SCORES_AT_ONCE // (regions.steps * len(labels)))
    with _optional(method, "score_regions"):
        for start in range(0, len(test), size):
            rows = slice(start, start + size)
            best[rows] = np.argmax(method.score_regions(test.take(rows), labels), axis=1)
        return best, np.array(regions.grid)
    return ()


def _sample_rows(truth: Truth) -> Array:
    """The first rows with both an unseen and a seen label, if there are such. Never by score."""
    has_unseen, has_seen = (
        truth.sparse_targets.take(columns=side).count(PRESENT, axis=1) > 0
        for side in (~truth.seen, truth.seen)
    )
    interest = 2 * has_unseen + has_seen
    return np.argsort(-interest, kind="stable")[:SAMPLES]


def _step_scores(method: Method, samples: Instances, labels: Labels) -> Array:
    with _optional(method, "score_steps"):
        if samples.steps > 1:
            scores = np.asarray(method.score_steps(samples, labels), np.float32)
            if scores.shape != (len(samples), samples.steps, len(labels)):
                raise ValueError(f"its shape {scores.shape} is not (instances, steps, labels)")
            return scores
    return np.empty(0, np.float32)


@contextmanager
def _optional(method: Method, function: str) -> Iterator[None]:
    """A picture is not worth a finished training."""
    try:
        yield
    except Unsupported:
        pass
    except PLUGIN_FAULTS as error:
        log.warning("%s.%s failed: %s", type(method).__name__, function, describe_error(error))
