"""Landmarks for an rbf cell: points that lie where rows do, and give no row away."""

import zlib
from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._core.table import SumTable
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice, gaussians

_GROUP = 8  # Rows that each landmark is mixed from.
_SPREAD = 1.3  # Plain means huddle together, and then fit the rows between them less well.
_MOST_WEIGHT = 0.5  # Of any one row.
_CHUNK = 512
_PROBES = 3  # For each landmark, further points at which a moved cell is to answer as before.


def mixed_points(x: Floats2, n_points: int, seed: int) -> Floats2:
    """A point near each of the first `n_points` rows of x, (n, dimensions).

    Each is the mean of a group of neighbouring rows, plus a random mix of their differences from
    that mean. It is drawn from where such rows lie, and owes at most half to any one of them.
    """
    # Rounding that follows the order of learning must not change a group or the seed. That rests on
    # the rows, so nobody without them knows the weights.
    x = np.asarray(x, np.float32).astype(np.float64)
    random = np.random.default_rng([seed, zlib.crc32(x.tobytes())])
    size, squares = min(_GROUP, len(x)), (x**2).sum(axis=1)
    points = np.empty((min(n_points, len(x)), x.shape[1]))
    for start in range(0, len(points), _CHUNK):
        centres = x[start : min(start + _CHUNK, len(points))]
        distances = squares - 2 * centres @ x.T
        groups = x[np.sort(np.argpartition(distances, size - 1, axis=1)[:, :size], axis=1)]
        noise = random.normal(0, _SPREAD / np.sqrt(size), (len(centres), size))
        noise -= noise.mean(axis=1, keepdims=True)
        room = max(_MOST_WEIGHT - 1 / size, 0.0)
        noise *= np.minimum(room / noise.max(axis=1, keepdims=True).clip(1e-9), 1.0)
        weights = 1 / size + noise
        points[start : start + len(centres)] = np.einsum("ig,igd->id", weights, groups)
    return points


def off_rows(lattice: RbfLattice, solved: SumTable) -> tuple[RbfLattice, SumTable]:
    """For a cell whose landmarks are rows: one on `mixed_points` that answers nearly the same, by
    least squares. `solved` is as `readable` gives it."""
    rows = lattice.landmarks
    moved = replace(lattice, landmarks=mixed_points(rows, len(rows), 0), on_rows=False)
    if not len(solved):
        return moved, solved
    coefficients = solved.sums[0, 1:].reshape(-1, len(rows) + 1).T
    square, cross = 1e-8 * np.eye(len(coefficients)), np.zeros(coefficients.shape)
    for x in [rows, *(mixed_points(rows, len(rows), 1 + k) for k in range(_PROBES))]:
        z = gaussians(x, moved.landmarks)
        square += z.T @ z
        cross += z.T @ (gaussians(x, rows) @ coefficients)
    values = np.append(solved.sums[0, 0], np.linalg.solve(square, cross).T)
    return moved, SumTable.of(solved.keys, values[None])
