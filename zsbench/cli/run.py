"""`zsbench run`."""

import gc
import sys
from importlib import import_module
from typing import Any

import click

import zsbench
from zsbench.cli import options
from zsbench.cli.base import command
from zsbench.cli.options import NEW_FILE


@command()
@click.argument("study", required=False)
@options.specs(
    "-d",
    "--dataset",
    metavar="SPEC_OR_FILE",
    help="A dataset's spec, path or name. Repeats.  [default: audioset-mini]",
)
@options.specs(
    "--test-on",
    metavar="SPEC_OR_FILE",
    help="Train on each -d, and test on this dataset. Its labels that -d lacks are unseen.",
)
@options.specs("-m", "--method", help="A method's spec, FILE.py:NAME or `all`. Repeats.")
@options.specs(
    "--sweep",
    metavar="PARAMETER=VALUE,...",
    help="Run each method that has the parameter under each value, or else each protocol that has "
    "it. Repeats.",
)
@options.protocol
@options.scenario
@options.metric
@click.option(
    "--decide/--no-decide",
    default=None,
    help="Learn probabilities and thresholds on the validation rows, as fit does. The default "
    "metrics then include of1, cf1 and ece.",
)
@options.specs(
    "--embedding",
    metavar="NAME",
    help="Which label vectors to use. NAME:centre=true takes their mean from each, and the "
    "result is in no joint space. Repeats.  [default: the dataset's or the view's own]",
)
@options.specs(
    "--view", metavar="NAME", help="A view to use as the features. Repeats.  [default: features]"
)
@options.trials
@click.option(
    "--until",
    type=float,
    metavar="POINTS",
    help="Add trials until each of compare's intervals for this benchmark is within ±POINTS.",
)
@options.count("--max-trials", help="Where --until stops.  [default: 100]")
@options.seed
@options.dev
@options.tuning
@options.precision
@options.jobs
@click.option("--scheduler", metavar="ADDRESS", help="Make the runs on a Dask cluster.")
@click.option(
    "--worker-timeout",
    type=float,
    metavar="SECONDS",
    help="Give up if the cluster has no worker for this long.  [default: 3600]",
)
@options.threads
@options.device(help="Where the networks and TAEP train.  [default: auto]")
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="A run that takes longer, tuning included, fails.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="List what would run and why, and how much disk it needs, and stop.",
)
@click.option(
    "--force", is_flag=True, help="Train again. A stored run stays until the new one has finished."
)
@click.option(
    "--pdb",
    is_flag=True,
    help="Repeat a failed run in this process, and open the debugger where it raises.",
)
@options.quiet
@click.option(
    "--out", default="results/runs", show_default=True, metavar="DIR", help="The run store."
)
@click.option(
    "--keep-scores/--no-scores",
    default=None,
    help="Store each run's scores, or its metrics alone.  [default: keep-scores]",
)
@click.option("--save-baseline", type=NEW_FILE, help="Write the scores for `zsbench check`.")
@options.calibrate
@click.option(
    "--layout",
    type=click.Choice(["blocks", "paper"]),
    help="Scenarios as blocks of lines, or side by side with the datasets.  [default: blocks]",
)
@options.output_format
def run(study: str | None, output_format: str, **choices: Any) -> None:
    """Cross methods with datasets and protocols, and print the tables.

    STUDY is a TOML file or the name of a built-in study; options replace its choices.
    A SPEC is `name` or `name:key=value,key=value`. `zsbench list` shows what there is.
    """
    _import_harness()
    from zsbench.study.config import parse_sweeps

    choices["sweep"] = parse_sweeps(choices["sweep"]) or None
    results = zsbench.run(study, **options.given(choices))
    options.show(results, output_format, failed=bool(results.failures))


def _import_harness() -> None:
    """Modules never become garbage, yet scanning them took a quarter of a stored study's time."""
    if "zsbench.api.studies" not in sys.modules:
        gc.disable()
        import_module("zsbench.api.studies")
        gc.freeze()
        gc.enable()
