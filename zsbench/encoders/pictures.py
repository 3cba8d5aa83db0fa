"""Networks that read pictures: their processor, their regions, and the plain backbone."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from zsbench._utils.errors import InputError
from zsbench.core.task import Precision
from zsbench.encoders.base import Encoded, PictureEncoder, Prepared
from zsbench.encoders.hub import choose_device, load_network, loading, pretrained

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
WITHOUT_REGIONS = ("dinat", "hiera")
# Other models of pictures and words, which say themselves what a picture's vector is.
TWO_SIDED = (
    "aimv2", "align", "altclip", "blip", "chinese_clip", "clipseg", "groupvit", "metaclip_2",
    "owlv2", "owlvit", "vision-text-dual-encoder",
)  # fmt: skip


def windows(height: int, width: int, grid: int) -> Tensor:
    """A (grid * grid, height * width) mask, both in row order.

    On a side of 14 patches, a grid of 3 has windows of 6 patches, 4 patches apart.
    """
    rows, columns = _along(height, grid), _along(width, grid)
    return (rows[:, None, :, None] & columns[None, :, None, :]).reshape(grid * grid, -1)


def window_means(patches: Tensor, grid: int) -> Tensor:
    """(n, regions, d), from an (n, d, height, width) feature map."""
    patches = patches.float()
    inside = windows(patches.shape[2], patches.shape[3], grid).to(patches)
    return inside / inside.sum(dim=1, keepdim=True) @ patches.flatten(2).transpose(1, 2)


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


class PictureNetwork(PictureEncoder):
    def __init__(self, name: str, precision: Precision, own_processor: bool) -> None:
        self.name, self.device, self.dtype = name, choose_device(), getattr(torch, precision)
        self.processor = pretrained("AutoImageProcessor", name)
        self.own_processor = own_processor
        crops = bool(getattr(self.processor, "do_center_crop", False))
        self.centre_crop = crops and own_processor
        if not own_processor:
            size = dict(self.processor.crop_size if crops else self.processor.size)
            self.size = tuple(
                size.get(side) or size["shortest_edge"] for side in ("width", "height")
            )

    def prepare(self, picture: Image.Image) -> Prepared:
        if self.own_processor:
            return dict(self.processor([picture], return_tensors="pt"))
        # The whole picture: a crop would cut off objects that its labels name.
        whole = picture.resize(self.size, Image.Resampling.BICUBIC)
        inputs = self.processor([whole], do_resize=False, do_center_crop=False, return_tensors="pt")
        return {"pixel_values": inputs["pixel_values"]}

    def batch(self, pictures: Sequence[Prepared]) -> dict[str, Any]:
        inputs = {key: torch.cat([p[key] for p in pictures]).to(self.device) for key in pictures[0]}
        return inputs | {"pixel_values": inputs["pixel_values"].to(self.dtype)}

    def blank(self) -> Prepared:
        return self.prepare(Image.new("RGB", (64, 64)))


def encoded(whole: Tensor, regions: Tensor | None) -> Encoded:
    vectors = whole.flatten(1).float().cpu().numpy()
    return Encoded(vectors, None if regions is None else regions.float().cpu().numpy())


class Backbone(PictureNetwork):
    def __init__(self, name: str, config: Any, precision: Precision = "float32") -> None:
        self.kind = config.model_type
        self.has_map = self.kind in CONVOLUTIONAL + WITH_CLASS_TOKEN + WITH_POOLED_TOKENS
        self.two_sided = self.kind in TWO_SIDED
        if not (self.has_map or self.two_sided or self.kind in WITHOUT_REGIONS):
            raise InputError(
                f"{name} cannot be a backbone: zsbench does not know which output of its "
                f"architecture, {self.kind}, stands for a whole picture. Choose one that the "
                "manual lists, or write an encoder of your own and give it as FILE.py:Class"
            )
        with loading(name, "a backbone for pictures"):
            super().__init__(name, precision, own_processor=False)
            network, self.pooler_is_trained = load_network(name)
            self.network = network.to(self.device, self.dtype)
            self.encode_pictures([self.blank()])  # An unfit network fails here.

    @torch.inference_mode()
    def encode_pictures(self, pictures: Sequence[Prepared], grid: int | None = None) -> Encoded:
        run = self.network.get_image_features if self.two_sided else self.network
        output = run(**self.batch(pictures))
        if isinstance(output, Tensor):
            return encoded(output, None)
        if grid is None:
            return encoded(self._pooled(output), None)
        patches = self._feature_map(output.last_hidden_state)
        return encoded(self._pooled(output), window_means(patches, grid))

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
