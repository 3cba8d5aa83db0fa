"""Floors, and the methods that the papers compare themselves with."""
