"""`zsbench evaluate`."""

from pathlib import Path
from typing import Any

import click

from zsbench.cli import options
from zsbench.cli.import_options import FILE


@click.command()
@click.option(
    "--scores",
    required=True,
    multiple=True,
    type=FILE,
    help="A table of `id` and a column for each label, or a .npy file. Repeats.",
)
@click.option(
    "--targets", required=True, metavar="FILE", help="A table of labels, a .npy file or a dataset."
)
@click.option("--unseen", type=FILE, help="The unseen labels, one on a line.")
@click.option("--split", type=FILE, help="Take test ids and unseen labels from this split file.")
@click.option("--separator", metavar="TEXT", help="Between labels, if the targets list them.")
@options.scenario
@options.metric
@options.output_format
def evaluate(scores: tuple[Path, ...], targets: str, output_format: str, **choices: Any) -> None:
    """Measure scores that were made elsewhere.

    Tables are joined by id and by label name. Without unseen labels, the scenario is gzsl.
    """
    from zsbench.study.evaluation import evaluate_files

    evaluation = evaluate_files(scores, targets, **options.given(choices))
    options.emit(output_format, lambda: [evaluation.table()], evaluation.records)
