"""Applies other scenarios and metrics to a finished command's runs. It never trains."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from zsbench.core.arrays import Array
from zsbench.core.dataset import Dataset
from zsbench.core.errors import InputError
from zsbench.registry.choices import Item, choose
from zsbench.store.manifest import Manifest, Outcome
from zsbench.store.runs import Store, StoredRun
from zsbench.study.datasets import DatasetRef
from zsbench.study.definition import read_study
from zsbench.study.plan import plan_measures
from zsbench.study.run import replay
from zsbench.study.runner import complete, record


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
