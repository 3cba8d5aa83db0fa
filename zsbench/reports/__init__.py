"""Turns outcomes into tables, statistics and pages."""

__all__ = [
    "comparison", "comparison_tables", "descriptions", "formats", "page", "result_tables",
    "results", "rows", "tables", "trade_off",
]  # fmt: skip
