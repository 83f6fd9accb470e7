"""Similarities: how much each point of a row's neighbourhood counts."""

from dill_learn.similarities._gaussian import Gaussian, ScaledGaussian
from dill_learn.similarities.base import Similarity

__all__ = ["Gaussian", "ScaledGaussian", "Similarity"]
