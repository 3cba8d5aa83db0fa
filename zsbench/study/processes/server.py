"""The program of the processes that work for a caller.

    fork server -> worker -> dataset loaded -> method imported -> one run

Each arrow is a fork. A process waits while the one below it takes the caller's messages, so they
share one connection, and nothing that a run does can reach the processes above it. Where there is
no fork, one new interpreter goes through all the stages for each run.
"""

import atexit
import gc
import io
import logging
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from importlib import import_module, invalidate_caches
from multiprocessing.connection import Client, Connection
from pathlib import Path
from shutil import rmtree
from typing import Any, NamedTuple

from zsbench._utils.errors import PLUGIN_FAULTS, describe_error
from zsbench.core.task import FOLDERS_VARIABLE
from zsbench.registry import discovery
from zsbench.store.outcomes import Frozen
from zsbench.store.provenance import provenance
from zsbench.store.recording import Recording, note_loaded
from zsbench.store.watching import tell

CAN_FORK = hasattr(os, "fork")
SLOW_IMPORTS = {
    "torch": "zsbench.training",
    "torch._dynamo": "torch._dynamo",  # Any optimiser imports it.
    "optuna": "optuna",
    "scipy.linalg": "scipy.linalg",
    "scipy.optimize": "scipy.optimize",
    "scipy.special": "scipy.special",
}
"""For a module that takes long to load, what the server imports to have it ready."""

_ALWAYS_LOADED = (
    "zsbench.study.executors.requests", "zsbench.data.hdf5", "numpy.random", "numpy.ma",
    "threadpoolctl", "encodings.cp437",
)  # fmt: skip
_FINISHED, _LEAVING = 117, 118  # Statuses that a method is unlikely to give to `os._exit`.
_SAFE_THREADS = ("jemalloc_bg_thd",)  # pyarrow's allocator, which looks after its own forks.
_MOST_BYTES_AT_ONCE = 4096  # One write of this size is not split by another process's.


class Setup(NamedTuple):
    """Asks for a worker that sees what the caller sees now."""

    preloaded: list[str]
    path: list[str]
    environment: dict[str, str]
    folder: str


class Stage(NamedTuple):
    """A preparation that the requests with the same `key` share, such as loading a dataset."""

    key: Hashable
    prepare: Callable[..., Any]
    """It is given the results of the stages before it."""


class Ready(NamedTuple):
    shared: bool
    """Whether the stage's result stays for later requests."""


class Done(NamedTuple):
    result: Any
    fault: str | None
    slow_imports: list[str]


class Printed(NamedTuple):
    text: bytes


class Logged(NamedTuple):
    logger: str
    level: int
    text: str


class WantsLine(NamedTuple):
    """The method reads from its standard input, as `breakpoint()` does."""


def serve_forks(control: socket.socket) -> None:
    """Fork a worker whenever the caller asks. This process never loads a plugin."""
    _preload()
    while handles := socket.recv_fds(control, 1, 3)[1]:
        with Connection(os.dup(control.fileno())) as messages:
            setup: Setup = messages.recv()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for name in setup.preloaded:
            import_module(name)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # No one waits for a worker.
        note_loaded()
        gc.freeze()  # A collection in a fork would copy every page that it looks at.
        fork(partial(_supervise, control, setup, *handles))
        for handle in handles:
            os.close(handle)


def serve_once() -> None:
    """Carry out one request in this interpreter, which ends if the caller closes its input."""
    address, key, setup = pickle.load(sys.stdin.buffer)
    lifeline = os.dup(0)

    def end_with_the_caller() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=end_with_the_caller, daemon=True).start()
    _adopt(setup)
    note_loaded()
    _obey(Relay(Client(address, authkey=key)), lifeline, ())


def _preload() -> None:
    """Do once what every run would otherwise do again."""
    provenance(object)
    kinds = ("dataset", "scenario", "metric")
    plugins = [entry.module for kind in kinds for entry in discovery.entries(kind)]
    for name in (*_ALWAYS_LOADED, *(own for own in plugins if own.startswith("zsbench."))):
        import_module(name)
    pending = [Frozen]
    while pending:
        pending[-1].model_rebuild()
        pending += pending.pop().__subclasses__()


def _supervise(control: socket.socket, setup: Setup, channel: int, lifeline: int, log: int) -> int:
    """Kill the worker when the caller lets go. A thread could not, as a method can hold the GIL."""
    control.close()
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for handle in (channel, lifeline, log):
        os.set_inheritable(handle, False)
    for standard in (1, 2):
        os.dup2(log, standard)

    def work() -> int:
        _adopt(setup)
        return _fork_for_each_message(Relay(Connection(channel)), lifeline, ())

    fork(work)
    os.close(channel)
    os.read(lifeline, 1)
    rmtree(setup.environment[FOLDERS_VARIABLE], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
    return 0


def _adopt(setup: Setup) -> None:
    os.chdir(setup.folder)
    os.environ.clear()
    os.environ.update(setup.environment)
    sys.path[:] = setup.path
    sys.path_importer_cache.clear()
    invalidate_caches()


def _fork_for_each_message(relay: "Relay", lifeline: int, held: tuple[Any, ...]) -> int:
    gc.freeze()
    status = _FINISHED
    while status == _FINISHED:
        status = exit_status(fork(partial(_obey, relay, lifeline, held)))
    if status != _LEAVING:
        # It may have died in the middle of a message, so the connection is of no more use.
        os.write(lifeline, str(status).encode())
        os.killpg(0, signal.SIGKILL)
    return _FINISHED


def _obey(relay: "Relay", lifeline: int, held: tuple[Any, ...]) -> int:
    """A message is a stage, the function to call after the stages, or None to undo a stage."""
    atexit._clear()
    shared = CAN_FORK
    while isinstance(message := relay.receive(), Stage):
        try:
            held = (*held, message.prepare(*held))
        except PLUGIN_FAULTS as error:
            return _finish(relay, None, f"cannot start: {describe_error(error)}")
        del message
        shared = shared and is_safe_to_fork()
        relay.send(Ready(shared))
        if shared:
            return _fork_for_each_message(relay, lifeline, held)
    return _LEAVING if message is None else _finish(relay, message(relay.send, *held))


def _finish(relay: "Relay", result: Any, fault: str | None = None) -> int:
    atexit._run_exitfuncs()
    relay.flush()
    slow = [own for name, own in SLOW_IMPORTS.items() if name in sys.modules]
    relay.send(Done(result, fault, slow))
    return _FINISHED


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


def is_safe_to_fork() -> bool:
    """A fork has none of this process's other threads, and would wait for them for ever."""
    threads = Path("/proc/self/task")
    if not (CAN_FORK and threads.is_dir()):
        return CAN_FORK and threading.active_count() == 1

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


class Relay:
    """A worker's end of the connection. It carries the standard streams and zsbench's log too."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._renew_lock()
        if CAN_FORK:
            os.register_at_fork(after_in_child=self._renew_lock)
        self._output = io.TextIOWrapper(
            io.BufferedWriter(_Stream(self)), "utf-8", "backslashreplace", line_buffering=True
        )
        sys.stdout = sys.stderr = self._output
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_Stream(self)), "utf-8")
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
            self._output.flush()


class _Stream(io.RawIOBase):
    def __init__(self, relay: Relay) -> None:
        self.relay = relay

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        text = bytes(data[:_MOST_BYTES_AT_ONCE])
        with suppress(OSError):
            self.relay.send(Printed(text))
        return len(text)

    def readinto(self, buffer: Any) -> int:
        tell(Recording.cannot_see, "reads its standard input")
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


def main() -> None:
    if len(sys.argv) > 1:
        serve_forks(socket.socket(fileno=int(sys.argv[1])))
    else:
        serve_once()
    os._exit(0)
