"""The rbf cell: ridge moments of Gaussian features around landmarks, in a linear cell's form."""

import math
from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import (
    Floats1,
    Floats2,
    OutFloats1,
    OutFloats2,
    Rows2,
    kernel,
    reducing_kernel,
)
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._pyramid.encoding.view import Features, View
from dill_learn._pyramid.lattices.nested.base import Lattice, Targets
from dill_learn._pyramid.lattices.nested.linear import add_row, moments_width
from dill_learn._pyramid.lattices.nested.ridge import Solution

_CHUNK = 2048
_FEW = 16  # Up to so many rows, one at a time is quicker than matrix products and solving again.
# Of the plain ridge in the penalty. It keeps the solution from depending on rounding in the sums.
_JITTER = 0.01


@kernel
def _add_triangle(cell: OutFloats1, square: Floats2, sign: float) -> None:
    """cell[: m (m + 1) / 2] += sign * the lower triangle of `square`, (m, m), row by row."""
    at = 0
    for a in range(len(square)):
        target, source = cell[at : at + a + 1], square[a]
        for b in range(a + 1):
            target[b] += sign * source[b]
        at += a + 1


@reducing_kernel
def _exponents(x: Floats2, landmarks: Floats2, out: OutFloats2) -> None:
    """-|x - landmark|² for each landmark, from column 1 on: (n, d) and (m, d) -> (n, 1 + m)."""
    for i in range(len(x)):
        for a in range(len(landmarks)):
            total = 0.0
            for j in range(x.shape[1]):
                gap = x[i, j] - landmarks[a, j]
                total += gap * gap
            out[i, a + 1] = -total


def gaussians(x: Floats2, landmarks: Floats2) -> Floats2:
    """[1, exp(-|x - landmark|²) for each landmark], (n, 1 + landmarks)."""
    if len(x) <= _FEW:
        exponents = np.zeros((len(x), len(landmarks) + 1))
        _exponents(x, landmarks, exponents)
    else:
        left = np.column_stack([x, (x**2).sum(axis=1), np.ones(len(x))])
        right = np.zeros((len(landmarks) + 1, left.shape[1]))
        right[1:, :-2], right[1:, -2] = 2 * landmarks, -1
        right[1:, -1] = -(landmarks**2).sum(axis=1)
        exponents = left @ right.T
    # Far tails would be subnormal once squared, and arithmetic on those is very slow.
    return np.exp(np.maximum(exponents, -60.0, out=exponents), out=exponents)


@dataclass(frozen=True)
class RbfLattice(Lattice):
    """One cell, the root: kernel ridge regression in Nyström's approximation.

    projection : (features, dimensions) that wide rows are reduced by, or None.
    landmarks : (m, dimensions), scaled, as the features are, so that the kernel has width 1.
    on_rows : whether the landmarks are training rows themselves, which no export may hold.
    """

    kind = "rbf"

    features: Features
    projection: Floats2 | None
    landmarks: Floats2
    ridge: float
    on_rows: bool = False

    @property
    def nbytes(self) -> int:
        projection = 0 if self.projection is None else self.projection.nbytes
        factor = 4 * (len(self.landmarks) + 2) ** 2
        return self.features.nbytes + projection + self.landmarks.nbytes + factor

    @property
    def sources(self) -> np.ndarray:
        return self.features.sources

    @property
    def n_solved(self) -> int:
        return len(self.landmarks) + 4

    @property
    def negligible(self) -> float:
        return 1e-9 * self.ridge

    def width(self, n_outputs: int) -> int:
        return moments_width(len(self.landmarks), n_outputs)

    def inputs(self, view: View) -> Floats2:
        x = self.features(view)
        return x if self.projection is None else x @ self.projection

    def learn(self, table: SumTable, view: View, targets: Targets, threads: int = 1) -> None:
        """Threads take a chunk each and the chunks are added in order, so their number changes
        no bit of the result, as BLAS's own threads would."""
        solution = table.solved
        root = self.insert(table, view.slice(0, 1))[0, 0]
        cell, size, x = table.sums[root], len(self.landmarks) + 1, self.inputs(view)
        if len(x) <= _FEW:
            table.solved = self._learn_few(cell, solution, x, targets)
            return

        def moments(start: int) -> tuple[Floats2, Floats2]:
            chunk = targets.slice(start, start + _CHUNK)
            z = gaussians(x[start : start + _CHUNK], self.landmarks)
            cross = (chunk.dense() * chunk.weight[:, None]).T @ z
            z *= np.sqrt(np.abs(chunk.weight))[:, None]
            return z.T @ z, cross

        starts = range(0, len(x), _CHUNK)
        for first in range(0, len(starts), threads):
            for square, cross in in_threads(moments, starts[first : first + threads], threads):
                _add_triangle(cell, square, float(np.sign(targets.weight[0])))
                cell[size * (size + 1) // 2 :] += cross.ravel()

    def _learn_few(
        self, cell: Floats1, solution: Solution | None, x: Floats2, targets: Targets
    ) -> Solution | None:
        """Returns the solution, if there was one and it could follow these rows."""
        y = np.ascontiguousarray(targets.dense())
        rows = list(zip(gaussians(x, self.landmarks), y, targets.weight, strict=True))
        for row in rows:
            add_row(cell, *row)
        if solution is None or targets.weight[0] < 0 or solution.ridge != self.ridge_at(cell[0]):
            return None
        for row in rows:
            solution.follow(*row)
        return solution

    def penalty(self) -> Floats2:
        """(1 + m, 1 + m), of which the first row and column are not used."""
        kernels = gaussians(np.vstack([self.landmarks[:1], self.landmarks]), self.landmarks)
        kernels[np.diag_indices_from(kernels)] += _JITTER
        return kernels

    def ridge_at(self, weight: float) -> float:
        """Rounding in the sums grows with their weight, and this floor keeps it from showing.
        It rises in steps, so that a solution lasts from one row to the next."""
        return self.ridge * 2.0 ** round(math.log2(max(1.0, 1e-7 * weight / self.ridge)))

    def readable(self, table: SumTable, n_outputs: int) -> SumTable:
        """The root's weight and coefficients, solved when first asked for."""
        if not len(table) or table.sums[0, 0] <= 0:
            return SumTable(1 + n_outputs * (len(self.landmarks) + 1))
        cell = table.sums[0]
        if table.solved is None:
            table.solved = Solution.of(cell, self.penalty(), self.ridge_at(cell[0]))
        return SumTable.of(table.keys, table.solved.values)

    def predict(
        self, table: SumTable, view: View, rows: Rows2, out: np.ndarray, classify: bool
    ) -> None:
        if not len(table):
            return
        coefficients, x = table.sums[0, 1:].reshape(out.shape[1], -1), self.inputs(view)
        for start in range(0, len(x), _CHUNK):
            said = gaussians(x[start : start + _CHUNK], self.landmarks) @ coefficients.T
            out[start : start + _CHUNK] += self.weight * (said.clip(0, 1) if classify else said)
