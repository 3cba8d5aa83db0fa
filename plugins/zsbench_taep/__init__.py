"""Ye and Guo's transfer-aware embedding projection. The symbols are those of their slides."""

from zsbench_taep.method import TAEP, TAEPC, TAEPH

__all__ = ["TAEP", "TAEPC", "TAEPH"]
