"""Test-then-train scoring: each batch is predicted before it is learned."""

import time
from collections import Counter
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_scalar

from dill_learn.evaluate._rows import batches, classifies, needs_classes, parts

_CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class StreamScore:
    """What `test_then_train` found. Scores are accuracy for a classifier, or R² for a regressor.

    Attributes
    ----------
    score : float
        Over every row after the first batch.
    trivial_score : float
        The same, for guessing the commonest class or the mean of the rows learned so far.
    persistence_score : float
        The same, for repeating the last target learned. On a stream this can be hard to beat.
    n_rows : int
        Rows scored.
    seconds : float
        Spent in `predict` and `partial_fit`.
    curve : DataFrame
        Up to 200 stretches of the stream: the `rows` read by the end of each, and its `score`.
    estimator : estimator
        The clone, which has learned every row.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from dill_learn.evaluate import test_then_train
    >>> X, y = [[1], [2], [8], [9]] * 50, ["low", "low", "high", "high"] * 50
    >>> found = test_then_train(GaussianNB(), X, y, batch_size=20)
    >>> found.n_rows, found.trivial_score
    (180, 0.5)
    """

    score: float
    trivial_score: float
    persistence_score: float
    n_rows: int
    seconds: float
    curve: pd.DataFrame = field(repr=False)
    estimator: Any = field(repr=False)


def test_then_train(
    estimator: Any, X: Any, y: Any, *, batch_size: int = 100, classes: Any = None
) -> StreamScore:
    """Score a clone of `estimator` on the rows in order: predict each batch, then learn it.

    Parameters
    ----------
    estimator : classifier or regressor with `partial_fit`
        It is left unchanged.
    X : array, frame or Dask collection
        A Dask collection is read into this process one partition at a time.
    y : array, series, Dask collection, or the name of a column of `X`
    batch_size : int, default=100
        Rows in a batch, whatever the partitions. The first batch is only learned.
    classes : array, optional
        Every label, for `partial_fit`. Without it, the rows are read once more to find the labels
        for a classifier from another package.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from dill_learn.evaluate import test_then_train
    >>> X, y = [[1], [2], [8], [9]] * 50, ["low", "low", "high", "high"] * 50
    >>> test_then_train(GaussianNB(), X, y, batch_size=20).score
    1.0
    """
    check_scalar(batch_size, "batch_size", Integral, min_val=1)
    classify = classifies(estimator)
    model = clone(estimator)
    guesses = _Guesses(classify)
    curve = _Curve(classify)
    options = _declare(model, X, y, classes)
    seconds = 0.0
    for table, truth in batches(parts(X, y), batch_size):
        started = time.perf_counter()
        predicted = model.predict(table) if guesses.n_rows else None
        model.partial_fit(table, truth, **options)
        seconds += time.perf_counter() - started
        if predicted is not None:
            curve.add(truth, np.reshape(predicted, truth.shape), guesses.usual(), guesses.last)
        guesses.learn(truth)
        options = {}
    if not curve.stretches:
        raise ValueError(
            f"There is nothing to score: the {guesses.n_rows} rows do not go beyond the first "
            f"batch of {batch_size}. Lower batch_size."
        )
    total = np.sum(curve.stretches, axis=0)
    score, trivial, persistence = curve.scores(total)
    frame = curve.frame(first=batch_size)
    return StreamScore(score, trivial, persistence, int(total[0, 0]), seconds, frame, model)


# Or pytest would run it, in any test module that imports it.
test_then_train.__test__ = False  # type: ignore[attr-defined]


def _declare(model: Any, X: Any, y: Any, classes: Any) -> dict[str, Any]:
    if classes is None and needs_classes(model):
        found = [np.unique(labels) for _, labels in parts(X, y)]
        classes = np.unique(np.concatenate(found)) if found else None
    return {} if classes is None else {"classes": classes}


class _Guesses:
    """What can be predicted with no features."""

    def __init__(self, classify: bool) -> None:
        self.classify = classify
        self.n_rows = 0
        self.counts: Counter[Any] = Counter()
        self.total: Any = 0.0
        self.last: Any = None

    def learn(self, y: np.ndarray) -> None:
        self.n_rows, self.last = self.n_rows + len(y), y[-1]
        if self.classify:
            self.counts.update(y.tolist() if y.ndim == 1 else map(tuple, y.tolist()))
        else:
            self.total = self.total + y.sum(axis=0, dtype=float)

    def usual(self) -> Any:
        return self.counts.most_common(1)[0][0] if self.classify else self.total / self.n_rows


class _Curve:
    """Sums over stretches of a stream. Neighbours merge as it grows, so the size is bounded.

    A stretch has a column per output, and as rows: the count, the sums of y and y², and the
    loss of each predictor. y is taken from its first value, so that its variance keeps its digits.
    """

    def __init__(self, classify: bool) -> None:
        self.classify = classify
        self.stretches: list[np.ndarray] = []
        self.origin: Any = None
        self.width, self.room = 1, 0

    def add(self, truth: np.ndarray, *predictions: Any) -> None:
        sums = self._sums(truth, predictions)
        if self.room:
            self.stretches[-1] += sums
            self.room -= 1
            return
        if len(self.stretches) == _CURVE_POINTS:
            self.stretches = list(map(np.add, self.stretches[::2], self.stretches[1::2]))
            self.width *= 2
        self.stretches.append(sums)
        self.room = self.width - 1

    def _sums(self, truth: np.ndarray, predictions: tuple[Any, ...]) -> np.ndarray:
        n = len(truth)
        if self.classify:
            wrong = [(truth != p).reshape(n, -1).any(axis=1).sum() for p in predictions]
            return np.array([n, 0, 0, *wrong], float)[:, None]
        truth = truth.astype(float)
        self.origin = truth[0] if self.origin is None else self.origin
        shifted = truth - self.origin
        terms = [np.ones_like(truth), shifted, shifted**2, *((truth - p) ** 2 for p in predictions)]
        return np.sum(terms, axis=1).reshape(len(terms), -1)

    def scores(self, sums: np.ndarray) -> list[float]:
        """One for each predictor. R² is averaged over outputs, and is NaN where y is constant."""
        count, total, squares = sums[:3]
        scale = count if self.classify else squares - total**2 / count
        scale = np.where(scale > 1e-12 * squares, scale, np.nan)
        return (1 - sums[3:] / scale).mean(axis=1).tolist()

    def frame(self, first: int) -> pd.DataFrame:
        rows = first + np.cumsum([int(sums[0, 0]) for sums in self.stretches])
        return pd.DataFrame({"rows": rows, "score": [self.scores(s)[0] for s in self.stretches]})
