"""Finds plugins, and makes them from specs."""

__all__ = [
    "choices", "discovery", "file_specs", "inner_methods", "parameters", "specs", "surroundings",
]  # fmt: skip
