"""Keyed lattices: a cell for each ID, pair of values or word."""
