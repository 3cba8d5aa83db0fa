"""Runs on this machine, so that no run's state, crash or hang reaches another."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import wait
from typing import Any, TypeVar

from zsbench._utils.errors import (
    PLUGIN_FAULTS,
    InputError,
    PluginError,
    Unsupported,
    describe_error,
    where_raised,
)
from zsbench._utils.forking import CAN_FORK, ProcessDied, call_in_fork
from zsbench.core.task import OnLog
from zsbench.study.executors.errands import ErrandMaker
from zsbench.study.executors.lanes import POLL_SECONDS, Lane
from zsbench.study.executors.messages import SLOW_IMPORTS, Errand, Work
from zsbench.study.executors.parcels import Parcel
from zsbench.study.machine import may_use_gpu
from zsbench.study.run import Job, Run, RunResult, RunResults, Unfinished, attempt

log = logging.getLogger(__name__)

T = TypeVar("T")


def in_processes(
    jobs: Sequence[Job], count: int = 1, time_limit: float | None = None
) -> RunResults:
    if not CAN_FORK:
        log.warning("this system cannot fork, so runs share one process and are never reused")
        yield from ((index, _from_this_process(job)) for index, job in enumerate(jobs))
        return
    expect_imports([job.run for job in jobs])
    waiting, maker = deque(enumerate(jobs)), ErrandMaker()
    lanes = [Lane(time_limit, has_terminal=count == 1) for _ in range(min(count, len(jobs)))]
    busy: dict[Lane, int] = {}
    warned: set[str] = set()
    try:
        ended: list[tuple[int, RunResult]] = []
        while waiting or busy or ended:
            while waiting and len(busy) < len(lanes):
                index, job = waiting.popleft()
                try:
                    errand = maker.errand(job)
                except PLUGIN_FAULTS as error:
                    yield index, _unsendable(job, error, time_limit, warned)
                    continue
                lane = next(lane for lane in lanes if lane not in busy)
                busy[lane] = index
                lane.start(errand)
            # Only now, so that the lanes work while their results are taken in.
            yield from ended
            ended = []
            if busy:
                wait([lane.connection for lane in busy if lane.connection], POLL_SECONDS)
            for lane, index in list(busy.items()):
                if (result := lane.poll(jobs[index].on_log)) is not None:
                    ended.append((busy.pop(lane), result))
    finally:
        for lane in lanes:
            lane.stop()


def expect_imports(runs: Sequence[Run]) -> None:
    """Candidates are forks too, and each would import again what the warm process lacks."""
    if any(run.tuning for run in runs):
        Lane.expect("optuna", "scipy.special", "torch", "torch._dynamo")
    if any(may_use_gpu(device) for device in {run.device for run in runs}):
        Lane.expect("torch")
    Lane.expect(*(SLOW_IMPORTS.keys() & sys.modules.keys()))


def call_apart(function: Callable[[OnLog], T], on_log: OnLog) -> T:
    """Call a function in a clean process, or in a fork of this one if it cannot be sent there.

    What it raises comes back as `Unsupported`, `InputError` or `PluginError`.
    """
    try:
        parcel = Parcel.of(function) if CAN_FORK else None
    except PLUGIN_FAULTS:
        parcel = None
    if parcel is None:
        result = _in_fork_of_this_process(partial(_caught, lambda: function), on_log)
    else:
        Lane.expect("torch", "torch._dynamo")
        lane = Lane(has_terminal=True)
        try:
            lane.start(Errand([], Work(partial(_caught, parcel.open))))
            while (result := lane.poll(on_log)) is None:
                lane.wait()
        finally:
            lane.stop()
    if isinstance(result, Unfinished):
        raise PluginError(result.reason)
    if isinstance(result, Exception):
        raise result
    return result


def _caught(load: Callable[[], Callable[[OnLog], Any]], on_log: OnLog) -> Any:
    try:
        return load()(on_log)
    except (Unsupported, InputError) as error:
        return (Unsupported if isinstance(error, Unsupported) else InputError)(str(error))
    except PLUGIN_FAULTS as error:
        return PluginError(describe_error(error) + where_raised(error))


def _unsendable(
    job: Job, error: BaseException, time_limit: float | None, warned: set[str]
) -> RunResult:
    if time_limit:
        return Unfinished("failed", f"cannot be sent to a process: {describe_error(error)}")
    if job.run.method.name not in warned:
        warned.add(job.run.method.name)
        log.warning(
            "%s or its dataset cannot be pickled (%s), so its runs start from a copy of this "
            "process and are never reused",
            *(job.run.method.name, describe_error(error)),
        )
    return _from_this_process(job)


def _from_this_process(job: Job) -> RunResult:
    """What this process has imported and read is not known, so such a run is never reused."""
    make = partial(attempt, job.run, lambda: job.measures, store=job.store)
    return _in_fork_of_this_process(make, job.on_log)


def _in_fork_of_this_process(function: Callable[[OnLog], Any], on_log: OnLog) -> Any:
    def in_new_thread(send: OnLog) -> Any:
        """OpenMP would wait for the helpers of the old one, which a fork does not have."""
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, send).result()

    try:
        return call_in_fork(in_new_thread if CAN_FORK else function, on_log)
    except ProcessDied as death:
        return Unfinished("failed", str(death))
