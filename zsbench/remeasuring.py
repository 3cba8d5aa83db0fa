"""Applies other scenarios and metrics to a finished command's runs. It never trains."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from zsbench.arrays import Array
from zsbench.choices import Item, choose
from zsbench.data.dataset import Dataset
from zsbench.errors import InputError
from zsbench.planning import plan_measures
from zsbench.runner import complete, record
from zsbench.runs.datasets import DatasetRef
from zsbench.runs.manifest import Manifest, Outcome
from zsbench.runs.run import replay
from zsbench.runs.store import Store, StoredRun
from zsbench.study import read_study


def remeasure(manifest: Manifest, store: Store, scenarios: Any, metrics: Any) -> None:
    """Replace a manifest's measures. What is None stays as it was."""
    before: Mapping[str, list[str]] = {
        "scenarios": [measure.scenario for measure in manifest.measures],
        "metrics": [measure.metric for measure in manifest.measures],
    }
    chosen = {"scenarios": scenarios, "metrics": metrics}
    study = read_study(None, {key: chosen[key] or before[key] or None for key in chosen})
    measures = plan_measures(study.scenarios, study.metrics, manifest)

    @cache
    def load(name: str) -> Dataset:
        known = manifest.datasets[name]
        source = choose("dataset", Item(known.source))
        return DatasetRef(source, manifest.dev, known.fingerprint, known.embeddings).load()

    def regenerate(outcome: Outcome, stored: StoredRun) -> Iterator[Array]:
        try:
            method = choose("method", Item(outcome.method)).plugin
            matrices = replay(stored, method, load(outcome.dataset))
            if not np.allclose(first := next(matrices), stored.scores, rtol=1e-4, atol=1e-6):
                raise InputError("its code has changed")
        except InputError as error:
            raise InputError(
                f"a new metric needs {outcome.method} to score its repeats again, but: {error}"
            ) from None
        yield first
        yield from matrices

    for outcome in manifest.outcomes:
        if outcome.status == "done":
            info = complete(store, outcome.key, measures, partial(regenerate, outcome))
            record(outcome, info, measures)
