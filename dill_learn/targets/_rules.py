"""The paper's target rules: equations 8 and 9, and none."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1, kernel
from dill_learn._core.plugin import check_choice, check_number
from dill_learn.targets.base import TargetRule

_LEAST_WEIGHT = 1e-100  # Cells this dissimilar cannot move the output, and are left alone.


@kernel
def _least_change(starts: Ints1, weights: Floats1, step: float, squared: bool) -> Floats1:
    """step * w² / Σw³ if `squared`. Otherwise step / w for the largest w, and 0 for the rest."""
    gains = np.zeros(len(weights))
    for i in range(len(starts) - 1):
        row = weights[starts[i] : starts[i + 1]]
        out = gains[starts[i] : starts[i + 1]]
        cubes, best = 0.0, 0
        for p in range(len(row)):
            cubes += row[p] * row[p] * row[p]
            best = p if row[p] > row[best] else best
        if cubes < _LEAST_WEIGHT**3.0:
            continue
        if squared:
            factor = step / cubes
            for p in range(len(row)):
                out[p] = factor * row[p] * row[p]
        else:
            out[best] = step / row[best]
    return gains


@dataclass(repr=False, eq=False, kw_only=True)
class LeastChange(TargetRule):
    """Correct the output with the least change to cells, and least to distant ones (equation 8).

    Parameters
    ----------
    step : float
        The share of the error that is corrected. 1 solves the equation in full. The default is
        the paper's "one step", which goes half of the way.
    norm : "squared" or "plain"
        How a cell's change is measured. "plain" gives all of it to the most similar cell.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.targets import LeastChange
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(targets=LeastChange(step=1.0)))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    step: float = 0.5
    norm: str = "squared"

    def targets(self, outputs: np.ndarray, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
        weights = np.array(weights, np.float64)
        gains = LeastChange._gains(self, np.array([0, len(weights)]), weights)
        return outputs + np.outer(gains, target - weights @ outputs)

    def _gains(self, starts: Ints1, weights: Floats1) -> Floats1:
        return _least_change(starts, weights, float(self.step), self.norm == "squared")

    def _check(self) -> None:
        check_number(self, "step", 0, 1)
        check_choice(self, "norm", "squared", "plain")


@dataclass(repr=False, eq=False)
class NeuralField(TargetRule):
    """Move each cell by the error times its similarity (equation 9). It can diverge.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.targets import NeuralField
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(targets=NeuralField()))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    def targets(self, outputs: np.ndarray, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
        return outputs + np.outer(weights, target - weights @ outputs)

    def _gains(self, starts: Ints1, weights: Floats1) -> Floats1:
        return weights


@dataclass(repr=False, eq=False)
class Direct(TargetRule):
    """Teach every cell the row's own target.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.targets import Direct
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(targets=Direct()))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    def targets(self, outputs: np.ndarray, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.tile(target, (len(outputs), 1))

    def _each(self, starts: Ints1, weights: Floats1, outputs: Floats2, wanted: Floats2) -> Floats2:
        if type(self).targets is not Direct.targets:
            return super()._each(starts, weights, outputs, wanted)
        return np.repeat(wanted, np.diff(starts), axis=0)
