"""Solving a nested lattice's cells, dropping those that add little, and rounding the rest."""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Floats3, Ints1, inline, reducing_kernel
from dill_learn._core.table import SumTable
from dill_learn._export.coded import rounded
from dill_learn._export.parents import parents_of
from dill_learn._export.slots import placed
from dill_learn._export.solved import (
    HEAD,
    PRINT_BYTES,
    STEPS,
    UNSOLVED,
    SolvedLattice,
    SolvedTable,
)
from dill_learn._pyramid.encoding.view import Features
from dill_learn._pyramid.lattices.nested import linear
from dill_learn._pyramid.lattices.nested.geometry import levels_of
from dill_learn._pyramid.lattices.nested.linear import LinearLattice
from dill_learn._pyramid.lattices.nested.vector import VectorLattice

# Nothing more is pruned from a lattice that is down to this share of its size, or to so many bytes.
_SMALL_SHARE, _SMALL_BYTES = 1 / 100, 8192
_BLURRED_BITS, _BLURRED_STEPS = 7, 8  # Of a light cell's target, and across each feature's range.
_HALVINGS = 8
_RANGE = 16.0  # Of the search for a threshold, in powers of 2.


@reducing_kernel
def _solved(sums: Floats2, parents: Ints1, levels: Ints1, penalties: Floats2, d: int) -> Floats3:
    """Each cell's coefficients, (cells, 1 + d, outputs). Cells come after their `parents`."""
    n_outputs = (sums.shape[1] - (d + 1) * (d + 2) // 2) // (d + 1)
    out = np.zeros((len(sums) + 1, d + 1, n_outputs))  # The last stays 0, as the root's parent.
    mean, factor = np.empty(d), np.empty((d, d))
    for c in range(len(sums)):
        shrinkage, ridge = penalties[0, levels[c]], penalties[1, levels[c]]
        linear.solve(sums[c], out[parents[c]], shrinkage, ridge, mean, factor, out[c])
    return out[:-1]


@inline
def _squares(sums: Floats2, c: int, change: Floats2) -> float:
    """The sum over cell c's rows of w |change' z|², from its moments of z = [1, features]."""
    total, at = 0.0, 0
    for a in range(len(change)):
        for b in range(a + 1):
            product = 0.0
            for k in range(change.shape[1]):
                product += change[a, k] * change[b, k]
            total += sums[c, at] * product * (1 if a == b else 2)
            at += 1
    return total


@reducing_kernel
def _rounded(
    sums: Floats2, parents: Ints1, exact: Floats3, n_inner: int, threshold: float
) -> tuple[np.ndarray, float]:
    """Each cell's exponent and differences, as in a record, or zeros if it is dropped; and the
    weighted squared error that leaves in the cells after the first `n_inner`, the finest.

    A cell is compared with what its parent has become, so that errors do not add up on the way
    down. It is dropped if the squared difference, summed over its rows, is below `threshold`.
    """
    n, size, n_outputs = exact.shape
    payloads = np.zeros((n, 1 + size * n_outputs), np.int8)
    held = np.empty_like(exact[:n_inner])
    held[0], change, lost = exact[0], np.empty((size, n_outputs)), 0.0
    for c in range(1, n):
        largest = 0.0
        for a in range(size):
            for k in range(n_outputs):
                change[a, k] = exact[c, a, k] - held[parents[c], a, k]
                largest = max(largest, abs(change[a, k]))
        error = _squares(sums, c, change)
        if error > threshold:
            exponent = int(
                min(max(np.ceil(4 * np.log2(largest / 127 / STEPS[0])), 1), UNSOLVED - 1)
            )
            payloads[c, 0], unit, error = exponent, STEPS[exponent], 0.0
            for a in range(size):
                for k in range(n_outputs):
                    units = min(max(np.rint(change[a, k] / unit), -127), 127)
                    payloads[c, 1 + a * n_outputs + k] = units
                    change[a, k] -= units * unit
        if c < n_inner:
            for a in range(size):
                for k in range(n_outputs):
                    held[c, a, k] = exact[c, a, k] - change[a, k]
        else:
            lost += error
    return payloads.view(np.uint8), lost


def _pruned(
    sums: Floats2, parents: Ints1, exact: Floats3, n_inner: int, error: float, n_cells: float
) -> tuple[np.ndarray, float]:
    """The payloads under the highest threshold that adds no more than `error`, and that leaves at
    least `n_cells`; and that threshold."""
    best = _rounded(sums, parents, exact, n_inner, 0.0)[0], 0.0
    if len(sums) <= n_cells:
        return best
    # Under this threshold the error holds even if every cell of the finest level is at it.
    low = np.log2(error / max(len(sums) - n_inner, 1))
    high = low + _RANGE
    for threshold in [low, *[None] * _HALVINGS]:
        middle = (low + high) / 2 if threshold is None else threshold
        payloads, lost = _rounded(sums, parents, exact, n_inner, 2.0**middle)
        if lost <= error and np.count_nonzero(payloads[:, 0]) >= n_cells:
            best, low = (payloads, 2.0**middle), middle
        elif threshold is None:
            high = middle
        else:
            low, high = low - _RANGE, low
    return best


def _penalties(lattice: VectorLattice | LinearLattice) -> Floats2:
    n_levels = len(lattice.geometry)
    ridge: Floats1 = getattr(lattice, "ridge", lattice.shrinkage)
    return np.array([lattice.shrinkage[:n_levels], ridge[:n_levels]], np.float64)


def _blurred(sums: Floats2, features: Features | None) -> Floats2:
    """The moments of a few rows give those rows away. These are as if all the rows of each cell
    lay at one point of a coarse grid, near their mean."""
    size = 1 + len(features or ())
    rows, columns = np.tril_indices(size)
    point = sums[:, np.flatnonzero(columns == 0)] / sums[:, :1]
    if features is not None:
        step = np.ptp(features.levels, axis=1).clip(1e-300) / _BLURRED_STEPS
        point[:, 1:] = np.rint(point[:, 1:] / step) * step
    totals = rounded(sums[:, len(rows) :: size], _BLURRED_BITS)
    cross = (totals[:, :, None] * point[:, None]).reshape(len(sums), sums.shape[1] - len(rows))
    return np.hstack([sums[:, :1] * point[:, rows] * point[:, columns], cross])


def solved(
    lattice: VectorLattice | LinearLattice,
    table: SumTable,
    n_outputs: int,
    tolerance: float,
    few: float,
) -> tuple[SolvedLattice, SolvedTable]:
    """Pruning moves the lattice's outputs on the rows that it learned by a mean square of about
    `tolerance` at most. No cell that is lighter than `few` keeps its exact sums."""
    features = lattice.features if isinstance(lattice, LinearLattice) else None
    d = len(features or ())
    penalties = _penalties(lattice)
    levels = levels_of(table.keys)
    rows = np.flatnonzero((table.values[:, 0] > lattice.negligible) & (levels < penalties.shape[1]))
    table = table.take(rows[np.lexsort((table.keys[rows], levels[rows]))])
    levels, parents = levels_of(table.keys), parents_of(lattice.geometry, table)
    known, size = (parents >= 0) | (levels == 0), (d + 1) * n_outputs
    root = np.zeros((d + 1, n_outputs))
    payloads = np.zeros((len(table), 1 + size), np.uint8)
    if known.any():
        sums = table.values if known.all() else table.values[known]
        parents = np.append(np.cumsum(known) - 1, -1)[parents[known]]
        exact = _solved(sums, parents, levels[known], penalties, d)
        n_inner = max(int(np.searchsorted(levels[known], levels[known][-1])), 1)
        n_cells = max(_SMALL_SHARE * table.nbytes, _SMALL_BYTES) / (HEAD + size)
        error = tolerance * sums[0, 0]
        payloads[known], threshold = _pruned(sums, parents, exact, n_inner, error, n_cells)
        root, weights = exact[0].copy(), table.values[:, 0]
        # With its parent unknown, a cell is taken to be a whole deviation away from it.
        gains = weights * (weights / (weights + penalties[0, levels])) ** 2
        payloads[~known & (gains > threshold), 0] = UNSOLVED
    kept = np.flatnonzero(payloads[:, 0])
    pilots, records, slots = placed(table.keys[kept], PRINT_BYTES, payloads[kept])
    unsolved = np.flatnonzero(payloads[kept, 0] == UNSOLVED)
    unsolved = unsolved[np.argsort(slots[unsolved])]
    sums = table.values[kept[unsolved]]
    light = sums[:, 0] <= few
    sums[light] = _blurred(sums[light], features)
    geometry = lattice.geometry.first(1 + int(levels[kept].max(initial=0)))
    return (
        SolvedLattice(lattice.name, lattice.weight, geometry, features, penalties),
        SolvedTable(root, pilots, records, slots[unsolved], sums),
    )
