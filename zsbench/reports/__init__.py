"""Turns outcomes into tables, statistics and pages."""

__all__ = [
    "comparison", "comparison_tables", "descriptions", "formats", "notes", "page", "per_label",
    "resampling", "result_tables", "results", "rows", "standings", "statistics", "tables",
    "trade_off",
]  # fmt: skip
