"""All grid points within a radius: Algorithm 1 and equation 1."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1, OutFloats1, OutInts2, inline, kernel
from dill_learn._core.plugin import check_number
from dill_learn.neighborhoods.base import MAX_POINTS, Neighborhood, Neighbors, in_steps, one_row

_MAX_VALUES = 2**27  # Coordinates found at once: a gigabyte.
_SLACK = 1e-9  # Grid steps. A point on the sphere stays inside, however x / spacing was rounded.


@inline
def _first(offset: float, room: float) -> int:
    """The least integer z with (z - offset)² <= room."""
    return int(np.ceil(offset - np.sqrt(max(room, 0.0))))


@kernel
def _within(centers: Floats2, radii: Floats1, points: OutInts2, squared: OutFloats1) -> Ints1:
    """Each row's count of points, which are written out while there is room for them.

    The walk is depth first. It sets aside the least distance that the later axes must add, so
    it meets no dead ends. It stops at the first row with too many points.
    """
    d = centers.shape[1]
    counts = np.zeros(len(centers), np.int64)
    offset, used, later = np.zeros(d + 1), np.zeros(d + 1), np.zeros(d + 2)
    z = np.zeros(d + 1, np.int64)
    total = 0
    for i in range(len(centers)):
        for j in range(d - 1, -1, -1):
            offset[j] = centers[i, j] - np.rint(centers[i, j])
            later[j] = later[j + 1] + offset[j] ** 2
        limit = min(radii[i] + _SLACK, 1e9) ** 2
        j, z[0] = 0, _first(offset[0], limit - later[1])
        while j >= 0:
            if j == d:
                if total < len(squared):
                    squared[total] = used[d]
                    for axis in range(d):
                        points[total, axis] = np.int64(np.rint(centers[i, axis])) + z[axis]
                total += 1
                counts[i] += 1
                if counts[i] > MAX_POINTS or total * d > _MAX_VALUES:
                    return counts
            else:
                used[j + 1] = used[j] + (z[j] - offset[j]) ** 2
                if used[j + 1] + later[j + 1] <= limit:
                    j += 1
                    z[j] = _first(offset[j], limit - used[j] - later[j + 1])
                    continue
                if z[j] < offset[j]:
                    z[j] += 1
                    continue
            j -= 1
            if j >= 0:
                z[j] += 1
    return counts


def within(centers: Floats2, radii: Floats1, asker: Neighborhood) -> Neighbors:
    """The points within each radius of its centre, in order of coordinates. All is in steps."""
    d = centers.shape[1]
    counts = _within(centers, radii, np.empty((0, d), np.int64), np.empty(0))
    total = int(counts.sum())
    if counts.max(initial=0) > MAX_POINTS or total * d > _MAX_VALUES:
        one = counts.max() > MAX_POINTS
        raise ValueError(
            f"{asker!r} covers more than {MAX_POINTS if one else total - 1:,} grid points for "
            f"{'one row' if one else 'one batch'}: a radius of {radii[counts.argmax()]:.3g} grid "
            f"steps in {d} dimensions. Use a smaller radius, a larger spacing, a projection to "
            "fewer dimensions, or KNearest(k)."
        )
    points, squared = np.empty((total, d), np.int64), np.empty(total)
    _within(centers, radii, points, squared)
    return Neighbors(np.concatenate([[0], np.cumsum(counts)]), points, squared)


@dataclass(repr=False, eq=False)
class Radius(Neighborhood):
    """Every grid point within `r` of the row (Algorithm 1). There may be none.

    Parameters
    ----------
    r : float
        In the units of the features, like the spacing.

    Examples
    --------
    >>> import numpy as np
    >>> from dill_learn import Radius
    >>> sorted(Radius(r=1.5).points(np.array([0.4]), 1.0).tolist())
    [[-1], [0], [1]]
    """

    r: float

    def points(self, x: np.ndarray, spacing: float) -> np.ndarray:
        return Radius._find(self, one_row(x), spacing).points

    def _find(self, X: Floats2, spacing: float) -> Neighbors:
        return within(in_steps(X, spacing), np.full(len(X), self.r / spacing), self)

    def _check(self) -> None:
        check_number(self, "r")


@dataclass(repr=False, eq=False)
class AdaptiveRadius(Neighborhood):
    """Every grid point within `d + scale * log(1 + d)`, if the nearest is at `d` (equation 1).

    Parameters
    ----------
    scale : float, optional
        By default, 1 over the number of dimensions.

    Examples
    --------
    >>> import numpy as np
    >>> from dill_learn import AdaptiveRadius
    >>> sorted(AdaptiveRadius().points(np.array([0.0]), 1.0).tolist())
    [[0]]
    """

    _: KW_ONLY
    scale: float | None = None

    def points(self, x: np.ndarray, spacing: float) -> np.ndarray:
        return AdaptiveRadius._find(self, one_row(x), spacing).points

    def _find(self, X: Floats2, spacing: float) -> Neighbors:
        centers = in_steps(X, spacing)
        scale = 1 / max(X.shape[1], 1) if self.scale is None else self.scale
        nearest = np.sqrt(((centers - np.rint(centers)) ** 2).sum(axis=1))
        return within(centers, nearest + scale * np.log1p(nearest * spacing) / spacing, self)

    def _check(self) -> None:
        if self.scale is not None:
            check_number(self, "scale", closed=True)
