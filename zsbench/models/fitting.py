"""Trains one method once, to keep it."""

import copy
import os
from typing import Any

import numpy as np

from zsbench._utils.errors import InputError, Unsupported, plugin_code
from zsbench.core.dataset import Dataset
from zsbench.core.method import Method, fit_method
from zsbench.core.recipe import Recipe
from zsbench.core.split import Draw, Split, draw_split, method_seed, without_left_out
from zsbench.core.task import OnLog, make_task
from zsbench.models.model import Model, Training, ViewRecord
from zsbench.registry.choices import choose, load_source
from zsbench.splits.protocols import Supervised
from zsbench.training.runtime import runtime


def fit(
    method: str | Method | type[Method],
    dataset: str | os.PathLike[str] | Dataset,
    *,
    protocol: Any = None,
    embedding: str | None = None,
    view: str | None = None,
    seed: int = 0,
    trial: int = 0,
    all_rows: bool = False,
    threads: int | None = None,
    on_log: OnLog | None = None,
) -> Model:
    """Train a method with every label seen, or on one trial of a protocol, as `run` would.

    Without a protocol, the test partition is left out unless `all_rows` is set.
    """
    if protocol is not None and all_rows:
        raise InputError("a protocol chooses the rows itself: leave out --all-rows")
    chosen = choose("method", method)
    data = load_source(choose("dataset", dataset))
    embedding = data.embedding_name(embedding)
    view, reads = data.view_name(view), chosen.plugin.reads_views
    data.inputs_digest(view, reads, embedding)  # It finds any NaN in the views.
    data, draw = data.through(view, reads), Draw(seed, trial)
    if protocol is None:
        split = _whole(data, draw, all_rows)
    else:
        drawing = choose("protocol", protocol)
        split = draw_split(drawing.plugin, drawing.spec, data, draw)
    fingerprint = data.fingerprint()
    data, split = without_left_out(data, split)
    task = make_task(data, embedding, split, seed=method_seed(draw), on_log=on_log)
    with runtime(threads, task.precision), plugin_code(f"method {chosen.spec} failed"):
        try:
            trained = fit_method(chosen.plugin, task)
        except Unsupported as reason:
            hint = "" if protocol else ". Every label is seen here; -p ifs holds some out"
            raise InputError(f"{chosen.spec} cannot train on this: {reason}{hint}") from None
    vectors = data.label_vectors(embedding)
    training = Training(
        dataset=data.name,
        fingerprint=fingerprint,
        embedding=vectors.name,
        label_space=data.embedding_spaces.get(vectors.name),
        seed=task.seed,
        steps=data.instances.steps,
        dim=data.instances.dim,
        recipe=data.recipe or Recipe(),
        view=view,
        space=data.instances.space,
        axis=data.instances.axis,
        grid=data.instances.grid,
        views={name: ViewRecord.of(other) for name, other in data.instances.views.items()},
        label_mean=None if vectors.mean is None else vectors.mean.tolist(),
    )
    return Model(trained, task.labels, training)


def _whole(dataset: Dataset, draw: Draw, all_rows: bool) -> Split:
    """The rows of `supervised`, with no test set drawn."""
    if all_rows and dataset.partition is not None:
        partition = np.where(dataset.partition == "test", "train", dataset.partition)
        dataset = copy.copy(dataset)
        dataset.partition = partition
    split = Supervised(test=0).split(dataset, draw)
    if len(split.train) == 0:
        raise InputError("no instance is in the train partition: add --all-rows")
    return split
