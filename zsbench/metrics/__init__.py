"""The built-in metrics."""

__all__ = ["average_precision", "ignored", "top_k"]
