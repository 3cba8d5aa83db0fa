"""The built-in metrics."""

__all__ = ["average_precision", "grid", "ignored", "measuring", "ranks", "top_k"]
