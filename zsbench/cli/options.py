"""Options and output that several commands share."""

import shutil
import sys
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
