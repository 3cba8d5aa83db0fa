"""Threads and precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from zsbench.task import Precision, Task


@contextmanager
def runtime(threads: int | None, precision: Precision) -> Iterator[dict[str, Any]]:
    """Limit the threads of one run, and give its settings for the provenance."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with threadpool_limits(threads) if threads else nullcontext():
            yield {"precision": precision, "device": "cpu", "threads": torch.get_num_threads()}
    finally:
        torch.set_num_threads(before)


def autocast(task: Task) -> AbstractContextManager[Any]:
    """Inside it, matrix products use the task's precision. Weights stay float32."""
    enabled = task.precision == "bfloat16"
    return torch.autocast(torch.device(task.device).type, torch.bfloat16, enabled)
