"""Contributions of the nested lattices in an export.

They follow the path of `explain.paths.linear_jumps`, from one cell's mean row to the next. An
export keeps no means, so a feature's is taken to be that of the bins that the cell spans.
"""

import numpy as np

from dill_learn._core.jit import Bytes2, Floats2, Floats3, Ints1, Keys2, reducing_kernel
from dill_learn._export.slots import Pilots, slot_of
from dill_learn._export.solved import (
    HEAD,
    STEPS,
    UNSOLVED,
    SolvedLattice,
    SolvedTable,
    holds_key,
    solve_in_place,
)
from dill_learn._pyramid.encoding.bins import N_BINS
from dill_learn._pyramid.explain.nested_credits import Credits, add_lattice


@reducing_kernel
def _jumps(
    root: Floats2,
    pilots: Pilots,
    records: Bytes2,
    unsolved_slots: Ints1,
    unsolved: Floats2,
    penalties: Floats2,
    keys: Keys2,
    x: Floats2,
    bins: Bytes2,
    means: Floats3,
    outputs: Ints1,
) -> tuple[Floats2, Floats2, Floats2]:
    """What `linear_jumps` gives, from the arguments of `add_estimates`.

    bins, means : (d, n) and (levels, d, bins). The means of row i's cells are at `bins[:, i]`.
    """
    d, n_outputs = x.shape[1], root.shape[1]
    jumps = np.zeros(keys.shape)
    moves = np.zeros(x.shape)
    slopes = np.zeros(x.shape)
    cell, parent, at = np.empty_like(root), np.empty(d + 1), np.empty(d)
    for i in range(len(x)):
        k = outputs[i]
        for j in range(d + 1):
            for m in range(n_outputs):
                cell[j, m] = root[j, m]
        for j in range(d):
            at[j] = 0.0
        jumps[0, i] = root[0, k]
        for level in range(1, len(keys)):
            slot = slot_of(keys[level, i], pilots, len(records))
            if not holds_key(records, slot, keys[level, i]):
                continue
            for j in range(d + 1):
                parent[j] = cell[j, k]
                for m in range(n_outputs):
                    units = np.int8(records[slot, np.uint64(HEAD + j * n_outputs + m)])
                    cell[j, m] += STEPS[records[slot, 2]] * units
            if records[slot, 2] == UNSOLVED:
                sums = unsolved[np.searchsorted(unsolved_slots, np.int64(slot))]
                solve_in_place(sums, penalties[0, level], penalties[1, level], cell)
            jumps[level, i] = cell[0, k] - parent[0]
            for j in range(d):
                mean = means[level, j, bins[j, i]]
                jumps[level, i] += (cell[j + 1, k] - parent[j + 1]) * mean
                moves[i, j] += parent[j + 1] * (mean - at[j])
                at[j] = mean
        for j in range(d):
            slopes[i, j] = cell[j + 1, k]
            moves[i, j] += slopes[i, j] * (x[i, j] - at[j])
    return jumps, moves, slopes


def _cell_means(lattice: SolvedLattice, credits: Credits) -> tuple[Bytes2, Floats3]:
    """`bins` and `means` for `_jumps`. A feature that no level cuts keeps the mean of all, 0."""
    geometry, features = lattice.geometry, lattice.features
    d = len(features or ())
    bins = np.zeros((d, len(credits.view)), np.uint8)
    means = np.zeros((len(geometry), d, N_BINS))
    if features is None:
        return bins, means
    for a, axis in enumerate(geometry.axes):
        for j in np.flatnonzero(features.sources == credits.sources[axis]):
            values = np.interp(credits.bin_values(axis), features.knots[j], features.levels[j])
            bins[j] = credits.view.bins[axis]
            means[1:, j, 1:] = credits.cell_means(geometry, a, values)[1:, 1:]
    return bins, means


@add_lattice.register
def _(lattice: SolvedLattice, table: SolvedTable, credits: Credits) -> None:
    view, features = credits.view, lattice.features
    x = np.empty((len(view), 0)) if features is None else view.features(features)
    rows = lattice.geometry.keys(view), x, *_cell_means(lattice, credits), credits.outputs
    jumps, moves, slopes = _jumps(*table.arrays, lattice.penalties, *rows)
    if features is not None:
        credits.add_features(features, lattice.weight * moves, lattice.weight * slopes)
    credits.add_jumps(lattice.geometry, lattice.weight * jumps)
