"""Linear cells: ridge moments, solved toward the parent's solution.

With z = [1, features], a cell holds the lower triangle of the sum of w z z', row by row, and
then the sum of w y z for each output.
"""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.index import prefetch
from dill_learn._core.jit import (
    Floats1,
    Floats2,
    OutFloats1,
    OutFloats2,
    OutFloats3,
    Rows1,
    Rows2,
    inline,
    kernel,
    reducing_kernel,
)
from dill_learn._core.table import SumTable
from dill_learn._pyramid.encoding.view import Features, View
from dill_learn._pyramid.lattices.nested.base import Lattice, Targets


def moments_width(n_features: int, n_outputs: int) -> int:
    return (n_features + 1) * (n_features + 2) // 2 + (n_features + 1) * n_outputs


def nested_order(rows: Rows2) -> Rows1:
    """An order of the rows in which those of any one cell, at any level, come together.

    It is a radix sort on a byte of each level's row number, finest first. Siblings that share that
    byte may interleave, which costs time and changes no result.
    """
    order = np.arange(rows.shape[1], dtype=np.int32)
    if len(order) > 1:
        for cells in rows[:0:-1].astype(np.uint8):
            order = order.take(cells.take(order).argsort(kind="stable"))
    return order


@inline
def shared_levels(rows: Rows2, i: int, other: int) -> int:
    """How many levels, from the root down, have rows `i` and `other` in one cell."""
    level = 0
    while level < len(rows) and rows[level, i] == rows[level, other]:
        level += 1
    return level


@inline
def _add_row(
    cell: OutFloats1, z: Floats1, y: Floats1, weight: float, classify: bool, n_outputs: int
) -> None:
    """cell += w [the lower triangle of z z', row by row; then z y for each output].

    z : (1 + d,), a 1 and then the features.
    y : (outputs,), or (1,) with the class's position.
    """
    size, at = np.uint64(len(z)), np.uint64(0)
    for a in range(size):
        scaled = weight * z[a]
        for b in range(a + np.uint64(1)):
            cell[at + b] += scaled * z[b]
        at += a + np.uint64(1)
    for k in range(1 if classify else n_outputs):
        start = at + size * (np.uint64(y[0]) if classify else np.uint64(k))
        scaled = weight if classify else weight * y[k]
        for b in range(size):
            cell[start + b] += scaled * z[b]


@kernel
def add_row(cell: OutFloats1, z: Floats1, y: Floats1, weight: float) -> None:
    """Add one row to a cell's moments. `y` has a value for each output."""
    _add_row(cell, z, y, weight, False, len(y))


def accumulate(
    sums: OutFloats2,
    rows: Rows2,
    order: Rows1,
    x: Floats2,
    y: Floats2,
    weight: Floats1,
    classify: bool,
) -> None:
    """Sum each run of rows once, at the finest level, and hand the sum up from level to level.

    sums : (cells, width), moments as in `_add_row`.
    rows, order : (levels, n) cells, and (n,) from `nested_order`.
    x, y : (n, d), and (n, outputs) or (n, 1) class positions.
    """
    running, z = np.zeros((len(rows) + 1, sums.shape[1])), np.ones(x.shape[1] + 1)
    _accumulate(sums, rows, order, x, y, weight, classify, running, z)


@reducing_kernel
def _accumulate(
    sums: OutFloats2,
    rows: Rows2,
    order: Rows1,
    x: Floats2,
    y: Floats2,
    weight: Floats1,
    classify: bool,
    running: OutFloats2,
    z: OutFloats1,
) -> None:
    n_levels, width, size = len(rows), sums.shape[1], x.shape[1] + 1
    n_outputs = (width - size * (size + 1) // 2) // size
    for position in range(len(order)):
        i = order[position]
        if position + 8 < len(order):
            prefetch(x, order[position + 8] * (size - 1))
            prefetch(x, order[position + 8] * (size - 1) + size - 2)
            for level in range(max(n_levels - 2, 0), n_levels):
                for j in range(0, min(width, 256), 8):
                    prefetch(sums, rows[level, order[position + 2]] * width + j)
        for j in range(1, size):
            z[j] = x[i, j - 1]
        _add_row(running[n_levels], z, y[i], weight[i], classify, n_outputs)
        shared = shared_levels(rows, i, order[position + 1]) if position + 1 < len(order) else 0
        for level in range(n_levels - 1, shared - 1, -1):
            cell, run, parent = sums[rows[level, i]], running[level + 1], running[level]
            for j in range(width):
                cell[j] += run[j]
            for j in range(width):
                parent[j] += run[j]
            for j in range(width):
                run[j] = 0.0


@inline
def _factorise(cell: Floats1, mean: OutFloats1, ridge: float, factor: OutFloats2) -> None:
    """Cholesky of the centred moments plus the ridge. The diagonal is stored inverted.

    L L' = sum of w (x - mean)(x - mean)' + ridge I. Writes `mean`, (d,), and L to `factor`, (d,
    d).
    """
    d = len(mean)
    for a in range(d):
        at = (a + 1) * (a + 2) // 2
        mean[a] = cell[at] / cell[0]
        for b in range(a + 1):
            value = cell[at + 1 + b] - cell[at] * mean[b]
            for c in range(b):
                value -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = value * factor[b, b]
            else:
                factor[a, a] = 1 / np.sqrt(max(value, 0.0) + ridge)


@inline
def solve(
    cell: Floats1,
    parent: Floats2,
    shrinkage: float,
    ridge: float,
    mean: OutFloats1,
    factor: OutFloats2,
    out: OutFloats2,
) -> None:
    """Coefficients (1 + d, outputs), penalised for leaving the parent's.

    Slopes: (C + ridge I) b = c + ridge b_parent, in moments centred on the cell's mean. The
    value at that mean is shrunk like a vector cell's.
    """
    d, n_outputs = len(mean), out.shape[1]
    cross = (d + 1) * (d + 2) // 2
    _factorise(cell, mean, ridge, factor)
    for a in range(d):
        for k in range(n_outputs):
            at = cross + k * (d + 1)
            out[a + 1, k] = cell[at + a + 1] - cell[at] * mean[a] + ridge * parent[a + 1, k]
    for k in range(n_outputs):
        for a in range(d):
            value = out[a + 1, k]
            for b in range(a):
                value -= factor[a, b] * out[b + 1, k]
            out[a + 1, k] = value * factor[a, a]
        inherited, slope_part = parent[0, k], 0.0
        for a in range(d - 1, -1, -1):
            value = out[a + 1, k]
            for b in range(a + 1, d):
                value -= factor[b, a] * out[b + 1, k]
            out[a + 1, k] = value * factor[a, a]
            inherited += mean[a] * parent[a + 1, k]
            slope_part += mean[a] * out[a + 1, k]
        at_mean = (cell[cross + k * (d + 1)] + shrinkage * inherited) / (cell[0] + shrinkage)
        out[0, k] = at_mean - slope_part


def estimate(
    sums: Floats2,
    rows: Rows2,
    order: Rows1,
    x: Floats2,
    shrinkage: Floats1,
    ridge: Floats1,
    scale: float,
    classify: bool,
    out: OutFloats2,
) -> None:
    """Solve each cell on the way down, once for each run of rows in it.

    out[i] += scale * (b[0] + x[i] @ b[1:]), where b is from `solve` for the finest cell that
    exists. Class scores are clipped to [0, 1] before scaling.

    rows, order : (levels, n) cells or -1, and (n,) from `nested_order`.
    shrinkage, ridge : (levels,).
    x, out : (n, d) and (n, outputs).
    """
    d = x.shape[1]
    work = np.zeros((len(rows) + 1, d + 1, out.shape[1])), np.empty(d), np.empty((d, d))
    _estimate(sums, rows, order, x, shrinkage, ridge, scale, classify, out, *work)


@reducing_kernel
def _estimate(
    sums: Floats2,
    rows: Rows2,
    order: Rows1,
    x: Floats2,
    shrinkage: Floats1,
    ridge: Floats1,
    scale: float,
    classify: bool,
    out: OutFloats2,
    solved: OutFloats3,
    mean: OutFloats1,
    factor: OutFloats2,
) -> None:
    d, n_outputs = x.shape[1], out.shape[1]
    depth = 0  # How many of the current row's cells exist.
    for position in range(len(order)):
        i = order[position]
        shared = shared_levels(rows, i, order[position - 1]) if position else 0
        depth = min(depth, shared)
        while depth < len(rows) and rows[depth, i] >= 0:
            cell = sums[rows[depth, i]]
            if cell[0] <= 1e-9 * ridge[depth]:
                break
            parent, coefficients = solved[depth], solved[depth + 1]
            solve(cell, parent, shrinkage[depth], ridge[depth], mean, factor, coefficients)
            depth += 1
        coefficients = solved[depth]
        for k in range(n_outputs):
            value = coefficients[0, k]
            for j in range(d):
                value += coefficients[j + 1, k] * x[i, j]
            out[i, k] += scale * (min(max(value, 0.0), 1.0) if classify else value)


@dataclass(frozen=True)
class LinearLattice(Lattice):
    """For each level, `shrinkage` holds a cell's mean to its parent's, and `ridge` its slopes."""

    kind = "linear"

    features: Features
    shrinkage: Floats1
    ridge: Floats1

    @property
    def nbytes(self) -> int:
        return self.geometry.nbytes + self.features.nbytes

    @property
    def sources(self) -> np.ndarray:
        return self.features.sources

    @property
    def negligible(self) -> float:
        return float(self.shrinkage[0])

    def width(self, n_outputs: int) -> int:
        return moments_width(len(self.features), n_outputs)

    def learn(self, table: SumTable, view: View, targets: Targets) -> None:
        rows, x = self.insert(table, view), view.features(self.features)
        y, weight, classify, _ = targets
        accumulate(table.sums, rows, nested_order(rows), x, y, weight, classify)

    def predict(
        self, table: SumTable, view: View, rows: Rows2, out: np.ndarray, classify: bool
    ) -> None:
        x, order = view.features(self.features), nested_order(rows)
        estimate(table.sums, rows, order, x, self.shrinkage, self.ridge, self.weight, classify, out)
