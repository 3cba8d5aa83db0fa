"""Threads and precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from zsbench._utils.errors import InputError
from zsbench._utils.threads import thread_limit
from zsbench.core.task import Precision, Task


def resolve_device(device: str) -> str:
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: torch finds no CUDA device here")
    return device


@contextmanager
def runtime(
    threads: int | None, precision: Precision, device: str = "cpu"
) -> Iterator[dict[str, Any]]:
    """Limit the threads of one run, and give its settings for the provenance."""
    device = resolve_device(device)
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with threadpool_limits(threads) if threads else nullcontext(), thread_limit(threads):
            settings = {
                "precision": precision,
                "device": device,
                "threads": torch.get_num_threads(),
            }
            yield settings | ({"gpu": torch.cuda.get_device_name()} if device == "cuda" else {})
    finally:
        torch.set_num_threads(before)


def autocast(task: Task) -> AbstractContextManager[Any]:
    """Inside it, matrix products use the task's precision. Weights stay float32."""
    enabled = task.precision == "bfloat16"
    return torch.autocast(torch.device(task.device).type, torch.bfloat16, enabled)
