"""The built-in metrics."""

__all__ = ["average_precision", "top_k"]
