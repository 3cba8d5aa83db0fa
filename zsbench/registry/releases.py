"""The defaults that an earlier release had, for the baselines and studies that it made.

A plugin class may have `earlier_defaults`, such as `{"0.1.0": {"beta": 30.0}}`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

from zsbench.core.parameters import defaults

Release = Literal["0.1.0", "0.2.0"]

FIRST: Release = "0.1.0"
CURRENT: Release = "0.2.0"

_release: ContextVar[Release] = ContextVar("release", default=CURRENT)


@contextmanager
def defaults_of(release: Release) -> Iterator[None]:
    """A plugin that is made from a spec in this block gets that release's defaults."""
    before = _release.set(release)
    try:
        yield
    finally:
        _release.reset(before)


def earlier_defaults(cls: type) -> dict[str, Any]:
    """A subclass that sets a default of its own keeps it."""
    found = {}
    for base in reversed(cls.__mro__):
        for name, value in vars(base).get("earlier_defaults", {}).get(_release.get(), {}).items():
            if defaults(cls).get(name) == defaults(base)[name]:
                found[name] = value
    return found
