"""Kernel transfer and stacked transfer, the methods of zsbench's own design."""

from zsbench_kernel.method import KernelTransfer
from zsbench_kernel.stacked import StackedTransfer

__all__ = ["KernelTransfer", "StackedTransfer"]
