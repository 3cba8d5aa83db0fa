"""Options and output that several commands share."""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from zsbench.reports.render import Tabular

Decorator = Callable[[Any], Any]
EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

specs = partial(click.option, multiple=True, metavar="SPEC")
count = partial(click.option, type=click.IntRange(1), metavar="N")


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


protocol = specs(
    "-p", "--protocol", help="A protocol, saved splits or `all`. Repeats.  [default: ifs, lfs]"
)
scenario = specs(
    "--scenario", help="The labels that are judged. Repeats.  [default: gzsl, known, unseen]"
)
metric = specs(
    "--metric",
    help="How scores are judged. Repeats.  [default: l-map, i-map, precision, recall, f1]",
)
trials = count("--trials", help="Splits to draw.  [default: 3]")
seed = click.option("--seed", type=int, metavar="N", help="Seeds splits and methods.  [default: 0]")
dev = click.option(
    "--dev/--no-dev",
    default=None,
    help="Put the test partition away, and draw test sets from the rest. Use it while you "
    "choose a design or its defaults.",
)
jobs = count(
    "--jobs", help="Runs to make at a time. They divide the cores, unless you give --threads."
)
device = partial(click.option, "--device", type=click.Choice(["auto", "cpu", "cuda"]))
threads = count("--threads", help="Threads for each run.")
calibrate = click.option(
    "--calibrate",
    type=click.IntRange(2),
    metavar="N",
    help="Set each row's tolerance from N reseeded runs on the same splits.",
)
tuning = together(
    click.option(
        "--tune/--no-tune", default=None, help="Search each method's space in each trial."
    ),
    count(
        "--tune-budget",
        help="Distinct candidates for each method, at most its whole grid.  [default: 20]",
    ),
    click.option(
        "--tune-space",
        type=click.Choice(["own", "paper"]),
        help="Each method's own space, or its paper's grid.  [default: own]",
    ),
    click.option(
        "--selection",
        type=click.Choice(["auto", "validation", "held-out-labels"]),
        help="How candidates are judged.  [default: auto]",
    ),
    specs("--tune-metric", help="What tuning maximises. Repeats.  [default: the study's metrics]"),
)
precision = click.option(
    "--precision",
    type=click.Choice(["float32", "bfloat16"]),
    help="Of the networks' matrix products in training.  [default: float32]",
)
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "markdown", "latex", "csv", "json"]),
    default="table",
    show_default=True,
    help="JSON and CSV have records, with scores as fractions.",
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, which are the only ones that replace a study file's."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def show(result: "Tabular", output_format: str, failed: bool = False) -> None:
    """Print a result. If something failed, exit with status 1."""
    from zsbench.reports.render import PAGE_WIDTH

    styled = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if styled else PAGE_WIDTH
    click.echo(result.table(output_format, width, styled), nl=False)
    if failed:
        raise click.exceptions.Exit(1)
