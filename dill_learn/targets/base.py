"""The contract of a target rule."""

from abc import abstractmethod
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._core.plugin import Plugin

__all__ = ["TargetRule"]


class TargetRule(Plugin):
    """Shares a row's target out among its cells. A subclass writes `targets`.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.targets import TargetRule
    >>> class Evenly(TargetRule):
    ...     def targets(self, outputs, weights, target):
    ...         return outputs + (target - weights @ outputs)
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(targets=Evenly()))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    _one_and_many = ("targets", "_gains")

    @abstractmethod
    def targets(self, outputs: np.ndarray, weights: np.ndarray, target: np.ndarray) -> ArrayLike:
        """What one row's cells should answer, (cells, outputs).

        They now answer `outputs`, (cells, outputs), and have similarities `weights`, (cells,).
        So the model answers `weights @ outputs`, where it should answer `target`, (outputs,).

        Parameters
        ----------
        outputs : array, (cells, outputs)
        weights : array, (cells,)
        target : array, (outputs,)
        """

    def _gains(self, starts: Ints1, weights: Floats1) -> Floats1 | None:
        """For many rows, the g in `targets = outputs + g * error`, if the rule has that form."""
        return None

    def _each(self, starts: Ints1, weights: Floats1, outputs: Floats2, wanted: Floats2) -> Floats2:
        """`targets`, for many rows."""
        result = np.empty_like(outputs)
        for target, (start, stop) in zip(wanted, pairwise(starts.tolist()), strict=True):
            if start == stop:
                continue
            now = outputs[start:stop]
            found = np.asarray(self.targets(now, weights[start:stop].copy(), target.copy()))
            if found.shape != now.shape:
                raise ValueError(
                    f"{type(self).__name__}.targets must return the shape of outputs, "
                    f"{now.shape}, not {found.shape}."
                )
            result[start:stop] = found
        return result
