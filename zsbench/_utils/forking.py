"""Calls a function in a copy of this process, so that nothing it changes comes back."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

Send = Callable[[Any], None]

CAN_FORK = hasattr(os, "fork")

_SAFE_THREADS = ("jemalloc_bg_thd",)  # pyarrow's allocator, which looks after its own forks.


class ProcessDied(RuntimeError):
    """The message says how."""


def fork(function: Callable[[], int]) -> int:
    """Start a copy of this process that exits with the function's result, and give its id."""
    _flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = function()
    except Exception:
        traceback.print_exc()
    finally:
        _flush()
        os._exit(status)


def exit_status(pid: int) -> int:
    """Wait for a child. The status is negative if a signal killed it."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def call_in_fork(function: Callable[[Send], T], on_message: Send) -> T:
    """What the function gives to its argument reaches `on_message` here. It must not raise."""
    if not CAN_FORK:
        return function(on_message)
    ours, theirs = Pipe(duplex=False)

    def answer() -> int:
        ours.close()
        theirs.send((True, function(lambda message: theirs.send((False, message)))))
        return 0

    pid = fork(answer)
    theirs.close()
    try:
        with ours, suppress(EOFError):
            while True:
                is_result, content = ours.recv()
                if is_result:
                    exit_status(pid)
                    return content
                on_message(content)
    except BaseException:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            exit_status(pid)
        raise
    raise ProcessDied(cause_of_death(exit_status(pid)))


def cause_of_death(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
    return f"its process died of signal {-status} ({signal.strsignal(-status)}){hint}"


def is_safe_to_fork() -> bool:
    """A fork has none of this process's other threads, and would wait for them for ever."""
    threads = Path("/proc/self/task")
    if not threads.is_dir():
        return threading.active_count() == 1

    def count() -> int:
        with suppress(OSError):
            names = [(thread / "comm").read_text().strip() for thread in threads.iterdir()]
            return sum(name not in _SAFE_THREADS for name in names)
        return 2

    if count() > 1:
        exit_status(fork(lambda: 0))  # OpenBLAS stops its own threads at a fork.
    return count() == 1


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
