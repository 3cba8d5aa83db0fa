"""Sizes far above real use. A study past one is a slip, and is refused before it is planned."""

from zsbench._utils.errors import InputError

MOST_TRIALS = 10_000
MOST_CANDIDATES = 10_000
MOST_VARIANTS = 1_000
MOST_RUNS = 1_000_000
MOST_RESEEDS = 1_000
MOST_JOBS = 1_024


def require_at_most(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"{what}: {count:,} is past the limit of {limit:,}")
