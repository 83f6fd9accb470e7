"""The contract of a similarity."""

from abc import abstractmethod
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from dill_learn._core.jit import Floats1, Ints1, OutFloats1, kernel
from dill_learn._core.plugin import Plugin

__all__ = ["Similarity"]


@kernel
def normalize_rows(starts: Ints1, values: OutFloats1) -> None:
    """Scale each row's values to a sum of 1 (equation 5), unless all are 0."""
    for i in range(len(starts) - 1):
        row, total = values[starts[i] : starts[i + 1]], 0.0
        for p in range(len(row)):
            total += row[p]
        if total > 0:
            for p in range(len(row)):
                row[p] /= total


class Similarity(Plugin):
    """Weighs the points of a neighbourhood. A subclass writes `weigh`.

    If `normalize` is true, as it is by default, a row's weights are then scaled to a sum of 1.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.similarities import Similarity
    >>> class Inverse(Similarity):
    ...     def weigh(self, distances):
    ...         return 1 / (distances + 0.01)
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(similarity=Inverse()))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    _one_and_many = ("weigh", "_weights")
    normalize: bool = True

    @abstractmethod
    def weigh(self, distances: np.ndarray) -> ArrayLike:
        """A weight of 0 or more for each of one row's points, given their distances from it.

        Distances are in the units of the features. There is at least one.

        Parameters
        ----------
        distances : array, (points,)
        """

    def _weights(self, starts: Ints1, squared: Floats1, spacing: float) -> Floats1:
        """The weights for many rows, from squared distances in grid steps."""
        distances, weights = np.sqrt(squared) * spacing, np.empty(len(squared))
        for start, stop in pairwise(starts.tolist()):
            if start < stop:
                weights[start:stop] = self._checked(self.weigh(distances[start:stop]), stop - start)
        if self.normalize:
            normalize_rows(starts, weights)
        return weights

    def _checked(self, found: ArrayLike, count: int) -> Floats1:
        weights = np.asarray(found, np.float64)
        if weights.shape != (count,) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(
                f"{type(self).__name__}.weigh must return a finite weight of 0 or more for each "
                f"of {count} distances, not {weights!r}."
            )
        return weights
