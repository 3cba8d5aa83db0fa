"""Tables that describe a dataset and its splits."""

import numpy as np

from zsbench.core.arrays import IGNORED, PRESENT
from zsbench.core.dataset import Dataset
from zsbench.core.dataset_checks import PARTS
from zsbench.core.errors import PluginError, some
from zsbench.core.split import Protocol
from zsbench.registry.choices import Choice, choose, choose_all
from zsbench.reports.result_tables import UNDEFINED, Cell, Table, span
from zsbench.store.outcomes import SplitSummary
from zsbench.study.datasets import load_source
from zsbench.study.definition import Study
from zsbench.study.plan import dataset_name, trial_splits


def describe(study: Study) -> list[Table]:
    """The study's first dataset, and its splits under each protocol that was asked for."""
    broken: list[str] = []
    asked = study.protocols if "protocols" in study.model_fields_set else []
    protocols = choose_all("protocol", asked, broken)
    if broken:
        raise PluginError(broken[0])
    source = choose("dataset", study.datasets[0])
    dataset = load_source(source, study.dev)
    title = dataset_name(source, dataset) + (" (synthetic)" if dataset.synthetic else "")
    facts = [[Cell(name), Cell(text)] for name, text in _facts(dataset).items() if text]
    overview = Table(title, ["Entry", "Content"], [facts], stubs=2)
    return [overview, *(_splits(study, protocol, dataset) for protocol in protocols)]


def _facts(dataset: Dataset) -> dict[str, str]:
    instances = dataset.instances
    present = dataset.targets == PRESENT
    steps = f"{span(instances.lengths.tolist())} steps of " if instances.steps > 1 else ""
    embeddings = (
        f"{name} ({matrix.shape[1]}{', default' * (name == dataset.default_embedding)})"
        for name, matrix in dataset.embeddings.items()
    )
    parts = {part: len(dataset.rows_in(part)) for part in PARTS}
    return {
        "description": dataset.description,
        "instances": f"{len(dataset):,}, of which {np.sum(~present.any(axis=1)):,} have no label",
        "features": f"{steps}{instances.dim:,} {instances.dtype.name} values",
        "labels": f"{len(dataset.labels):,}: {some(dataset.labels, 3)}",
        "positives": f"{present.sum() / len(dataset):.2f} on an instance on average, "
        f"{span(present.sum(axis=0).tolist())} for a label",
        "ignored cells": f"{np.sum(dataset.targets == IGNORED):,}",
        "partition": ", ".join(f"{count:,} {part}" for part, count in parts.items() if count),
        "groups": "" if dataset.groups is None else f"{len(np.unique(dataset.groups)):,}",
        "embeddings": ", ".join(embeddings),
        "similarities": ", ".join(dataset.similarities),
        "fingerprint": dataset.fingerprint()[:16],
    }


def _splits(study: Study, protocol: Choice[Protocol], dataset: Dataset) -> Table:
    lines = []
    for draw, split in trial_splits(study, protocol, dataset):
        s = SplitSummary.of(split, dataset)
        counts = (draw.trial, s.train, s.val, s.test, s.seen, s.unseen, s.seen_without_positive)
        overlap = UNDEFINED if s.test_groups is None else f"{s.shared_groups} of {s.test_groups}"
        lines.append([*(Cell(f"{count:,}") for count in counts), Cell(overlap)])
    return Table(
        f"{protocol.spec}, seed {study.seed}",
        ["Trial", "Train", "Val", "Test", "Seen", "Unseen", "Seen, no positive", "Group overlap"],
        [lines],
        notes=[
            "Seen, no positive: seen labels that no training instance has.",
            "Group overlap: test groups that also have training or validation instances.",
        ],
    )
