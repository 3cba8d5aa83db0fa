"""Kernel transfer, a method of zsbench's own design."""

from zsbench_kernel.method import KernelTransfer

__all__ = ["KernelTransfer"]
