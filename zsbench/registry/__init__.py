"""Finds plugins, and makes them from specs."""

__all__ = [
    "choices", "discovery", "file_specs", "inner_methods", "parameters", "releases", "specs",
    "surroundings",
]  # fmt: skip
