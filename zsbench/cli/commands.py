"""How all commands treat their options, and how some show a plugin's fault."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from zsbench._utils.errors import InputError, PluginError, plugin_traceback
from zsbench._utils.escaping import printable


class Command(click.Command):
    """Refuses an option that is given twice, where click would keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        single = [own for own in self.params if isinstance(own, click.Option) and not own.multiple]
        listing = click.Command(None, params=list(map(copy.copy, self.params)))
        for param in listing.params:
            param.multiple = isinstance(param, click.Option)
        found = listing.make_parser(ctx).parse_args(list(args))[0]
        for option in single:
            values = found.get(str(option.name))
            if isinstance(values, list) and len(set(values)) > 1:
                flags = " / ".join(option.opts + option.secondary_opts)
                raise click.UsageError(f"{flags} is given twice, but takes one value", ctx)
        return super().parse_args(ctx, args)


class Group(click.Group):
    command_class = Command


def command(name: str | None = None) -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command)


def group(name: str | None = None, **settings: Any) -> Callable[[Callable[..., Any]], Group]:
    return click.group(name, cls=Group, **settings)


def shows_tracebacks(function: Callable[..., None]) -> Callable[..., None]:
    """For a command that runs one plugin, whose author is likely to be the user."""

    @wraps(function)
    def run(*arguments: Any, **options: Any) -> None:
        try:
            function(*arguments, **options)
        except (InputError, PluginError) as error:
            for line in plugin_traceback(error.__cause__).splitlines():
                click.echo(printable(line), err=True)
            raise

    return run
