"""The k nearest grid points: Algorithm 2."""

import functools
from dataclasses import KW_ONLY, dataclass

import numpy as np

from dill_learn._core.hashing import hash_coordinates
from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints1,
    Ints2,
    Ints3,
    OutFloats1,
    OutInts2,
    inline,
    kernel,
)
from dill_learn._core.plugin import check_choice, check_count, check_number
from dill_learn.neighborhoods._radius import within
from dill_learn.neighborhoods.base import Neighborhood, Neighbors, in_steps, one_row

_MAX_K = 10_000
_BOXES = 128  # Along each side of the square around a grid point.
_MAP_ROWS, _MAP_K = 2000, 12  # With fewer rows or more points, a map does not pay.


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


def _search(centers: Floats2, k: int) -> tuple[Ints2, Floats1]:
    points = np.empty((len(centers) * k, centers.shape[1]), np.int64)
    squared = np.empty(len(points))
    _nearest(centers, k, points, squared)
    return points, squared


@functools.cache
def _plane_map(k: int) -> tuple[Ints1, Ints3]:
    """For each box of the square around the origin, which list of nearest points it has, or -1.

    The places that share a list are convex, so a box has one if its four corners agree.
    """
    boxes = np.indices((_BOXES, _BOXES)).reshape(2, -1).T
    sides = (-1e-6, 1 + 1e-6)
    corners = [
        np.ascontiguousarray((boxes + np.array([a, b])) / _BOXES - 0.5)
        for a in sides
        for b in sides
    ]
    lists = np.array([_search(corner, k)[0].reshape(len(boxes), -1) for corner in corners])
    names = hash_coordinates(lists[0])
    _, first, which = np.unique(names, return_index=True, return_inverse=True)
    agreed = (lists == lists[0, first[which]]).all(axis=(0, 2))
    return np.where(agreed, which, -1), lists[0, first].reshape(-1, k, 2)


@kernel
def _look_up(
    centers: Floats2, which: Ints1, lists: Ints3, points: OutInts2, squared: OutFloats1
) -> Ints1:
    """`_nearest` in a plane, from its map. Returns the rows that the map does not settle."""
    k, left, count = lists.shape[1], np.empty(len(centers) + 1, np.int64), 0
    flat = points.reshape(-1)
    for i in range(len(centers)):
        base_a, base_b = np.ceil(centers[i, 0] - 0.5), np.ceil(centers[i, 1] - 0.5)
        a, b = centers[i, 0] - base_a, centers[i, 1] - base_b
        box_a, box_b = int((a + 0.5) * _BOXES), int((b + 0.5) * _BOXES)
        found = which[min(box_a, _BOXES - 1) * _BOXES + min(box_b, _BOXES - 1)]
        left[count] = i
        count += found < 0
        steps = lists[max(found, 0)]
        for slot in range(k):
            at = np.uint64(i * k + slot)
            flat[at + at] = np.int64(base_a) + steps[slot, 0]
            flat[at + at + np.uint64(1)] = np.int64(base_b) + steps[slot, 1]
            squared[at] = (steps[slot, 0] - a) ** 2 + (steps[slot, 1] - b) ** 2
    return left[:count]


def _search_plane(centers: Floats2, k: int) -> tuple[Ints2, Floats1]:
    points = np.empty((len(centers) * k, 2), np.int64)
    squared = np.empty(len(centers) * k)
    left = _look_up(centers, *_plane_map(k), points, squared)
    their_points, their_squared = _search(centers[left], k)
    points.reshape(-1, 2 * k)[left] = their_points.reshape(-1, 2 * k)
    squared.reshape(-1, k)[left] = their_squared.reshape(-1, k)
    return points, squared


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

    Examples
    --------
    >>> import numpy as np
    >>> from dill_learn import KNearest
    >>> sorted(KNearest(k=2).points(np.array([0.4]), 1.0).tolist())
    [[0], [1]]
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
        mapped = d == 2 and n >= _MAP_ROWS and k <= _MAP_K
        points, squared = (_search_plane if mapped else _search)(centers, k)
        if self.truncate:
            return Neighbors(np.arange(0, n * k + 1, k), points, squared)
        furthest = np.maximum(np.sqrt(squared[k - 1 :: k]), 0.5)
        times = np.ceil(np.log(2 * furthest) / np.log(self.growth) - 1e-12)
        return within(centers, 0.5 * self.growth**times, self)

    def _check(self) -> None:
        check_count(self, "k", _MAX_K)
        check_choice(self, "truncate", True, False)
        check_number(self, "growth", 1)
