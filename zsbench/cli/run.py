"""`zsbench run`."""

import gc
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import zsbench
from zsbench.cli import options
from zsbench.core.errors import PluginError

if TYPE_CHECKING:
    from zsbench.reports.results import Results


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
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Processes that share the cores.")
@click.option("--scheduler", metavar="ADDRESS", help="Make the runs on a Dask cluster.")
@options.threads
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), help="[default: auto]")
@click.option("--time-limit", type=float, metavar="SECONDS", help="A run that takes longer fails.")
@click.option("--dry-run", is_flag=True, help="List what is stored and what would run, and stop.")
@click.option("--force", is_flag=True, help="Train again, even where a run is stored.")
@click.option("--pdb", is_flag=True, help="Open the debugger where a method raises.")
@options.quiet
@click.option("--out", default="results/runs", show_default=True, metavar="DIR", help="Run store.")
@click.option("--save-baseline", metavar="FILE", help="Write the scores for `zsbench check`.")
@options.calibrate
@options.output_format
def run(study: str | None, output_format: str, dry_run: bool, **choices: Any) -> None:
    """Cross methods with datasets and protocols, and print the tables.

    STUDY is a TOML file or the name of a built-in study; options replace its choices.
    A SPEC is `name` or `name:key=value,key=value`. `zsbench list` shows what there is.
    """
    _import_harness()
    if dry_run:
        _list_runs(study, output_format, **options.given(choices))
    else:
        show(zsbench.run(study, **options.given(choices)), output_format)


def _import_harness() -> None:
    """Modules never become garbage, yet scanning them took a quarter of a stored study's time."""
    if "zsbench.api" not in sys.modules:
        gc.disable()
        import_module("zsbench.api")
        gc.freeze()
        gc.enable()


def _list_runs(
    study: str | None, output_format: str, out: str, force: bool, **choices: Any
) -> None:
    from zsbench.api import read_choices
    from zsbench.store.runs import Store
    from zsbench.store.usage import dry_run, dry_run_tables
    from zsbench.study.plan import plan_study

    for idle in ("quiet", "save_baseline", "calibrate"):
        choices.pop(idle, None)
    manifest = plan_study(read_choices(study, choices)[0]).manifest
    records = dry_run(manifest, Store(Path(out).expanduser()), force)
    options.emit(output_format, lambda: dry_run_tables(manifest, records), lambda: records)
    if manifest.broken_plugins:
        raise PluginError("\n".join(manifest.broken_plugins))


def show(results: "Results", output_format: str) -> None:
    click.echo(results.table(output_format, **options.screen()), nl=False)
    if results.failures:
        raise click.exceptions.Exit(1)
