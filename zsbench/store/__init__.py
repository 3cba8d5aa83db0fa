"""Keeps finished runs under their keys, and each command's outcomes in a manifest."""

__all__ = ["keys", "manifest", "outcomes", "provenance", "runs", "truth", "usage"]
