"""The projections of Section 3.4."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from dill_learn._core.plugin import check_count
from dill_learn._core.threads import blas_threads
from dill_learn.projections.base import LinearMap, Projection


@dataclass(repr=False, eq=False)
class RandomProjection(Projection):
    """A uniform random matrix with standardised columns, divided by the number of features.

    It needs no rows, and is drawn from the model's `random_state`. Rows with no more than
    `n_components` features are left as they are.

    Parameters
    ----------
    n_components : int
        The dimensions of the grid.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.projections import RandomProjection
    >>> X, y = [[1, 0], [2, 1], [8, 0], [9, 1]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(projection=RandomProjection(1)))
    >>> model.fit(X, y).predict([[1, 0], [9, 1]]).tolist()
    ['low', 'high']
    """

    n_components: int = 2

    def freeze(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, seed: int) -> np.ndarray:
        d = X.shape[1]
        if d <= self.n_components:
            return np.eye(d)
        matrix = np.random.default_rng(seed).random((d, self.n_components))
        return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0) / d

    def _check(self) -> None:
        check_count(self, "n_components")


def _principal(X: np.ndarray, weight: np.ndarray, n_components: int) -> LinearMap:
    mean = np.average(X, axis=0, weights=weight)
    with blas_threads(1):
        _, _, axes = np.linalg.svd((X - mean) * np.sqrt(weight)[:, None], full_matrices=False)
    axes = axes[:n_components]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return LinearMap.of(axes.T * signs, mean)


@dataclass(repr=False, eq=False)
class PCAProjection(Projection):
    """The leading principal components of the first `n_rows` rows, in the features' units.

    Parameters
    ----------
    n_components : int
        The dimensions of the grid.
    n_rows : int
        The rows that it is fitted on.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.projections import PCAProjection
    >>> X, y = [[1, 0], [2, 1], [8, 0], [9, 1]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(projection=PCAProjection(1)))
    >>> model.fit(X, y).predict([[1, 0], [9, 1]]).tolist()
    ['low', 'high']
    """

    n_components: int = 2
    _: KW_ONLY
    n_rows: int = 1000

    def freeze(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, seed: int) -> LinearMap:
        return _principal(X, weight, self.n_components)

    def _check(self) -> None:
        check_count(self, "n_components")
        check_count(self, "n_rows")


@dataclass(repr=False, eq=False)
class LDAProjection(Projection):
    """The linear discriminants of the first `n_rows` rows, in standard deviations of a class.

    There is at most one fewer than those rows have classes. If they give none, as rows of one
    class do, principal components are used. Weights are ignored.

    Parameters
    ----------
    n_components : int
        The dimensions of the grid.
    n_rows : int
        The rows that it is fitted on.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.projections import LDAProjection
    >>> X, y = [[1, 0], [2, 1], [8, 0], [9, 1]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(projection=LDAProjection(1)))
    >>> model.fit(X, y).predict([[1, 0], [9, 1]]).tolist()
    ['low', 'high']
    """

    n_components: int = 2
    _: KW_ONLY
    n_rows: int = 1000

    def freeze(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, seed: int) -> LinearMap:
        if y.ndim != 1:
            raise ValueError("LDAProjection needs classes. For regression, use PCAProjection.")
        classes, first, inverse = np.unique(y, return_index=True, return_inverse=True)
        if len(classes) > 1 and (X[first[inverse]] != X).any():
            with blas_threads(1), np.errstate(invalid="ignore"):
                lda = LinearDiscriminantAnalysis().fit(X, y)
            if lda.scalings_.size:
                return LinearMap.of(lda.scalings_[:, : self.n_components], lda.xbar_)
        return _principal(X, np.ones(len(X)), self.n_components)

    def _check(self) -> None:
        check_count(self, "n_components")
        check_count(self, "n_rows")
