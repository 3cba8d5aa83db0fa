"""Progress through many files, on stderr."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10


def track(items: Sequence[T], doing: str) -> Iterator[T]:
    """The items, under a bar on a terminal, and elsewhere with a line now and then."""
    if sys.stderr.isatty():
        # What is printed meanwhile goes above the bar, unless it is meant for a file or a pipe.
        with rich.progress.Progress(
            console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
        ) as progress:
            yield from progress.track(items, description=doing)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{doing}: {done:,} of {len(items):,}", file=sys.stderr, flush=True)
