"""What the networks that read pictures share: their processor, and their batches."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from zsbench._utils.hashing import digest
from zsbench.core.task import Precision
from zsbench.encoders.encoder import Encoded, PictureEncoder, Prepared
from zsbench.encoders.hub import choose_device, dtype_of, pretrained


class PictureNetwork(PictureEncoder):
    def __init__(self, name: str, precision: Precision, own_processor: bool) -> None:
        self.name, self.device, self.dtype = name, choose_device(), dtype_of(precision)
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

    def settings_digest(self) -> str:
        return digest(self.own_processor, self.processor.to_json_string())


def encoded(whole: Tensor, regions: Tensor | None) -> Encoded:
    vectors = whole.flatten(1).float().cpu().numpy()
    return Encoded(vectors, None if regions is None else regions.float().cpu().numpy())
