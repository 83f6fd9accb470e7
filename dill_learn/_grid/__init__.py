"""The paper's layout: one lattice, with targets coupled through the blended output."""

from dill_learn._grid.layout import Grid

__all__ = ["Grid"]
