"""Runs on a Dask cluster. Each worker thread keeps a child process, which takes the risks."""

import logging
import threading
from collections.abc import Sequence
from typing import Any

from zsbench.core.errors import InputError, describe_error
from zsbench.study.executors.attempt import Ending, Endings, Job, Unfinished
from zsbench.study.executors.packing import Packer, Parcel
from zsbench.study.executors.processes import POLL_SECONDS, Child, parcel_of

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10

_own = threading.local()


def on_cluster(jobs: Sequence[Job], address: str, time_limit: float | None) -> Endings:
    distributed: Any = _import_dask()
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            log.warning("the scheduler at %s has no worker yet: waiting for one", address)
        packer, positions = Packer(), {}
        for index, job in enumerate(jobs):
            if isinstance(parcel := parcel_of(job, packer), Unfinished):
                yield index, parcel
            else:
                positions[client.submit(_on_worker, parcel, client.id, time_limit, pure=False)] = (
                    index
                )
        for future in distributed.as_completed(list(positions), loop=client.loop):
            try:
                ending = future.result()
            except Exception as error:
                ending = Unfinished("failed", f"the cluster lost it: {describe_error(error)}")
            future.release()
            yield positions.pop(future), ending


def _on_worker(parcel: Parcel, caller: str, time_limit: float | None) -> Ending:
    distributed: Any = _import_dask()
    worker = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    # Each command gets a new process, and so the code as it is on disk by then.
    if getattr(_own, "caller", caller) != caller:
        _own.child.stop()
    if not (hasattr(_own, "child") and _own.child.alive):
        _own.child, _own.caller = Child(time_limit), caller
    child: Child = _own.child
    child.start(parcel)
    while (ending := child.poll(lambda values: None)) is None:
        child.connection.poll(POLL_SECONDS)
        if task is not None and task.state == "cancelled":  # The caller has gone.
            child.stop()
            # If the scheduler wants the task after all, it sends it again.
            raise distributed.Reschedule
    if isinstance(ending, Unfinished) and ending.status == "failed":
        return Unfinished("failed", f"on worker {worker.name} ({worker.address}), {ending.reason}")
    return ending


def _import_dask() -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError(
            '--scheduler needs Dask: run `pip install ".[distributed]"` in your clone of zsbench'
        ) from None
    return distributed
