"""The retention error of Lovinger and Valova (Algorithm 3)."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import check_scalar

from dill_learn.evaluate._rows import join, parts, take

_PATIENCE = 10
_PROGRESS = 1e-5


def retention_error(
    estimator: Any, X: Any, y: Any, *, max_rounds: int = 1000, tolerance: float = 0.002
) -> float:
    """Learn the first half of the rows, then the second, and return the error on the first.

    A fresh clone is trained on each half until it converges: `partial_fit` is repeated until
    the mean squared error on that half is within `tolerance`, has not fallen by 1e-5 in ten
    rounds, or `max_rounds` is reached. An estimator with no `partial_fit` gets one `fit` per half.

    Parameters
    ----------
    estimator : regressor
        It is left unchanged.
    X : array, frame or Dask collection
        At least two rows. All are read into this process.
    y : array, series, Dask collection, or the name of a column of `X`
    max_rounds : int, default=1000
        The most calls of `partial_fit` on each half.
    tolerance : float, default=0.002
        The mean squared error at which a half counts as learned.

    Returns
    -------
    float
        The mean squared error on the first half. It is low only for a model that both learned
        those rows and kept them.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeRegressor, evaluate
    >>> X, y = [[1], [2], [80], [90]], [0.1, 0.2, 0.8, 0.9]
    >>> evaluate.retention_error(LatticeRegressor(layout=Grid()), X, y) < 0.01
    True
    """
    check_scalar(max_rounds, "max_rounds", Integral, min_val=1)
    if is_classifier(estimator):
        raise ValueError(
            f"retention_error is a squared error and needs a regressor, got {estimator!r}. "
            "For a classifier, see the sorted_loss column of compare."
        )
    pieces = list(parts(X, y))
    n_rows = sum(len(targets) for _, targets in pieces)
    if n_rows < 2:
        raise ValueError(f"retention_error needs at least 2 rows to halve, got {n_rows}.")
    rows = join(pieces)
    first, second = (take(rows, half) for half in np.array_split(np.arange(n_rows), 2))
    model = clone(estimator)
    _converge(model, *first, max_rounds, tolerance)
    _converge(model, *second, max_rounds, tolerance)
    return _error(model, *first)


def _converge(model: Any, X: Any, y: Any, max_rounds: int, tolerance: float) -> None:
    if not hasattr(model, "partial_fit"):
        model.fit(X, y)
        return
    best, stalled = np.inf, 0
    for _ in range(max_rounds):
        model.partial_fit(X, y)
        error = _error(model, X, y)
        best, stalled = (error, 0) if error < best - _PROGRESS else (best, stalled + 1)
        if error <= tolerance or stalled == _PATIENCE:
            return


def _error(model: Any, X: Any, y: Any) -> float:
    """A model that has diverged has an infinite error, where scikit-learn's metric would raise."""
    truth = np.asarray(y, dtype=float)
    predicted = np.asarray(model.predict(X), dtype=float).reshape(truth.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        error = float(np.mean((predicted - truth) ** 2))
    return np.inf if np.isnan(error) else error
