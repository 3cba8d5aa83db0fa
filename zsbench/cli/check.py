"""`zsbench check`."""

import logging
import math
from functools import partial
from pathlib import Path
from typing import Any

import click

from zsbench.cli import options
from zsbench.core.errors import InputError

log = logging.getLogger(__name__)


@click.command()
@click.argument("baseline", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--tolerance", type=float, metavar="POINTS", help="For every row, instead of the file's own."
)
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="A method, dataset, protocol, scenario or metric to check. Repeats.",
)
@click.option("--update", is_flag=True, help="Rewrite the file with the new scores.")
@options.calibrate
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML.")
@options.threads
@options.quiet
@options.output_format
def check(
    baseline: Path,
    junit: Path | None,
    threads: int | None,
    quiet: bool,
    output_format: str,
    **choices: Any,
) -> None:
    """Train a baseline's study again, and fail if a score fell.

    `zsbench run --save-baseline FILE` makes a baseline. The exit status is 1 for a regression, a
    failed run or a missing row, and 2 for missing or changed data.
    """
    from zsbench.gate.check_tables import check_records, check_tables, write_junit
    from zsbench.gate.gate import Gate
    from zsbench.study.progress import choose_progress

    if not 0 <= (choices["tolerance"] or 0) < math.inf:
        raise InputError(f"--tolerance must be 0 or more points, not {choices['tolerance']}")
    found = Gate(baseline, threads, choose_progress(quiet, False)).check(**options.given(choices))
    for failure in found.failures:
        log.error("%s", failure)
    tables, records = partial(check_tables, found), partial(check_records, found)
    options.emit(output_format, tables, records)
    if junit:
        write_junit(junit, found, baseline.name)
    if not found.passes:
        raise click.exceptions.Exit(1)
