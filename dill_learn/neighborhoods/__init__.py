"""Neighbourhoods: which points of a `Grid` answer for a row, and learn from it."""

from dill_learn.neighborhoods._nearest import KNearest
from dill_learn.neighborhoods._radius import AdaptiveRadius, Radius
from dill_learn.neighborhoods.base import Neighborhood

__all__ = ["AdaptiveRadius", "KNearest", "Neighborhood", "Radius"]
