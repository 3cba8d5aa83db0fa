"""Draws the figures, with one code for the page and for files."""

FIGURES = {
    "sweep": "it needs one method or protocol under several values of a parameter",
    "scores": "it needs a finished run",
    "time": "it needs a finished run",
    "trade-off": "it needs stored scores, and both seen and unseen labels",
    "learning": "it needs a method that calls task.log",
    "labels": "it needs stored scores, and unseen labels",
    "segments": "it needs stored scores, sequences, and a method that has score_steps",
}
"""The kinds of figure, and why a study may lack each."""
