"""Cell models: what stands at each point of a `Grid`. Any scikit-learn estimator will also do."""

from dill_learn.cells import _adaptor  # noqa: F401  (checkpoints must know its classes)
from dill_learn.cells._linear import Linear, SGDLinear
from dill_learn.cells._mlp import MLP
from dill_learn.cells._rbf import RBF
from dill_learn.cells._vector import Vector
from dill_learn.cells.base import Cell

__all__ = ["MLP", "RBF", "Cell", "Linear", "SGDLinear", "Vector"]
