"""The Pyramid layout: several planned lattices of nested, additive cells."""

from dill_learn._pyramid.layout import Pyramid

__all__ = ["Pyramid"]
