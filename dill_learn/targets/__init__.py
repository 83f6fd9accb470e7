"""Target rules: what each cell of a row's neighbourhood is taught."""

from dill_learn.targets._rules import Direct, LeastChange, NeuralField
from dill_learn.targets.base import TargetRule

__all__ = ["Direct", "LeastChange", "NeuralField", "TargetRule"]
