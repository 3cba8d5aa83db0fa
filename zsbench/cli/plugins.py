"""`zsbench plugin`."""

import shlex
import textwrap
from pathlib import Path

import click

from zsbench._utils.escaping import printable
from zsbench.cli.commands import group

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow", "warned": "yellow"}


@group()
def plugin() -> None:
    """Start a method of your own, and check that it keeps the rules."""


@plugin.command()
@click.argument("name")
@click.option("--torch", "use_torch", is_flag=True, help="A sequence model with early stopping.")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Its folder.  [default: NAME]"
)
def new(name: str, use_torch: bool, out: Path | None) -> None:
    """Write a package with a working method, a test and a CI job."""
    from zsbench.devkit.scaffold import write_plugin

    folder = out or Path(name)
    for path in write_plugin(name, folder, use_torch):
        click.echo(path)
    steps = [
        f"pip install -e {shlex.quote(str(folder.absolute()))}",
        f"zsbench plugin test {name}",
        f"zsbench run -m {name} --dev",
    ]
    click.echo("\nNext:\n  " + "\n  ".join(steps), err=True)


@plugin.command()
@click.argument("methods", nargs=-1, required=True, metavar="METHOD...")
def test(methods: tuple[str, ...]) -> None:
    """Check methods on small synthetic tasks. Each is a spec, FILE.py:CLASS or `all`."""
    from zsbench.devkit.conformance import examine
    from zsbench.registry.choices import Request, choose_all

    failures: list[str] = []
    chosen = choose_all("method", map(Request, methods), failures)
    for failure in failures:
        click.echo(f"Error: {printable(failure)}", err=True)
    for method in chosen:
        click.secho(printable(method.spec), bold=True)
        for finding in examine(method.plugin):
            status = click.style(f"{finding.status:7}", _COLOURS[finding.status])
            click.echo(f"  {status}  {finding.check}")
            if finding.message:
                lines = textwrap.fill(printable(finding.message), 88)
                click.echo(textwrap.indent(lines, " " * 13))
            for line in finding.traceback.splitlines():
                click.echo(" " * 13 + printable(line))
            if finding.status == "failed":
                failures.append(finding.check)
    if failures:
        raise click.exceptions.Exit(1)
