"""Runs on a Dask cluster. Each worker thread keeps a child process, which takes the risks."""

import logging
import threading
from collections.abc import Sequence
from importlib import import_module

from zsbench._utils.errors import InputError, describe_error, require_extra
from zsbench.study.executors.pickling import JobPickler, PickledJob
from zsbench.study.executors.processes import POLL_SECONDS, ChildProcess
from zsbench.study.run import Job, RunResult, RunResults, Unfinished

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10

_own = threading.local()


def on_cluster(jobs: Sequence[Job], address: str, time_limit: float | None) -> RunResults:
    require_extra("distributed", "--scheduler", "distributed")
    distributed = import_module("distributed")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            log.warning("the scheduler at %s has no worker yet: waiting for one", address)
        pickler, positions = JobPickler(), {}
        for index, job in enumerate(jobs):
            if isinstance(pickled := pickler.pickled(job), Unfinished):
                yield index, pickled
            else:
                future = client.submit(_on_worker, pickled, client.id, time_limit, pure=False)
                positions[future] = index
        for future in distributed.as_completed(list(positions), loop=client.loop):
            try:
                result = future.result()
            except Exception as error:
                result = Unfinished("failed", f"the cluster lost it: {describe_error(error)}")
            future.release()
            yield positions.pop(future), result


def _on_worker(pickled: PickledJob, caller: str, time_limit: float | None) -> RunResult:
    distributed = import_module("distributed")
    worker = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    # Each command gets a new process, and so the code as it is on disk by then.
    if getattr(_own, "caller", caller) != caller:
        _own.child.stop()
    if not (hasattr(_own, "child") and _own.child.alive):
        _own.child, _own.caller = ChildProcess(time_limit), caller
    child: ChildProcess = _own.child
    child.start(pickled)
    while (result := child.poll(lambda values: None)) is None:
        child.connection.poll(POLL_SECONDS)
        if task is not None and task.state == "cancelled":  # The caller has gone.
            child.stop()
            # If the scheduler wants the task after all, it sends it again.
            raise distributed.Reschedule
    if isinstance(result, Unfinished) and result.status == "failed":
        return Unfinished("failed", f"on worker {worker.name} ({worker.address}), {result.reason}")
    return result
