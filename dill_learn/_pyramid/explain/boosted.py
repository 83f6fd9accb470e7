"""The breakdown of the boosted prediction: summed lattices, keyed terms and the blend's trees."""

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2, Ints1
from dill_learn._pyramid.blend import Stages, starting_scores
from dill_learn._pyramid.explain.blend_cells import Blended
from dill_learn._pyramid.explain.breakdown import Breakdown, chosen
from dill_learn._pyramid.explain.paths import add_tree_moves
from dill_learn._pyramid.lattices.keyed.linear import KeyedLinearLattice
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.trees import Trees


def _by_output(response: Response, n_outputs: int) -> Floats2:
    """The matrix from a loss's scores to a score for each output. One that is not covered has 0."""
    loss, matrix = response.loss, np.zeros((response.loss.n_scores, n_outputs))
    matrix[:, response.outputs] = [-0.5, 0.5] if loss.binary else np.eye(loss.n_scores)
    return matrix


def _of_trees(
    trees: Trees, weights: Floats2, bins: Bytes2, groups: Ints1, outputs: Ints1, width: int
) -> Breakdown:
    """`trees` have a value for each output."""
    base, moves = np.zeros(len(outputs)), np.zeros((len(outputs), width))
    for k in np.unique(outputs):
        rows, values = np.flatnonzero(outputs == k), np.ascontiguousarray(trees.values[:, :, k])
        own, own_bins = np.zeros((len(rows), width)), bins.take(rows, axis=1)
        base[rows] = add_tree_moves(own_bins, trees.splits, values, weights, groups, own)
        moves[rows] = own
    return Breakdown(base, moves)


def _read_columns(lattice: KeyedLattice) -> list[tuple[int, float]]:
    """The columns behind a keyed lattice's term, each with its share. A linear cell's term is a
    product of its key and its features."""
    keys, features = lattice.columns.tolist(), []
    if isinstance(lattice, KeyedLinearLattice):
        features = lattice.slopes.columns.tolist()
        features += [lattice.factors.column] if lattice.factors else []
    sides = [side for side in (keys, features) if side]
    return [(column, 1 / (len(side) * len(sides))) for side in sides for column in side]


def boosted(
    blended: Blended, stages: Stages, X: Floats2, outputs: Ints1
) -> tuple[Breakdown, Floats2]:
    """The breakdown of each row's score for its output, and the scores of all, (n, n_outputs)."""
    blend, keyed, n_outputs, n_columns = blended.blend, blended.keyed, blended.n_outputs, X.shape[1]
    lattices, spread = keyed.lattices if keyed else (), _by_output(blend.response, n_outputs)
    busy = np.flatnonzero(~blend.terms.idle)
    read = busy[blend.signal_bins.sources // (1 + len(spread))]
    groups = np.append(blend.axes.columns, n_columns + read).astype(np.int64)
    trees = Trees(blend.trees.splits, blend.trees.values @ spread)
    own = _of_trees(
        trees, blend.leaf_weights, stages.bins, groups, outputs, n_columns + len(lattices)
    )
    for j, effect in stages.effects.items():
        term = chosen(effect @ spread, outputs) + own.moves[:, n_columns + j]
        for column, share in _read_columns(lattices[j]):
            own.moves[:, column] += share * term
    own = Breakdown(own.base + (blend.intercept @ spread)[outputs], own.moves[:, :n_columns])
    start, scores = _start(blended, X, outputs, stages.start @ spread)
    return own + start, scores + (stages.scores - stages.start) @ spread


def _start(
    blended: Blended, X: Floats2, outputs: Ints1, start: Floats2
) -> tuple[Breakdown, Floats2]:
    """The same for the scores that the blend starts from."""
    blend, _, summed, tables, n_outputs = blended
    if summed is None:
        return Breakdown(chosen(start, outputs), np.zeros(X.shape)), start
    cells, bins, response = summed.cells(tables), summed.axes(X), summed.response
    spread = _by_output(response, n_outputs)
    trees = Trees(summed.trees.splits, (summed.trees.values + cells[:, :, 1:]) @ spread)
    weights, groups = np.ascontiguousarray(cells[:, :, 0]), summed.axes.columns.astype(np.int64)
    if not summed.learns:
        weights = trees.leaf_weights(summed.reference, np.ones(summed.reference.shape[1]))
    own = _of_trees(trees, weights, bins, groups, outputs, X.shape[1])
    own = Breakdown(own.base + (summed.base @ spread)[outputs], own.moves)
    if response.classify:
        # Of more than two classes, `start` has been normalised, which no column did.
        return own, start if n_outputs == 2 else summed.base @ spread + trees(bins)

    def rescaled(scores: Floats1) -> Floats1:
        means = response.spread_over(response.loss.mean(scores[:, None]), n_outputs)
        return chosen(starting_scores(blend.response, blend.prior, means, len(X)), outputs)

    return own.through(rescaled), start
