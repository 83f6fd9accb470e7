"""The contract of a projection."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, reducing_kernel
from dill_learn._core.plugin import Plugin, check_count

__all__ = ["Projection"]


class Projection(Plugin):
    """Maps rows to the grid's space. Cells still see every feature. A subclass writes `freeze`.

    It is frozen on the first `n_rows` rows. Until that many have come, the model keeps them, and
    learns them again under a new map each time that their number has doubled.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.projections import Projection
    >>> import numpy as np
    >>> class First(Projection):
    ...     def freeze(self, X, y, weight, seed):
    ...         return np.eye(X.shape[1])[:, :1]
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(projection=First()))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    n_rows: int = 1

    @abstractmethod
    def freeze(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, seed: int) -> Any:
        """A matrix, (features, dimensions), or an object with `transform(X)`.

        `X` is numbers, with none missing. `y` is integers, (n,), that stand for classes; or for
        regression floats, (n, outputs).

        Parameters
        ----------
        X, y, weight : arrays
            The first rows.
        seed : int
            From the model's `random_state`.
        """

    def _check(self) -> None:
        check_count(self, "n_rows")


@reducing_kernel
def _project(X: Floats2, origin: Floats1, axes: Floats2) -> Floats2:
    # Not BLAS, where the last bits of a row depend on the rows around it.
    result = np.empty((len(X), len(axes)))
    for i in range(len(X)):
        for k in range(len(axes)):
            total = 0.0
            for j in range(len(origin)):
                total += (X[i, j] - origin[j]) * axes[k, j]
            result[i, k] = total
    return result


@dataclass(frozen=True)
class LinearMap:
    """`(X - origin) @ axes.T`."""

    origin: Floats1
    axes: Floats2

    @classmethod
    def of(cls, matrix: np.ndarray, origin: np.ndarray | None = None) -> "LinearMap":
        origin = np.zeros(len(matrix)) if origin is None else origin
        return cls(np.array(origin, np.float64), np.array(matrix.T, np.float64, order="C"))

    def transform(self, X: Floats2) -> Floats2:
        return _project(X, self.origin, self.axes)
