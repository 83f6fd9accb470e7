"""The k nearest grid points: Algorithm 2."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from dill_learn._lattice.jit import Floats2, Ints2, OutFloats1, OutInts2, inline, kernel
from dill_learn._lattice.plugin import check_choice, check_count, check_number
from dill_learn._lattice.stored import stored
from dill_learn.neighborhoods._radius import within
from dill_learn.neighborhoods.base import Neighborhood, Neighbors, in_steps, one_row

_MAX_K = 10_000


@inline
def _step(rank: int, side: int) -> int:
    """The rank-th nearest integer to a number just to one `side` of 0: 0, side, -side, 2 side..."""
    return side * ((rank + 1) >> 1) * (2 * (rank & 1) - 1)


@inline
def _precedes(parents: Ints2, steps: Ints2, axis: int, a: int, b: int) -> bool:
    """Whether partial point `a` comes before `b`, by their coordinates up to `axis`."""
    while parents[axis, a] != parents[axis, b]:
        a, b, axis = parents[axis, a], parents[axis, b], axis - 1
    return steps[axis, a] < steps[axis, b]


@kernel
def _nearest(centers: Floats2, k: int, points: OutInts2, squared: OutFloats1) -> None:
    """The k nearest points to each centre, by distance and then by coordinates.

    Each of the k nearest points begins with one of the k nearest partial points on the axes so
    far. So k are kept, and extended an axis at a time by merging sorted lists: the cost is
    linear in the dimensions, even where 2^d corners tie.
    """
    d = centers.shape[1]
    parents, steps = np.zeros((d, k), np.int64), np.zeros((d, k), np.int64)
    bases, ranks = np.zeros(d, np.int64), np.zeros(k + 1, np.int64)
    sums, costs = np.zeros((d + 1, k)), np.zeros(k)
    for i in range(len(centers)):
        for j in range(d):
            base = np.ceil(centers[i, j] - 0.5)
            offset = centers[i, j] - base
            side = 1 if offset > 0 else -1
            bases[j] = np.int64(base)
            for rank in range(k):
                costs[rank] = (_step(rank, side) - offset) ** 2
                ranks[rank] = 0
            opened = 1  # A partial point is no candidate until the one before it has been used.
            for slot in range(k):
                best, least = 0, sums[j, 0] + costs[ranks[0]]
                for other in range(1, opened):
                    total = sums[j, other] + costs[ranks[other]]
                    if total == least and _precedes(parents, steps, j - 1, other, best):
                        best = other
                    best = other if total < least else best
                    least = min(total, least)
                parents[j, slot], steps[j, slot] = best, _step(ranks[best], side)
                sums[j + 1, slot] = least
                ranks[best] += 1
                opened += j > 0 and best == opened - 1 and opened < k
        for slot in range(k):
            squared[i * k + slot], at = sums[d, slot], slot
            for j in range(d - 1, -1, -1):
                points[i * k + slot, j], at = bases[j] + steps[j, at], parents[j, at]


@stored("k-nearest")
@dataclass(repr=False, eq=False)
class KNearest(Neighborhood):
    """The `k` nearest grid points (Algorithm 2). Ties go to the lower coordinates.

    Parameters
    ----------
    k : int
    truncate : bool
        If False, a radius of half the spacing grows until it holds `k` points, and all that it
        then holds are kept.
    growth : float
        The factor by which that radius grows.
    """

    k: int = 5
    _: KW_ONLY
    truncate: bool = True
    growth: float = 1.02

    def points(self, x: np.ndarray, spacing: float) -> np.ndarray:
        return KNearest._find(self, one_row(x), spacing).points

    def _find(self, X: Floats2, spacing: float) -> Neighbors:
        centers, (n, d) = in_steps(X, spacing), X.shape
        k = int(self.k) if d else 1
        points, squared = np.empty((n * k, d), np.int64), np.empty(n * k)
        _nearest(centers, k, points, squared)
        if self.truncate:
            return Neighbors(np.arange(0, n * k + 1, k), points, squared)
        furthest = np.maximum(np.sqrt(squared[k - 1 :: k]), 0.5)
        times = np.ceil(np.log(2 * furthest) / np.log(self.growth) - 1e-12)
        return within(centers, 0.5 * self.growth**times, self)

    def _check(self) -> None:
        check_count(self, "k", _MAX_K)
        check_choice(self, "truncate", True, False)
        check_number(self, "growth", 1)
