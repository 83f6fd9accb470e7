"""Learning how the shape of the errors, such as their skew, varies from row to row.

This is a small quantile forest. Half of the rows grow each tree, and the other half give its leaves
their quantiles, so that those are not too narrow. The trees are averaged, so quantiles never cross.
"""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.intervals import ANCHORS, NoiseTrees
from dill_learn._pyramid.planning.axes import fit_bins
from dill_learn._pyramid.planning.growing import grow_by_leaf
from dill_learn._pyramid.trees import NONE, PARENT, Trees

_N_TREES, _N_LEAVES = 12, 16
SHAPE_BYTES = 8 * _N_TREES * _N_LEAVES * (4 + len(ANCHORS))
_LEVELS = 0.5, 0.1, 0.9, 0.5  # Each tree in turn parts the rows above one of these from the rest.
_LEAST_ROWS = 50  # In a leaf.
_PRIOR_ROWS = 20.0  # That the quantiles of all rows count for in a leaf.
_CHANCE = 12.0  # The chi-square that a split must reach, which noise seldom does.
_AXIS_SHARE = 0.7


def quantiles_at(levels: Floats1, values: Floats1, weight: Floats1) -> Floats1:
    """Of n rows of equal weight, the i-th lies at i / (n + 1): a further row falls in each gap
    with the same chance."""
    order = np.argsort(values, kind="stable")
    weight = weight[order] / weight.mean()
    ranks = np.cumsum(weight) - weight / 2 + 0.5
    return np.interp(levels, ranks / (len(values) + 1), values[order])


def shape_trees(
    kinds: tuple[str, ...],
    inputs: Floats2,
    target: int,
    errors: Floats1,
    weight: Floats1,
    seed: int,
) -> NoiseTrees | None:
    """None if the shape of the `errors` is the same everywhere, as far as these rows show.

    Every third tree reads only the target's prediction, which is column `target` of the `inputs`.
    What goes with the other columns lasts less well, since it may be true of a few days only.
    """
    if len(errors) < 4 * _LEAST_ROWS:
        return None
    order = np.argsort(errors, kind="stable")
    is_high = (errors > errors[order[len(order) // 2]]).astype(np.float64)
    signals, bins, signal_values = fit_bins(kinds, inputs, is_high[:, None], weight)
    axes = ColumnAxes(signals, bins.only(np.flatnonzero(~signals.dated)))
    binned = np.ascontiguousarray(axes(inputs, signal_values)[:, order])
    errors = errors[order]
    weight = weight[order]
    n_bins = binned.max(axis=1).astype(np.int64) + 1
    usual = quantiles_at(ANCHORS, errors, weight)
    splits = np.zeros((_N_TREES, _N_LEAVES - 1, 4), np.int64)
    values = np.tile(usual, (_N_TREES, _N_LEAVES, 1))
    random = np.random.default_rng(seed)
    for t in range(_N_TREES):
        level, reads_columns = _LEVELS[t % len(_LEVELS)], t % 3 > 0
        above = errors > np.interp(level, ANCHORS, usual)
        gradient = weight * (above - np.average(above, weights=weight))
        grows = (random.random(len(errors)) < 0.5)[order]
        drawn = (random.random(len(axes)) < _AXIS_SHARE) & reads_columns
        read = np.union1d([target], np.flatnonzero(drawn))
        rows = binned, read, n_bins[read], np.flatnonzero(grows).astype(np.int32), gradient, weight
        splits[t], gains = grow_by_leaf(*rows, _N_LEAVES, _PRIOR_ROWS, float(_LEAST_ROWS), 0 * read)
        by_chance = gains < _CHANCE * level * (1 - level) * (weight @ weight) / weight.sum()
        splits[t, np.logical_or.accumulate(by_chance), PARENT] = NONE
        leaves = Trees(splits[t : t + 1], values[:1]).leaves(binned)[0]
        for leaf in np.unique(leaves[~grows]) if leaves.any() else ():
            held = ~grows & (leaves == leaf)
            found = quantiles_at(ANCHORS, errors[held], weight[held])
            trust = held.sum() / (held.sum() + _PRIOR_ROWS)
            values[t, leaf] = trust * found + (1 - trust) * usual
    trees = Trees(splits, values / _N_TREES)
    return NoiseTrees(axes.only(trees.axes), trees.compacted()) if len(trees.axes) else None
