"""Writes the manual's reference, as Markdown, from help texts and docstrings."""

import inspect
import re
from collections.abc import Iterator
from importlib.metadata import distribution

import click

import zsbench
import zsbench.training
from zsbench.cli import main

TESTING = ["check_method", "check_encoder", "examine"]


def commands() -> str:
    return "\n\n".join(describe(click.Context(main, info_name="zsbench"), shown=[]))


def describe(context: click.Context, shown: list[str]) -> Iterator[str]:
    """A command's section, or those of a group. `shown` has the rows that its group has listed."""
    command, path = context.command, context.command_path
    if context.parent:
        yield f"{'##' if context.parent.command is main else '###'} `{path}`"
        yield f"    {path} {' '.join(command.collect_usage_pieces(context))}"
        yield as_markdown(inspect.cleandoc(command.help or ""))
    if not isinstance(command, click.Group):
        yield from options_table([row for row in option_rows(context) if row not in shown])
        return
    members = [click.Context(own, context, name) for name, own in command.commands.items()]
    rows = [option_rows(member) for member in members]
    # The imports would otherwise repeat thirty options eight times.
    common = [row for row in rows[0] if sum(row in own for own in rows) >= max(3, len(rows) - 1)]
    if common:
        odd = [m.info_name for m, own in zip(members, rows, strict=True) if set(common) - set(own)]
        yield "Each of its commands takes these options" + (
            f", though `{'`, `'.join(map(str, odd))}` takes only some." if odd else "."
        )
        yield from options_table(common)
    for member in members:
        yield from describe(member, common)


def option_rows(context: click.Context) -> list[str]:
    options = (own for own in context.command.params if isinstance(own, click.Option))
    rows = []
    for flags, text in filter(None, (option.get_help_record(context) for option in options)):
        cells = (f"`{flags}`", as_markdown(text))
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return rows


def options_table(rows: list[str]) -> Iterator[str]:
    if rows:
        yield "\n".join(["| option | meaning |", "| --- | --- |", *rows])


def as_markdown(text: str) -> str:
    """Flags become code. So does a paragraph that click is told not to wrap."""
    text = re.sub(r"\x08\n(.+?)(?=\n\n|\Z)", r"```\n\1\n```", text, flags=re.DOTALL)
    return re.sub(
        r"(?s)```.*?```|`[^`]*`|(?<![\w-])(--[a-z][\w-]*)",
        lambda found: f"`{found[1]}`" if found[1] else found[0],
        text,
    )


def catalogue() -> str:
    """The plugins of zsbench's own distribution, whatever else is installed."""
    own, parts = distribution("zsbench").entry_points, []
    for kind in ("methods", "protocols", "scenarios", "metrics", "datasets"):
        parts.append(f"## {kind.capitalize()}")
        entries = own.select(group=f"zsbench.{kind}")
        for listed in zsbench.list_plugins(kind):
            if listed.name in entries.names:
                parts += [f"### `{listed.name}`", inspect.getdoc(entries[listed.name].load()) or ""]
                if listed.parameters:
                    each = re.split(r" (?=\w+=)", listed.parameters)
                    parts.append(f"**Parameters:** `{'`, `'.join(each)}`")
    parts += ["## Studies", "| name | title |\n| --- | --- |"]
    for study in zsbench.list_plugins("studies"):
        parts[-1] += f"\n| `{study.name}` | {study.summary} |"
    return "\n\n".join(parts)


def python() -> str:
    sections: dict[str, list[str]] = {"Functions": [], "Interfaces and data": [], "Results": []}
    for name in sorted(dir(zsbench), key=str.lower):
        value = getattr(zsbench, name)
        if not (inspect.isclass(value) or inspect.isfunction(value)) or name == "Array":
            continue
        package = value.__module__.split(".")[1]
        if package == "api" and inspect.isfunction(value):
            section = "Functions"
        elif package in ("api", "gate", "models", "reports", "store"):
            section = "Results"
        else:
            section = "Interfaces and data"
        sections[section].append(directive(f"zsbench.{name}", value))
    sections["`zsbench.training`"] = [
        directive(f"zsbench.training.{name}", value)
        for name in zsbench.training.__all__
        if inspect.isclass(value := getattr(zsbench.training, name)) or inspect.isfunction(value)
    ]
    sections["`zsbench.testing`"] = [f".. autofunction:: zsbench.testing.{n}\n" for n in TESTING]
    return "\n\n".join(
        f"## {heading}\n\n```{{eval-rst}}\n" + "\n".join(directives) + "```"
        for heading, directives in sections.items()
    )


def directive(name: str, value: object) -> str:
    if inspect.isclass(value):
        return f".. autoclass:: {name}\n   :members:\n   :exclude-members: model_config\n"
    return f".. autofunction:: {name}\n"


GENERATED = {"docs/commands": commands, "docs/catalogue": catalogue, "docs/python": python}
