"""The contract of a neighbourhood."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dill_learn._core.jit import Floats1, Floats2, Ints1, Ints2
from dill_learn._core.plugin import Plugin

__all__ = ["Neighborhood"]

MAX_POINTS = 100_000  # For one row.
_MAX_COORDINATE = 2.0**52  # Beyond this, floats cannot tell one grid point from the next.


class Neighbors(NamedTuple):
    """Row i has the points from `starts[i]` to `starts[i + 1]`.

    points : (m, dimensions), integer coordinates.
    squared : (m,), the squared distance of each from its row, in grid steps.
    """

    starts: Ints1
    points: Ints2
    squared: Floats1


class Neighborhood(Plugin):
    """Chooses the grid points near a row. A subclass writes `points`.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.neighborhoods import Neighborhood
    >>> class Nearest(Neighborhood):
    ...     def points(self, x, spacing):
    ...         return [(x / spacing).round()]
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(neighborhood=Nearest()))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    _one_and_many = ("points", "_find")

    @abstractmethod
    def points(self, x: np.ndarray, spacing: float) -> ArrayLike:
        """The distinct grid points near `x`, (dimensions,), as integers, (points, dimensions).

        The point with coordinates `p` lies at `p * spacing`. There may be none.

        Parameters
        ----------
        x : array, (dimensions,)
        spacing : float
            The distance between neighbouring grid points.
        """

    def _find(self, X: Floats2, spacing: float) -> Neighbors:
        centers = in_steps(X, spacing)
        found = [self._checked(self.points(x, spacing), len(x)) for x in X]
        counts = [len(points) for points in found]
        points = np.concatenate([np.empty((0, X.shape[1]), np.int64), *found])
        squared = ((points - np.repeat(centers, counts, axis=0)) ** 2).sum(axis=1)
        return Neighbors(np.cumsum([0, *counts]), points, squared)

    def _checked(self, found: ArrayLike, dimensions: int) -> Ints2:
        points = np.asarray(found)
        if not points.size:
            return np.empty((0, dimensions), np.int64)
        method = f"{type(self).__name__}.points"
        if points.ndim != 2 or points.shape[1] != dimensions:
            raise ValueError(
                f"{method} must return shape (points, {dimensions}), not {points.shape}."
            )
        if not ((np.abs(points) <= 2 * _MAX_COORDINATE) & (points == np.rint(points))).all():
            raise ValueError(f"{method} must return whole numbers: positions / spacing.")
        if len(set(map(tuple, points.tolist()))) < len(points):
            raise ValueError(f"{method} returned the same point twice.")
        return points.astype(np.int64)


def one_row(x: ArrayLike) -> Floats2:
    return np.array(x, np.float64).reshape(1, -1)


def in_steps(X: Floats2, spacing: float) -> Floats2:
    """Positions in grid steps."""
    with np.errstate(over="ignore"):
        centers = np.ascontiguousarray(X / spacing)
    if centers.size and not max(centers.max(), -centers.min()) < _MAX_COORDINATE:
        value = X.flat[np.argmax(~(np.abs(centers) < _MAX_COORDINATE))]
        raise ValueError(
            f"The value {value:g} would overflow the coordinates of a grid with "
            f"spacing={spacing:g}, which reaches to ±{_MAX_COORDINATE * spacing:.3g}. Use a "
            "larger spacing, rescale the column (scale=True), or remove the row."
        )
    return centers
