"""The visual model (section 3.1)."""

import torch
from torch import Tensor, nn

from zsbench.training import linear
from zsbench_jlre.pooling import Pooling
from zsbench_joint import VisualModel, Windows

WIDE_INPUT = 1024


class LSTM(nn.Module):
    """Section 3.2, from (b, T, d) features to (b, T, units) outputs."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.fused = nn.LSTM(inputs, units, batch_first=True)
        from_input, from_hidden, bias, second_bias = self.fused.parameters()
        # Keras's start, which the paper used: an orthogonal recurrence that remembers.
        nn.init.xavier_uniform_(from_input)
        nn.init.orthogonal_(from_hidden)
        nn.init.ones_(nn.init.zeros_(bias)[units : 2 * units])
        nn.init.zeros_(second_bias).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        # torch's CPU kernel always computes the features' gradient, which nothing needs. That
        # outweighs its speed where they are wide, and it gains little from bfloat16.
        # On CUDA, autocast would run the kernel in float16, whichever type was asked for.
        if torch.is_autocast_enabled(x.device.type) or (x.is_cpu and x.shape[2] >= WIDE_INPUT):
            return self.stepwise(x)
        return self.fused(x)[0]

    def stepwise(self, x: Tensor) -> Tensor:
        """The same outputs, with the inputs of all steps projected in one product."""
        from_input, from_hidden, bias, _ = self.fused.parameters()
        hidden = cell = x.new_zeros(len(x), self.fused.hidden_size)
        outputs = []
        for projected in linear(x, from_input, bias).unbind(dim=1):
            total = (projected + linear(hidden, from_hidden)).to(x.dtype)
            input_gate, forget_gate, candidate, output_gate = total.chunk(4, dim=1)
            cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
            hidden = output_gate.sigmoid() * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, dim=1)


class PoolingVisualModel(VisualModel):
    """Eq. 1, with the steps pooled into windows before the embedding layer."""

    def __init__(self, dim: int, hidden: nn.Module, embed: nn.Module, pooling: Pooling) -> None:
        super().__init__(dim, hidden, embed)
        self.pooling = pooling

    def forward(self, x: Tensor, lengths: Tensor) -> Windows:
        vectors, valid = self.pooling(self.hidden(self.standardise(x)), lengths)
        return Windows(self.embed(vectors), valid)
