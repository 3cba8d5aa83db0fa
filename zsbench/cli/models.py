"""`zsbench fit` and `zsbench predict`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import zsbench
from zsbench._utils.escaping import printable
from zsbench.cli import import_options as shared
from zsbench.cli import options
from zsbench.cli.import_options import EXISTING, FILE, NEW_FILE
from zsbench.core.errors import InputError

if TYPE_CHECKING:
    from zsbench.core.arrays import Array
    from zsbench.core.task import Labels
    from zsbench.reports.result_tables import Table


@click.command()
@click.option("-d", "--dataset", default="kitchen", show_default=True, metavar="SPEC_OR_FILE")
@click.option("-m", "--method", required=True, metavar="SPEC")
@click.option("-o", "--out", required=True, type=NEW_FILE, help="The model file.")
@click.option(
    "-p", "--protocol", metavar="SPEC", help="Train on its split.  [default: see every label]"
)
@click.option("--trial", type=click.IntRange(0), metavar="N", help="Of the protocol.  [default: 0]")
@click.option("--all-rows", is_flag=True, help="Train on the test partition too.")
@click.option("--embedding", metavar="NAME", help="Label vectors.  [default: the dataset's own]")
@options.seed
@options.threads
def fit(dataset: str, method: str, out: Path, **choices: Any) -> None:
    """Train one method, and save it for `zsbench predict`."""
    shared.check_output(out, Path(dataset))
    shown = _show_progress if sys.stderr.isatty() else None
    model = zsbench.fit(method, dataset, on_log=shown, **options.given(choices))
    model.save(out)
    seen = model.labels.seen.sum()
    click.echo(printable(f"Wrote {out}: {method}, trained on {seen:,} labels of {dataset}."))


@click.command()
@click.argument("model_file", metavar="MODEL", type=FILE)
@click.argument("inputs", nargs=-1, type=EXISTING, metavar="[INPUT]...")
@click.option("--features", multiple=True, type=EXISTING, help="The same as INPUT.")
@click.option("-k", "--top", "--top-k", type=click.IntRange(1), default=5, show_default=True)
@click.option("--label", multiple=True, metavar="NAME", help="A label to choose from. Repeats.")
@click.option("--labels", type=FILE, help="Labels to choose from, one on a line.")
@click.option("--with-known", is_flag=True, help="Choose from the model's own labels too.")
@click.option("--embeddings", metavar="SOURCE", help="For new labels.  [default: as in training]")
@shared.aliases
@click.option("--one-each", is_flag=True, help="Each file of features is one instance.")
@shared.reading_features
@click.option("--backbone", metavar="MODEL", help="For pictures.  [default: as in training]")
@click.option("--fps", type=shared.RATE, metavar="RATE", help="[default: as in training]")
@click.option("--scores", type=NEW_FILE, help="Also write all scores, as CSV for `evaluate`.")
@options.output_format
def predict(model_file: Path, inputs: tuple[Path, ...], **given: Any) -> None:
    """Give the top labels for new features, pictures or videos.

    An INPUT is anything that `data import` takes as --features, or a picture or a video. Labels
    may be names that the model has never met.
    """
    import numpy as np

    from zsbench._utils.formats import atomic_path
    from zsbench.importers.aliases import Aliases
    from zsbench.importers.features import FeatureOptions
    from zsbench.importers.readers.table import read_names
    from zsbench.models.inputs import candidate_labels, read_instances
    from zsbench.reports.records import csv_text

    paths = list(dict.fromkeys(inputs + given["features"]))
    if not paths:
        raise InputError("give features, pictures or videos to predict labels for")
    if given["scores"]:
        shared.check_output(given["scores"], model_file, *paths)
    model = zsbench.load_model(model_file)
    names = [*given["label"], *(read_names(given["labels"], "label") if given["labels"] else [])]
    aliases = Aliases.read(given["aliases"], given["alias"])
    labels, columns = candidate_labels(model, names, given["embeddings"], aliases)
    if given["with_known"] or not names:
        columns = list(range(len(labels)))
    row_ids = read_names(given["ids"], "id") if given["ids"] else None
    reading = FeatureOptions.among(given)
    with read_instances(paths, model.training, reading, row_ids, given["one_each"]) as instances:
        scores = model.score(instances, labels)[:, columns]
    ids, chosen = instances.ids.tolist(), labels.take(np.array(columns))
    if given["scores"]:
        rows = ([name, *row] for name, row in zip(ids, scores.tolist(), strict=True))
        with atomic_path(given["scores"]) as temporary:
            temporary.write_text(csv_text(["id", *chosen.names], rows), encoding="utf-8")
    ranked = _top(ids, scores, chosen, given["top"])
    options.emit(given["output_format"], lambda: [_table(ranked, model_file)], lambda: ranked)


def _top(ids: Sequence[str], scores: "Array", labels: "Labels", k: int) -> list[dict[str, Any]]:
    """Tied labels go by name, so that their order in a file changes nothing."""
    import numpy as np

    by_name = np.argsort(labels.names)
    best = by_name[np.argsort(-scores[:, by_name], axis=1, kind="stable")[:, :k]]
    return [
        {
            "id": name,
            "rank": rank,
            "label": labels.names[column],
            "score": float(scores[row, column]),
            "seen": bool(labels.seen[column]),
        }
        for row, name in enumerate(ids)
        for rank, column in enumerate(best[row], 1)
    ]


def _table(ranked: list[dict[str, Any]], model_file: Path) -> "Table":
    from zsbench.reports.result_tables import Cell, Table

    lines = [
        [
            Cell(record["id"] if record["rank"] == 1 else ""),
            Cell(record["label"] + ("" if record["seen"] else " *")),
            Cell(f"{record['score']:.4g}"),
        ]
        for record in ranked
    ]
    notes = ["Scores rank labels, and are not probabilities."]
    notes += ["* Not seen in training."] * any(not record["seen"] for record in ranked)
    return Table(str(model_file), ["Id", "Label", "Score"], [lines], 2, notes)


def _show_progress(values: dict[str, float]) -> None:
    click.echo(" ".join(f"{name}={value:.4g}" for name, value in values.items()), err=True)
