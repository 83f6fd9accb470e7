"""The Newton step of the summed lattices: the gradient of all rows, over the sample's Hessian.

The sample must stand for the same rows as the sums. With the Hessian of other rows, steps in
hundreds of trees that cancel on those can add up on these.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats3
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.lattices.summed import NewtonStep, Summed
from dill_learn._pyramid.trees import Trees

_ITERATIONS = 8
_SLACK = 1.5  # A cell may hold this many times its expected weight before its step is damped.
_DAMPING = 5e-6  # For each tree, the share of all weight that allows for noise in the Hessian.
_LENGTHS = 1.0, 0.5, 0.0  # The shares of the step that validation rows choose among.
_PRIOR_ROWS = 8  # That a cell's curvature leans on the average by.


def stepped(summed: Summed, sums: Floats3, train: Batch, validation: Batch) -> Summed:
    """With as much of a new step as helps the `validation` rows, which `sums` do not hold."""
    bins, weight = summed.axes(train.X), summed.response.of(train)[1]
    step = newton_step(summed, sums, bins, weight)
    bins, (y, weight) = summed.axes(validation.X), summed.response.of(validation)
    scores = summed.trees(bins)
    moves = Trees(summed.trees.splits, step.values)(bins)

    def loss(length: float) -> float:
        means = summed.stepped(scores, length * moves)
        return round(summed.response.loss.deviances(means, y) @ weight / weight.sum(), 12)

    length = min(_LENGTHS, key=loss)
    return replace(summed, step=NewtonStep(length * step.values, length * step.residuals, step[2]))


def no_step(summed: Summed, bins: Bytes2, weight: Floats1) -> NewtonStep:
    """For cells that have yet to learn, from the bins and weights of a sample."""
    return newton_step(summed, np.zeros(summed.shape), bins, weight)


def newton_step(summed: Summed, sums: Floats3, bins: Bytes2, weight: Floats1) -> NewtonStep:
    """Solve (c H + penalty) step = gradient, where c scales the sample's rows to all rows.

    Where a cell has far more weight than the sample accounts for, H is too small. The excess adds
    at most trees * curvature * weight to it, and that goes in the penalty.
    """
    trees, loss = summed.trees, summed.response.loss
    weights = sums[:, :, :1].clip(0)
    gradient = np.ascontiguousarray(sums[:, :, 1:])
    total = weights[0].sum()
    empty = total <= 1e-9 * summed.ridge
    weight = weight if empty else weight * (total / weight.sum())
    scores = summed.base + trees(bins)
    curvature = loss.derivatives(scores, np.zeros((1, loss.n_outputs)), weight)[1]
    seen = trees.add_by_leaf(bins, np.column_stack([weight, curvature]), np.zeros(summed.shape))
    typical = curvature.sum(axis=0) / weight.sum() + 1e-300
    prior = _PRIOR_ROWS * weight.mean()
    by_cell = (seen[:, :, 1:] + prior * typical) / (seen[:, :, :1] + prior)
    if empty:
        return NewtonStep(np.zeros_like(gradient), np.zeros_like(gradient), by_cell)
    excess = (weights - _SLACK * seen[:, :, :1] - prior).clip(0)
    penalty = typical * (summed.ridge + len(trees) * (_DAMPING * total + excess))
    hessian = loss.hessian(scores, weight)

    def times(direction: Floats3) -> Floats3:
        change = hessian(Trees(trees.splits, direction)(bins))
        return trees.add_by_leaf(bins, change, penalty * direction)

    values = _conjugate_gradients(times, gradient, seen[:, :, 1:] + penalty)
    filled = weights > 1e-9 * summed.ridge
    return NewtonStep(values, filled * gradient / np.where(filled, weights, 1.0), by_cell)


def _conjugate_gradients(
    times: Callable[[Floats3], Floats3], target: Floats3, diagonal: Floats3
) -> Floats3:
    """An approximate x with `times(x) == target`, preconditioned by `diagonal`.

    Each direction is made conjugate to all before it, and not only to the last. Otherwise rounding
    in `target`, which follows the order of the rows, would grow until it showed.
    """
    solution, residual = np.zeros_like(target), target.copy()
    earlier: list[tuple[Floats3, Floats3, float]] = []
    for _ in range(_ITERATIONS):
        direction = residual / diagonal
        for other, image, size in earlier:
            direction -= (direction * image).sum() / size * other
        image = times(direction)
        size = (direction * image).sum()
        if not size > 0:
            break
        length = (direction * residual).sum() / size
        solution += length * direction
        residual -= length * image
        earlier.append((direction, image, size))
    return solution
