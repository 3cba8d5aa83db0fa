"""Turns users' files into a dataset, and reads scores that were made elsewhere."""

__all__ = [
    "aliases", "annotations", "commands", "embedding", "extraction", "features", "label_tables",
    "pictures", "readers", "scores", "sources", "staging", "vectors",
]  # fmt: skip
