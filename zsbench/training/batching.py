"""Instances as batches of tensors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from zsbench.core.arrays import IGNORED, PRESENT
from zsbench.core.instances import Instances
from zsbench.core.targets import SparseTargets

Device = str | torch.device


class Batch(NamedTuple):
    rows: Tensor
    """Positions in the instances, for indexing their targets."""
    x: Tensor
    """(b, T, d) float32, which belongs to the batch and may be changed in place."""
    lengths: Tensor


def as_tensor(values: ArrayLike, device: Device = "cpu") -> Tensor:
    """A tensor with a copy of an array, which may be read-only."""
    return torch.from_numpy(np.array(values)).to(device)


def tensor_batches(
    instances: Instances, size: int, device: Device = "cpu", shuffle: bool = False
) -> Iterator[Batch]:
    """Batches on a device. The shuffle draws on torch's generator, which the harness seeds."""
    seed = int(torch.randint(2**31, ())) if shuffle else None
    # torch widens float16 many times as fast as numpy does.
    read = instances.stored_batches if instances.dtype == np.float16 else instances.batches
    for arrays in read(size, seed):
        rows, x, lengths = (torch.from_numpy(array).to(device) for array in arrays)
        yield Batch(rows, x.float(), lengths)


def target_masks(targets: SparseTargets, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The present and the ignored cells of some rows, on the device of `rows`."""
    cells = torch.from_numpy(targets.take(rows.cpu().numpy()).dense()).to(rows.device)
    return cells == PRESENT, cells == IGNORED


def valid_steps(lengths: Tensor, steps: int) -> Tensor:
    """A (b, T) mask that is False on padding."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]
