"""The heads of three later methods, on precomputed features."""

from zsbench_heads.decoder import MLDecoder
from zsbench_heads.lesa import LESA
from zsbench_heads.sdl import SDL

__all__ = ["LESA", "SDL", "MLDecoder"]
