"""Whole commands, timed in a process of their own."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

GB = 1e9


def measured(*arguments):
    """The seconds of `zsbench run`, and its peak of memory that no file backs."""
    command = [sys.executable, "-m", "zsbench", "run", "--trials", "1", "--force", "--quiet"]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([*command, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - started, peak
