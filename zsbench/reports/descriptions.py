"""Tables that hold no score: of a dataset, its splits and a store's files."""

from collections.abc import Mapping

import numpy as np

from zsbench._utils.errors import some
from zsbench.core.arrays import IGNORED, PRESENT
from zsbench.core.dataset import Dataset
from zsbench.core.instances import Instances
from zsbench.core.split import Split
from zsbench.reports.notes import cell_notes
from zsbench.reports.render import Record, Tabular
from zsbench.reports.tables import UNDEFINED, Table, cells, marked_if_synthetic, span
from zsbench.splits.leaks import Leak, find_leaks
from zsbench.store.outcomes import SplitSummary


class DatasetInfo(Tabular):
    """A dataset's entries, and what some protocols make of it. Each split has a record."""

    def __init__(
        self,
        name: str,
        dataset: Dataset,
        splits: Mapping[str, list[Split]],
        seed: int,
        card: Mapping[str, str],
    ) -> None:
        self.title = marked_if_synthetic(name, dataset.synthetic)
        self.seed = seed
        self.facts = {entry: text for entry, text in {**card, **_facts(dataset)}.items() if text}
        self._summaries = {
            protocol: [SplitSummary.of(split, dataset) for split in own]
            for protocol, own in splits.items()
        }
        self._leaks = {protocol: find_leaks(dataset, own) for protocol, own in splits.items()}

    def tables(self) -> list[Table]:
        lines = [cells(entry, text) for entry, text in self.facts.items()]
        tables = [Table(self.title, ["Entry", "Content"], [lines], 2)]
        for protocol, summaries in self._summaries.items():
            tables.append(_splits_table(f"{protocol}, seed {self.seed}", summaries))
            if leaks := self._leaks[protocol]:
                tables.append(_leaks_table(protocol, leaks))
        return tables

    def records(self) -> list[Record]:
        return [
            {"protocol": protocol, "trial": trial, **summary.model_dump()}
            for protocol, summaries in self._summaries.items()
            for trial, summary in enumerate(summaries)
        ]


def _facts(dataset: Dataset) -> dict[str, str]:
    instances = dataset.instances
    targets = dataset.sparse_targets
    unlabelled = np.sum(targets.count(PRESENT, axis=1) == 0)
    embeddings = (
        f"{name} ({matrix.shape[1]}{', default' if name == dataset.default_embedding else ''})"
        + _from(dataset.embedding_spaces.get(name))
        for name, matrix in dataset.embeddings.items()
    )
    return {
        "description": dataset.description,
        "instances": f"{len(dataset):,}, of which {unlabelled:,} have no label",
        "features": _features(instances),
        **{f"view {name}": _features(view) for name, view in instances.views.items()},
        "labels": f"{len(dataset.labels):,}: {some(dataset.labels, 3)}",
        "published unseen": some(dataset.published_unseen or (), 3),
        "positives": f"{targets.count(PRESENT) / len(dataset):.2f} on an instance on average, "
        f"{span(targets.count(PRESENT, axis=0).tolist())} for a label",
        "ignored cells": f"{targets.count(IGNORED):,}",
        "partition": dataset.describe_partition(),
        "groups": "" if dataset.groups is None else f"{len(np.unique(dataset.groups)):,}",
        "embeddings": ", ".join(embeddings),
        "similarities": ", ".join(dataset.similarities),
        "fingerprint": dataset.fingerprint()[:16],
    }


def _features(instances: Instances) -> str:
    values = f"{instances.dim:,} {instances.dtype.name} values{_from(instances.space)}"
    if instances.axis == "regions":
        return f"{' x '.join(map(str, instances.grid or [instances.steps]))} regions of {values}"
    return (
        f"{span(instances.lengths.tolist())} steps of {values}" if instances.steps > 1 else values
    )


def _from(space: str | None) -> str:
    return f" from {space}" if space else ""


def _splits_table(title: str, splits: list[SplitSummary]) -> Table:
    lines = []
    for trial, s in enumerate(splits):
        counts = (trial, s.train, s.val, s.test, s.seen, s.unseen, s.seen_without_positive)
        overlap = UNDEFINED if s.test_groups is None else f"{s.shared_groups} of {s.test_groups}"
        lines.append(cells(*(f"{count:,}" for count in counts), overlap))
    return Table(
        title,
        ["Trial", "Train", "Val", "Test", "Seen", "Unseen", "Seen, no positive", "Group overlap"],
        [lines],
        notes=[
            *cell_notes(splits),
            "Seen, no positive: seen labels that no training instance is known to have.",
            "Group overlap: test groups that also have training or validation instances.",
        ],
    )


def _leaks_table(protocol: str, leaks: list[Leak]) -> Table:
    note = (
        f"{len({leak.unseen for leak in leaks})} unseen labels have a twin among the seen, in some "
        "trial. The protocol's parameter leaks=drop leaves out the seen plurals and spellings."
    )
    lines = [cells(*leak) for leak in leaks]
    return Table(f"Leaks under {protocol}", ["Unseen", "Seen", "Kind"], [lines], 3, [note])
