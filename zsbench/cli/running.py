"""`zsbench run`."""

from typing import TYPE_CHECKING, Any

import click

import zsbench
from zsbench.cli import options

if TYPE_CHECKING:
    from zsbench.results import Results


@click.command()
@click.argument("study", required=False)
@click.option(
    "-d",
    "--dataset",
    multiple=True,
    metavar="SPEC_OR_FILE",
    help="Repeats.  [default: kitchen, which is synthetic]",
)
@click.option("-m", "--method", multiple=True, metavar="SPEC", help="A method or `all`. Repeats.")
@options.protocol
@options.scenario
@options.metric
@click.option(
    "--embedding",
    multiple=True,
    metavar="NAME",
    help="Label vectors. Repeats.  [default: the dataset's own]",
)
@options.trials
@options.seed
@options.dev
@click.option("--tune/--no-tune", default=None, help="Search each method's space in each trial.")
@click.option(
    "--tune-budget",
    type=click.IntRange(1),
    metavar="N",
    help="Candidates for each method.  [default: 20]",
)
@click.option(
    "--tune-space",
    type=click.Choice(["own", "paper"]),
    help="Each method's own space, or its paper's grid.  [default: own]",
)
@click.option(
    "--selection",
    type=click.Choice(["validation", "held-out-labels"]),
    help="How candidates are judged.  [default: validation]",
)
@click.option("--precision", type=click.Choice(["float32", "bfloat16"]), help="[default: float32]")
@options.threads
@click.option("--force", is_flag=True, help="Train again, even where a run is stored.")
@click.option("--pdb", is_flag=True, help="Open the debugger where a method raises.")
@options.quiet
@click.option("--out", default="results/runs", show_default=True, metavar="DIR", help="Run store.")
@click.option("--save-baseline", metavar="FILE", help="Write the scores for `zsbench check`.")
@options.calibrate
@options.output_format
def run(study: str | None, output_format: str, **choices: Any) -> None:
    """Cross methods with datasets and protocols, and print the tables.

    STUDY is a TOML file or the name of a built-in study; options replace its choices.
    A SPEC is `name` or `name:key=value,key=value`. `zsbench list` shows what there is.
    """
    show(zsbench.run(study, **options.given(choices)), output_format)


def show(results: "Results", output_format: str) -> None:
    click.echo(results.table(output_format, **options.screen()), nl=False)
    if results.failures:
        raise click.exceptions.Exit(1)
