"""Projections: frozen maps from a row to the few dimensions in which a `Grid` locates it."""

from dill_learn.projections._chosen import Columns, TransformerProjection
from dill_learn.projections._linear import LDAProjection, PCAProjection, RandomProjection
from dill_learn.projections.base import Projection

__all__ = [
    "Columns",
    "LDAProjection",
    "PCAProjection",
    "Projection",
    "RandomProjection",
    "TransformerProjection",
]
