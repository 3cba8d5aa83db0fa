"""`zsbench data`."""

from pathlib import Path
from typing import Any

import click

from zsbench.cli import options
from zsbench.cli.imports import get, import_dataset
from zsbench.core.errors import InputError

dataset_argument = click.argument("dataset", required=False)
dataset_option = click.option(
    "-d", "--dataset", "flagged", metavar="SPEC_OR_FILE", help="The same as DATASET."
)


@click.group(commands=[get, import_dataset])
def data() -> None:
    """Get, import and look at datasets, and write their splits to files."""


@data.command()
@dataset_argument
@dataset_option
@click.option("-p", "--protocol", multiple=True, metavar="SPEC", help="Show its splits. Repeats.")
@options.trials
@options.seed
@options.dev
def info(dataset: str | None, flagged: str | None, **choices: Any) -> None:
    """Describe a dataset (by default, kitchen), and what protocols make of it."""
    from zsbench.reports import terminal
    from zsbench.study.definition import read_study
    from zsbench.study.preview import describe

    study = read_study(None, options.given(choices | {"dataset": _one(dataset, flagged)}))
    click.echo(terminal.render(describe(study), **options.screen()), nl=False)


@data.command()
@dataset_argument
@dataset_option
@click.option("-p", "--protocol", required=True, metavar="SPEC", help="The protocol that draws.")
@options.trials
@options.seed
@options.dev
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace other splits that the folder holds.")
def split(dataset: str | None, flagged: str | None, out: Path, force: bool, **choices: Any) -> None:
    """Write each trial's split to a JSON file. `zsbench run -p FOLDER` runs them again."""
    from zsbench.registry.choices import choose
    from zsbench.splits.file import record_of, write_splits
    from zsbench.study.datasets import load_source
    from zsbench.study.definition import read_study
    from zsbench.study.plan import trial_splits

    study = read_study(None, options.given(choices | {"dataset": _one(dataset, flagged)}))
    protocol = choose("protocol", study.protocols[0])
    loaded = load_source(choose("dataset", study.datasets[0]), study.dev)
    records = [
        record_of(drawn, loaded, draw, protocol.spec, study.dev)
        for draw, drawn in trial_splits(study, protocol, loaded)
    ]
    for path in write_splits(records, out, force):
        click.echo(path)


def _one(dataset: str | None, flagged: str | None) -> str | None:
    if dataset and flagged:
        raise InputError(f"give one dataset, not both {dataset} and {flagged}")
    return dataset or flagged
