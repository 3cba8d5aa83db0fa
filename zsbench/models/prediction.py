"""The top labels that a saved model gives to the instances in some files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zsbench._utils.errors import InputError
from zsbench._utils.files import check_output, write_text
from zsbench.core.arrays import Array
from zsbench.core.task import Labels
from zsbench.importers.aliases import Aliases
from zsbench.importers.features import FeatureOptions
from zsbench.importers.readers.table import read_names
from zsbench.models.inputs import candidate_labels, read_instances
from zsbench.models.model import load_model
from zsbench.reports.formats import csv_text
from zsbench.reports.tables import Table, cells


@dataclass(frozen=True, eq=False)
class Predictions:
    title: str
    ids: list[str]
    labels: Labels
    scores: Array
    k: int

    def records(self) -> list[dict[str, Any]]:
        """Tied labels go by name, so that their order in a file changes nothing."""
        by_name = np.argsort(self.labels.names)
        best = by_name[np.argsort(-self.scores[:, by_name], axis=1, kind="stable")[:, : self.k]]
        return [
            {
                "id": name,
                "rank": rank,
                "label": self.labels.names[column],
                "score": float(self.scores[row, column]),
                "seen": bool(self.labels.seen[column]),
            }
            for row, name in enumerate(self.ids)
            for rank, column in enumerate(best[row], 1)
        ]

    def tables(self) -> list[Table]:
        records, lines = self.records(), []
        for record in records:
            name = record["id"] if record["rank"] == 1 else ""
            mark = "" if record["seen"] else " *"
            lines.append(cells(name, record["label"] + mark, f"{record['score']:.4g}"))
        notes = ["Scores rank labels, and are not probabilities."]
        if not all(record["seen"] for record in records):
            notes.append("* Not seen in training.")
        return [Table(self.title, ["Id", "Label", "Score"], [lines], 2, notes)]

    def write_scores(self, path: Path) -> None:
        rows = ([name, *row] for name, row in zip(self.ids, self.scores.tolist(), strict=True))
        write_text(path, csv_text(["id", *self.labels.names], rows))


def predict_files(model_file: Path, paths: Sequence[Path], given: Mapping[str, Any]) -> Predictions:
    """`given` holds the options of `zsbench predict`."""
    if not paths:
        raise InputError("give features, pictures or videos to predict labels for")
    if given["scores"]:
        check_output(given["scores"], model_file, *paths)
    model = load_model(model_file)
    names = [*given["label"], *(read_names(given["labels"], "label") if given["labels"] else [])]
    aliases = Aliases.read(given["aliases"], given["alias"])
    labels, columns = candidate_labels(model, names, given["embeddings"], aliases)
    if given["with_known"] or not names:
        columns = list(range(len(labels)))
    row_ids = read_names(given["ids"], "id") if given["ids"] else None
    reading = FeatureOptions.among(given)
    with read_instances(paths, model.training, reading, row_ids, given["one_each"]) as instances:
        scores = model.score(instances, labels)[:, columns]
    chosen = labels.take(np.array(columns))
    predictions = Predictions(str(model_file), instances.ids.tolist(), chosen, scores, given["top"])
    if given["scores"]:
        predictions.write_scores(given["scores"])
    return predictions
