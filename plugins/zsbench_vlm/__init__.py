"""Methods that use the joint space of a vision-language model or a sentence encoder."""

from zsbench_vlm.adapter import Adapter
from zsbench_vlm.cosine import Cosine, LocalCosine
from zsbench_vlm.dualcoop import DualCoOp
from zsbench_vlm.sparc import SPARC

__all__ = ["SPARC", "Adapter", "Cosine", "DualCoOp", "LocalCosine"]
