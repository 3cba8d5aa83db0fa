"""The commands that report, compare and check scores."""

from pathlib import Path
from typing import Any

import click

import zsbench
from zsbench._utils.errors import PluginError
from zsbench._utils.escaping import printable
from zsbench.cli import import_options, options
from zsbench.cli.base import command
from zsbench.cli.options import EXISTING, FILE, FOLDER, NEW_FILE, together

reads_store = together(
    click.argument("folder", metavar="[DIR]", default="results/runs"),
    click.option("--manifest", metavar="NAME", help="In DIR/manifests.  [default: the latest]"),
)
reads_results = together(
    reads_store,
    options.specs("--scenario", help="Instead of the run's."),
    options.specs("--metric", help="Instead of the run's."),
    options.output_format,
)


@command()
@reads_results
@click.option(
    "--layout",
    type=click.Choice(["blocks", "paper"]),
    help="`paper` has datasets and scenarios side by side, and a column for each parameter that "
    "varies.  [default: the run's]",
)
@click.option(
    "--against", metavar="METHOD", help="Mark the scores that differ significantly from its own."
)
@click.option(
    "--interval",
    type=click.Choice(["here", "general"]),
    default="here",
    show_default=True,
    help="What bold and marks follow. `general` resamples labels and instances, and needs only one "
    "trial.",
)
@click.option("--label", metavar="KEY", help="The table's label in LaTeX.  [default: by its title]")
@click.option(
    "--latex-name",
    nargs=2,
    multiple=True,
    metavar="NAME LATEX",
    help="Write a method, dataset, protocol, parameter or heading as this LaTeX. Repeats.",
)
@click.option("--trade-off", is_flag=True, help="Print the seen-unseen trade-off instead.")
@click.option("--per-label", is_flag=True, help="Print each label's average precision instead.")
@options.count(
    "-k",
    help="Labels predicted for an instance.  [default: by the labels in the trade-off, and 5 in "
    "the page's samples]",
)
@click.option("--html", type=NEW_FILE, help="Write a self-contained page with tables and figures.")
@click.option(
    "--pictures",
    multiple=True,
    type=EXISTING,
    help="A folder or archive, for the page's thumbnails. Repeats.  [default: those of the import]",
)
@click.option("--plots", type=FOLDER, help="Save each figure in this folder.")
@click.option(
    "--plot-format", type=click.Choice(["pdf", "svg", "png"]), default="pdf", show_default=True
)
@options.specs(
    "--figure",
    metavar="KIND",
    help="Draw only this kind: sweep, scores, time, trade-off, learning, labels or segments. "
    "Repeats.",
)
def report(folder: str, output_format: str, **flags: Any) -> None:
    """Make the tables, the figures or the page of a finished run, without training.

    With --html or --plots, tables are printed only if you also give --format, --per-label or
    --trade-off.
    """
    written = [path for path in (flags["html"], flags["plots"]) if path]
    if flags["figure"] and not written:
        raise click.UsageError("--figure does nothing without --plots or --html")
    made = zsbench.report(folder, **flags)
    source = click.get_current_context().get_parameter_source("output_format")
    asked = source != click.core.ParameterSource.DEFAULT or flags["per_label"] or flags["trade_off"]
    if asked or not written:
        options.show(made, output_format, failed=bool(made.results.failures))
        return
    for path in written:
        click.echo(f"Wrote {printable(str(path))}")
    if failures := made.results.failures:
        raise PluginError("\n".join(failures))


@command()
@reads_store
@click.option("--label", metavar="NAME", help="Keep one label.")
@click.option("--fails", metavar="METHOD", help="Keep this method's mistakes.")
@click.option("--succeeds", metavar="METHOD", help="Keep the cases that this method gets right.")
@click.option("--trial", type=int, metavar="N", help="Keep one trial. They count from 0.")
@options.output_format
def mistakes(folder: str, output_format: str, **flags: Any) -> None:
    """List the test instances that methods get wrong.

    A label with P test positives takes the P instances that score highest. A miss is a positive
    outside them, and a false alarm is a negative among them. The tables have the worst mistakes,
    and CSV and JSON have all.
    """
    options.show(zsbench.mistakes(folder, **flags).result, output_format)


@command()
@reads_results
@click.option(
    "--against", metavar="NAME", help="Test only the pairs of this method, view or embedding."
)
@click.option("--alpha", type=float, default=0.05, show_default=True, help="Level of the tests.")
@click.option(
    "--margin", type=float, metavar="POINTS", help="Call methods equivalent if they differ by less."
)
def compare(folder: str, output_format: str, **flags: Any) -> None:
    """Test the differences between methods, views or embeddings on their shared splits.

    By default this compares unseen L-MAP and I-MAP. --scenario and --metric repeat.
    """
    options.show(zsbench.compare(folder, **flags).result, output_format)


@command()
@click.argument("baseline", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--tolerance", type=float, metavar="POINTS", help="For every row, instead of the file's own."
)
@options.specs(
    "--only",
    metavar="NAME",
    help="A method, dataset, protocol, scenario or metric. Repeats. A plugin's name takes all its "
    "variants, and method=SPEC only that one. So do dataset=, protocol=, view= and embedding=.",
)
@click.option(
    "--strict", is_flag=True, help="Ignore the file's tolerances, and hold each trial and mark too."
)
@click.option(
    "--update",
    is_flag=True,
    help="Rewrite the file's scores and fingerprints, unless a run fails. Its tolerances stay.",
)
@options.calibrate
@click.option("--junit", type=NEW_FILE, help="Write JUnit XML, with a test case for each row.")
@options.jobs
@options.threads
@options.device(help="[default: the baseline's own]")
@options.quiet
@options.output_format
def check(baseline: Path, output_format: str, **flags: Any) -> None:
    """Train a baseline's study again, and fail if a score fell.

    `zsbench run --save-baseline FILE` makes a baseline. No stored run is reused. The exit status is
    1 for a regression, a failed run or a missing row. It is 2 if the data is missing or has changed
    by more than rounding, if the splits have changed, or if a tolerance is refused. A method that
    was skipped when the baseline was made is listed as skipped.

    Names of one kind under --only add rows, and names of different kinds narrow the choice. The
    threads are by default as many as the baseline was made with, or the cores if those are fewer. A
    baseline that was made on a GPU needs one, unless you give --device.
    """
    found = zsbench.check(baseline, **flags)
    options.show(found, output_format, failed=not found.passed)


@command()
@click.argument("baselines", metavar="BASELINE...", nargs=-1, required=True)
@click.option("--html", type=NEW_FILE, help="Also write a page with all the scores.")
@click.option("--title", default="zsbench leaderboard", show_default=True)
@options.output_format
def leaderboard(baselines: tuple[str, ...], output_format: str, **flags: Any) -> None:
    """Rank the methods of baseline files across datasets.

    `zsbench run --save-baseline FILE` makes a baseline, and `open-suite` stands for the board that
    comes with zsbench. A file is refused if its ids, labels, targets or splits are not the board's.
    """
    options.show(zsbench.leaderboard(baselines, **flags), output_format)


@command()
@click.option(
    "--scores",
    required=True,
    multiple=True,
    type=FILE,
    help="A table of scores, or a .npy file. Repeats.",
)
@click.option(
    "--targets", required=True, metavar="FILE", help="A table of labels, a .npy file or a dataset."
)
@click.option("--unseen", type=FILE, help="The unseen labels, one on a line.")
@click.option("--seen", type=FILE, help="With --unseen: labels in neither file take no part.")
@click.option("--split", type=FILE, help="Take test ids and unseen labels from this split file.")
@import_options.label_table
@options.scenario
@options.metric
@click.option(
    "--intervals/--no-intervals",
    default=True,
    show_default=True,
    help="Resample the instances and labels for 95% intervals.",
)
@options.output_format
def evaluate(scores: tuple[Path, ...], targets: str, output_format: str, **flags: Any) -> None:
    """Measure scores that were made elsewhere.

    Tables are joined by id and by label name. A .npy file has no names, so it is taken in the
    split's order, or else in the other file's; between two of them, --unseen gives column numbers
    from 0. In the targets, 1 is present, 0 absent and -1 ignored, and those with only +1 and -1 are
    refused. If the targets have a test partition and no file scores any other instance, only that
    partition is judged.

    A missing score is an error, unless no scenario reads that label. Scores for ids or labels that
    the targets lack are reported and left out. But if the targets only list each instance's labels,
    a scored label that is never listed counts as absent.

    Without unseen labels, the scenario is gzsl. A second table has each value's 95% general
    interval, and that of each further file's difference from the first. JSON and CSV have a record
    for each file, scenario and metric, with the value as a fraction in `mean`, and with `low`,
    `high`, `difference_low`, `difference_high` and `p`.
    """
    options.show(zsbench.evaluate(scores, targets, **flags), output_format)


@command()
@click.argument("folder", metavar="[DIR]", default="results/runs", type=click.Path(path_type=Path))
@options.count(
    "--keep", default=1, show_default=True, help="How many of the latest commands count as needed."
)
@click.option("--prune", is_flag=True, help="Delete all that those commands do not need.")
def store(folder: Path, keep: int, prune: bool) -> None:
    """Show a run store's disk use, and prune it.

    Pruning also deletes the runs of a command that was interrupted or is still going, because it
    has not yet written the manifest that lists them.
    """
    usage = zsbench.store_usage(folder, keep=keep, prune=prune)
    options.show(usage, "table")
    if prune:
        click.echo(f"Deleted {usage.deleted_megabytes:,.1f} MB.")
