"""`zsbench report` and `zsbench compare`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import zsbench
from zsbench.cli import options
from zsbench.cli.run import show


def reads_results(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        options.output_format,
        click.option("--metric", multiple=True, metavar="SPEC", help="Instead of the run's."),
        click.option("--scenario", multiple=True, metavar="SPEC", help="Instead of the run's."),
        click.option("--manifest", metavar="NAME", help="In DIR/manifests.  [default: the latest]"),
        click.argument("folder", metavar="[DIR]", default="results/runs"),
    ):
        command = decorate(command)
    return command


@click.command()
@reads_results
@click.option("--trade-off", is_flag=True, help="Print the seen-unseen trade-off instead.")
@click.option(
    "-k",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="Labels predicted for an instance, in the trade-off and the page's samples.",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a self-contained page with tables and plots.",
)
@click.option(
    "--plots", type=click.Path(file_okay=False, path_type=Path), help="Also save each plot here."
)
@click.option("--plot-format", type=click.Choice(["pdf", "png"]), default="pdf", show_default=True)
def report(folder: str, output_format: str, trade_off: bool, k: int, **choices: Any) -> None:
    """Print the tables of a finished run again, without training."""
    html, plots, plot_format = (choices.pop(name) for name in ("html", "plots", "plot_format"))
    results = zsbench.load_results(folder, **options.given(choices))
    if html or plots:
        from zsbench.reports.page.report import Report

        page = Report(results, k)
        if html:
            page.write_html(html)
        if plots:
            page.write_plots(plots, plot_format)
    if trade_off:
        from zsbench.reports.balance import trade_off_results

        results = trade_off_results(results, k)
    show(results, output_format)


@click.command()
@reads_results
@click.option("--against", metavar="METHOD", help="Test only this method's comparisons.")
@click.option("--alpha", type=float, default=0.05, show_default=True, help="Level of the tests.")
def compare(
    folder: str, output_format: str, against: str | None, alpha: float, **choices: Any
) -> None:
    """Test the differences between methods on their shared splits.

    By default this compares unseen L-MAP and I-MAP. --scenario and --metric repeat.
    """
    from zsbench.reports import comparison as comparing
    from zsbench.reports.comparison_tables import comparison_records, comparison_tables

    manifest = zsbench.load_results(folder, **options.given(choices)).manifest
    asked = (bool(choices[kind]) for kind in ("scenario", "metric"))
    found = comparing.compare(
        manifest, comparing.headline_measures(manifest, *asked), against, alpha
    )
    tables, records = partial(comparison_tables, found), partial(comparison_records, found)
    options.emit(output_format, tables, records)
