"""The classifier."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from dill_learn import _data as tables
from dill_learn._data.labels import are_weights
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.outputs import ResultSpec, Threshold, threshold_of
from dill_learn._engine.requests import Output
from dill_learn._engine.tally import Listed
from dill_learn._engine.threshold import Counting, PrecisionRecall, check_aim
from dill_learn._engine.transaction import Transaction, transact
from dill_learn._estimators.base import LatticeEstimator
from dill_learn._estimators.fitted import reading


def _hits(batch: Batch, predicted: np.ndarray) -> np.ndarray:
    labels, inverse = tables.read_labels(predicted)
    right = tables.label_codes(labels)[inverse] == batch.y[:, 0]
    return np.array([batch.weight[right].sum(), batch.weight.sum()])


class LatticeClassifier(ClassifierMixin, LatticeEstimator):
    """Classification by a lattice of small models, learned incrementally in bounded memory.

    Parameters
    ----------
    cell : "auto", "vector", "linear", "rbf", or an estimator
        The model in each cell. "auto" blends the kinds that help on held-out rows.
    layout : "auto", Pyramid or Grid
        How cells are laid out. "auto" is `Pyramid()`.
    max_memory : int or str
        Bound on `nbytes_`: bytes, or text such as "64MB".
    time : "auto", name, position or None
        The column that orders the rows: by default their timestamp, if they have one. It may be a
        column of numbers. Rows with later dates are then answered from the latest level of each
        ID and category. None treats every timestamp as an ordinary column.
    window : duration, optional
        Such as "365D", or a number if `time` is one. Rows leave the model once they are this much
        older than its latest row, and at most a twelfth of it sooner.
    forgetting : None, float or "auto"
        A half-life in rows, or "auto" to follow recent error.
    class_weight : None, "balanced" or dict
        Applied to the probabilities, so it can be changed after learning. "balanced" uses the
        counts of all rows learned so far.
    column_kinds : dict, optional
        From a feature's name or position to "number", "category", "time", "words" or "tags", in
        place of the kind that its values suggest. It is read when a model starts: by `fit`, or a
        first `partial_fit`.
    monotonic_cst : dict, optional
        From the name or position of a column of numbers to 1, if the probability of the second of
        two classes must never fall as it rises, or -1, if it must never rise.
    missing_target : "error" or "drop"
        What to do with rows that have no label.
    schema_changes : "warn", "error" or "learn"
        What to do when a named column is added or absent. "warn" ignores the one and takes the
        other as missing. "learn" does too, but `partial_fit` makes an added column the model's own.
    data_changes : "warn" or "error"
        What `partial_fit` does about rows in which `check` finds something. With "error" they are
        refused, and nothing is learned.
    n_jobs : int, optional
        Threads in this process. By default `OMP_NUM_THREADS`, or else every core.
    progress : bool or "auto"
        Show a progress bar. "auto" does for long calls in a terminal or notebook.
    random_state : int, RandomState or None
        None is a fixed seed: the same rows always give the same model.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier
    >>> orders = {"price": [5, 8, 70, 90], "returned": ["no", "no", "yes", "yes"]}
    >>> model = LatticeClassifier().fit(orders, "returned")
    >>> model.predict({"price": [6, 85]}).tolist()
    ['no', 'yes']
    """

    _classify = True

    def __init__(
        self,
        *,
        cell: Any = "auto",
        layout: Any = "auto",
        max_memory: int | str = "1GB",
        time: Any = "auto",
        window: Any = None,
        forgetting: float | str | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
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
        self.class_weight = class_weight

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        checkpoint: Any = None,
        batch_id: Any = None,
    ) -> Self:
        """Forget everything, and learn these rows.

        Parameters
        ----------
        X, y, sample_weight, classes, checkpoint, batch_id
            As for `partial_fit`.

        Examples
        --------
        >>> from dill_learn import LatticeClassifier
        >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
        >>> LatticeClassifier().fit(X, y).classes_.tolist()
        ['high', 'low']
        """
        self._check_class_weight()
        return self._learn(X, y, sample_weight, checkpoint, False, classes, batch_id)

    def partial_fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        checkpoint: Any = None,
        batch_id: Any = None,
    ) -> Self:
        """Learn these rows as well.

        Parameters
        ----------
        X : array, frame or Dask collection
            With an active `Client`, a Dask collection is learned on that cluster.
        y : array, series, Dask collection, or the name of a column of `X`
        classes : array, optional
            Never needed. Labels named here get a column of `predict_proba` at once.
        sample_weight : array, series or Dask collection, optional
            Weight 2 is a repeated row, and weight 0 an absent one.
        checkpoint : path or URL, optional
            Save here while learning. The same call, run again, goes on where it stopped.
        batch_id : str, int or date, optional
            Your name for these rows, in `batches_`. It is learned once, and never with other rows.

        Examples
        --------
        >>> from dill_learn import LatticeClassifier
        >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
        >>> model = LatticeClassifier().fit(X, y)
        >>> model.partial_fit([[5]], ["middle"]).classes_.tolist()
        ['high', 'low', 'middle']
        """
        self._check_class_weight()
        if classes is not None and are_weights(classes, X, y):
            raise ValueError(
                "classes has a number for each row, as weights do. It is the third argument, as in "
                "scikit-learn: pass weights as sample_weight=."
            )
        return self._learn(X, y, sample_weight, checkpoint, True, classes, batch_id)

    @reading
    def predict(self, X: Any) -> Any:
        """Each row's most probable label, or that by `threshold_`. Dask input gives a lazy result.

        Parameters
        ----------
        X : array, frame or Dask collection

        Examples
        --------
        >>> from dill_learn import LatticeClassifier
        >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
        >>> model = LatticeClassifier().fit(X, y)
        >>> model.predict([[1], [9]]).tolist()
        ['low', 'high']
        """
        return self._answer(X, self._prediction())

    @reading
    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`, for each row. Dask input gives a lazy result.

        Parameters
        ----------
        X : array, frame or Dask collection

        Examples
        --------
        >>> from dill_learn import LatticeClassifier
        >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
        >>> model = LatticeClassifier().fit(X, y)
        >>> model.predict_proba([[1], [9]]).round().tolist()  # "high", then "low".
        [[0.0, 1.0], [1.0, 0.0]]
        """
        return self._answer(X, self._class_spec("probability", decide=False))

    @reading
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. The rows are read a part at a time.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Examples
        --------
        >>> from dill_learn import LatticeClassifier
        >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
        >>> model = LatticeClassifier().fit(X, y)
        >>> model.score([[1], [9]], ["low", "low"])
        0.5
        """
        hits = self._tally(self._prediction(), Listed(_hits, self._classes), X, y, sample_weight)
        right, total = np.sum(hits, axis=0)
        return float(right / total)

    def tune_threshold(
        self,
        X: Any,
        y: Any,
        *,
        precision: float | None = None,
        recall: float | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Set `threshold_`, from which `predict` flags the second of two classes.

        It is saved and exported, and stays until the next `fit` or `tune_threshold`.

        Parameters
        ----------
        X, y, sample_weight
            Recent rows that the model has not learned, as for `fit`. They are read once.
        precision : float, optional
            Flag as many of that class as can be, while this share of the flagged rows have it.
        recall : float, optional
            In place of `precision`: flag as few rows as can be, while finding this share of it.

        Examples
        --------
        >>> from dill_learn import LatticeClassifier
        >>> X, y = [[1], [9]] * 200, ["fine", "fine"] * 150 + ["fine", "fraud"] * 50
        >>> model = LatticeClassifier().fit(X, y)
        >>> model.predict([[1], [9]]).tolist()
        ['fine', 'fine']
        >>> model.tune_threshold(X, y, precision=0.2).predict([[1], [9]]).tolist()
        ['fine', 'fraud']
        """
        check_aim(precision, recall)

        def call(transaction: Transaction) -> None:
            curve = self._precision_recall(X, y, sample_weight)
            found = curve.for_recall(recall) if recall else curve.for_precision(precision or 0)
            transaction.model.state = replace(transaction.model.state, threshold=found)
            transaction.commit()

        transact(self, call)
        return self

    @reading
    def _precision_recall(self, X: Any, y: Any, sample_weight: Any) -> PrecisionRecall:
        if len(self._classes) != 2:
            raise ValueError(
                f"A threshold needs two classes, and the model has {len(self._classes)}. To favour "
                "some of several, use class_weight."
            )
        spec = self._class_spec("probability", decide=False)
        counts = self._tally(spec, Counting(self._classes), X, y, sample_weight)
        return PrecisionRecall.of(counts, self.classes_.tolist()[1])

    @property
    @reading
    def threshold_(self) -> float:
        """The probability of the second of two classes from which `predict` gives that class."""
        return threshold_of(self._prediction())

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        classes = self._classes
        return classes.labels[classes.order]

    @property
    def _classes(self) -> Classes:
        classes = self._state.classes
        assert classes is not None
        return classes

    def _prediction(self) -> ResultSpec:
        return self._class_spec("prediction", decide=True)

    def _class_spec(self, name: str, decide: bool) -> ResultSpec:
        state = self._state
        assert state.classes is not None
        order = state.classes.order
        labels = state.classes.labels[order]
        return self._spec(
            Output(),
            name,
            labels=labels,
            order=order,
            class_weight=self._class_weights(labels, state.totals[order]),
            decide=decide,
            threshold=Threshold.of(state.threshold, order),
            columns=None if decide else tuple(labels.tolist()),
        )

    def _check_class_weight(self) -> None:
        weights = self.class_weight
        if isinstance(weights, Mapping):
            with suppress(TypeError, ValueError):
                if all(0 <= float(weight) < np.inf for weight in weights.values()):
                    return
        elif weights is None or (isinstance(weights, str) and weights == "balanced"):
            return
        raise ValueError(
            "class_weight must be None, 'balanced' or a dict from label to a weight of 0 or "
            f"more, not {weights!r}."
        )

    def _class_weights(self, labels: np.ndarray, totals: np.ndarray) -> np.ndarray:
        self._check_class_weight()
        learned = totals > 1e-12 * totals.max()
        if self.class_weight == "balanced":
            return learned / np.where(learned, totals, 1.0)
        if isinstance(self.class_weight, Mapping):
            return learned * np.array([self.class_weight.get(c, 1.0) for c in labels], float)
        return learned.astype(float)
