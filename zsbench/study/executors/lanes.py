"""A group of processes that does one errand at a time, each in a new fork of a clean state."""

import codecs
import logging
import math
import socket
import sys
import time
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, ClassVar

from zsbench._utils.forking import cause_of_death
from zsbench.core.task import OnLog
from zsbench.study.executors.messages import (
    SLOW_IMPORTS,
    Done,
    Errand,
    Logged,
    Printed,
    Ready,
    Step,
    WantsLine,
    Work,
)
from zsbench.study.executors.warm import open_lane
from zsbench.study.run import Unfinished

POLL_SECONDS = 0.1

_SECONDS_TO_DIE = 2


class Lane:
    """It ends when it is stopped or when this process does, and opens again when it is needed."""

    wanted: ClassVar[set[str]] = set()
    """The slow imports that runs are known to need."""

    def __init__(self, time_limit: float | None = None, has_terminal: bool = False) -> None:
        self.time_limit, self.has_terminal = time_limit, has_terminal
        self.connection: Connection | None = None
        self._warm: set[str] = set()
        self._held: list[Hashable] = []
        self._orders: deque[Step | Work] = deque()
        self._deadline = math.inf
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    @classmethod
    def expect(cls, *modules: str) -> None:
        cls.wanted.update(SLOW_IMPORTS[module] for module in modules)

    def start(self, errand: Errand) -> None:
        if self.connection is None or not self._warm >= self.wanted:
            self.stop()
            self._warm, self._held = set(self.wanted), []
            self.connection, self._lifeline = open_lane(self._warm)
        while self._held != [step.key for step in errand.steps[: len(self._held)]]:
            self._held.pop()
            self._send(None)
        self._orders = deque([*errand.steps[len(self._held) :], errand.work])
        self._deadline = math.inf
        self._send(self._orders[0])

    def poll(self, on_log: OnLog) -> Any:
        """The errand's result if it has ended, which is `Unfinished` if its process has died."""
        assert self.connection
        while time.monotonic() < self._deadline:
            try:
                if not self.connection.poll():
                    return None
                message = self.connection.recv()
            except (EOFError, OSError):
                return self._fail(self._cause_of_death())
            if isinstance(message, Done):
                self.wanted.update(message.slow_imports)
                return message.result
            self._take(message, on_log)
        return self._fail(f"it passed the time limit of {self.time_limit:g} s")

    def wait(self) -> None:
        assert self.connection
        self.connection.poll(POLL_SECONDS)

    def stop(self) -> None:
        if self.connection is not None:
            with self._lifeline, self.connection, suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
                self._lifeline.settimeout(_SECONDS_TO_DIE)
                self._lifeline.recv(16)
            self.connection = None

    def _take(self, message: Any, on_log: OnLog) -> None:
        if isinstance(message, Ready):
            step = self._orders.popleft()
            if message.shared and isinstance(step, Step):
                self._held.append(step.key)
            self._send(self._orders[0])
        elif isinstance(message, Printed):
            print(self._decoder.decode(message.text), end="", file=sys.stderr, flush=True)
        elif isinstance(message, Logged):
            logging.getLogger(message.logger).log(message.level, "%s", message.text)
        elif isinstance(message, WantsLine):
            self._send(_line_from_user() if self.has_terminal else "")
        else:
            # A run logs once as it starts, so loading does not count against its time.
            if self.time_limit and self._deadline == math.inf:
                self._deadline = time.monotonic() + self.time_limit
            on_log(message)

    def _send(self, message: Any) -> None:
        assert self.connection
        with suppress(OSError):  # `poll` will find that it has died.
            self.connection.send(message)

    def _cause_of_death(self) -> str:
        self._lifeline.settimeout(_SECONDS_TO_DIE)
        with suppress(OSError, ValueError):
            return cause_of_death(int(self._lifeline.recv(16)))
        return "its process died"

    def _fail(self, reason: str) -> Unfinished:
        self.stop()
        return Unfinished("failed", reason)


def _line_from_user() -> str:
    with suppress(EOFError, OSError):
        return f"{input()}\n"
    return ""
