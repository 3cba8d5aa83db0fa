"""Turns pictures, video and text into vectors, with pretrained networks."""

__all__ = [
    "adapters",
    "base",
    "cache",
    "catalogue",
    "extract",
    "hub",
    "kinds",
    "names",
    "plugin",
    "stills",
    "vocabulary",
]
