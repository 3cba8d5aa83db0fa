"""Bi-level attention (Narayan et al. 2021), over regions or steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import dropout, leaky_relu, scaled_dot_product_attention

import zsbench
from zsbench import Array, Space
from zsbench.training import Linear, Standardise, as_tensor, linear, tensor_batches
from zsbench_heads.grid import GridConvolution, GridHead, RegionNorm
from zsbench_heads.head import Network
from zsbench_heads.lesa import violated_hinge

_BEST_SHARE = 6 / 196  # The authors pool the best 6 of 196 regions.
_SLOPE, _REGION_DROPOUT, _WEIGHT_DECAY = 0.2, 0.1, 5e-4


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
        size, self.heads, self.k = method.hidden, method.heads, method.k
        self.simplified = simplified = method.simplified
        kernel, wide = ((3, 3), size) if simplified else (method.kernel(3), 2 * size)
        self.latent = GridConvolution(dim, size, kernel, method.grid[0])
        self.query, self.key, self.value, self.merge = (Linear(size, size) for _ in range(4))
        self.feed_forward = nn.Sequential(Linear(size, wide), nn.ReLU(), Linear(wide, size))
        self.scene_query, self.scene_key = Linear(size, size), Linear(dim, size)
        self.scene = GridConvolution(size, size, kernel, method.grid[0])
        self.join = Linear(2 * size, wide)
        self.embed = Linear(size, word_size) if simplified else Linear(word_size, wide)
        if not simplified:
            self.weight_decay = _WEIGHT_DECAY
            self.latent_norm, self.scene_norm = RegionNorm(size), RegionNorm(size)
            self.centre = Standardise(word_size)

    def adopt(self, train: zsbench.Instances, words: Tensor) -> None:
        """What all labels' vectors share would give each instance an offset that no loss sees."""
        super().adopt(train, words)
        if not self.simplified:
            self.centre.mean.copy_(words.mean(dim=0))

    def region_context(self, h: Tensor, valid: Tensor) -> Tensor:
        """A block of self-attention over the regions."""
        rate = _REGION_DROPOUT if self.training and not self.simplified else 0.0
        found = self.value(h)
        if h.shape[1] > 1:  # A single region can only attend to itself.
            queries, keys, values = (
                part.unflatten(2, (self.heads, -1)).transpose(1, 2)
                for part in (self.query(h), self.key(h), found)
            )
            found = scaled_dot_product_attention(queries, keys, values, valid[:, None, None], rate)
            found = found.transpose(1, 2).flatten(2)
        mixed = h + dropout(self.merge(found), rate)
        return mixed + self.feed_forward(mixed)

    def scene_gate(self, queries: Tensor, whole: Tensor, valid: Tensor) -> Tensor:
        """(b, 1, channels): how far the whole instance lets each channel through."""
        query = (queries * valid[..., None]).sum(dim=1) / valid.sum(dim=1, keepdim=True)
        return torch.sigmoid(query * self.scene_key(whole))[:, None]

    def scene_context(self, h: Tensor, whole: Tensor, valid: Tensor) -> Tensor:
        """The gated regions, and a convolution of them."""
        values = leaky_relu(self.scene_query(h), _SLOPE)
        gated = self.scene_gate(values, whole, valid) * values
        return gated + self.scene_norm(self.scene(gated, valid).relu(), valid)

    def region_scores(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        """(b, R, L) products of each region's enriched features with W s_c."""
        # Unit vectors' components shrink as they get more, and layers expect a variance of 1.
        steps = steps * steps.shape[2] ** 0.5
        whole, parts, valid = steps[:, 0], steps[:, 1:], valid[:, 1:]
        h = self.latent(parts, valid).relu()
        if self.simplified:
            gated = self.scene_gate(self.scene_query(h), whole, valid) * h
            both = [self.region_context(h, valid), h + self.scene(gated, valid)]
            return linear(self.embed(self.join(torch.cat(both, dim=2))), words)
        h = self.latent_norm(h, valid)
        both = [self.region_context(h, valid), self.scene_context(h, whole, valid)]
        enriched = leaky_relu(self.join(torch.cat(both, dim=2)), _SLOPE)
        return linear(enriched, self.embed(self.centre(words)))

    def forward(self, steps: Tensor, valid: Tensor, words: Tensor) -> Tensor:
        scores = self.region_scores(steps, valid, words).to(words.dtype)
        k = self.k or max(1, round(_BEST_SHARE * scores.shape[1]))
        return best_mean(scores, valid[:, 1:], k)

    def loss(
        self, steps: Tensor, valid: Tensor, words: Tensor, positive: Tensor, negative: Tensor
    ) -> Tensor:
        return violated_hinge(self(steps, valid, words), positive, negative).mean()


@dataclass
class BiAM(GridHead):
    """Regions attend to one another and to the whole scene, and each label takes its best.

    A 3 × 3 convolution over the grid of regions, with a ReLU and batch normalisation, gives
    `hidden` channels. In one branch the regions attend to one another, with `heads` heads. In the
    other, the whole picture's vector gates each channel, and a second such convolution is added to
    the gated regions. A layer with a leaky ReLU joins the two, and a label's score is the mean of
    its `k` best regions. The loss is LESA's hinge. The method reads the dataset's regions without
    `--view`. Where there are none, we treat the steps as a grid of one row.

    The layers, their dropout and the weight decay are those of [the authors'
    code](https://github.com/akshitac8/BiAM), but for these choices:

    - They take the best 6 of 196 regions. By default we take that share, and at least one.
    - We take the seen labels' mean from every label vector. The layer that reads them could learn
      the same, but the hinge cannot see an offset in all of an instance's scores, and L-MAP suffers
      from it.
    - Batch normalisation keeps torch's running average, where theirs keeps little but the last
      batch.
    - We drop the same input features from the whole picture and its regions, where they drop only
      the whole picture's. Our rate is constant, and theirs starts at 0.001 on a schedule.

    `simplified=true,hidden=64,patience=10` is the form up to release 0.2.0. It has no batch
    normalisation, leaky ReLUs, inner dropout or weight decay, and the scene's branch keeps the
    regions ungated.
    """

    lr: PositiveFloat = 3e-4
    patience: PositiveInt = 5
    hidden: PositiveInt = 256
    heads: PositiveInt = 8
    k: PositiveInt | None = None
    simplified: bool = False

    reads_views = "regions"  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.hidden % self.heads:
            raise ValueError(f"hidden={self.hidden} must be a multiple of heads={self.heads}")

    @property
    def search_space(self) -> Space:
        return {**super().search_space, "hidden": [64, 128, 256]}

    def parts(self, instances: zsbench.Instances) -> zsbench.Instances:
        return instances if instances.regions is None else instances.regions

    def inputs(self, instances: zsbench.Instances) -> zsbench.Instances:
        parts = self.parts(instances)
        whole = instances.pooled if instances.dim == parts.dim else parts.pooled
        return zsbench.Instances(WholeAndParts(whole, parts), lengths=1 + parts.lengths)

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
