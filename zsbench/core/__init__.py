"""What a plugin sees: the five interfaces, and the values that pass through them."""

__all__ = [
    "arrays", "dataset", "instances", "method", "metric", "parameters", "preprocessing", "scenario",
    "split", "task",
]  # fmt: skip
