"""Compilation, integer hashing and the stacked tables that cells live in."""
