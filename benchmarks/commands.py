"""Whole commands, timed in a process of their own."""

import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import psutil

GB = 1e9


def measured(*arguments):
    """Of `zsbench run`, for one trial."""
    return measured_command("run", "--trials", 1, "--force", "--quiet", *arguments)


def measured_command(*arguments):
    """Its seconds, and the peak of memory that no file backs, with that of its largest run."""
    command = [sys.executable, "-m", "zsbench", *map(str, arguments)]
    started, peak, runs = time.perf_counter(), 0, []
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    for sample in count():
        if process.poll() is not None:
            break
        with suppress(psutil.Error):
            if sample % 20 == 0:  # This reads all of /proc, at the cost of the runs being timed.
                runs = process.children(recursive=True)
            # A fork's figure includes the pages that it shares with the processes above it.
            peak = max(peak, _own_memory(process) + max(map(_own_memory, runs), default=0))
        time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - started, peak


def _own_memory(process):
    with suppress(psutil.NoSuchProcess):
        memory = process.memory_info()
        return memory.rss - memory.shared
    return 0
