"""Choosing lattices, and their settings, on a sample of the rows."""
