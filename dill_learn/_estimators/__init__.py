"""The two estimators, and the functions on checkpoints."""

from dill_learn._estimators.classifier import LatticeClassifier
from dill_learn._estimators.history import generations, remove_tag
from dill_learn._estimators.loading import load
from dill_learn._estimators.persistence import Checkpoint
from dill_learn._estimators.regressor import LatticeRegressor

__all__ = [
    "Checkpoint",
    "LatticeClassifier",
    "LatticeRegressor",
    "generations",
    "load",
    "remove_tag",
]
