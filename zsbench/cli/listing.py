"""`zsbench list`."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterator

import click

from zsbench._utils.errors import InputError, PluginError
from zsbench._utils.escaping import printable
from zsbench.cli.commands import command

KINDS = ["methods", "datasets", "protocols", "scenarios", "metrics", "studies"]

Listed = tuple[str, str, str]  # A name, its summary and its details.


@command("list")
@click.argument("kinds", nargs=-1, type=click.Choice(KINDS), metavar="[KIND]...")
def list_plugins(kinds: tuple[str, ...]) -> None:
    """Show the methods, datasets, protocols, scenarios, metrics and studies."""
    for kind in kinds or KINDS:
        listed = list(_studies() if kind == "studies" else _plugins(kind.removesuffix("s")))
        if kind == "datasets":
            listed += _dataset_files()
        click.secho(kind.capitalize(), bold=True)
        width = max((len(name) for name, _, _ in listed), default=0)
        for name, summary, details in listed:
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


def _plugins(kind: str) -> Iterator[Listed]:
    from zsbench.core.parameters import defaults
    from zsbench.registry import discovery
    from zsbench.registry.choices import BASES
    from zsbench.registry.specs import format_value

    for entry in discovery.entries(kind):
        origin = f"[{entry.distribution} {entry.version}]"
        try:
            cls = entry.load(BASES[kind])
        except PluginError as error:
            yield entry.name, f"BROKEN: {error} {origin}", ""
            continue
        # A dataclass without a docstring is given its own signature as one.
        summary = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0]
        summary = "" if summary.startswith(f"{cls.__name__}(") else summary
        listed = (
            f"{name}={'(required)' if value is dataclasses.MISSING else format_value(value)}"
            for name, value in defaults(cls).items()
        )
        yield entry.name, f"{summary} {origin}".strip(), " ".join(listed)


def _dataset_files() -> Iterator[Listed]:
    from zsbench.data.file import named_files

    for name, path in sorted(named_files().items()):
        yield name, str(path), ""


def _studies() -> Iterator[Listed]:
    from zsbench.study.definition import built_in_studies, read_study

    for name, path in built_in_studies().items():
        try:
            yield name, read_study(path, {}).title, ""
        except InputError as error:
            yield name, f"BROKEN: {error}", ""
