"""What a plugin sees: the five interfaces, and the values that pass through them."""

__all__ = [
    "arrays", "dataset", "dataset_checks", "instances", "label_words", "method", "metric",
    "parameters", "preprocessing", "recipe", "scenario", "split", "targets", "task", "views",
]  # fmt: skip
