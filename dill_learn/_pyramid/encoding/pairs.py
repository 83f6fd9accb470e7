"""Terms of a score that depend on two columns at once, on a coarse grid."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Floats2,
    Floats3,
    Ints2,
    OutFloats2,
    OutFloats3,
    kernel,
)
from dill_learn._pyramid.encoding.bins import bin_mass

_SIDE = 8
_MOST_PAIRS = 24
_MOST_COLUMNS = 48


@kernel
def _add_pair_terms(
    bins: Bytes2, axes: Ints2, rows: Bytes2, terms: Floats3, out: OutFloats2
) -> None:
    """out[i, 0] += sum over pairs p of terms[p, u, v], where (u, v) is row i's square.

    bins : (all axes, n).
    axes : (pairs, 2).
    rows : (2 * pairs, bins), the coarse bin of each bin, for each axis of each pair.
    terms : (pairs, side, side).
    """
    for p in range(len(axes)):
        for i in range(bins.shape[1]):
            first, second = bins[axes[p, 0], i], bins[axes[p, 1], i]
            out[i, 0] += terms[p, rows[2 * p, first], rows[2 * p + 1, second]]


@dataclass(frozen=True)
class Pairs:
    """Pair p reads the two `axes[p]`. `rows[2p]` and `rows[2p + 1]` take their bins to a row and a
    column of `terms[p]`."""

    axes: Ints2
    rows: Bytes2
    terms: Floats3

    @property
    def nbytes(self) -> int:
        return self.axes.nbytes + self.rows.nbytes + self.terms.nbytes

    def add_to(self, scores: Floats2, bins: Bytes2) -> None:
        _add_pair_terms(bins, self.axes, self.rows, self.terms, scores)


def _pair_sums(coarse: Bytes2, pairs: Ints2, pulls: Floats1, masses: Floats1) -> Floats3:
    """For each pair and each square of its grid, the sums of the pulls and of the masses.

    coarse : (axes, n) coarse bins.
    pairs : (pairs, 2) axes.
    pulls, masses : (n,), each row's negative gradient and Hessian.
    Returns (pairs, side², 2).
    """
    sums = np.zeros((len(pairs), _SIDE * _SIDE, 2))
    _add_by_square(coarse, pairs, pulls, masses, sums)
    return sums


@kernel
def _add_by_square(
    coarse: Bytes2, pairs: Ints2, pulls: Floats1, masses: Floats1, sums: OutFloats3
) -> None:
    for p in range(len(pairs)):
        for i in range(len(pulls)):
            square = np.uint32(coarse[pairs[p, 0], i] * _SIDE + coarse[pairs[p, 1], i])
            sums[p, square, 0] += pulls[i]
            sums[p, square, 1] += masses[i]


def _evidence(sums: Floats3, noise: float) -> tuple[Floats1, Floats1]:
    """Each grid's chi-squared, and its degrees of freedom."""
    chi2 = (sums[..., 0] ** 2 / (sums[..., 1] + 1e-9)).sum(axis=1) / noise
    return chi2, (sums[..., 1] > 0).sum(axis=1)


def _standing_out(sums: Floats3, noise: float) -> Floats1:
    """Standard deviations above chance, on the grid or on one of half its resolution."""
    half = _SIDE // 2
    halved = sums.reshape(-1, half, 2, half, 2, 2).sum(axis=(2, 4)).reshape(len(sums), -1, 2)
    tests = [_evidence(grid, noise) for grid in (sums, halved)]
    return np.max([(chi2 - free) / np.sqrt(2 * free + 8) for chi2, free in tests], axis=0)


def fit_pairs(bins: Bytes2, axes: np.ndarray, pulls: Floats1, masses: Floats1) -> Pairs | None:
    """The pairs that explain what single terms left, as Newton's `pulls` and `masses` for each row.

    `axes` are the candidates, the likeliest first.
    """
    axes, noise = axes[:_MOST_COLUMNS], pulls @ pulls / masses.sum() + 1e-300
    mass = bin_mass(bins[axes])
    middles = (np.cumsum(mass, axis=1) - mass / 2) / len(pulls)
    rows = np.minimum(middles * _SIDE, _SIDE - 1).astype(np.uint8)
    coarse = np.array([row[bins[axis]] for row, axis in zip(rows, axes, strict=True)])
    pairs = np.array(list(combinations(range(len(axes)), 2)))
    standing = _standing_out(_pair_sums(coarse, pairs, pulls, masses), noise)
    best = np.argsort(-standing, kind="stable")[:_MOST_PAIRS]
    pairs, pulls = pairs[best[standing[best] > 5]], pulls.copy()
    terms = np.zeros((len(pairs), _SIDE * _SIDE))
    for _ in range(2):
        for pair, term in zip(pairs, terms, strict=True):
            squares = coarse[pair[0]] * _SIDE + coarse[pair[1]]
            pulls += term[squares] * masses
            sums = _pair_sums(coarse, pair[None], pulls, masses)
            (chi2,), (free,) = _evidence(sums, noise)
            # Empirical Bayes: the more of a grid is chance, the more its means are shrunk.
            prior = masses.sum() / max(chi2 - free, 1e-9)
            term[:] = sums[0, :, 0] / (sums[0, :, 1] + prior)
            pulls -= term[squares] * masses
    if not len(pairs):
        return None
    return Pairs(axes[pairs], rows[pairs.ravel()], terms.reshape(-1, _SIDE, _SIDE))
