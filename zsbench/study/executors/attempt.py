"""One attempt at a run. The serial loop, local processes and Dask workers all make it here."""

import pdb
import sys
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Literal, NamedTuple

from zsbench.core.errors import PLUGIN_FAULTS, Unsupported, describe_error
from zsbench.store.runs import StoredRun
from zsbench.study.measures import Measure
from zsbench.study.run import OnLog, Run, execute


class Job(NamedTuple):
    run: Run
    measures: Sequence[Measure]
    on_log: OnLog


class Unfinished(NamedTuple):
    status: Literal["failed", "skipped"]
    reason: str


Ending = StoredRun | Unfinished
Endings = Generator[tuple[int, Ending], None, None]
Executor = Callable[[Sequence[Job]], Endings]
"""Yields each job's position and ending, in any order. Closing it stops the rest."""


def attempt(job: Job, debug: bool = False) -> Ending:
    try:
        job.on_log({})
        with redirect_stdout(sys.stderr):
            return execute(*job)
    except Unsupported as reason:
        return Unfinished("skipped", str(reason))
    except PLUGIN_FAULTS as error:
        if debug:
            traceback.print_exception(error)
            pdb.post_mortem(error.__traceback__)
        return Unfinished("failed", describe_error(error) + _place(error))


def in_this_process(jobs: Sequence[Job], debug: bool = False) -> Endings:
    for index, job in enumerate(jobs):
        yield index, attempt(job, debug)


def _place(error: BaseException) -> str:
    """The deepest line in the folder of the method's own code."""
    harness = Path(__file__).parents[2]
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(harness)]
    if not outside:
        return ""
    home = Path(outside[0].filename).parent
    frame = [frame for frame in outside if Path(frame.filename).parent == home][-1]
    return f" ({Path(frame.filename).name}, line {frame.lineno})"
