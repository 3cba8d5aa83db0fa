"""Plumbing that knows nothing of zero-shot learning."""

__all__ = [
    "errors", "escaping", "files", "formats", "grouping", "hashing", "openmp", "prefetch",
    "threads",
]  # fmt: skip
