"""The two sides of CLIP, SigLIP and SigLIP 2, which put pictures and words in one space."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from zsbench._utils.errors import InputError
from zsbench.core.task import Precision
from zsbench.encoders.base import PICTURE_PROMPTS, Encoded, Prepared
from zsbench.encoders.hub import load_network, loading
from zsbench.encoders.pictures import PictureNetwork, encoded, window_span, windows
from zsbench.encoders.text import TextNetwork, load_tokenizer

_WITH_PROJECTION = "CLIPVisionModelWithProjection"


class JointPictures(PictureNetwork):
    """A region's vector is the model's own pooling, with its attention masked to a window."""

    def __init__(self, name: str, config: Any, precision: Precision, own_processor: bool) -> None:
        self.is_clip = config.model_type.startswith("clip")
        # AutoModel would load this class's weights without their projection.
        loader = (
            _WITH_PROJECTION if _WITH_PROJECTION in (config.architectures or ()) else "AutoModel"
        )
        with loading(name, "a backbone for pictures"):
            super().__init__(name, precision, own_processor)
            network, _ = load_network(name, loader)
            self.vision = getattr(network, "vision_model", network)
            self.project = getattr(network, "visual_projection", nn.Identity())
            self.parts = nn.ModuleList([self.vision, self.project]).to(self.device, self.dtype)
            if not (self.is_clip or hasattr(self.vision, "head")):
                raise InputError(f"{name} has no pooling head, so it gives no vector for a picture")
            self._last_layer = threading.local()  # Several threads run the network at once.
            if self.is_clip:
                last = self.vision.encoder.layers[-1].layer_norm1
                last.register_forward_pre_hook(self._keep_tokens)
            else:
                self.vision.head.attention.register_forward_pre_hook(_with_patches_outermost)
            self.encode_pictures([self.blank()])  # An unfit network fails here.

    def _keep_tokens(self, norm: nn.Module, inputs: tuple[Tensor]) -> None:
        self._last_layer.tokens = inputs[0]

    @torch.inference_mode()
    def encode_pictures(self, pictures: Sequence[Prepared], grid: int | None = None) -> Encoded:
        inputs = self.batch(pictures)
        output = self.vision(**inputs)
        whole = self.project(output.pooler_output)
        if grid is None:
            return encoded(whole, None)
        inside = self._windows(inputs, grid).to(self.device)
        if self.is_clip:
            regions = class_token_in_windows(self.vision, self._last_layer.tokens, inside)
        else:
            regions = probe_in_windows(self.vision.head, output.last_hidden_state, inside)
        return encoded(whole, self.project(regions))

    def region_span(self, grid: int) -> float:
        (height, width), *_ = self._patch_shapes(self.blank())
        return window_span(math.isqrt(height * width), grid, self.name)

    def _patch_shapes(self, inputs: dict[str, Tensor]) -> list[list[int]]:
        if "spatial_shapes" in inputs:  # SigLIP 2 can keep each picture's proportions.
            return inputs["spatial_shapes"].tolist()
        count, _, *sides = inputs["pixel_values"].shape
        return [[side // self.vision.config.patch_size for side in sides]] * count

    def _windows(self, inputs: dict[str, Tensor], grid: int) -> Tensor:
        """(n, regions, patches), which is False on padding."""
        masks = [windows(height, width, grid) for height, width in self._patch_shapes(inputs)]
        padded = (
            inputs["pixel_values"].shape[1] if "spatial_shapes" in inputs else masks[0].shape[1]
        )
        return torch.stack([pad(mask, (0, padded - mask.shape[1])) for mask in masks])


def _with_patches_outermost(attention: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """The same values, in the order that the layer reads them.

    Otherwise torch copies the frozen weights once for each patch, which under bfloat16 takes
    half as long as the whole network.
    """
    probes, patches, *_ = inputs
    patches = patches.transpose(0, 1).contiguous().transpose(0, 1)
    return probes, patches, patches, *inputs[3:]


def probe_in_windows(head: Any, patches: Tensor, inside: Tensor) -> Tensor:
    """SigLIP's pooling head, with one copy of its learnt probe for each window."""
    probes = head.probe.expand(*inside.shape[:2], -1)
    blocked = (~inside).repeat_interleave(head.attention.num_heads, dim=0)
    pooled, _ = head.attention(probes, patches, patches, attn_mask=blocked, need_weights=False)
    return pooled + head.mlp(head.layernorm(pooled))


def class_token_in_windows(vision: Any, tokens: Tensor, inside: Tensor) -> Tensor:
    """CLIP's last layer for its class token alone, which attends to itself and to one window."""
    layer = vision.encoder.layers[-1]
    attention, normalised = layer.self_attn, layer.layer_norm1(tokens)
    queries = attention.q_proj(normalised[:, :1]).expand(-1, inside.shape[1], -1)
    by_head = (
        part.unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
        for part in (queries, attention.k_proj(normalised), attention.v_proj(normalised))
    )
    queries, keys, values = by_head
    allowed = pad(inside, (1, 0), value=True)[:, None]
    found = scaled_dot_product_attention(queries, keys, values, allowed).transpose(1, 2).flatten(2)
    mixed = tokens[:, :1] + attention.out_proj(found)
    return vision.post_layernorm(mixed + layer.mlp(layer.layer_norm2(mixed)))


class JointTexts(TextNetwork):
    default_prompts = PICTURE_PROMPTS

    def load(self) -> nn.Module:
        self.tokenizer = load_tokenizer(self.name)
        network, _ = load_network(self.name)
        self.text = network.text_model
        self.project = getattr(network, "text_projection", nn.Identity())
        self.token_embedding = self.text.embeddings.token_embedding
        self.most_tokens = network.config.text_config.max_position_embeddings
        # SigLIP reads its vector at the last position, and was trained with all of them filled.
        self.padding = "longest" if network.config.model_type == "clip" else "max_length"
        # SigLIP 2 asks for lower case, but names a tokenizer that does not apply it.
        self.lower_case = bool(self.tokenizer.init_kwargs.get("do_lower_case"))
        return nn.ModuleList([self.text, self.project])

    def pooled(self, inputs: dict[str, Tensor]) -> Tensor:
        output = self.text(
            input_ids=inputs["input_ids"], attention_mask=inputs.get("attention_mask")
        )
        return self.project(output.pooler_output)
