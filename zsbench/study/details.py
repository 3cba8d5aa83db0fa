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
from zsbench.store.runs import Details, Truth

log = logging.getLogger(__name__)

SAMPLES = 4

_MOST_CELLS_WITH_REGIONS = 10_000_000
_SCORES_AT_ONCE = 1 << 24


def gather_details(method: Method, test: Instances, labels: Labels, truth: Truth) -> Details:
    words = unit_length(labels.embeddings)
    cosines = words @ words.T
    np.fill_diagonal(cosines, -1)
    rows = _sample_rows(truth)
    steps = _step_scores(method, test.take(rows), labels)
    return Details(
        cosines[:, labels.seen].max(axis=1), rows, steps, *_regions(method, test, labels)
    )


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
    present = truth.targets == PRESENT
    interest = 2 * present[:, ~truth.seen].any(axis=1) + present[:, truth.seen].any(axis=1)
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
