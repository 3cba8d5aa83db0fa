"""`zsbench fit`, `zsbench predict` and `zsbench tag`."""

from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import zsbench
from zsbench._utils.errors import InputError
from zsbench._utils.escaping import printable
from zsbench.cli import import_options as shared
from zsbench.cli import options
from zsbench.cli.base import command, shows_tracebacks
from zsbench.cli.options import EXISTING, FILE, FOLDER, NEW_FILE, together
from zsbench.encoders.kinds import DEFAULT_ENCODER, DEFAULT_JOINT_MODEL

_SET_BY_THE_STUDY = (
    "seed", "dev", "precision", "tune", "tune_budget", "tune_space", "tune_metric", "selection",
)  # fmt: skip

new_labels = together(
    click.option("--label", multiple=True, metavar="NAME", help="A label to choose from. Repeats."),
    click.option("--labels", type=FILE, help="Labels to choose from, one on a line."),
    shared.aliases,
)
new_vectors = click.option(
    "--embeddings", metavar="SOURCE", help="For new labels.  [default: as in training]"
)


@command()
@click.option(
    "-d",
    "--dataset",
    default="audioset-mini",
    show_default=True,
    metavar="SPEC_OR_FILE",
    help="The dataset to train on.",
)
@click.option("-m", "--method", metavar="SPEC", help="The method to train.")
@click.option("-o", "--out", required=True, type=NEW_FILE, help="The model file.")
@click.option(
    "-p", "--protocol", metavar="SPEC", help="Train on its split.  [default: see every label]"
)
@click.option("--trial", type=click.IntRange(0), metavar="N", help="Of the protocol.  [default: 0]")
@click.option("--all-rows", is_flag=True, help="Train on the test partition too.")
@click.option("--embedding", metavar="NAME", help="Label vectors.  [default: the dataset's own]")
@click.option("--view", metavar="NAME", help="A view to use as the features.")
@new_labels
@new_vectors
@click.option(
    "--shots",
    type=FILE,
    help="A table of examples of new labels, with the column `label` and one of `id`, `path` "
    "and `text`. In a column `present`, a no marks an example that lacks the label.",
)
@options.tuning
@click.option("--from", "store", type=FOLDER, help="Refit a row of the latest study in this store.")
@click.option("--manifest", metavar="NAME", help="With --from: another study of that store.")
@click.option("--all-labels", is_flag=True, help="With --from: see every label.")
@click.option("--no-calibrate", is_flag=True, help="Save time, and give no probabilities.")
@options.seed
@options.dev
@options.threads
@options.precision
@click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), help="Where to train.  [default: cpu]"
)
@shows_tracebacks
def fit(out: Path, store: Path | None, no_calibrate: bool, **flags: Any) -> None:
    """Train one method, and save it for `zsbench predict`."""
    from zsbench._utils.files import reserve_output
    from zsbench.models.storage import MODEL
    from zsbench.registry.resolve import choose
    from zsbench.study.progress import print_logged

    typed = {name: value for name, value in flags.items() if _was_typed(name)}
    if store and (settled := [name for name in _SET_BY_THE_STUDY if name in typed]):
        raise InputError(f"the study has settled {settled[0]}: leave it out")
    if not store and typed.keys() & {"manifest", "all_labels"}:
        raise InputError("--manifest and --all-labels do nothing without --from")
    if not store and "method" not in typed:
        raise InputError("choose a method with -m, or a study's row with --from")
    reserve_output(out, MODEL)
    train = partial(zsbench.refit, store) if store else zsbench.fit
    model = train(**typed, calibrate=not no_calibrate, on_log=print_logged)
    model.save(out)
    method = choose("method", model.method).spec if store or flags["tune"] else flags["method"]
    seen, dataset = model.labels.seen.sum(), typed.get("dataset", model.training.dataset)
    shots = f" and the shots in {flags['shots']}" if flags["shots"] else ""
    click.echo(printable(f"Wrote {out}: {method}, trained on {seen:,} labels of {dataset}{shots}."))


new_instances = together(
    click.argument("inputs", nargs=-1, type=EXISTING, metavar="[INPUT]..."),
    click.option("--text", multiple=True, help="A text to label. Repeats."),
    shared.text_column,
    shared.precision,
)
answers = together(
    click.option("--scores", type=NEW_FILE, help="Also write all scores, as CSV for `evaluate`."),
    options.output_format,
)
min_precision = partial(
    click.option, "--min-precision", type=click.FloatRange(0, 1, min_open=True), metavar="SHARE"
)


@command()
@click.argument("model_file", metavar="MODEL", type=FILE)
@new_instances
@new_labels
@click.option("--with-known", is_flag=True, help="Choose from the model's own labels too.")
@new_vectors
@click.option("-m", "--method", metavar="FILE.py:CLASS", help="If the model's is not installed.")
@click.option("--one-each", is_flag=True, help="Each file of features is one instance.")
@shared.id_column
@shared.feature_key(help="The array to read, where there are several.")
@shared.reading_features
@click.option(
    "--backbone", metavar="MODEL", help="For pictures or texts.  [default: as in training]"
)
@click.option(
    "--fps",
    type=shared.RATE,
    metavar="RATE",
    help="Frames to take from each second of video.  [default: as in training]",
)
@click.option("--probabilities", is_flag=True, help="Give each label's probability too.")
@click.option("--decide", is_flag=True, help="Give the labels above a threshold, not the top k.")
@min_precision(help="Decide for this precision.  [default: for the best F1]")
@click.option("--steps", is_flag=True, help="Decide, and say when in a sequence each label is on.")
@options.count("-k", default=5, show_default=True, help="How many labels each instance gets.")
@answers
@shows_tracebacks
def predict(
    model_file: Path, inputs: tuple[Path, ...], method: str | None, output_format: str, **flags: Any
) -> None:
    """Give the top labels for new features, pictures, videos or texts.

    An INPUT is anything that `data import` takes as --features, or a picture or a video. Labels may
    be names that the model has never met, and are by default its own.

    Each file in a folder is one instance, but for a model of sequences, a subfolder of frames that
    are named as `ID/ID-000001` is one clip. Where two inputs have the same id, each gets its
    input's path in front, as in `camera1:IMG_0001`. A matrix without ids is one sequence for a
    model of sequences, and otherwise a row for each instance.

    Feature columns are joined by name, or else taken in the order of training. Segments and --axes
    are those of the import. If that had --join, give it again, with the same sources in the same
    order. A model of texts takes a table with the same column, a .txt file or a folder of them.
    Regions and views are extracted as in training, or taken from a dataset file, which a method
    needs if it reads a second backbone's view by itself.
    """
    if _was_typed("k") and (flags["decide"] or flags["min_precision"] or flags["steps"]):
        raise InputError("a threshold decides how many labels an instance gets: leave out -k")
    frame = zsbench.load_model(model_file, method).predict(inputs, **flags)
    options.show(frame.result, output_format)


@command()
@new_instances
@new_labels
@click.option(
    "--threshold", type=float, metavar="P", help="Give the labels that reach this probability."
)
@min_precision(help="Draw the line where about this share of the given labels should be right.")
@options.count("-k", help="Give each input its top N labels, whether or not it has them.")
@click.option("--html", type=NEW_FILE, help="Also write a gallery, which takes corrections.")
@click.option(
    "--save-dataset",
    type=NEW_FILE,
    help="Also write the inputs as a dataset with no annotations, for `fit --shots`.",
)
@click.option(
    "-m",
    "--method",
    metavar="SPEC",
    help="One that needs no training. If it has no threshold of its own, it ranks the top 5, or "
    "--threshold applies to its scores.  [default: tagger; with -k, local-cosine, and for texts "
    "cosine]",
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
@answers
@shows_tracebacks
def tag(inputs: tuple[Path, ...], output_format: str, **flags: Any) -> None:
    """Say which labels pictures, videos or texts have, with no annotations and no training.

    An INPUT is a picture, a video, a .txt file, a folder or an archive of pictures, a folder of
    .txt files, or a table of texts with --text-column. With no labels given, they are the
    built-in everyday words.
    """
    zsbench.tag(inputs, **flags, echo=partial(click.echo, nl=False), format=output_format)


def _was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT
