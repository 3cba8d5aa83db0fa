"""Turns outcomes into tables, statistics and pages."""

__all__ = [
    "compare", "descriptions", "error_analysis", "evaluation", "figures", "frames", "html",
    "leaderboard", "marking", "notes", "parameters", "per_label", "ranks", "render", "results",
    "rows", "statistics", "stream", "tables", "trade_off",
]  # fmt: skip
