"""What a plugin sees: the five interfaces, and the values that pass through them."""

__all__ = [
    "arrays", "cells", "checks", "dataset", "function", "instances", "method", "metric",
    "parameters", "preprocessing", "scenario", "sources", "split", "targets", "task",
]  # fmt: skip
