"""Vector cells: a weight and the sum of the targets."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.index import AHEAD, prefetch
from dill_learn._core.jit import Floats1, Floats2, OutFloats1, OutFloats2, Rows2, kernel
from dill_learn._core.table import SumTable
from dill_learn._pyramid.encoding.view import View
from dill_learn._pyramid.lattices.nested.base import Lattice, Targets


@kernel
def accumulate(sums: OutFloats2, rows: Rows2, y: Floats2, weight: Floats1, classify: bool) -> None:
    """A cell is [sum of w, sum of w y].

    sums : (cells, 1 + outputs).
    rows : (levels, n), each row's cells.
    y : (n, outputs), or (n, 1) class positions, which count as one-hot.
    """
    width, n = sums.shape[1], rows.shape[1]
    for level in range(len(rows)):
        cells = rows[level]
        for i in range(n):
            if i + AHEAD < n:
                prefetch(sums, cells[i + AHEAD] * width)
                prefetch(sums, cells[i + AHEAD] * width + width - 1)
            row = np.uint32(cells[i])
            sums[row, 0] += weight[i]
            if classify:
                sums[row, np.uint32(y[i, 0] + 1)] += weight[i]
            else:
                for k in range(1, width):
                    sums[row, k] += weight[i] * y[i, k - 1]


@kernel
def _estimate(
    sums: Floats2, rows: Rows2, shrinkage: Floats1, left: OutFloats1, out: OutFloats2
) -> None:
    """A cell's estimate is (sum of w y + s * its parent's estimate) / (sum of w + s).

    Unrolled from the finest level up, each cell takes its share of what is left.

    sums : (cells, 1 + outputs).
    rows : (levels, n), each row's cells, or -1.
    shrinkage : (levels,), the s of each.
    left : (n,), each row's scale at first.
    out : (n, outputs), which gains that times the finest cell's estimate.
    """
    width, n = sums.shape[1], rows.shape[1]
    for level in range(len(rows) - 1, -1, -1):
        cells, s = rows[level], shrinkage[level]
        for i in range(n):
            if i + AHEAD < n:
                prefetch(sums, cells[i + AHEAD] * width)
                prefetch(sums, cells[i + AHEAD] * width + width - 1)
            if cells[i] < 0:
                continue
            row = np.uint32(cells[i])
            if sums[row, 0] > 0:
                share = left[i] / (sums[row, 0] + s)
                left[i] = share * s
                for k in range(width - 1):
                    out[i, k] += share * sums[row, k + 1]


@dataclass(frozen=True)
class VectorLattice(Lattice):
    """`shrinkage` is, for each level, the weight of rows that a cell's parent counts for."""

    kind = "vector"

    shrinkage: Floats1

    @property
    def negligible(self) -> float:
        return float(self.shrinkage[0])

    def width(self, n_outputs: int) -> int:
        return 1 + n_outputs

    def learn(self, table: SumTable, view: View, targets: Targets) -> None:
        rows = self.insert(table, view)
        accumulate(table.sums, rows, targets.y, targets.weight, targets.classify)

    def predict(
        self, table: SumTable, view: View, rows: Rows2, out: np.ndarray, classify: bool
    ) -> None:
        _estimate(table.sums, rows, self.shrinkage, np.full(len(out), self.weight, float), out)
