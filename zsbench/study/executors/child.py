"""The program of a process that attempts runs for its parent, one after another."""

import os
import signal
import sys
from importlib import import_module
from multiprocessing.connection import Connection


def die_with_parent(lifeline: int, channel: int) -> None:
    """Fork a watcher that kills this process group when the parent's end of a pipe closes.

    A thread would not do, as a method that hangs in compiled code can hold the GIL.
    """
    if os.fork() == 0:
        os.close(channel)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def serve(connection: Connection) -> None:
    """For each job, send back the values that it logs, and then how it ended."""
    from zsbench._utils.errors import PLUGIN_FAULTS, describe_error
    from zsbench.study.run import RunResult, Unfinished, attempt

    while True:
        try:
            pickled = connection.recv()
        except (EOFError, OSError):
            return
        result: RunResult
        try:
            # All this comes before the first message, from which the time limit counts.
            job = pickled.open(connection.send)
            job.run.load_dataset()
            import_module("zsbench.training")
        except PLUGIN_FAULTS as error:
            result = Unfinished("failed", f"cannot start: {describe_error(error)}")
        else:
            result = attempt(job)
        connection.send(result)
        del result


if __name__ == "__main__":
    lifeline, channel = map(int, sys.argv[1:])
    die_with_parent(lifeline, channel)
    serve(Connection(channel))
