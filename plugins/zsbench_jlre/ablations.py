"""JLRE with one part taken away (section 4.6.1)."""

import zlib
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

import zsbench
from zsbench import Space
from zsbench.training import as_tensor
from zsbench_jlre.method import JLRE, SequenceRanker
from zsbench_joint import Shape, dense


@dataclass
class NRC(JLRE):
    """JLRE with no recurrent connection: a dense layer reads each step on its own.

    On vector data, `jlre` does the same.
    """

    @property
    def paper_space(self) -> Space:
        return {**super().paper_space, "hidden": [1024, 2048, 4096]}

    def first_layer(self, shape: Shape) -> nn.Module:
        return dense(shape.dim, self.hidden)


@dataclass
class WSE(SequenceRanker):
    """JLRE without semantic embedding: the visual model maps onto the label vectors."""


@dataclass
class RLR(JLRE):
    """JLRE with randomised label representations, through which nothing can transfer."""

    transfers = False

    def words(self, labels: zsbench.Labels) -> Tensor:
        # Seeded by name, a label has one vector wherever it stands and whenever it is first met.
        seeds = ([self.seed, zlib.crc32(name.encode())] for name in labels.names)
        size = labels.embeddings.shape[1]
        vectors = [np.random.default_rng(seed).standard_normal(size, np.float32) for seed in seeds]
        return as_tensor(zsbench.unit_length(np.array(vectors)))
