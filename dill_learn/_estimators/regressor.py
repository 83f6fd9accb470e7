"""The regressor."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from dill_learn._data.ranges import checked_loss
from dill_learn._engine.batch import Batch
from dill_learn._engine.outputs import ResultSpec, interval_spec, quantiles_spec
from dill_learn._engine.requests import Output
from dill_learn._engine.tally import Listed
from dill_learn._estimators.base import LatticeEstimator
from dill_learn._estimators.fitted import reading
from dill_learn._pyramid.layout import Pyramid


def _squares(unit: np.ndarray, batch: Batch, predicted: np.ndarray) -> np.ndarray:
    """For each output: weight, and in multiples of `unit`, the mean, the squares about that mean,
    and the squared error."""
    weight, y = batch.weight, batch.y
    predicted = predicted.reshape(len(y), -1)
    if predicted.shape != y.shape:
        raise ValueError(f"y has {y.shape[1]} column(s), but the model has {predicted.shape[1]}.")
    y, predicted = y / unit, predicted / unit
    mean = np.average(y, axis=0, weights=weight)
    total = np.full_like(mean, weight.sum())
    return np.array([total, mean, weight @ (y - mean) ** 2, weight @ (y - predicted) ** 2])


class LatticeRegressor(RegressorMixin, LatticeEstimator):
    """Regression of one or many targets by a lattice of small models.

    Parameters
    ----------
    loss : "squared", "poisson", "tweedie" or "gamma"
        "poisson" is for counts, "tweedie" (of power 1.5) for amounts that are often 0, and "gamma"
        for amounts above 0. With these, effects multiply and predictions are positive. For counts
        over unequal exposures, learn the rate, with the exposure as `sample_weight`.
    monotonic_cst : dict, optional
        From the name or position of a column of numbers to 1, if predictions must never fall as it
        rises, or -1, if they must never rise.
    cell, layout, max_memory, time, window, forgetting, column_kinds, missing_target
        As for `LatticeClassifier`.
    schema_changes, data_changes, n_jobs, progress, random_state
        Likewise.

    Examples
    --------
    >>> from dill_learn import LatticeRegressor
    >>> trips = {"km": range(100), "minutes": range(0, 300, 3)}
    >>> model = LatticeRegressor().fit(trips, "minutes")
    >>> model.predict({"km": [20]}).round().tolist()
    [60.0]
    """

    _classify = False

    def __init__(
        self,
        *,
        cell: Any = "auto",
        layout: Any = "auto",
        max_memory: int | str = "1GB",
        time: Any = "auto",
        window: Any = None,
        forgetting: float | str | None = None,
        loss: str = "squared",
        column_kinds: Mapping[Any, str] | None = None,
        monotonic_cst: Mapping[Any, int] | None = None,
        missing_target: str = "error",
        schema_changes: str = "warn",
        data_changes: str = "warn",
        n_jobs: int | None = None,
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            cell=cell,
            layout=layout,
            max_memory=max_memory,
            time=time,
            window=window,
            forgetting=forgetting,
            column_kinds=column_kinds,
            monotonic_cst=monotonic_cst,
            missing_target=missing_target,
            schema_changes=schema_changes,
            data_changes=data_changes,
            n_jobs=n_jobs,
            progress=progress,
            random_state=random_state,
        )
        self.loss = loss

    @reading
    def predict(self, X: Any) -> Any:
        """A prediction for each row, shaped like `y`. Dask input gives a lazy result.

        Parameters
        ----------
        X : array, frame or Dask collection

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> model.predict([[1], [9]]).round(-1).tolist()
        [10.0, 50.0]
        """
        return self._answer(X, self._prediction())

    @reading
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Lower and upper bounds, (n, 2), that should hold this share of the true values.

        With several targets there are two columns for each, in their order.

        Parameters
        ----------
        X : array, frame or Dask collection
        coverage : float
            Between 0 and 1.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> model.predict_interval([[1], [5], [9]], coverage=0.8).shape
        (3, 2)
        """
        spec = interval_spec(self._prediction(), self._state.n_outputs, coverage)
        return self._answer(X, spec)

    @reading
    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """A column for each quantile: the value that this share of true values should not pass.

        They never cross, and are whole numbers if the targets were. With several targets there is
        a run of columns for each, in their order. Dask input gives a lazy result.

        Parameters
        ----------
        X : array, frame or Dask collection
        quantiles : sequence of float
            Each between 0 and 1.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> model.predict_quantiles([[1], [9]], [0.1, 0.5, 0.9]).shape
        (2, 3)
        """
        spec = quantiles_spec(self._prediction(), self._state.n_outputs, quantiles)
        return self._answer(X, spec)

    @reading
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over targets. The rows are read a part at a time.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> model.score(X, y) > 0.9
        True
        """
        tally = Listed(partial(_squares, self._state.target_units))
        squares = self._tally(self._prediction(), tally, X, y, sample_weight)
        weight, mean, within, error = np.stack(squares, axis=1)
        between = weight * (mean - np.average(mean, axis=0, weights=weight)) ** 2
        spread, error = (within + between).sum(axis=0), error.sum(axis=0)
        unexplained = np.divide(error, spread, out=(error > 0).astype(float), where=spread > 0)
        return float(1 - unexplained.mean())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss != "squared"
        return tags

    def _loss(self) -> str:
        loss = checked_loss(self.loss)
        if loss != "squared" and not isinstance(self.layout, str | Pyramid):
            raise ValueError(f"loss={loss!r} needs a Pyramid: a Grid learns by squared error only.")
        return loss

    def _prediction(self) -> ResultSpec:
        state = self._state
        columns = None if state.flat else tuple(range(state.n_outputs))
        return self._spec(Output(), "prediction", flat=state.flat, columns=columns)
