"""The paper's multilayer perceptron.

A model is its last step size, then a row of weights and a bias for each hidden neuron, then the
same for each output.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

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
from dill_learn._core.plugin import check_choice, check_count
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


@inline
def _forward(
    weights: Floats1, x: Floats1, units: OutFloats2, out: OutFloats1, softmax: bool
) -> None:
    """Fill `out`, and `units` with each hidden neuron's softplus and its derivative."""
    d, n_hidden = len(x), units.shape[1]
    for h in range(n_hidden):
        z = dot(weights, h * (d + 1), x) + weights[h * (d + 1) + d]
        small = np.exp(-abs(z))
        units[0, h] = max(z, 0.0) + np.log1p(small)
        units[1, h] = (1.0 if z > 0 else small) / (1 + small)
    top, total = -np.inf, 0.0
    for k in range(len(out)):
        at = n_hidden * (d + 1) + k * (n_hidden + 1)
        out[k] = dot(weights, at, units[0]) + weights[at + n_hidden]
        top = max(top, out[k])
    if softmax:
        for k in range(len(out)):
            out[k] = np.exp(out[k] - top)
            total += out[k]
        for k in range(len(out)):
            out[k] /= total


@inline
def _backward(
    weights: Floats1, x: Floats1, units: OutFloats2, delta: Floats1, gradient: OutFloats1
) -> None:
    """Add to `gradient`, given the loss's derivative `delta` by each output neuron's input."""
    d, n_hidden = len(x), units.shape[1]
    for h in range(n_hidden):
        units[2, h] = 0.0
    for k in range(len(delta)):
        at = n_hidden * (d + 1) + k * (n_hidden + 1)
        add(gradient, at, delta[k], units[0])
        gradient[at + n_hidden] += delta[k]
        for h in range(n_hidden):
            units[2, h] += delta[k] * weights[at + h]
    for h in range(n_hidden):
        add(gradient, h * (d + 1), units[2, h] * units[1, h], x)
        gradient[h * (d + 1) + d] += units[2, h] * units[1, h]


@inline
def _miss(out: OutFloats1, target: Floats1, share: float, softmax: bool) -> float:
    """A row's `share` of the squared error. `out` becomes the `delta` of `_backward`."""
    loss, mixed = 0.0, 0.0
    for k in range(len(out)):
        loss += (out[k] - target[k]) ** 2
        mixed += out[k] * (out[k] - target[k])
    for k in range(len(out)):
        error = out[k] - target[k]
        out[k] = 2 * share * (out[k] * (error - mixed) if softmax else error)
    return share * loss


@reducing_kernel
def _answer(
    table: Floats2,
    rows: Rows1,
    owners: Ints1,
    X: Floats2,
    n_outputs: int,
    n_hidden: int,
    softmax: bool,
) -> Floats2:
    outputs, units = np.zeros((len(rows), n_outputs)), np.zeros((3, n_hidden))
    for p in range(len(rows)):
        if is_trained(table, rows[p]):
            _forward(table[rows[p]][HEAD + 1 :], X[owners[p]], units, outputs[p], softmax)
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
    n_hidden: int,
    softmax: bool,
) -> None:
    """One step of steepest descent on each cell's mean squared error."""
    units, out = np.zeros((3, n_hidden)), np.zeros(targets.shape[1])
    work = np.zeros((3, table.shape[1] - HEAD - 1))
    trial, first, later = work[0], work[1], work[2]
    for c in range(len(cells)):
        model, items = table[cells[c]], order[bounds[c] : bounds[c + 1]]
        weights, mass = model[HEAD + 1 :], 0.0
        if not is_trained(table, cells[c]):
            randomize(weights, seeds[c], _FIRST_WEIGHTS)
        for p in items:
            mass += weight[owners[p]] * len(out)
        step, low, high, first_loss, first_slope = 0.0, 0.0, np.inf, 0.0, 0.0
        for attempt in range(TRIALS):
            gradient = later if attempt else first
            loss = 0.0
            for j in range(len(weights)):
                gradient[j] = 0.0
                trial[j] = weights[j] - step * first[j]
            for p in items:
                _forward(trial, X[owners[p]], units, out, softmax)
                loss += _miss(out, targets[p], weight[owners[p]] / mass, softmax)
                _backward(trial, X[owners[p]], units, out, gradient)
            slope = -dot(first, 0, gradient)
            if attempt == 0:
                first_loss, first_slope, step = loss, slope, GROWTH * model[HEAD] or 1.0
                if slope > -1e-24:
                    break
                continue
            tried = step
            step, low, high = narrow(step, low, high, loss - first_loss, slope, first_slope)
            if step == tried:
                low = step
                break
        if low > 0:
            model[HEAD] = low
            add(weights, 0, -low, first)


@dataclass(repr=False, eq=False)
class MLP(StandaloneCell):
    """A layer of softplus neurons, trained by steepest descent with a Wolfe line search.

    It is also a regressor of its own. It expects features near -1 to 1.

    Parameters
    ----------
    n_hidden : int
    output : "auto", "linear" or "softmax"
        "auto" is softmax in the `Grid` of a classifier, and otherwise linear.
    random_state : int, RandomState or None
        For use on its own. In a `Grid`, each cell is seeded from its coordinates.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.cells import MLP
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(cell=MLP(4), layout=Grid()).fit(X, y)
    >>> model.predict_proba([[1], [9]]).shape
    (2, 2)
    """

    n_hidden: int = 16
    _: KW_ONLY
    output: str = "auto"
    random_state: Any = None

    def _width(self, n_features: int, n_outputs: int) -> int:
        return 1 + self.n_hidden * (n_features + 1) + n_outputs * (self.n_hidden + 1)

    def _answer(
        self, table: Floats2, rows: Rows1, owners: Ints1, X: Floats2, n_outputs: int
    ) -> Floats2:
        return _answer(table, rows, owners, X, n_outputs, self.n_hidden, self.output == "softmax")

    def _teach(self, table: Floats2, lessons: Lessons, targets: Floats2) -> None:
        _descend(table, *lessons, targets, self.n_hidden, self.output == "softmax")

    def _for_task(self, classify: bool) -> Self:
        return replace(self, output="softmax") if classify and self.output == "auto" else self

    def _check(self) -> None:
        check_count(self, "n_hidden")
        check_choice(self, "output", "auto", "linear", "softmax")
