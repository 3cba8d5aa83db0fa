"""`zsbench list` and `zsbench plugin`."""

import shlex
import textwrap
from functools import partial
from pathlib import Path
from typing import Any

import click

import zsbench
from zsbench._utils.escaping import printable
from zsbench.cli.base import command, group

KINDS: list[Any] = [
    "methods",
    "datasets",
    "protocols",
    "scenarios",
    "metrics",
    "encoders",
    "studies",
]

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow", "warned": "yellow"}


@command("list")
@click.argument("kinds", nargs=-1, type=click.Choice(KINDS), metavar="[KIND]...")
def list_plugins(kinds: tuple[Any, ...]) -> None:
    """Show the methods, datasets, protocols, scenarios, metrics, encoders and studies."""
    for kind in kinds or KINDS:
        listed = zsbench.list_plugins(kind)
        click.secho(kind.capitalize(), bold=True)
        width = max((len(entry.name) for entry in listed), default=0)
        for _, name, summary, details in listed:
            click.echo(_wrapped(name, summary, width))
            if details:
                click.secho(_wrapped("", details, width), dim=True)
        click.echo()


def _wrapped(name: str, text: str, width: int) -> str:
    return textwrap.fill(
        printable(text) or "(no summary)",
        100,
        initial_indent=f"  {printable(name):{width}}  ",
        subsequent_indent=" " * (width + 4),
        break_on_hyphens=False,
        break_long_words=False,
    )


@group()
def plugin() -> None:
    """Start a method or an encoder of your own, and check that it keeps the rules."""


@plugin.command()
@click.argument("name")
@click.option("--torch", is_flag=True, help="A sequence model with early stopping.")
@click.option("--regions", is_flag=True, help="A head on regions in a joint space.")
@click.option("--function", is_flag=True, help="A function of texts or pictures, and label names.")
@click.option("--encoder", is_flag=True, help="An encoder of pictures and texts, and no method.")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Its folder.  [default: NAME]"
)
def new(name: str, out: Path | None, **template: bool) -> None:
    """Write a package with a working method or encoder, a test and a CI job."""
    folder = out or Path(name)
    for path in zsbench.new_plugin(name, out=folder, **template):
        click.echo(path)
    data = " -d DATASET" if template["regions"] or template["function"] else ""
    steps = [
        f"pip install -e {shlex.quote(str(folder.absolute()))}",
        f"zsbench plugin test {name}",
        f"zsbench tag PHOTOS --backbone {name} --label red --label blue -k 1"
        if template["encoder"]
        else f"zsbench run{data} -m {name} --dev",
    ]
    click.echo("\nNext:\n  " + "\n  ".join(steps), err=True)


@plugin.command()
@click.argument("methods", nargs=-1, required=True, metavar="PLUGIN...")
def test(methods: tuple[str, ...]) -> None:
    """Check methods and encoders on synthetic data. Each is a spec or FILE.py:NAME.

    `all` stands for every method.
    """
    from zsbench.devkit.encoder_checks import names_encoder
    from zsbench.registry.resolve import Request, choose_all
    from zsbench.testing import examine, examine_encoder

    failures: list[str] = []
    encoders = list(filter(names_encoder, methods))
    chosen = choose_all("method", (Request(m) for m in methods if m not in encoders), failures)
    for failure in failures:
        click.echo(f"Error: {printable(failure)}", err=True)
    subjects = {method.spec: partial(examine, method.plugin) for method in chosen}
    subjects |= {spec: partial(examine_encoder, spec) for spec in encoders}
    for spec, findings in subjects.items():
        click.secho(printable(spec), bold=True)
        for finding in findings():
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
