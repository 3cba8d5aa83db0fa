"""Fits one method, saves it, and predicts with it."""

__all__ = ["fitting", "model", "prediction", "tagging"]
