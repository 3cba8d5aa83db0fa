"""Searches a method's parameters inside one trial."""
