"""`zsbench store`."""

from pathlib import Path

import click

from zsbench.cli import options


@click.command()
@click.argument("folder", metavar="[DIR]", default="results/runs", type=click.Path(path_type=Path))
@click.option(
    "--keep",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="How many of the latest commands count as needed.",
)
@click.option("--prune", is_flag=True, help="Delete all that those commands do not need.")
def store(folder: Path, keep: int, prune: bool) -> None:
    """Show a run store's disk use, and prune it."""
    from zsbench.store.runs import Store
    from zsbench.store.usage import Usage

    usage = Usage.of(Store(folder), keep)
    options.emit("table", lambda: [usage.table(str(folder))], list)
    if prune:
        click.echo(f"Deleted {usage.prune():,.1f} MB.")
