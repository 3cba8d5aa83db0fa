"""Turns pictures, video and text into vectors, with pretrained networks."""

__all__ = ["extractor", "kinds", "sentences"]
