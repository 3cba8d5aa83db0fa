"""The caller's side of the warm process: a Python with zsbench loaded, and never a plugin.

It starts when the first run needs it and ends with the caller, so a notebook pays for it once.
"""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from zsbench._utils.openmp import SHORT_SPIN
from zsbench.registry.surroundings import own_environment, own_path
from zsbench.study.executors.messages import LaneRequest

_DEFAULTS = {
    SHORT_SPIN[0]: SHORT_SPIN[1],
    "PYTHONHASHSEED": "0",  # A set of names then has one order in every run.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # Asking for a GPU then leaves CUDA usable in a fork.
}
# Libraries read these when they load, so a change to one needs a new process.
_READ_ON_LOADING = ("GOMP_", "KMP_", "MKL_", "OMP_", "OPENBLAS_", "PYTHONHASHSEED", "PYTORCH_")

_lock = threading.Lock()
_process: "WarmProcess | None" = None


class WarmProcess:
    def __init__(self, environment: dict[str, str]) -> None:
        self.settings, self.owner = _settings(environment), os.getpid()
        self.socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "zsbench.study.executors.child", str(theirs.fileno())],
                env=environment | {"PYTHONPATH": os.pathsep.join(own_path())},
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def suits(self, environment: dict[str, str]) -> bool:
        is_ours = self.owner == os.getpid() and self.process.poll() is None
        return is_ours and self.settings == _settings(environment)


def open_lane(warm: Iterable[str]) -> tuple[Connection, socket.socket]:
    """A connection to a new fork, and its lifeline. Closing that kills the fork and its own."""
    global _process
    environment = _DEFAULTS | own_environment()
    (ours, theirs), (lifeline, watched) = socket.socketpair(), socket.socketpair()
    with _lock, theirs, watched:
        if _process is None or not _process.suits(environment):
            if _process is not None:
                _process.socket.close()
            _process = WarmProcess(environment)
        with suppress(OSError):  # Whoever reads the connection will find that it has died.
            socket.send_fds(_process.socket, [b"."], [theirs.fileno(), watched.fileno(), 2])
            with Connection(os.dup(_process.socket.fileno())) as control:
                control.send(LaneRequest(sorted(warm), own_path(), environment, str(Path.cwd())))
    return Connection(ours.detach()), lifeline


def _settings(environment: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(_READ_ON_LOADING)}
