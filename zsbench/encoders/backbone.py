"""A pretrained network for pictures alone, whose regions are means over its last feature map."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from zsbench._utils.errors import InputError
from zsbench._utils.hashing import digest
from zsbench.core.task import Precision
from zsbench.encoders.encoder import Encoded, Prepared
from zsbench.encoders.hub import load_network, loading, weights_digest
from zsbench.encoders.pictures import PictureNetwork, encoded
from zsbench.encoders.regions import window_span, windows

# The architectures whose pooled output is known, by the form of their last hidden state.
CONVOLUTIONAL = (
    "bit", "convnext", "convnextv2", "efficientnet", "mobilenet_v1", "mobilenet_v2", "mobilevit",
    "mobilevitv2", "regnet", "resnet",
)  # fmt: skip
WITH_CLASS_TOKEN = (
    "beit", "data2vec-vision", "deit", "dinov2", "dinov2_with_registers", "dinov3_vit", "pvt",
    "vit", "vit_msn",
)  # fmt: skip
WITH_POOLED_TOKENS = ("dinov3_convnext", "focalnet", "levit", "swin", "swinv2")
WITHOUT_REGIONS = ("dinat", "hiera", "timm_wrapper")
# Other models of pictures and words, which say themselves what a picture's vector is.
TWO_SIDED = (
    "aimv2", "align", "altclip", "blip", "chinese_clip", "clipseg", "groupvit", "metaclip_2",
    "owlv2", "owlvit", "vision-text-dual-encoder",
)  # fmt: skip


class Backbone(PictureNetwork):
    def __init__(self, name: str, config: Any, precision: Precision = "float32") -> None:
        self.kind = config.model_type
        self.has_map = self.kind in CONVOLUTIONAL + WITH_CLASS_TOKEN + WITH_POOLED_TOKENS
        self.two_sided = self.kind in TWO_SIDED
        if not (self.has_map or self.two_sided or self.kind in WITHOUT_REGIONS):
            raise InputError(
                f"{name} cannot be a backbone: zsbench does not know which output of its "
                f"architecture, {self.kind}, stands for a whole picture. Choose one that the "
                "manual lists, or extract the features yourself and give them with --features"
            )
        with loading(name, "a backbone for pictures"):
            super().__init__(name, precision, own_processor=False)
            network, self.pooler_is_trained = load_network(name)
            self.network = network.to(self.device, self.dtype)
            self.encode_pictures([self.blank()])  # An unfit network fails here.

    def fingerprint(self) -> str:
        return digest(self.settings_digest(), weights_digest(self.network, self.pooler_is_trained))

    @torch.inference_mode()
    def encode_pictures(self, pictures: Sequence[Prepared], grid: int | None = None) -> Encoded:
        run = self.network.get_image_features if self.two_sided else self.network
        output = run(**self.batch(pictures))
        if isinstance(output, Tensor):
            return encoded(output, None)
        if grid is None:
            return encoded(self._pooled(output), None)
        patches = self._feature_map(output.last_hidden_state).float()
        inside = windows(patches.shape[2], patches.shape[3], grid).to(patches)
        means = inside / inside.sum(dim=1, keepdim=True)
        return encoded(self._pooled(output), means @ patches.flatten(2).transpose(1, 2))

    @torch.inference_mode()
    def region_span(self, grid: int) -> float:
        if not self.has_map or (self.kind not in CONVOLUTIONAL and len(set(self.size)) > 1):
            raise InputError(f"zsbench cannot take regions from {self.name}, a {self.kind} model")
        output = self.network(**self.batch([self.blank()]))
        return window_span(self._feature_map(output.last_hidden_state).shape[3], grid, self.name)

    def _pooled(self, output: Any) -> Tensor:
        if self.pooler_is_trained and output.get("pooler_output") is not None:
            return output.pooler_output
        if self.kind not in WITH_CLASS_TOKEN:
            raise InputError(f"{self.name} has no trained pooling layer, and no class token")
        return output.last_hidden_state[:, 0]

    def _feature_map(self, last: Tensor) -> Tensor:
        """(n, d, height, width). A class token and any registers come before the patches."""
        if self.kind in CONVOLUTIONAL:
            return last
        registers = getattr(self.network.config, "num_register_tokens", 0)
        side = math.isqrt(last.shape[1] - registers)
        return last[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
