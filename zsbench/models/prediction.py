"""The top labels that a saved model gives to the instances in some files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zsbench._utils.files import check_output, write_text
from zsbench.core.arrays import Array
from zsbench.core.task import Labels
from zsbench.importers.aliases import Aliases
from zsbench.importers.extraction import FeatureOptions
from zsbench.importers.readers.table import read_names
from zsbench.models.inputs import Inputs, read_instances
from zsbench.models.labels import candidate_labels
from zsbench.models.model import Model, load_model
from zsbench.reports.formats import csv_text
from zsbench.reports.tables import Table, cells


@dataclass(frozen=True, eq=False)
class Predictions:
    title: str
    ids: list[str]
    labels: Labels
    scores: Array
    k: int
    trained: bool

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
            mark = " *" if self.trained and not record["seen"] else ""
            lines.append(cells(name, record["label"] + mark, f"{record['score']:.4g}"))
        notes = ["Scores rank labels, and are not probabilities."]
        if self.trained and not all(record["seen"] for record in records):
            notes.append("* Not seen in training.")
        return [Table(self.title, ["Id", "Label", "Score"], [lines], 2, notes)]

    def write_scores(self, path: Path) -> None:
        rows = ([name, *row] for name, row in zip(self.ids, self.scores.tolist(), strict=True))
        write_text(path, csv_text(["id", *self.labels.names], rows))


def predict_files(model_file: Path, paths: Sequence[Path], given: Mapping[str, Any]) -> Predictions:
    """`given` holds the options of `zsbench predict`."""
    row_ids = read_names(given["ids"], "id") if given["ids"] else None
    inputs = Inputs(paths, given["text"], row_ids, given["one_each"])
    check_scores_file(given, model_file, *paths)
    model, names = load_model(model_file), label_names(given)
    labels, columns = candidate_labels(model, names, given["embeddings"], Aliases.among(given))
    if given["with_known"] or not names:
        columns = list(range(len(labels)))
    return predict(str(model_file), model, inputs, labels, columns, given)


def label_names(given: Mapping[str, Any]) -> list[str]:
    return [*given["label"], *(read_names(given["labels"], "label") if given["labels"] else [])]


def check_scores_file(given: Mapping[str, Any], *inputs: Path) -> None:
    if given["scores"]:
        tables = (given[name] for name in ("labels", "aliases", "label_descriptions"))
        check_output(given["scores"], *inputs, *filter(None, tables))


def predict(
    title: str,
    model: Model,
    inputs: Inputs,
    labels: Labels,
    columns: list[int],
    given: Mapping[str, Any],
) -> Predictions:
    """All of `labels` are scored, and those at `columns` are kept."""
    with read_instances(inputs, model.training, FeatureOptions.among(given)) as instances:
        scores = model.score(instances, labels)[:, columns]
    chosen, trained = labels.take(np.array(columns)), bool(model.labels.seen.any())
    predictions = Predictions(title, instances.ids.tolist(), chosen, scores, given["top"], trained)
    if given["scores"]:
        predictions.write_scores(given["scores"])
    return predictions
