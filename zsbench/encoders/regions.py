"""The windows of a map of patches, which are a picture's regions."""

import torch
from torch import Tensor

from zsbench._utils.errors import InputError


def windows(height: int, width: int, grid: int) -> Tensor:
    """A (grid * grid, height * width) mask, both in row order.

    On a side of 14 patches, a grid of 3 has windows of 6 patches, 4 patches apart.
    """
    rows, columns = _along(height, grid), _along(width, grid)
    return (rows[:, None, :, None] & columns[None, :, None, :]).reshape(grid * grid, -1)


def window_span(side: int, grid: int, name: str) -> float:
    if grid > side:
        raise InputError(
            f"{name} sees a picture as {side} x {side} patches: --regions {grid} is too many"
        )
    return _along(side, grid)[0].sum().item() / side


def _along(side: int, grid: int) -> Tensor:
    stride = side // grid
    starts = stride * torch.arange(grid)[:, None]
    places = torch.arange(side)
    return (starts <= places) & (places < starts + side - stride * (grid - 1))
