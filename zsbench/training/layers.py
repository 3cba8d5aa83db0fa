"""Layers, and networks' weights as arrays."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from zsbench.core.arrays import Array
from zsbench.core.preprocessing import Scaler
from zsbench.training.batching import as_tensor

# Below these sizes, changing the layout costs more than it saves.
_ONEDNN_ROWS, _ONEDNN_WEIGHTS = 128, 1 << 16


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, with large float32 products on a CPU sent to oneDNN.

    torch's default, MKL, does not use AVX-512 on AMD's processors, and takes twice as long.
    """
    if (
        x.is_cpu
        and x.dtype == torch.float32
        and x.numel() >= _ONEDNN_ROWS * x.shape[-1]
        and weight.numel() >= _ONEDNN_WEIGHTS
        and torch.backends.mkldnn.is_available()
        and not torch.is_autocast_enabled("cpu")
    ):
        rows = x.reshape(-1, x.shape[-1]).to_mkldnn()
        return nn.functional.linear(rows, weight, bias).to_dense().view(*x.shape[:-1], -1)
    return nn.functional.linear(x, weight, bias)


class Linear(nn.Linear):
    """A layer that uses `linear`, and starts from Glorot's weights and a zero bias."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Standardise(nn.Module):
    """A `Scaler` as a layer, so that it moves and is saved with its network."""

    mean: Tensor
    scale: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("scale", torch.ones(dim))

    def adopt(self, scaler: Scaler) -> None:
        """Take a fitted scaler's mean and scale."""
        self.mean.copy_(as_tensor(scaler.mean))
        self.scale.copy_(as_tensor(scaler.scale))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).div_(self.scale)


def weights_of(network: nn.Module) -> dict[str, Array]:
    """A network's weights and buffers, in the form that `Method.state` returns."""
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Mapping[str, Array]) -> None:
    """Put what `weights_of` gave back into a network, as in `Method.load_state`."""
    network.load_state_dict({name: as_tensor(value) for name, value in weights.items()})
