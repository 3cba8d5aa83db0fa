"""Turns users' files into a dataset, and reads scores that were made elsewhere."""

__all__ = ["aliases", "commands", "features", "readers", "scores", "sources", "staging", "vectors"]
