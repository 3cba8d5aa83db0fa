"""The few extra arrays that let a report show a run without its dataset or its method."""

import logging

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


def gather_details(method: Method, test: Instances, labels: Labels, truth: Truth) -> Details:
    words = unit_length(labels.embeddings)
    cosines = words @ words.T
    np.fill_diagonal(cosines, -1)
    rows = _sample_rows(truth)
    steps = _step_scores(method, test.take(rows), labels)
    return Details(cosines[:, labels.seen].max(axis=1), rows, steps)


def _sample_rows(truth: Truth) -> Array:
    """The first rows with both an unseen and a seen label, if there are such. Never by score."""
    present = truth.targets == PRESENT
    interest = 2 * present[:, ~truth.seen].any(axis=1) + present[:, truth.seen].any(axis=1)
    return np.argsort(-interest, kind="stable")[:SAMPLES]


def _step_scores(method: Method, samples: Instances, labels: Labels) -> Array:
    try:
        if samples.steps > 1:
            scores = np.asarray(method.score_steps(samples, labels), np.float32)
            if scores.shape != (len(samples), samples.steps, len(labels)):
                raise ValueError(f"its shape {scores.shape} is not (instances, steps, labels)")
            return scores
    except Unsupported:
        pass
    except PLUGIN_FAULTS as error:  # A picture is not worth a finished training.
        log.warning("%s.score_steps failed: %s", type(method).__name__, describe_error(error))
    return np.empty(0, np.float32)
