"""Reading ahead in other threads, while the caller works on what was read."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

T = TypeVar("T")


def prefetched(streams: Iterable[Iterator[T]], pool: Executor, ahead: int) -> Iterator[Iterator[T]]:
    """The same streams, each kept one item ahead, and begun `ahead` streams before its turn.

    No item may be None. What a stream raises is raised where its next item is taken.
    """

    def rest(stream: Iterator[T], coming: Future[T | None]) -> Iterator[T]:
        while (item := coming.result()) is not None:
            coming = pool.submit(_next_or_none, stream)
            yield item

    begun: deque[Iterator[T]] = deque()
    for stream in streams:
        begun.append(rest(stream, pool.submit(_next_or_none, stream)))
        if len(begun) > ahead:
            yield begun.popleft()
    yield from begun


def _next_or_none(stream: Iterator[T]) -> T | None:
    return next(stream, None)
