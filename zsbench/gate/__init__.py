"""Saves scores as a baseline, and checks that they still hold."""

__all__ = ["check_tables", "gate"]
