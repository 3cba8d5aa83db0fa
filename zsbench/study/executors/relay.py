"""Carries a fork's prints, warnings and questions to the caller, which may be a notebook."""

import io
import logging
import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from zsbench.study.executors.messages import Logged, Printed, WantsLine

_MOST_BYTES_AT_ONCE = 4096  # One write of this size is not split by another process's.


class Relay:
    """A fork's end of the connection. Making one takes over this process's standard streams."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._renew_lock()
        os.register_at_fork(after_in_child=self._renew_lock)
        self._stream = io.TextIOWrapper(
            io.BufferedWriter(_Output(self)), "utf-8", "backslashreplace", line_buffering=True
        )
        sys.stdout = sys.stderr = self._stream
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_Input(self)), "utf-8")
        logger = logging.getLogger("zsbench")
        logger.handlers, logger.propagate = [_Handler(self)], False

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    def send(self, message: Any) -> None:
        with self._lock:
            self.connection.send(message)

    def receive(self) -> Any:
        """The caller's next message, or None if the caller has gone."""
        with suppress(EOFError, OSError):
            return self.connection.recv()
        return None

    def flush(self) -> None:
        with suppress(ValueError):  # A method may close its standard output.
            self._stream.flush()


class _Output(io.RawIOBase):
    def __init__(self, relay: Relay) -> None:
        self.relay = relay

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        text = bytes(data[:_MOST_BYTES_AT_ONCE])
        with suppress(OSError):
            self.relay.send(Printed(text))
        return len(text)


class _Input(io.RawIOBase):
    def __init__(self, relay: Relay) -> None:
        self.relay = relay

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.relay.flush()
        self.relay.send(WantsLine())
        line = (self.relay.receive() or "").encode()[: len(buffer)]
        buffer[: len(line)] = line
        return len(line)


class _Handler(logging.Handler):
    def __init__(self, relay: Relay) -> None:
        super().__init__()
        self.relay = relay

    def emit(self, record: logging.LogRecord) -> None:
        self.relay.send(Logged(record.name, record.levelno, record.getMessage()))
