"""A pretrained network that gives one vector for a picture."""

from collections.abc import Sequence

import torch
from PIL import Image

from zsbench._utils.hashing import digest
from zsbench.core.arrays import Array
from zsbench.encoders.hub import load_network, loading, pretrained


class Backbone:
    def __init__(self, name: str) -> None:
        with loading(name, "a backbone for pictures"):
            self.processor = pretrained("AutoImageProcessor", name)
            self.network, self.pooler_is_trained = load_network(name)
            cropped = getattr(self.processor, "do_center_crop", False)
            size = dict(self.processor.crop_size if cropped else self.processor.size)
            width, height = (
                size.get(side) or size["shortest_edge"] for side in ("width", "height")
            )
            self.size = (width, height)
            self([self.resized(Image.new("RGB", (8, 8)))])  # An unfit network fails here.

    def fingerprint(self) -> str:
        weights = self.network.state_dict()
        used = [key for key in weights if self.pooler_is_trained or "pooler" not in key]
        scaling = [getattr(self.processor, name, None) for name in ("image_mean", "image_std")]
        return digest(self.size, scaling, [weights[key].cpu().numpy() for key in used])

    def resized(self, picture: Image.Image) -> Image.Image:
        """The whole picture: a crop would cut off objects that its labels name."""
        return picture.resize(self.size, Image.Resampling.BICUBIC)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image.Image]) -> Array:
        """(n, d) features for resized pictures."""
        inputs = self.processor(
            list(pictures), do_resize=False, do_center_crop=False, return_tensors="pt"
        )
        run = getattr(self.network, "get_image_features", self.network)  # As CLIP has.
        output = run(pixel_values=inputs["pixel_values"].to(self.network.device))
        if not isinstance(output, torch.Tensor):
            pooled = output.get("pooler_output") if self.pooler_is_trained else None
            output = output.last_hidden_state[:, 0] if pooled is None else pooled
        return output.flatten(1).cpu().numpy()
