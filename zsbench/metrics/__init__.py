"""The built-in metrics."""

__all__ = ["average_precision", "base", "counting", "generalised", "jackknife"]
