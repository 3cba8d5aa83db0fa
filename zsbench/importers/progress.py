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
        yield from rich.progress.track(items, doing, console=Console(stderr=True), transient=True)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{doing}: {done:,} of {len(items):,}", file=sys.stderr, flush=True)
