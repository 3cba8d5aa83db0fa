"""Turns outcomes into tables, statistics and pages."""

__all__ = [
    "comparison", "comparison_tables", "descriptions", "formats", "notes", "page",
    "per_label", "result_tables", "results", "rows", "tables", "trade_off",
]  # fmt: skip
