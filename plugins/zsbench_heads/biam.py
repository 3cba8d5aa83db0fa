"""Bi-level attention (Narayan et al. 2021), over regions or steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

import zsbench
from zsbench import Array, Space
from zsbench.training import Linear, as_tensor, linear, tensor_batches
from zsbench_heads.head import Head, Network
from zsbench_heads.lesa import violated_hinge

_BEST_SHARE = 6 / 196  # The authors pool the best 6 of 196 regions.


class WholeAndParts:
    """Stored features whose first step is the whole instance, and whose others are its parts."""

    dtype = np.dtype(np.float32)

    def __init__(self, whole: Array, parts: zsbench.Instances) -> None:
        self.whole, self.parts = whole, parts
        self.shape = (len(parts), 1 + parts.steps, parts.dim)

    def __getitem__(self, rows: Array) -> Array:
        _, x, _ = next(self.parts.take(rows).batches(len(rows)))
        # The two may be stored at different scales, as 8-bit regions are.
        return zsbench.unit_length(np.concatenate([self.whole[rows, None], x], axis=1))


def best_mean(scores: Tensor, valid: Tensor, k: int) -> Tensor:
    """The mean of each label's k best (b, R, L) region scores, or of all if there are fewer."""
    best = (
        scores.masked_fill(~valid[..., None], -torch.inf)
        .topk(min(k, scores.shape[1]), dim=1)
        .values
    )
    return best.nan_to_num(neginf=0).sum(dim=1) / valid.sum(dim=1, keepdim=True).clamp(max=k)


class BiLevelAttention(Network):
    def __init__(self, dim: int, word_size: int, method: "BiAM") -> None:
        super().__init__(dim, method.dropout)
        size, self.heads, self.rows = method.hidden, method.heads, method.grid_rows
        self.k = method.k
        self.latent = nn.Conv2d(dim, size, 3, padding=1)
        self.query, self.key, self.value, self.merge = (Linear(size, size) for _ in range(4))
        self.feed_forward = nn.Sequential(Linear(size, size), nn.ReLU(), Linear(size, size))
        self.scene_query, self.scene_key = Linear(size, size), Linear(dim, size)
        self.scene = nn.Conv2d(size, size, 3, padding=1)
        self.join, self.embed = Linear(2 * size, size), Linear(size, word_size)

    def over_grid(self, convolution: nn.Module, x: Tensor, valid: Tensor) -> Tensor:
        """A convolution of (b, R, d) regions in row order. Padding counts as beyond the edge."""
        grid = (x * valid[..., None]).unflatten(1, (self.rows, -1)).permute(0, 3, 1, 2)
        return convolution(grid).flatten(2).transpose(1, 2)

    def region_context(self, h: Tensor, valid: Tensor) -> Tensor:
        """A block of self-attention over the regions."""
        queries, keys, values = (
            layer(h).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        found = scaled_dot_product_attention(queries, keys, values, valid[:, None, None])
        mixed = h + self.merge(found.transpose(1, 2).flatten(2))
        return mixed + self.feed_forward(mixed)

    def scene_context(self, h: Tensor, whole: Tensor, valid: Tensor) -> Tensor:
        """The whole instance gates each channel of the regions."""
        query = (self.scene_query(h) * valid[..., None]).sum(dim=1) / valid.sum(dim=1, keepdim=True)
        gate = torch.sigmoid(query * self.scene_key(whole))
        return h + self.over_grid(self.scene, gate[:, None] * h, valid)

    def region_scores(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        """(b, R, L) products of each region's enriched features with W s_c."""
        # Unit vectors' components shrink as they get more, and layers expect a variance of 1.
        steps = steps * steps.shape[2] ** 0.5
        whole, parts, valid = steps[:, 0], steps[:, 1:], valid[:, 1:]
        h = self.over_grid(self.latent, parts, valid).relu()
        both = [self.region_context(h, valid), self.scene_context(h, whole, valid)]
        return linear(self.embed(self.join(torch.cat(both, dim=2))), words)

    def forward(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        scores = self.region_scores(steps, valid, words).to(words.dtype)
        k = self.k or max(1, round(_BEST_SHARE * scores.shape[1]))
        return best_mean(scores, valid[:, 1:], k)

    def loss(
        self, steps: Tensor, valid: Tensor, words: Tensor, positive: Tensor, negative: Tensor
    ) -> Tensor:
        return violated_hinge(self(steps, valid, words), positive, negative).mean()


@dataclass
class BiAM(Head):
    """Regions attend to one another and to the whole scene, and each label takes its best."""

    lr: PositiveFloat = 3e-4
    hidden: PositiveInt = 64
    heads: PositiveInt = 8
    k: PositiveInt | None = None

    reads_views = "regions"  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.hidden % self.heads:
            raise ValueError(f"hidden={self.hidden} must be a multiple of heads={self.heads}")

    @property
    def search_space(self) -> Space:
        return {**super().search_space, "hidden": [64, 128, 256]}

    def inputs(self, instances: zsbench.Instances) -> zsbench.Instances:
        """Steps stand in for regions where there are none."""
        parts = instances if instances.regions is None else instances.regions
        whole = instances.pooled if instances.dim == parts.dim else parts.pooled
        return zsbench.Instances(WholeAndParts(whole, parts), lengths=1 + parts.lengths)

    def fit(self, task: zsbench.Task) -> None:
        regions = task.train.regions
        self.grid_rows = regions.grid[0] if regions is not None and regions.grid else 1
        super().fit(task)

    def build(self, dim: int, word_size: int) -> Network:
        return BiLevelAttention(dim, word_size, self)

    @torch.no_grad()
    def score_regions(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        network: Any = self.network.eval()
        device = network.standardise.mean.device
        words = as_tensor(zsbench.unit_length(labels.embeddings), device)
        batches = tensor_batches(self.inputs(instances), self.batch_size, device)
        found = [
            network.region_scores(*network.read(x, lengths), words) for _, x, lengths in batches
        ]
        return torch.cat(found).cpu().numpy()

    def state(self) -> dict[str, Any]:
        return super().state() | {"grid_rows": self.grid_rows}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.grid_rows = state["grid_rows"]
        super().load_state(state)
