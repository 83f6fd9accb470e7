"""The rbf cell: ridge moments of Gaussian features around landmarks, in a linear cell's form."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from dill_learn._lattice.jit import Floats1, Floats2, OutFloats1, Rows2, kernel
from dill_learn._lattice.stored import stored
from dill_learn._lattice.table import SumTable
from dill_learn._lattice.threads import in_threads
from dill_learn._pyramid.encoding import Features, View
from dill_learn._pyramid.linear import moments_width
from dill_learn._pyramid.member import Member, Targets

_CHUNK = 2048
# Of the plain ridge in the penalty. It keeps the solution from depending on rounding in the sums.
_JITTER = 0.01


@kernel
def _add_triangle(cell: OutFloats1, square: Floats2, sign: float) -> None:
    at = 0
    for a in range(len(square)):
        own, source = cell[at : at + a + 1], square[a]
        for b in range(a + 1):
            own[b] += sign * source[b]
        at += a + 1


@kernel
def _add_to_square(cell: Floats1, penalty: Floats2, ridge: float) -> Floats2:
    """The lower triangle of moments + ridge * penalty. The intercept is not penalised."""
    square, at = np.zeros_like(penalty), 0
    for a in range(len(square)):
        for b in range(a + 1):
            square[a, b] = cell[at + b] + (ridge * penalty[a, b] if b else 0.0)
        at += a + 1
    return square


def gaussians(x: Floats2, landmarks: Floats2) -> Floats2:
    """[1, exp(-|x - landmark|²) for each landmark], (n, 1 + landmarks)."""
    left = np.column_stack([x, (x**2).sum(axis=1), np.ones(len(x))])
    right = np.zeros((len(landmarks) + 1, left.shape[1]))
    right[1:, :-2], right[1:, -2], right[1:, -1] = 2 * landmarks, -1, -(landmarks**2).sum(axis=1)
    exponents = left @ right.T
    # Far tails would be subnormal once squared, and arithmetic on those is very slow.
    return np.exp(np.maximum(exponents, -60.0, out=exponents), out=exponents)


@stored("pyramid.rbf")
@dataclass(frozen=True)
class RbfMember(Member):
    """One cell, the root: kernel ridge regression in Nyström's approximation.

    projection : (features, dimensions) that wide rows are reduced by, or None.
    landmarks : (m, dimensions), scaled, as the features are, so that the kernel has width 1.
    """

    kind = "rbf"

    features: Features
    projection: Floats2 | None
    landmarks: Floats2
    ridge: float

    @property
    def nbytes(self) -> int:
        projection = 0 if self.projection is None else self.projection.nbytes
        return self.features.nbytes + projection + self.landmarks.nbytes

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
        x = view.features(self.features)
        return x if self.projection is None else x @ self.projection

    def learn(self, table: SumTable, view: View, targets: Targets, threads: int = 1) -> None:
        """Threads take a chunk each and the chunks are added in order, so their number changes
        no bit of the result, as BLAS's own threads would."""
        root = self.insert(table, view.slice(0, 1))[0, 0]
        cell, size, x = table.sums[root], len(self.landmarks) + 1, self.inputs(view)

        def moments(start: int) -> tuple[Floats2, Floats2]:
            own = targets.slice(start, start + _CHUNK)
            z = gaussians(x[start : start + _CHUNK], self.landmarks)
            cross = (own.dense() * own.weight[:, None]).T @ z
            z *= np.sqrt(np.abs(own.weight))[:, None]
            return z.T @ z, cross

        starts = range(0, len(x), _CHUNK)
        for first in range(0, len(starts), threads):
            for square, cross in in_threads(moments, starts[first : first + threads], threads):
                _add_triangle(cell, square, float(np.sign(targets.weight[0])))
                cell[size * (size + 1) // 2 :] += cross.ravel()

    def penalty(self) -> Floats2:
        """(1 + m, 1 + m), of which the first row and column are not used."""
        kernels = gaussians(np.vstack([self.landmarks[:1], self.landmarks]), self.landmarks)
        kernels[np.diag_indices_from(kernels)] += _JITTER
        return kernels

    def solve(self, cell: Floats1, penalty: Floats2) -> Floats2:
        """Coefficients (outputs, 1 + m)."""
        size = len(penalty)
        cross = cell[size * (size + 1) // 2 :].reshape(-1, size)
        if cell[0] <= 0:
            return np.zeros_like(cross)
        # Rounding in the sums grows with them, and must never outweigh the penalty.
        square = _add_to_square(cell, penalty, max(self.ridge, 1e-9 * cell[0]))
        factor = linalg.cho_factor(square.T, overwrite_a=True, check_finite=False)
        return np.ascontiguousarray(linalg.cho_solve(factor, cross.T, check_finite=False).T)

    def readable(self, table: SumTable, n_outputs: int) -> SumTable:
        """The root's weight and coefficients, solved when first asked for."""
        if not len(table):
            return SumTable(1 + n_outputs * (len(self.landmarks) + 1))
        if table.solved is None:
            coefficients = self.solve(table.sums[0], self.penalty())
            table.solved = SumTable.of(table.keys, np.append(table.sums[0, 0], coefficients)[None])
        return table.solved

    def predict(
        self, table: SumTable, view: View, rows: Rows2, out: np.ndarray, classify: bool
    ) -> None:
        if not len(table):
            return
        coefficients, x = table.sums[0, 1:].reshape(out.shape[1], -1), self.inputs(view)
        for start in range(0, len(x), _CHUNK):
            own = gaussians(x[start : start + _CHUNK], self.landmarks) @ coefficients.T
            out[start : start + _CHUNK] += self.weight * (own.clip(0, 1) if classify else own)
