"""The built-in protocols, and the split file."""

__all__ = ["file", "leaks", "protocols"]
