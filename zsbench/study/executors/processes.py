"""Runs in child processes, so that a crash or a hang costs only its own run."""

import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from zsbench._utils.openmp import SHORT_SPIN
from zsbench.core.task import OnLog
from zsbench.study.executors.pickling import JobPickler, PickledJob
from zsbench.study.run import Job, RunResult, RunResults, Unfinished

POLL_SECONDS = 0.1


class ChildProcess:
    """A process group that attempts one run at a time, and ends when this process does."""

    def __init__(self, time_limit: float | None) -> None:
        self.time_limit, self.deadline = time_limit, math.inf
        ours, theirs = socket.socketpair()
        watched, self._lifeline = os.pipe()
        ends = (watched, theirs.fileno())
        paths = os.pathsep.join(path or "." for path in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "zsbench.study.executors.child", *map(str, ends)],
            env={**dict([SHORT_SPIN]), **os.environ, "PYTHONPATH": paths},
            stdin=subprocess.DEVNULL,
            stdout=2,
            pass_fds=ends,
            start_new_session=True,
        )
        os.close(watched)
        theirs.close()
        self.connection = Connection(ours.detach())

    @property
    def alive(self) -> bool:
        return not self.connection.closed

    def start(self, pickled: PickledJob) -> None:
        self.deadline = math.inf
        with suppress(OSError):  # `poll` will find that it has died.
            self.connection.send(pickled)

    def poll(self, on_log: OnLog) -> RunResult | None:
        """How the run has ended, if it has."""
        try:
            while self.connection.poll():
                message = self.connection.recv()
                if not isinstance(message, dict):
                    return message
                if self.time_limit and self.deadline == math.inf:
                    self.deadline = time.monotonic() + self.time_limit
                on_log(message)
                if time.monotonic() > self.deadline:
                    break
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            return self._fail(_cause_of_death(self.process.returncode))
        if self.process.poll() is not None:  # Its own children can keep the connection open.
            return self._fail(_cause_of_death(self.process.returncode))
        if time.monotonic() > self.deadline:
            return self._fail(f"it passed the time limit of {self.time_limit:g} s")
        return None

    def stop(self) -> None:
        if self.alive:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.connection.close()
            os.close(self._lifeline)

    def _fail(self, reason: str) -> Unfinished:
        self.stop()
        return Unfinished("failed", reason)


def _cause_of_death(status: int | None) -> str:
    if status is None or status >= 0:
        return f"its process exited with status {status}"
    hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
    return f"its process died of signal {-status} ({signal.strsignal(-status)}){hint}"


def in_processes(jobs: Sequence[Job], count: int, time_limit: float | None) -> RunResults:
    waiting, pickler = deque(enumerate(jobs)), JobPickler()
    idle: list[ChildProcess] = []
    busy: dict[ChildProcess, int] = {}
    try:
        ended: list[tuple[int, RunResult]] = []
        while waiting or busy or ended:
            while waiting and len(busy) < count:
                index, job = waiting.popleft()
                if isinstance(pickled := pickler.pickled(job), Unfinished):
                    ended.append((index, pickled))
                    continue
                child = idle.pop() if idle else ChildProcess(time_limit)
                busy[child] = index
                child.start(pickled)
            # Only now, so that the children work while their results are written.
            yield from ended
            ended = []
            wait([child.connection for child in busy], POLL_SECONDS if busy else 0)
            for child, index in list(busy.items()):
                if (result := child.poll(jobs[index].on_log)) is not None:
                    ended.append((busy.pop(child), result))
                    if child.alive:
                        idle.append(child)
    finally:
        for child in (*idle, *busy):
            child.stop()
