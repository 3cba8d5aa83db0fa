"""Where runs are made: in this process, in local ones or on a cluster."""

import os
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from zsbench._utils.threads import usable_cores
from zsbench.study.run import Executor, in_this_process


class Placement(BaseModel):
    """Choices that are no part of a study, because they should not change its results."""

    model_config = ConfigDict(frozen=True, strict=True)

    jobs: PositiveInt | None = None
    scheduler: str | None = None
    threads: PositiveInt | None = None
    time_limit: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    pdb: bool = False

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.jobs and self.scheduler:
            raise ValueError("give --jobs or --scheduler, not both")
        if self.elsewhere and self.pdb:
            raise ValueError("--pdb cannot be used with --jobs, --scheduler or --time-limit")
        if self.elsewhere and not self.scheduler and os.name != "posix":
            raise ValueError("--jobs and --time-limit need Linux or macOS")
        if self.device == "cuda" and not self.scheduler:
            from zsbench.training.runtime import resolve_device  # It imports torch.

            resolve_device(self.device)
        return self

    @property
    def elsewhere(self) -> bool:
        return bool(self.jobs or self.scheduler or self.time_limit)

    @property
    def threads_for_a_run(self) -> int | None:
        """Local jobs divide the cores. Dask counts a task as one thread."""
        if self.threads or not (self.jobs or self.scheduler):
            return self.threads
        return max(1, usable_cores() // self.jobs) if self.jobs else 1

    def executor(self) -> Executor:
        """Only the one that is used is imported, as a stored study prints in under a second."""
        if self.scheduler:
            from zsbench.study.executors.cluster import on_cluster

            return partial(on_cluster, address=self.scheduler, time_limit=self.time_limit)
        if self.elsewhere:
            from zsbench.study.executors.processes import in_processes

            return partial(in_processes, count=self.jobs or 1, time_limit=self.time_limit)
        return partial(in_this_process, debug=self.pdb)
