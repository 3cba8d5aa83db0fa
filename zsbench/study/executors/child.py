"""The program of the warm process, and of its forks.

    warm process -> lane -> dataset loaded -> method imported -> one run

Each arrow is a fork. A process waits while the one below it takes the caller's orders, so they
share one connection, and nothing that a run does can reach the processes above it.
"""

import atexit
import gc
import os
import signal
import socket
import sys
from functools import partial
from importlib import import_module, invalidate_caches
from multiprocessing.connection import Connection
from typing import Any

from zsbench._utils.errors import PLUGIN_FAULTS, describe_error
from zsbench._utils.forking import exit_status, fork, is_safe_to_fork
from zsbench.store.recording import note_libraries
from zsbench.study.executors.errands import warm_up
from zsbench.study.executors.messages import SLOW_IMPORTS, Done, LaneRequest, Ready, Step
from zsbench.study.executors.relay import Relay
from zsbench.study.run import Unfinished

# Statuses that a method is unlikely to give to `os._exit`.
_FINISHED, _LEAVING = 117, 118


def main(control: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # No one waits for a lane.
    warm_up()
    while handles := socket.recv_fds(control, 1, 3)[1]:
        with Connection(os.dup(control.fileno())) as orders:
            lane: LaneRequest = orders.recv()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for name in lane.warm:
            import_module(name)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        note_libraries()
        gc.freeze()  # A collection in a fork would copy every page that it looks at.
        fork(partial(_watch_lane, control, lane, *handles))
        for handle in handles:
            os.close(handle)


def _watch_lane(
    control: socket.socket, lane: LaneRequest, channel: int, lifeline: int, log: int
) -> int:
    """Kill the lane when the caller lets go. A thread could not, as a method can hold the GIL."""
    control.close()
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for handle in (channel, lifeline, log):
        os.set_inheritable(handle, False)
    for standard in (1, 2):
        os.dup2(log, standard)
    fork(partial(_run_lane, lane, channel, lifeline))
    os.close(channel)
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)
    return 0


def _run_lane(lane: LaneRequest, channel: int, lifeline: int) -> int:
    os.chdir(lane.folder)
    os.environ.clear()
    os.environ.update(lane.environment)
    sys.path[:] = lane.path
    sys.path_importer_cache.clear()
    invalidate_caches()
    return _fork_for_each_order(Relay(Connection(channel)), lifeline, ())


def _fork_for_each_order(relay: Relay, lifeline: int, held: tuple[Any, ...]) -> int:
    gc.freeze()
    status = _FINISHED
    while status == _FINISHED:
        status = exit_status(fork(partial(_obey, relay, lifeline, held)))
    if status != _LEAVING:
        # It may have died in the middle of a message, so the connection is of no more use.
        os.write(lifeline, str(status).encode())
        os.killpg(0, signal.SIGKILL)
    return _FINISHED


def _obey(relay: Relay, lifeline: int, held: tuple[Any, ...]) -> int:
    atexit._clear()
    shared = True
    while isinstance(order := relay.receive(), Step):
        try:
            held = (*held, order.prepare(*held))
        except PLUGIN_FAULTS as error:
            return _finish(relay, Unfinished("failed", f"cannot start: {describe_error(error)}"))
        del order
        shared = shared and is_safe_to_fork()
        relay.send(Ready(shared))
        if shared:
            return _fork_for_each_order(relay, lifeline, held)
    if order is None:
        return _LEAVING
    return _finish(relay, order.do(relay.send, *held))


def _finish(relay: Relay, result: Any) -> int:
    atexit._run_exitfuncs()
    relay.flush()
    relay.send(Done(result, [own for name, own in SLOW_IMPORTS.items() if name in sys.modules]))
    return _FINISHED


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
