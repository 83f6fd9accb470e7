"""Linear cells.

In both, a model ends with a row of weights and an intercept for each output.
"""

from dataclasses import dataclass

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
from dill_learn._core.plugin import check_choice, check_number
from dill_learn.cells._compiled import HEAD, RUNAWAY, CompiledCell, Lessons, add, dot, is_trained

_MAX_ITERATIONS = 50


@reducing_kernel
def _answer(table: Floats2, rows: Rows1, owners: Ints1, X: Floats2, n_outputs: int) -> Floats2:
    outputs, d = np.zeros((len(rows), n_outputs)), X.shape[1]
    for p in range(len(rows)):
        if is_trained(table, rows[p]):
            model = table[rows[p]]
            for k in range(n_outputs):
                at = len(model) - (n_outputs - k) * (d + 1)
                outputs[p, k] = dot(model, at, X[owners[p]]) + model[at + d]
    return outputs


@inline
def _ridge(A: Floats2, weight: Floats1, residual: Floats1, alpha: float) -> Floats1:
    """The s that minimises Σ weight (A s - residual)² + alpha |s|², by conjugate gradients."""
    d = A.shape[1]
    work = np.zeros((4, d))
    solution, left, direction, image = work[0], work[1], work[2], work[3]
    for i in range(len(A)):
        add(left, 0, weight[i] * residual[i], A[i])
    add(direction, 0, 1.0, left)
    size = first = dot(left, 0, left)
    for _ in range(_MAX_ITERATIONS):
        if size <= 1e-24 * first:
            break
        for j in range(d):
            image[j] = alpha * direction[j]
        for i in range(len(A)):
            add(image, 0, weight[i] * dot(direction, 0, A[i]), A[i])
        step, before = size / dot(direction, 0, image), size
        add(solution, 0, step, direction)
        add(left, 0, -step, image)
        size = dot(left, 0, left)
        for j in range(d):
            direction[j] = left[j] + size / before * direction[j]
    return solution


@reducing_kernel
def _correct(
    table: OutFloats2,
    cells: Rows1,
    seeds: Keys1,
    bounds: Ints1,
    order: Ints1,
    owners: Ints1,
    X: Floats2,
    weight: Floats1,
    targets: Floats2,
    alpha: float,
) -> None:
    """Add to each cell a ridge regression of what it gets wrong."""
    d = X.shape[1]
    for c in range(len(cells)):
        model, items = table[cells[c]], order[bounds[c] : bounds[c + 1]]
        A, mean, mass = np.zeros((len(items), d)), np.zeros(d), 0.0
        weights, residual = np.zeros(len(items)), np.zeros(len(items))
        for i, p in enumerate(items):
            weights[i] = weight[owners[p]]
            mass += weights[i]
        for i, p in enumerate(items):
            add(mean, 0, weights[i] / mass, X[owners[p]])
        for i, p in enumerate(items):
            for j in range(d):
                A[i, j] = X[owners[p], j] - mean[j]
        for k in range(targets.shape[1]):
            at = HEAD + k * (d + 1)
            for i, p in enumerate(items):
                residual[i] = targets[p, k] - dot(model, at, X[owners[p]]) - model[at + d]
            level = dot(weights, 0, residual) / mass
            for i in range(len(items)):
                residual[i] -= level
            slopes = _ridge(A, weights, residual, alpha)
            add(model, at, 1.0, slopes)
            model[at + d] += level - dot(slopes, 0, mean)


@dataclass(repr=False, eq=False, kw_only=True)
class Linear(CompiledCell):
    """A linear model, to which each batch adds a ridge regression of its residuals.

    It has no learning rate, and takes features of any size.

    Parameters
    ----------
    alpha : float
        The penalty on the squared change of the slopes.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.cells import Linear
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(cell=Linear(), layout=Grid()).fit(X, y)
    >>> model.predict_proba([[1], [9]]).shape
    (2, 2)
    """

    alpha: float = 0.1

    def _width(self, n_features: int, n_outputs: int) -> int:
        return n_outputs * (n_features + 1)

    def _answer(
        self, table: Floats2, rows: Rows1, owners: Ints1, X: Floats2, n_outputs: int
    ) -> Floats2:
        return _answer(table, rows, owners, X, n_outputs)

    def _teach(self, table: Floats2, lessons: Lessons, targets: Floats2) -> None:
        _correct(table, *lessons, targets, float(self.alpha))

    def _check(self) -> None:
        check_number(self, "alpha")


@inline
def _truncate(weights: OutFloats1, paid: OutFloats1, owed: float) -> None:
    """The cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou (2009)."""
    for j in range(len(paid)):
        before = weights[j]
        above = max(0.0, before - (owed + paid[j]))
        below = min(0.0, before + (owed - paid[j]))
        weights[j] = above if before > 0 else below if before < 0 else 0.0
        paid[j] += weights[j] - before


@reducing_kernel
def _sgd(
    table: OutFloats2,
    cells: Rows1,
    seeds: Keys1,
    bounds: Ints1,
    order: Ints1,
    owners: Ints1,
    X: Floats2,
    weight: Floats1,
    targets: Floats2,
    epsilon: float,
    lasso: bool,
    alpha: float,
    eta0: float,
    power_t: float,
) -> None:
    """One pass over each cell's rows. A negative `epsilon` means squared error.

    A model begins with the number of rows that it has seen. One that diverges is left as NaN.
    """
    d = X.shape[1]
    paid, rates = np.zeros(d), np.zeros(len(order))
    for c in range(len(cells)):
        model, items = table[cells[c]], order[bounds[c] : bounds[c + 1]]
        for i in range(len(items)):
            rates[i] = eta0 / (model[HEAD] + i + 1) ** power_t
        model[HEAD] += len(items)
        for k in range(targets.shape[1]):
            weights, owed = model[HEAD + 1 + k * (d + 1) :], 0.0
            for j in range(d):
                paid[j] = 0.0
            limit = RUNAWAY
            for p in items:
                limit = max(limit, RUNAWAY * abs(targets[p, k]))
            for i, p in enumerate(items):
                x = X[owners[p]]
                error = dot(weights, 0, x) + weights[d] - targets[p, k]
                if epsilon >= 0:
                    error = np.sign(error) if abs(error) > epsilon else 0.0
                update = -rates[i] * weight[owners[p]] * (error if abs(error) <= limit else np.nan)
                kept = 1.0 if lasso else max(0.0, 1 - rates[i] * alpha)
                for j in range(d):
                    weights[j] = kept * weights[j] + update * x[j]
                weights[d] += update
                if lasso:
                    owed += rates[i] * alpha
                    _truncate(weights, paid, owed)


@dataclass(repr=False, eq=False, kw_only=True)
class SGDLinear(CompiledCell):
    """scikit-learn's `SGDRegressor(shuffle=False)`, compiled for many cells and outputs at once.

    The parameters are that class's. The paper's lasso is `penalty="l1"`, and its linear SVM is
    `loss="epsilon_insensitive"`.

    Parameters
    ----------
    loss, penalty, alpha, epsilon, eta0, power_t
        As in `SGDRegressor`.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.cells import SGDLinear
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(cell=SGDLinear(eta0=0.005), layout=Grid()).fit(X, y)
    >>> model.predict_proba([[1], [9]]).shape
    (2, 2)
    """

    loss: str = "squared_error"
    penalty: str = "l2"
    alpha: float = 0.0001
    epsilon: float = 0.1
    eta0: float = 0.01
    power_t: float = 0.25

    def _width(self, n_features: int, n_outputs: int) -> int:
        return 1 + n_outputs * (n_features + 1)

    def _answer(
        self, table: Floats2, rows: Rows1, owners: Ints1, X: Floats2, n_outputs: int
    ) -> Floats2:
        return _answer(table, rows, owners, X, n_outputs)

    def _teach(self, table: Floats2, lessons: Lessons, targets: Floats2) -> None:
        epsilon = -1.0 if self.loss == "squared_error" else self.epsilon
        lasso = self.penalty == "l1"
        _sgd(table, *lessons, targets, epsilon, lasso, self.alpha, self.eta0, self.power_t)

    def _check(self) -> None:
        check_choice(self, "loss", "squared_error", "epsilon_insensitive")
        check_choice(self, "penalty", "l1", "l2")
        check_number(self, "eta0")
        for name in ("alpha", "epsilon", "power_t"):
            check_number(self, name, closed=True)
