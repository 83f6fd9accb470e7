"""A ridge regression on many features, from its moments; and keeping it solved as rows trickle in.

Moments are as in a linear cell: the lower triangle of z z', row by row, then z y for each output.
"""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import (
    Floats1,
    Floats2,
    OutFloats1,
    OutFloats2,
    kernel,
    reducing_kernel,
)


@kernel
def _fill_square(cell: Floats1, penalty: Floats2, ridge: float, square: OutFloats2) -> None:
    """The lower triangle of moments + ridge * penalty. The intercept is not penalised.

    `cell` begins with the packed triangle. `penalty` and `square` are (m, m).
    """
    at = 0
    for a in range(len(square)):
        for b in range(a + 1):
            square[a, b] = cell[at + b] + (ridge * penalty[a, b] if b else 0.0)
        at += a + 1


def _packed(lower: Floats2) -> Floats1:
    """The upper triangle of `lower`'s transpose, row by row: (m, m) -> (m (m + 1) / 2,)."""
    return lower.T[~np.tri(len(lower), k=-1, dtype=bool)]


@reducing_kernel
def _follow(
    factor: OutFloats1,
    coefficients: OutFloats2,
    z: Floats1,
    y: Floats1,
    weight: float,
    work: OutFloats2,
) -> None:
    """Recursive least squares: b += w A^-1 z (y - b z), where A = R'R gains w z z'.

    Givens rotations fold the row into R, which stays accurate where an inverse would not. Applied
    to a unit vector they give R'^-1 z, and back-substitution does the rest.

    factor : R, packed as by `_packed`.
    coefficients : b, (outputs, m).
    z, y : (m,) and (outputs,).
    work : (2, m).
    """
    size, at, left = len(z), 0, np.sqrt(weight)
    row, gain = work[0], work[1]
    for a in range(size):
        row[a] = z[a] * left
    for a in range(size):
        line, rest = factor[at : at + size - a], row[a:]
        length = np.sqrt(line[0] * line[0] + rest[0] * rest[0])
        cos, sin = line[0] / length, rest[0] / length
        for b in range(len(line)):
            line[b], rest[b] = cos * line[b] + sin * rest[b], cos * rest[b] - sin * line[b]
        gain[a], left = sin * left, cos * left
        at += size - a
    for a in range(size - 1, -1, -1):
        at -= size - a
        line, solved, known = factor[at + 1 : at + size - a], gain[a + 1 :], 0.0
        for b in range(len(line)):
            known += line[b] * solved[b]
        gain[a] = (gain[a] - known) / factor[at]
    for k in range(len(y)):
        output, error = coefficients[k], y[k]
        for a in range(size):
            error -= output[a] * z[a]
        for a in range(size):
            output[a] += error * gain[a]


def solve(cell: Floats1, penalty: Floats2, ridge: float) -> tuple[Floats2, Floats2]:
    """Coefficients (outputs, features), and the lower Cholesky factor behind them."""
    from scipy import linalg  # Slow to load, and other kinds of cell do not need it.

    size = len(penalty)
    square = np.zeros((size, size))
    _fill_square(cell, penalty, ridge, square)
    factor = linalg.cho_factor(square.T, overwrite_a=True, check_finite=False)
    cross = cell[size * (size + 1) // 2 :].reshape(-1, size)
    coefficients = linalg.cho_solve(factor, cross.T, check_finite=False).T
    return np.ascontiguousarray(coefficients), factor[0].T


@dataclass(frozen=True)
class Solution:
    """Coefficients that can follow a new row in time m², where solving again takes m³.

    values : (1, 1 + outputs * features), the weight learned and then the coefficients.
    """

    values: Floats2
    factor: Floats1
    ridge: float

    @classmethod
    def of(cls, cell: Floats1, penalty: Floats2, ridge: float) -> "Solution":
        coefficients, lower = solve(cell, penalty, ridge)
        return cls(np.append(cell[0], coefficients)[None], _packed(lower), ridge)

    def follow(self, z: Floats1, y: Floats1, weight: float) -> None:
        """Take in a row of positive weight, in place."""
        self.values[0, 0] += weight
        coefficients = self.values[0, 1:].reshape(len(y), len(z))
        _follow(self.factor, coefficients, z, y, weight, np.empty((2, len(z))))
