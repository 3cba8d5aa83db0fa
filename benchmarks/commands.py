"""Whole commands, timed in a process of their own."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

GB = 1e9


def measured(*arguments):
    """Of `zsbench run`, for one trial."""
    return measured_command("run", "--trials", 1, "--force", "--quiet", *arguments)


def measured_command(*arguments):
    """Its seconds, and the peak of memory that no file backs, with that of its largest run."""
    command = [sys.executable, "-m", "zsbench", *map(str, arguments)]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, _own_memory(process) + _of_runs(process))
        time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - started, peak


def _own_memory(process):
    memory = process.memory_info()
    return memory.rss - memory.shared


def _of_runs(process):
    """A fork's figure includes the pages that it shares with the processes above it."""
    return max(map(_own_memory, process.children(recursive=True)), default=0)
