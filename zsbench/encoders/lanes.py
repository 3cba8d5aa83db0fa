"""Runs a network on several batches at once.

On a processor, a batch on each core beats all cores on one batch: no core waits for another, and
each one's tensors stay in its own cache.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")


def in_lanes(run: Callable[[T], R], batches: Iterable[T], device: str) -> Iterator[tuple[T, R]]:
    """Each batch with its result, in order. Only a few are taken ahead of their turn."""
    threads = torch.get_num_threads()
    lanes = threads if device == "cpu" else 1
    pool = ThreadPoolExecutor(
        lanes, initializer=torch.set_num_threads, initargs=(threads // lanes,)
    )
    running: deque[tuple[T, Future[R]]] = deque()
    try:
        for batch in batches:
            running.append((batch, pool.submit(run, batch)))
            if len(running) > lanes:
                first, result = running.popleft()
                yield first, result.result()
        for batch, result in running:
            yield batch, result.result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
