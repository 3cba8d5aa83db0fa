"""How all commands treat their options, and how some show a plugin's fault."""

import copy
import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from click.types import FloatParamType, IntParamType

from zsbench._utils.errors import InputError, PluginError, plugin_traceback
from zsbench._utils.escaping import printable

log = logging.getLogger(__name__)


class Command(click.Command):
    """Refuses an option that is given twice, where click would keep the last in silence."""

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
                if not _may_be_overridden(option, ctx):
                    raise click.UsageError(f"{flags} is given twice, but takes one value", ctx)
                log.warning("%s is given twice, and the last counts", flags)
        return super().parse_args(ctx, args)


def _may_be_overridden(option: click.Option, ctx: click.Context) -> bool:
    """Scripts add a setting to override their usual one. No input is lost by that."""
    if ctx.parent and ctx.parent.command.name == "import":
        return False
    is_setting = isinstance(option.type, click.Choice | IntParamType | FloatParamType)
    return is_setting or option.is_flag or option.name == "out"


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
