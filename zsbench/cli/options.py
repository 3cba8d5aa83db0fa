"""Options and output that several commands share."""

import shutil
import sys
from collections.abc import Callable
from typing import Any

import click

protocol = click.option(
    "-p",
    "--protocol",
    multiple=True,
    metavar="SPEC",
    help="A protocol, saved splits or `all`. Repeats.  [default: ifs, lfs]",
)
scenario = click.option(
    "--scenario", multiple=True, metavar="SPEC", help="Repeats.  [default: gzsl, known, unseen]"
)
metric = click.option(
    "--metric",
    multiple=True,
    metavar="SPEC",
    help="Repeats.  [default: l-map, i-map, precision, recall, f1]",
)
trials = click.option(
    "--trials", type=click.IntRange(1), metavar="N", help="Splits to draw.  [default: 3]"
)
seed = click.option("--seed", type=int, metavar="N", help="Seeds splits and methods.  [default: 0]")
dev = click.option(
    "--dev/--no-dev",
    default=None,
    help="Put the test partition away, and draw test sets from the rest.",
)
threads = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="Threads for each run."
)
calibrate = click.option(
    "--calibrate",
    type=click.IntRange(2),
    metavar="N",
    help="Set each row's tolerance from N reseeded runs on the same splits.",
)
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "markdown", "latex", "csv", "json"]),
    default="table",
    show_default=True,
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, which are the only ones that replace a study file's."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def screen() -> dict[str, Any]:
    """How to draw for stdout: styled at a terminal's own width, else plain in 100 columns."""
    styled = sys.stdout.isatty()
    return {"width": shutil.get_terminal_size().columns if styled else 100, "styled": styled}


def emit(output_format: str, tables: Callable[[], Any], records: Callable[[], Any]) -> None:
    """Print tables, or the same numbers as records."""
    from zsbench.reports import formats

    click.echo(formats.write(output_format, tables, records, **screen()), nl=False)
