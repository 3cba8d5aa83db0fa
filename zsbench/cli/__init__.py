"""The command line. Commands import what they need when they run, so that --help is quick."""

import logging
import sys
from typing import Any

import click

from zsbench import __version__
from zsbench._utils.concurrency import hearing_ctrl_c, shorten_spin
from zsbench._utils.errors import InputError, PluginError
from zsbench._utils.escaping import printable
from zsbench.cli.base import OutputError, checked_stdout
from zsbench.cli.data import data
from zsbench.cli.models import fit, predict, tag
from zsbench.cli.plugins import list_plugins, plugin
from zsbench.cli.reports import check, compare, evaluate, leaderboard, mistakes, report, store
from zsbench.cli.run import run

COMMANDS = [
    run, report, compare, mistakes, check, leaderboard, list_plugins, data, evaluate, fit, predict,
    tag, plugin, store,
]  # fmt: skip


class StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.levelname.capitalize(), record.getMessage())


def complain(level: str, message: str) -> None:
    click.echo(f"{level}: " + "\n".join(map(printable, message.splitlines())), err=True)


class Main(click.Group):
    """Turns errors into one message and an exit status."""

    def main(self, *arguments: Any, **settings: Any) -> Any:
        try:
            with checked_stdout():
                return super().main(*arguments, **settings)
        except OutputError as error:
            complain("Error", str(error))
            sys.exit(2)

    def invoke(self, ctx: click.Context) -> Any:
        shorten_spin()
        logger, handler = logging.getLogger("zsbench"), StderrHandler()
        logger.addHandler(handler)
        try:
            with hearing_ctrl_c():
                return super().invoke(ctx)
        except (InputError, PluginError) as error:
            complain("Error", str(error))
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            kept = "finished runs and extracted features are kept, and the same command resumes"
            complain("Interrupted", kept)
            ctx.exit(130)
        finally:
            logger.removeHandler(handler)


@click.group(
    cls=Main,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def main() -> None:
    """Compare multi-label zero-shot methods on the same splits, with the same metrics.

    \b
    Start with:  zsbench run --method jlre --protocol lfs --jobs 3
    """
