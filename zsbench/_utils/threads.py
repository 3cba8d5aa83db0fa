"""Threads for work that numpy does on one core, within the limit of the current run."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    before = _limit.set(threads)
    try:
        yield
    finally:
        _limit.reset(before)


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    count = min(len(items), _limit.get() or usable_cores())
    if count <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, items))
