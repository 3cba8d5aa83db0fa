"""Turns a study into settings and runs, and the runs into outcomes."""

__all__ = [
    "config", "datasets", "dry_run", "evaluation", "executors", "machine", "measures", "pairing",
    "plan", "processes", "progress", "runner", "trial", "tuning", "until",
]  # fmt: skip
