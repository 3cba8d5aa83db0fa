"""A visual and a semantic network, whose outputs meet in one space."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zsbench import Instances
from zsbench.training import Batch, Linear, Standardise, linear, tensor_batches, valid_steps


def dense(inputs: int, units: int) -> nn.Module:
    return nn.Sequential(Linear(inputs, units), nn.ReLU(inplace=True))


class FeatureDropout(nn.Module):
    """Drops the same features from all steps of an instance, as Keras does for an LSTM."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        kept = torch.rand(len(x), 1, x.shape[2], device=x.device) >= self.rate
        scale = (kept / (1 - self.rate)).to(x.dtype)
        # Scaled features are this model's own copy, and the largest tensor of a step.
        return x * scale if x.requires_grad else x.mul_(scale)


class Windows(NamedTuple):
    """(b, windows, size) vectors, and a (b, windows) mask of those that are not padding."""

    vectors: Tensor
    valid: Tensor


def relatedness(windows: Windows, label_embeddings: Tensor) -> Tensor:
    """(instances, labels) dot products, from each label's best window."""
    scores = linear(windows.vectors, label_embeddings)
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    if scores.shape[1] == 1:
        return scores[:, 0]
    return scores.masked_fill(~windows.valid[..., None], -torch.inf).amax(dim=1)


class VisualModel(nn.Module):
    """From each step's features to the joint space. Here each step is a window of its own."""

    def __init__(self, dim: int, hidden: nn.Module, embed: nn.Module) -> None:
        super().__init__()
        self.standardise, self.hidden, self.embed = Standardise(dim), hidden, embed

    def forward(self, x: Tensor, lengths: Tensor) -> Windows:
        return Windows(self.each_step(x), valid_steps(lengths, x.shape[1]))

    def each_step(self, x: Tensor) -> Tensor:
        return self.embed(self.hidden(self.standardise(x)))


class JointModel(nn.Module):
    def __init__(self, visual: VisualModel, semantic: nn.Module) -> None:
        super().__init__()
        self.visual, self.semantic = visual, semantic

    @property
    def device(self) -> torch.device:
        return self.visual.standardise.mean.device

    def batches(self, instances: Instances) -> Iterator[Batch]:
        """Batches of about 2,048 steps, for passes that keep no gradient."""
        return tensor_batches(instances, max(16, 2048 // instances.steps), self.device)

    @torch.no_grad()
    def embed(self, instances: Instances) -> Windows:
        self.eval()
        windows = (self.visual(x, lengths) for _, x, lengths in self.batches(instances))
        return Windows(*map(torch.cat, zip(*windows, strict=True)))
