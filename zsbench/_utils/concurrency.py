"""Threads within the limit of the current run, and Ctrl-C that always ends the work."""

import _thread
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

# Idle threads spin for long by default, on cores that others need: torch's slow other programs
# down, and numpy's and scipy's slow each other. A library reads its variable as it is imported.
# A limit on threads is no cure: in each fork, OpenBLAS starts all of its own again.
SHORT_SPIN = {"GOMP_SPINCOUNT": "2000", "OPENBLAS_THREAD_TIMEOUT": "22"}

T = TypeVar("T")
R = TypeVar("R")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def shorten_spin() -> None:
    """For this process and those that it starts, except where the user has chosen."""
    for name, value in SHORT_SPIN.items():
        os.environ.setdefault(name, value)


_AGAIN_AFTER_SECONDS = 0.02

_interrupted = threading.Event()


def stopwatch() -> Callable[[], float]:
    """Seconds from now. On Linux they leave out the time that this thread waits for a core."""
    started = _working_seconds()
    return lambda: max(0.0, _working_seconds() - started)


def _working_seconds() -> float:
    try:
        waited = int(Path("/proc/thread-self/schedstat").read_bytes().split()[1])
    except OSError:
        waited = 0
    return time.perf_counter() - waited / 1e9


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
    # The threads use up the limit, so a call inside one of them starts no more.
    with ThreadPoolExecutor(count, initializer=_limit.set, initargs=(1,)) as pool:
        return list(pool.map(function, items))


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


@contextmanager
def hearing_ctrl_c() -> Iterator[None]:
    """A block in which Ctrl-C was pressed ends in `KeyboardInterrupt`.

    Python drops an exception that is raised in a finaliser, of which h5py runs thousands, and some
    libraries turn one into an error of their own.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    usual_hook, reminders = sys.unraisablehook, []

    def remind(unraisable: Any) -> None:
        if unraisable.exc_type is not KeyboardInterrupt:
            usual_hook(unraisable)
            return
        reminders.append(threading.Timer(_AGAIN_AFTER_SECONDS, _thread.interrupt_main))
        reminders[-1].start()

    sys.unraisablehook = remind
    signal.signal(signal.SIGINT, _note_and_raise)
    try:
        yield
    finally:
        for reminder in reminders:
            reminder.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = usual_hook
        if _interrupted.is_set():
            _interrupted.clear()
            raise KeyboardInterrupt


@contextmanager
def holding_ctrl_c() -> Iterator[None]:
    """Inside `hearing_ctrl_c`, a block that only `stop_if_interrupted` or its own end stops."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not _note_and_raise:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: _interrupted.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, _note_and_raise)
    stop_if_interrupted()


def stop_if_interrupted() -> None:
    if _interrupted.is_set():
        raise KeyboardInterrupt


def _note_and_raise(*_: Any) -> None:
    _interrupted.set()
    raise KeyboardInterrupt
