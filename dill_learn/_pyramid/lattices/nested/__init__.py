"""Nested lattices: levels of cells that lie one inside another."""
