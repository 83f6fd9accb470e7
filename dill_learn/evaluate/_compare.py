"""Several learners on the same rows, in one table."""

import functools
import time
import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import check_random_state, check_scalar, get_tags

from dill_learn.evaluate._encoding import encoded
from dill_learn.evaluate._parameters import count_parameters
from dill_learn.evaluate._rows import (
    Rows,
    batches,
    classifies,
    needs_classes,
    parts,
    shuffled_sample,
    take,
)

_TRIVIAL = "trivial"
_COLUMNS = ["score", "parameters", "seconds", "sorted_loss", "finished"]


def compare(
    estimators: Mapping[str, Any] | Iterable[Any],
    X: Any,
    y: Any,
    *,
    test_size: float = 0.2,
    batch_size: int = 1000,
    max_rows: int = 100_000,
    max_seconds: float | None = 60.0,
    encode: bool = True,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Give clones of the estimators one pass over the same rows, and score them on held-out rows.

    The rows are shuffled first. For a stream whose order matters, use `test_then_train`.

    Parameters
    ----------
    estimators : dict from name to estimator, or list of estimators
        All classifiers or all regressors, each with `partial_fit`. They are left unchanged.
    X : array, frame or Dask collection
    y : array, series, Dask collection, or the name of a column of `X`
    test_size : float, default=0.2
        The share of rows held out.
    batch_size : int, default=1000
        Rows in each call of `partial_fit`.
    max_rows : int, default=100_000
        Of more rows than this, a uniform sample is used. A Dask collection is sampled one
        partition at a time.
    max_seconds : float or None, default=60.0
        A pass that has run this long is abandoned before its next batch.
    encode : bool, default=True
        Standardise numbers, fill gaps and one-hot encode text, as fitted on the training rows,
        for each learner whose tags do not declare that it takes both text and missing values.
    random_state : int, RandomState or None, default=0
        Draws the sample, the split and the order.

    Returns
    -------
    DataFrame
        A row per learner, and a last one, "trivial", for the commonest class or the mean.
        `score` is accuracy or R². `parameters` is `count_parameters`, or missing for an unknown
        kind of model. `seconds` is the time to learn and score. `sorted_loss` is how far the score
        falls when the training rows come sorted by target. `finished` is False if either pass was
        abandoned, which leaves its figures missing. `attrs` holds `n_train` and `n_test`.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from dill_learn.evaluate import compare
    >>> X, y = [[1], [2], [8], [9]] * 50, ["low", "low", "high", "high"] * 50
    >>> compare({"Bayes": GaussianNB()}, X, y)["score"].to_dict()
    {'Bayes': 1.0, 'trivial': 0.425}
    """
    check_scalar(test_size, "test_size", Real, min_val=0, max_val=1, include_boundaries="neither")
    check_scalar(batch_size, "batch_size", Integral, min_val=1)
    check_scalar(max_rows, "max_rows", Integral, min_val=3)
    if max_seconds is not None:
        check_scalar(max_seconds, "max_seconds", Real, min_val=0)
    named = _named(estimators)
    kinds = {classifies(estimator) for estimator in named.values()}
    if len(kinds) != 1:
        raise ValueError("Give at least one estimator, and only classifiers or only regressors.")
    random = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    train, test = _split(shuffled_sample(parts(X, y), max_rows, random), test_size)

    @functools.cache
    def as_numbers() -> tuple[Rows, Rows]:
        train_X, test_X = encoded(train[0], test[0])
        return (train_X, train[1]), (test_X, test[1])

    results = {}
    for name, estimator in named.items():
        takes = get_tags(estimator).input_tags
        rows = as_numbers() if encode and not (takes.string and takes.allow_nan) else (train, test)
        try:
            results[name] = _measure(estimator, *rows, batch_size, max_seconds)
        except Exception as error:
            error.add_note(f"This came from the estimator named {name!r}.")
            raise
    results[_TRIVIAL] = _trivial(True in kinds, train[1], test[1])
    table = pd.DataFrame(list(results.values()), pd.Index(results, name="learner"), _COLUMNS)
    table.attrs.update(n_train=len(train[1]), n_test=len(test[1]))
    return table.astype({"parameters": "Int64"})


def _named(estimators: Any) -> dict[str, Any]:
    if isinstance(estimators, Mapping):
        if _TRIVIAL in estimators:
            raise ValueError(f"The name {_TRIVIAL!r} is kept for the baseline. Choose another.")
        return dict(estimators)
    named: dict[str, Any] = {}
    for estimator in [estimators] if hasattr(estimators, "get_params") else estimators:
        name = type(estimator).__name__
        named[f"{name} ({len(named) + 1})" if name in named else name] = estimator
    return named


def _split(rows: Rows, test_size: float) -> tuple[Rows, Rows]:
    n_test = max(2, round(test_size * len(rows[1])))
    if n_test >= len(rows[1]):
        raise ValueError(f"Holding out {n_test} of {len(rows[1])} rows leaves none to learn.")
    return take(rows, slice(n_test, None)), take(rows, slice(n_test))


def _measure(
    estimator: Any, train: Rows, test: Rows, batch_size: int, max_seconds: float | None
) -> list[Any]:
    started = time.perf_counter()
    model = _one_pass(estimator, train, batch_size, max_seconds)
    if model is None:
        return [np.nan, None, time.perf_counter() - started, np.nan, False]
    score = model.score(*test)
    seconds = time.perf_counter() - started
    order = np.argsort(train[1].reshape(len(train[1]), -1)[:, 0], kind="stable")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "These rows differ")  # They were sorted to that end.
        in_order = _one_pass(estimator, take(train, order), batch_size, max_seconds)
    loss = np.nan if in_order is None else score - in_order.score(*test)
    return [score, _size(model), seconds, loss, in_order is not None]


def _one_pass(estimator: Any, train: Rows, batch_size: int, max_seconds: float | None) -> Any:
    model = clone(estimator)
    options = {"classes": np.unique(train[1])} if needs_classes(model) else {}
    deadline = time.perf_counter() + (np.inf if max_seconds is None else max_seconds)
    for X, y in batches([train], batch_size):
        if time.perf_counter() >= deadline:
            return None
        model.partial_fit(X, y, **options)
    return model


def _trivial(classify: bool, train: np.ndarray, test: np.ndarray) -> list[Any]:
    started = time.perf_counter()
    model = DummyClassifier() if classify else DummyRegressor()
    if classify:  # scikit-learn refuses labels such as dates and intervals, but not their ranks.
        labels = np.concatenate([train, test])
        ranks = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
        train, test = ranks[: len(train)], ranks[len(train) :]
    score = model.fit(np.zeros((len(train), 1)), train).score(None, test)
    return [score, _size(model), time.perf_counter() - started, 0.0, True]


def _size(model: Any) -> int | None:
    try:
        return count_parameters(model)
    except TypeError:
        return None
