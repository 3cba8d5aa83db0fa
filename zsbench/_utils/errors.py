"""The three ways in which something does not run, and help with wording them."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """The user's choices or files are wrong. The command line exits with status 2."""


class PluginError(RuntimeError):
    """A plugin broke. Its rows are lost, the others finish, and the exit status is 1."""


class Unsupported(Exception):
    """Raised by a method that cannot run on this task. It is shown as skipped."""


# A plugin that calls sys.exit must not end the study; Ctrl-C still does.
PLUGIN_FAULTS = (Exception, SystemExit)


def describe_error(error: BaseException) -> str:
    if isinstance(error, InputError | PluginError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


@contextmanager
def plugin_code(doing: str, blame: type[Exception] = PluginError) -> Iterator[None]:
    """Blame a plugin for what its code raises, and keep its prints out of the results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except PLUGIN_FAULTS as error:
        raise blame(f"{doing}: {describe_error(error)}") from error


def plugin_traceback(error: BaseException | None) -> str:
    """From the first line outside zsbench that led to an error. It is empty if there is none."""
    frames = _plugin_frames(error)
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(frames)]
    return "".join(lines).rstrip() if frames else ""


def where_raised(error: BaseException) -> str:
    """The deepest line in the folder of the plugin's own code, in brackets; or nothing."""
    if not (frames := _plugin_frames(error)):
        return ""
    home = Path(frames[0].filename).parent
    frame = [frame for frame in frames if Path(frame.filename).parent == home][-1]
    return f" ({Path(frame.filename).name}, line {frame.lineno})"


def _plugin_frames(error: BaseException | None) -> list[traceback.FrameSummary]:
    harness = Path(__file__).parents[1]

    def is_ours(frame: traceback.FrameSummary) -> bool:
        return Path(frame.filename).is_relative_to(harness) or "contextlib" in frame.filename

    return list(dropwhile(is_ours, traceback.extract_tb(error.__traceback__) if error else []))


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if missing := [module for module in modules if not _is_installed(module)]:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}. In your clone of zsbench, run: "
            f'pip install ".[{extra}]"'
        )


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # The package that would hold it is missing too.
        return False


def unknown(what: str, name: str, options: Iterable[str]) -> InputError:
    """An error for a name that is not among the options, with the nearest match."""
    by_folded = {option.casefold(): option for option in options}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listed = some(by_folded.values(), 30) or "none"
    return InputError(f"unknown {what} {name!r}.{hint} Available: {listed}.")


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def first_problem(error: "ValidationError") -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": ")
