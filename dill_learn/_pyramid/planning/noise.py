"""Fitting intervals to the errors of rows that were not learned."""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._data.columns import NUMBER
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.intervals import (
    READ_OUTPUTS,
    SHARES,
    Intervals,
    NoiseTrees,
    sizes_at,
    with_predictions,
)
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble
from dill_learn._pyramid.losses.tweedie import Gamma
from dill_learn._pyramid.planning.axes import fit_bins
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost
from dill_learn._pyramid.planning.shapes import SHAPE_BYTES, quantiles_at, shape_trees
from dill_learn._pyramid.trees import Trees

_SCHEDULE = Schedule(
    80, n_leaves=4, rate=0.2, least_rows=25, row_share=0.7, axis_share=1.0, patience=8
)
_KNOT_ROWS, _MOST_KNOTS = 200, 12
_LEAST_ROWS = 100  # For trees.
_LEAST_ROOT = 0.03  # Of the mean root of an error, so that no size is 0.
_CHANCE = 4.0  # Trees must remove as much loss as this many rows have.
_STRETCHES = 1.0, 1.1, 1.2, 1.3, 1.4  # Stopping early leaves trees short of the true contrast.
_BUDGET_DIVISOR = 32


def fit_intervals(
    rows: Batch, predicted: Floats2, kinds: tuple[str, ...], budget: int, seed: int
) -> Intervals:
    """From rows in any order, and what the model `predicted` of them without having learned them.

    Sizes are fitted to the roots of the errors, which one wild error sways less. Each half of the
    rows grows trees, and gives the quantiles its errors in units of the other half's.
    """
    order = np.argsort(rows.keys, kind="stable")  # Keys are hashes, so this order is random.
    rows, predicted = rows.take(order), predicted[order]
    weight, errors = rows.weight / rows.weight.mean(), rows.y - predicted
    unit = np.average(np.sqrt(np.abs(errors)), axis=0, weights=weight) ** 2
    unit = np.maximum(unit, 1e-12 * np.abs(predicted).max(axis=0)).clip(1e-300)
    # Rounding in the cells follows the order of the rows, and must not move a cut.
    scaled, errors = (predicted / unit).round(9), (errors / unit).round(9)
    roots = np.sqrt(np.abs(errors)).clip(_LEAST_ROOT)
    knots, sizes = _by_prediction(scaled, roots, weight)
    sizes = sizes**2
    size, noise, shapes = sizes_at(scaled, knots, sizes), [], []
    tree_bytes = 8 * _SCHEDULE.n_leaves * (4 + errors.shape[1])
    n_trees = min(_SCHEDULE.n_trees, budget // _BUDGET_DIVISOR // (2 * tree_bytes))
    if n_trees and len(rows) >= _LEAST_ROWS:
        inputs, left = with_predictions(rows.X, scaled), roots / np.sqrt(size)
        kinds = (NUMBER,) * (inputs.shape[1] - len(kinds)) + kinds
        first, second = np.arange(0, len(rows), 2), np.arange(1, len(rows), 2)
        for grown, other in ((first, second), (second, first)):
            order = np.append(grown, other)
            data = inputs[order], left[order], weight[order]
            trees = _noise_trees(kinds, *data, len(grown), n_trees, seed)
            if trees:
                # The trees model a root, so each half's is half the logarithm of the factor.
                size[other] *= np.exp(2 * trees(inputs[other]))
                noise.append(trees)
        if errors.shape[1] <= READ_OUTPUTS and budget > _BUDGET_DIVISOR * SHAPE_BYTES * len(unit):
            for k, values in enumerate((errors / size).round(9).T):
                shapes.append(shape_trees(kinds, inputs, k, values, weight, seed))
    quantiles = np.array([quantiles_at(SHARES, column, weight) for column in (errors / size).T])
    whole = (rows.y == np.rint(rows.y)).all(axis=0)
    return Intervals(unit, knots, sizes, tuple(noise), quantiles, shapes=tuple(shapes), whole=whole)


def plain_intervals(predicted: Floats2, truth: Floats2, weight: Floats1) -> Intervals:
    """Quick ones, whose size is the mean error at each prediction, and reads no column."""
    errors = truth - predicted
    knots, sizes = _by_prediction(predicted, np.abs(errors) + 1e-12, np.ones(len(weight)))
    scaled = errors / sizes_at(predicted, knots, sizes)
    quantiles = np.array([quantiles_at(SHARES, each, weight) for each in scaled.T])
    return Intervals(np.ones(truth.shape[1]), knots, sizes, (), quantiles)


def _by_prediction(predicted: Floats2, values: Floats2, weight: Floats1) -> tuple[Floats2, Floats2]:
    """The mean prediction and the mean of `values`, in groups of rows of like predictions."""
    n_groups = int(np.clip(len(weight) // _KNOT_ROWS, 1, _MOST_KNOTS))
    knots, sizes = np.empty((2, predicted.shape[1], n_groups))
    for k, column in enumerate(predicted.T):
        for g, rows in enumerate(np.array_split(np.argsort(column, kind="stable"), n_groups)):
            knots[k, g] = column[rows].mean()
            sizes[k, g] = np.average(values[rows, k], weights=weight[rows])
    return knots, sizes


def _noise_trees(
    kinds: tuple[str, ...],
    inputs: Floats2,
    roots: Floats2,
    weight: Floats1,
    n: int,
    n_trees: int,
    seed: int,
) -> NoiseTrees | None:
    """Grown on the first `n` rows, if they do better than chance on the rest. They do not read
    the date, since the rows to come have other dates."""
    signals, bins, _ = fit_bins(kinds, inputs[:n], roots[:n], weight[:n])
    axes = ColumnAxes(signals, bins.only(np.flatnonzero(~signals.dated)))
    loss, start = Gamma(roots.shape[1]), np.zeros_like(roots)
    examples = Examples(axes(inputs), roots, weight, start, n)
    trees, _, after = boost(examples, loss, replace(_SCHEDULE, n_trees=n_trees), seed)
    if after >= loss(start[n:], roots[n:], weight[n:]) * (1 - _CHANCE / n):
        return None
    scores = trees(examples.bins)[n:]
    stretch = min(_STRETCHES, key=lambda by: round(loss(by * scores, roots[n:], weight[n:]), 9))
    return _pruned(axes, Trees(trees.splits, stretch * trees.values))


def _pruned(axes: ColumnAxes, trees: Trees) -> NoiseTrees:
    return NoiseTrees(axes.only(trees.axes), trees.compacted())


def widened_later(
    intervals: Intervals, ensemble: Ensemble, held: Batch, predicted: Floats2
) -> Intervals:
    """Held-out rows share their dates with learned ones. The ensemble's own errors were measured on
    rows later than all that it had learned, and shows how much larger errors then are."""
    clock, ahead = ensemble.encoding.signals.clock, ensemble.mixture.intervals
    if clock is None or ahead is None:
        return intervals
    within = np.abs(held.y - predicted).mean(axis=0) / ensemble.scale
    later = ahead.sizes.mean(axis=1) / (within + 1e-12)
    return replace(intervals, clock=clock, later=later.clip(1).round(6))
