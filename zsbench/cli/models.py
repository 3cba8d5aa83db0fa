"""`zsbench fit`, `zsbench predict` and `zsbench tag`."""

from pathlib import Path
from typing import Any

import click

import zsbench
from zsbench._utils.escaping import printable
from zsbench._utils.files import check_output
from zsbench.cli import import_options as shared
from zsbench.cli import options
from zsbench.cli.options import EXISTING, FILE, NEW_FILE, together
from zsbench.encoders.kinds import DEFAULT_ENCODER, DEFAULT_JOINT_MODEL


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
@click.option("--view", metavar="NAME", help="A view to use as the features.")
@options.seed
@options.threads
def fit(dataset: str, method: str, out: Path, **choices: Any) -> None:
    """Train one method, and save it for `zsbench predict`."""
    from zsbench.study.progress import print_logged

    check_output(out, Path(dataset))
    model = zsbench.fit(method, dataset, on_log=print_logged, **options.given(choices))
    model.save(out)
    seen = model.labels.seen.sum()
    click.echo(printable(f"Wrote {out}: {method}, trained on {seen:,} labels of {dataset}."))


new_instances = together(
    click.argument("inputs", nargs=-1, type=EXISTING, metavar="[INPUT]..."),
    click.option("--text", multiple=True, help="A text to label. Repeats."),
    shared.text_column,
    shared.precision,
)
new_labels = together(
    click.option("--label", multiple=True, metavar="NAME", help="A label to choose from. Repeats."),
    click.option("--labels", type=FILE, help="Labels to choose from, one on a line."),
    shared.aliases,
)
top_labels = together(
    options.count("-k", "--top", "--top-k", default=5, show_default=True),
    click.option("--scores", type=NEW_FILE, help="Also write all scores, as CSV for `evaluate`."),
    options.output_format,
)


@click.command()
@click.argument("model_file", metavar="MODEL", type=FILE)
@new_instances
@click.option("--features", multiple=True, type=EXISTING, help="The same as INPUT.")
@new_labels
@click.option("--with-known", is_flag=True, help="Choose from the model's own labels too.")
@click.option("--embeddings", metavar="SOURCE", help="For new labels.  [default: as in training]")
@click.option("--one-each", is_flag=True, help="Each file of features is one instance.")
@shared.reading_features
@click.option(
    "--backbone", metavar="MODEL", help="For pictures or texts.  [default: as in training]"
)
@click.option("--fps", type=shared.RATE, metavar="RATE", help="[default: as in training]")
@top_labels
def predict(model_file: Path, inputs: tuple[Path, ...], **given: Any) -> None:
    """Give the top labels for new features, pictures, videos or texts.

    An INPUT is anything that `data import` takes as --features, or a picture or a video. Labels
    may be names that the model has never met.
    """
    from zsbench.models.prediction import predict_files

    found = predict_files(model_file, list(dict.fromkeys(inputs + given["features"])), given)
    options.emit(given["output_format"], found.tables, found.records)


@click.command()
@new_instances
@new_labels
@click.option(
    "-m",
    "--method",
    metavar="SPEC",
    help="One that needs no training.  [default: local-cosine; for texts, cosine]",
)
@click.option(
    "--backbone",
    metavar="MODEL",
    help=f"A joint model.  [default: {DEFAULT_JOINT_MODEL}; for texts, {DEFAULT_ENCODER}]",
)
@shared.regions
@shared.prompt
@shared.fps
@shared.skip_broken
@top_labels
def tag(inputs: tuple[Path, ...], **given: Any) -> None:
    """Label pictures, videos or texts from a list of names, with no annotations and no training.

    An INPUT is a picture, a video or a folder of them, or a table of texts with --text-column.
    """
    from zsbench.models.tagging import tag_files

    found = tag_files(list(dict.fromkeys(inputs)), given)
    options.emit(given["output_format"], found.tables, found.records)
