"""`--pdb`: a run that has failed is made again in this process, where the debugger can see it."""

import logging
import pdb
import sys
import traceback
from collections.abc import Sequence
from contextlib import closing, redirect_stdout

from zsbench._utils.errors import PLUGIN_FAULTS
from zsbench.study.executors.processes import in_processes
from zsbench.study.run import Job, RunResults, Unfinished, execute

log = logging.getLogger(__name__)


def with_debugger(jobs: Sequence[Job]) -> RunResults:
    """The second attempt's scores are never used, since this process is not clean."""
    with closing(in_processes(jobs)) as results:
        for index, result in results:
            if isinstance(result, Unfinished) and result.raised:
                _debug(jobs[index], result.reason)
            yield index, result


def _debug(job: Job, reason: str) -> None:
    log.warning("%s failed, and is made again for the debugger: %s", job.run.title, reason)
    try:
        with redirect_stdout(sys.stderr):
            execute(job.run, lambda: job.measures, job.on_log)
    except PLUGIN_FAULTS as error:
        traceback.print_exception(error)
        pdb.post_mortem(error.__traceback__)
    else:
        log.warning("%s did not fail again", job.run.title)
