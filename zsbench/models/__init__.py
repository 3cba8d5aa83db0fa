"""Fits one method, saves it, and predicts with it."""

__all__ = [
    "fit",
    "inputs",
    "labels",
    "model",
    "originals",
    "predict",
    "shots",
    "storage",
    "tag",
    "tag_outputs",
]
