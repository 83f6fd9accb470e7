"""The paper's radial basis function network.

A model is its last step size, then the centres, then a row of weights and a bias for each output.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints1,
    Keys1,
    OutFloats1,
    OutFloats2,
    Rows1,
    inline,
    reducing_kernel,
)
from dill_learn._core.plugin import check_count, check_number
from dill_learn.cells._compiled import (
    HEAD,
    Lessons,
    StandaloneCell,
    add,
    dot,
    is_trained,
    randomize,
)
from dill_learn.cells._wolfe import GROWTH, TRIALS, narrow

_FIRST_WEIGHTS = 0.25
_MOVE_RATE, _MAP_REACH = 0.1, 2


@inline
def _nearest(centers: Floats1, x: Floats1, squared: OutFloats1) -> int:
    """Fill all but the last of `squared` with squared distances, and return the least's place."""
    best = 0
    for h in range(len(squared) - 1):
        center, total = centers[h * len(x) :], 0.0
        for j in range(len(x)):
            total += (center[j] - x[j]) ** 2
        squared[h] = total
        best = h if total < squared[best] else best
    return best


@inline
def _activate(centers: Floats1, x: Floats1, variance: float, units: OutFloats1) -> None:
    """Fill `units` with normalised Gaussian similarities, and a last 1 for the bias."""
    least, total = units[_nearest(centers, x, units)], 0.0
    for h in range(len(units) - 1):
        exponent = (least - units[h]) / variance
        units[h] = np.exp(exponent) if exponent > -50 else 0.0
        total += units[h]
    for h in range(len(units) - 1):
        units[h] /= total
    units[-1] = 1.0


@inline
def _organize(centers: OutFloats1, x: Floats1, squared: OutFloats1) -> None:
    """Kohonen's rule on a line: the winner and two neighbours on each side move toward `x`."""
    best = _nearest(centers, x, squared)
    for h in range(max(best - _MAP_REACH, 0), min(best + _MAP_REACH + 1, len(squared) - 1)):
        center = centers[h * len(x) :]
        rate = _MOVE_RATE * np.exp(-float((h - best) ** 2))
        for j in range(len(x)):
            center[j] += rate * (x[j] - center[j])


@inline
def _search(last: float, first_slope: float, curvature: float) -> float:
    """A Wolfe step on the parabola that the loss is, along the gradient."""
    step, low, high = GROWTH * last or 1.0, 0.0, np.inf
    for _ in range(TRIALS):
        tried, slope = step, first_slope + 2 * curvature * step
        change = step * (first_slope + curvature * step)
        step, low, high = narrow(step, low, high, change, slope, first_slope)
        if step == tried:
            return step
    return low


@reducing_kernel
def _answer(
    table: Floats2, rows: Rows1, owners: Ints1, X: Floats2, n_outputs: int, n: int, variance: float
) -> Floats2:
    outputs, units = np.zeros((len(rows), n_outputs)), np.zeros(n + 1)
    for p in range(len(rows)):
        if is_trained(table, rows[p]):
            model = table[rows[p]][HEAD + 1 :]
            _activate(model, X[owners[p]], variance, units)
            for k in range(n_outputs):
                outputs[p, k] = dot(model, n * X.shape[1] + k * (n + 1), units)
    return outputs


@reducing_kernel
def _descend(
    table: OutFloats2,
    cells: Rows1,
    seeds: Keys1,
    bounds: Ints1,
    order: Ints1,
    owners: Ints1,
    X: Floats2,
    weight: Floats1,
    targets: Floats2,
    n: int,
    variance: float,
) -> None:
    """One step of steepest descent on each cell's weights, and then one pass of its map."""
    n_outputs, split = targets.shape[1], HEAD + 1 + n * X.shape[1]
    for c in range(len(cells)):
        model, items = table[cells[c]], order[bounds[c] : bounds[c + 1]]
        centers, weights = model[HEAD + 1 : split], model[split:]
        if not is_trained(table, cells[c]):
            randomize(centers, seeds[c], 1.0)
            randomize(weights, ~seeds[c], _FIRST_WEIGHTS)
        units, gradient = np.zeros((len(items), n + 1)), np.zeros(len(weights))
        mass, curvature = 0.0, 0.0
        for p in items:
            mass += weight[owners[p]] * n_outputs
        for i, p in enumerate(items):
            _activate(centers, X[owners[p]], variance, units[i])
            for k in range(n_outputs):
                error = dot(weights, k * (n + 1), units[i]) - targets[p, k]
                add(gradient, k * (n + 1), 2 * error * weight[owners[p]] / mass, units[i])
        for i, p in enumerate(items):
            for k in range(n_outputs):
                curvature += dot(gradient, k * (n + 1), units[i]) ** 2 * weight[owners[p]] / mass
        slope = -dot(gradient, 0, gradient)
        if slope < -1e-24:
            model[HEAD] = _search(model[HEAD], slope, curvature)
            add(weights, 0, -model[HEAD], gradient)
        for p in items:
            _organize(centers, X[owners[p]], units[0])


@dataclass(repr=False, eq=False)
class RBF(StandaloneCell):
    """Normalised Gaussians on a self-organising map, with weights trained as an `MLP`'s are.

    It is also a regressor of its own. It expects features near -1 to 1. The map ignores weights.

    Parameters
    ----------
    n_neurons : int
    variance : float, optional
        By default, 4 / n_neurons.
    random_state : int, RandomState or None
        For use on its own. In a `Grid`, each cell is seeded from its coordinates.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.cells import RBF
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(cell=RBF(4), layout=Grid()).fit(X, y)
    >>> model.predict_proba([[1], [9]]).shape
    (2, 2)
    """

    n_neurons: int = 32
    _: KW_ONLY
    variance: float | None = None
    random_state: Any = None

    @property
    def _variance(self) -> float:
        return 4 / self.n_neurons if self.variance is None else float(self.variance)

    def _width(self, n_features: int, n_outputs: int) -> int:
        return 1 + self.n_neurons * n_features + n_outputs * (self.n_neurons + 1)

    def _answer(
        self, table: Floats2, rows: Rows1, owners: Ints1, X: Floats2, n_outputs: int
    ) -> Floats2:
        return _answer(table, rows, owners, X, n_outputs, self.n_neurons, self._variance)

    def _teach(self, table: Floats2, lessons: Lessons, targets: Floats2) -> None:
        _descend(table, *lessons, targets, self.n_neurons, self._variance)

    def _check(self) -> None:
        check_count(self, "n_neurons")
        if self.variance is not None:
            check_number(self, "variance")
