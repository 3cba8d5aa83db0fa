"""Pooling over time. All three kinds are the best of some windows' mean scores.

The score is linear in the last hidden layer, so a window's mean can be taken there, before the
embedding layer. Average pooling then embeds one vector for each instance and not T.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from zsbench.training import valid_steps
from zsbench_joint import Windows

PoolingKind = Literal["avg", "max", "lagm"]


@dataclass(frozen=True)
class Pooling:
    kind: PoolingKind = "avg"
    windows: int = 1

    def __call__(self, steps: Tensor, lengths: Tensor) -> Windows:
        valid = valid_steps(lengths, steps.shape[1])
        if self.kind == "max" or steps.shape[1] == 1:  # Eq. 22: each step is a window.
            return Windows(steps, valid)
        # Eq. 4 is one window of all the steps.
        members = valid[:, None] if self.kind == "avg" else self._local(lengths, valid)
        means = (members.to(steps.dtype) @ steps) / members.sum(dim=2, keepdim=True)
        return Windows(means, members.any(dim=2))

    def _local(self, lengths: Tensor, valid: Tensor) -> Tensor:
        """Eq. 23: windows of 2 T / T_s steps that overlap by half, clipped at the last step."""
        window = torch.arange(self.windows, device=lengths.device)[:, None]
        step = torch.arange(valid.shape[1], device=lengths.device)
        length = lengths[:, None, None]
        after_start = (step + 1) * self.windows > window * length
        before_end = step * self.windows < (window + 2) * length
        return after_start & before_end & valid[:, None]
