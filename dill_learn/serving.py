"""Predicting from an export. Importing this loads neither Dask nor scikit-learn."""

import os
from typing import Any

import numpy as np

from dill_learn._core.threads import thread_count
from dill_learn._engine.contributions import contributions_frame, contributions_spec
from dill_learn._engine.outputs import ResultSpec, interval_spec, quantiles_spec, threshold_of
from dill_learn._engine.requests import Output
from dill_learn._engine.shard import Shard
from dill_learn._engine.source import answer_here, is_lazy
from dill_learn._engine.store import LocalStore
from dill_learn._export import file
from dill_learn._export.one_row.graph import compiled
from dill_learn._export.one_row.rows import RowReader
from dill_learn._format.errors import parsing

__all__ = ["Predictor", "load"]


def load(path: str | os.PathLike[str]) -> "Predictor":
    """Verify the file that `export` wrote, and map it into memory.

    To change the file while it is in use, rename a new one over it, as `export` does.

    Parameters
    ----------
    path : path
        A file on this machine.

    Raises
    ------
    CheckpointError
        If the file is truncated or damaged, is in a newer format, or is not an export.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, serving
    >>> orders = {"price": [5, 8, 70, 90], "returned": ["no", "no", "yes", "yes"]}
    >>> LatticeClassifier().fit(orders, "returned").export("model.lattice")
    >>> serving.load("model.lattice").classes_.tolist()
    ['no', 'yes']
    """
    return Predictor(file.mapped(path), os.fspath(path))


class Predictor:
    """A model that predicts and cannot learn, from `load`. Any number of threads may share it.

    It reads tables and values as its estimator did. A pickle of it holds the whole export.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, serving
    >>> orders = {"price": [5, 8, 70, 90], "returned": ["no", "no", "yes", "yes"]}
    >>> LatticeClassifier().fit(orders, "returned").export("model.lattice")
    >>> serving.load("model.lattice").feature_names_in_.tolist()
    ['price']
    """

    def __init__(self, content: Any, name: str) -> None:
        self._content, self._name = content, name
        self._export = export = file.read(content, name)
        with parsing(name):
            self._rows, self._twin = RowReader(export.reader), compiled(export)
            self._prediction = export.prediction()
            self._labels = None if export.labels is None else _plain(export.labels)

    def predict(self, X: Any) -> Any:
        """A label or a value for each row. Dask input gives a lazy result.

        Parameters
        ----------
        X : array, frame or Dask collection

        Examples
        --------
        >>> from dill_learn import LatticeClassifier, serving
        >>> orders = {"price": [5, 8, 70, 90], "returned": ["no", "no", "yes", "yes"]}
        >>> LatticeClassifier().fit(orders, "returned").export("model.lattice")
        >>> serving.load("model.lattice").predict({"price": [6, 85]}).tolist()
        ['no', 'yes']
        """
        return self._answer(X, self._prediction)

    def predict_proba(self, X: Any) -> Any:
        """A classifier's probability of each of `classes_`, for each row.

        Parameters
        ----------
        X : array, frame or Dask collection

        Examples
        --------
        >>> from dill_learn import LatticeClassifier, serving
        >>> orders = {"price": [5, 8, 70, 90], "returned": ["no", "no", "yes", "yes"]}
        >>> LatticeClassifier().fit(orders, "returned").export("model.lattice")
        >>> serving.load("model.lattice").predict_proba({"price": [85]}).round().tolist()
        [[0.0, 1.0]]
        """
        self._require_classes("predict_proba")
        return self._answer(X, self._export.about_classes("probability", decide=False))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """A regressor's lower and upper bounds, (n, 2), or two columns for each of its targets.

        Parameters
        ----------
        X : array, frame or Dask collection
        coverage : float
            Between 0 and 1.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor, serving
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> LatticeRegressor().fit(X, y).export("model.lattice")
        >>> serving.load("model.lattice").predict_interval([[5]], coverage=0.8).shape
        (1, 2)
        """
        if self._labels is not None:
            raise AttributeError("predict_interval needs a regressor, and this is a classifier.")
        asked = self._prediction
        return self._answer(X, interval_spec(asked, self._export.n_outputs, coverage))

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """A regressor's quantiles: a column for each, and a run of such for each of its targets.

        Parameters
        ----------
        X : array, frame or Dask collection
        quantiles : sequence of float
            Each between 0 and 1.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor, serving
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> LatticeRegressor().fit(X, y).export("model.lattice")
        >>> serving.load("model.lattice").predict_quantiles([[5]], [0.1, 0.5, 0.9]).shape
        (1, 3)
        """
        if self._labels is not None:
            raise AttributeError("predict_quantiles needs a regressor, and this is a classifier.")
        asked = self._prediction
        return self._answer(X, quantiles_spec(asked, self._export.n_outputs, quantiles))

    def contributions(self, X: Any, *, output: Any = None) -> Any:
        """How far each column moved each prediction: a frame, as the estimator's method gives.

        Parameters
        ----------
        X : array, frame or Dask collection
        output : label, name or position, optional
            The class or the target to explain, as for the estimator.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor, serving
        >>> trips = {"km": range(100), "minutes": range(0, 300, 3)}
        >>> LatticeRegressor().fit(trips, "minutes").export("model.lattice")
        >>> found = serving.load("model.lattice").contributions({"km": [20]})
        >>> found.sum(axis=1).round().tolist()
        [60.0]
        """
        spec = contributions_spec(self._prediction, self._export.n_outputs, output)
        return contributions_frame(self._answer(X, spec), X, spec)

    def contributions_one(self, row: Any, *, output: Any = None) -> dict[Any, float]:
        """Each column's contribution, and `(base)`, for a row as in `predict_one`.

        Parameters
        ----------
        row : dict or list
        output : label, name or position, optional
            As for `contributions`.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor, serving
        >>> trips = {"km": range(100), "minutes": range(0, 300, 3)}
        >>> LatticeRegressor().fit(trips, "minutes").export("model.lattice")
        >>> list(serving.load("model.lattice").contributions_one({"km": 20}))
        ['km', '(base)']
        """
        spec = contributions_spec(self._prediction, self._export.n_outputs, output)
        (values,) = self._export.query(Shard(), self._rows(row), spec.request, 1).tolist()
        return dict(zip(spec.columns or (), values, strict=True))

    def predict_one(self, row: Any) -> Any:
        """The label or the value, as a plain Python one; a list, if there are several targets.

        `row` is a dict from column names to values, as JSON gives it, or a list in column order.

        Parameters
        ----------
        row : dict or list

        Examples
        --------
        >>> from dill_learn import LatticeClassifier, serving
        >>> orders = {"price": [5, 8, 70, 90], "returned": ["no", "no", "yes", "yes"]}
        >>> LatticeClassifier().fit(orders, "returned").export("model.lattice")
        >>> serving.load("model.lattice").predict_one({"price": 85})
        'yes'
        """
        if self._labels is not None:
            return self._label_for(self._probabilities(row))
        scores = self._scores(row)
        return scores[0] if self._export.flat else scores

    def predict_proba_one(self, row: Any) -> dict[Any, float]:
        """A classifier's probability of each label, for a row as in `predict_one`.

        Parameters
        ----------
        row : dict or list

        Examples
        --------
        >>> from dill_learn import LatticeClassifier, serving
        >>> orders = {"price": [5, 8, 70, 90], "returned": ["no", "no", "yes", "yes"]}
        >>> LatticeClassifier().fit(orders, "returned").export("model.lattice")
        >>> serving.load("model.lattice").predict_proba_one({"price": 85})["yes"] > 0.5
        True
        """
        labels = self._require_classes("predict_proba_one")
        return dict(zip(labels, self._probabilities(row), strict=True))

    @property
    def classes_(self) -> np.ndarray:
        """A classifier's labels, sorted."""
        self._require_classes("classes_")
        return np.array(self._export.labels)

    @property
    def threshold_(self) -> float:
        """The probability of the second of two classes from which `predict` gives that class."""
        return threshold_of(self._prediction)

    @property
    def n_features_in_(self) -> int:
        return self._export.reader.schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._export.reader.schema.input_names
        if names is None:
            raise AttributeError("The model learned from columns without names.")
        return np.array(names, dtype=object)

    def __repr__(self) -> str:
        kind = "regressor" if self._labels is None else f"classifier of {len(self._labels)} classes"
        return f"<Predictor: a {kind}, from {self._name!r}, {len(self._content):,} bytes>"

    def __getstate__(self) -> tuple[bytes, str]:
        return bytes(self._content), self._name

    def __setstate__(self, state: tuple[bytes, str]) -> None:
        Predictor.__init__(self, *state)

    def _require_classes(self, name: str) -> list[Any]:
        if self._labels is None:
            raise AttributeError(f"{name} needs a classifier, and this is a regressor.")
        return self._labels

    def _probabilities(self, row: Any) -> list[float]:
        scores = self._scores(row)
        total = sum(scores)
        if total:
            return [score / total for score in scores]
        return [1 / len(scores)] * len(scores)

    def _label_for(self, probabilities: list[float]) -> Any:
        labels = self._require_classes("A label")
        threshold = self._prediction.threshold
        if threshold is None:
            return labels[probabilities.index(max(probabilities))]
        return labels[threshold.choose_one(probabilities)]

    def _scores(self, row: Any) -> list[float]:
        """A regressor's values, or a classifier's probabilities up to a factor."""
        X = self._rows(row)
        if self._twin is not None:
            return self._twin(X).tolist()
        raw = self._export.query(Shard(), X, Output(), 1)
        return (raw if self._labels is None else self._prediction.scores(raw))[0].tolist()

    def _answer(self, X: Any, spec: ResultSpec) -> Any:
        if is_lazy(X):
            from dill_learn._dask import lazy_answer

            return lazy_answer(LocalStore(), spec, X)
        return answer_here(LocalStore(), spec, X, thread_count(None))


def _plain(labels: np.ndarray) -> list[Any]:
    """As Python's own values. `tolist` would make integers of times in nanoseconds."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()
