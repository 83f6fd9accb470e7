"""What all five learners promise."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

from dill_learn.baselines import (
    IncrementalELM,
    IncrementalLVQ,
    IncrementalSVM,
    LearnPlusPlus,
    OnlineRandomForest,
)

LEARNERS = [
    IncrementalSVM(),
    OnlineRandomForest(n_estimators=10, random_state=0),
    IncrementalLVQ(random_state=0),
    IncrementalLVQ(metric_learning_rate=0.05, random_state=0),
    LearnPlusPlus(chunk_size=100, n_estimators=3, random_state=0),
    IncrementalELM(n_hidden=30, random_state=0),
]
X, y = make_blobs(600, centers=[[0, 0], [4, 0], [0, 4], [4, 4]], cluster_std=0.7, random_state=0)


@pytest.fixture(params=LEARNERS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def scores(model):
    return getattr(model, "predict_proba", None) or model.decision_function


@parametrize_with_checks(LEARNERS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_batching_changes_nothing_once_the_scale_is_known(model):
    other = clone(model).partial_fit(X[:256], y[:256]).partial_fit(X[256:], y[256:])
    for rows in np.split(np.arange(600), [256, 257, 258, 300, 431]):
        model.partial_fit(X[rows], y[rows])
    np.testing.assert_allclose(scores(model)(X), scores(other)(X), atol=1e-6)


def test_it_predicts_from_one_row_on_and_learns_row_by_row(model):
    assert (model.partial_fit(X[:1], y[:1]).predict(X) == y[0]).all()
    for i in range(1, 90):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert model.n_samples_seen_ == 90
    assert model.score(X[90:], y[90:]) > 0.9


def test_a_late_class_takes_its_sorted_place(model):
    labels = np.array(["d", "b", "cc", "a new one"])[y]
    early = y < 3
    model.partial_fit(X[early][:200], labels[early][:200].astype("U2"))
    model.partial_fit(X, labels)
    assert model.classes_.tolist() == ["a new one", "b", "cc", "d"]
    assert model.score(X, labels) > 0.9
    assert (model.classes_[scores(model)(X).argmax(axis=1)] == model.predict(X)).all()


@pytest.mark.parametrize("labels", [[1000, 3], [True, False], ["b", "a"]])
def test_labels_keep_their_type(model, labels):
    target = np.array(labels)[y % 2]
    assert model.fit(X, target).predict(X).dtype == target.dtype


def test_a_declared_class_has_a_column_and_is_never_predicted(model):
    model.partial_fit(X, y, classes=[-1, 0, 1, 2, 3])
    assert scores(model)(X).shape == (600, 5)
    assert (scores(model)(100 * X).argmax(axis=1) > 0).all()
    assert model.score(X, y) > 0.9


@pytest.mark.filterwarnings("error")
def test_identical_rows_with_different_labels(model):
    model.fit(np.ones((60, 2)), np.arange(60) % 3)
    assert np.isfinite(scores(model)(X)).all()


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e5)])
def test_the_defaults_do_not_depend_on_units(model, scale, shift):
    assert model.fit(X[:400] * scale + shift, y[:400]).score(X[400:] * scale + shift, y[400:]) > 0.9


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([[0, np.nan]], [9], "NaN"),
        ([[0, 1e200]], [9], "the limit is"),
        ([[0, 1, 2]], [9], "3 features"),
        ([[0, 1]], ["text"], "string and number"),
        ([[0, 1]], [0.5], "continuous"),
        ([[0, 1], [1, 1]], np.array(["a", None]), "missing values"),
    ],
)
def test_a_refused_batch_leaves_no_trace(model, rows, labels, message):
    before = joblib.hash(model.fit(X[:50], y[:50]))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows, labels)
    assert joblib.hash(model) == before


def test_a_refused_fit_keeps_the_old_model(model):
    frame = pd.DataFrame(X, columns=["a", "b"])
    before = model.fit(frame, y).predict(frame)
    with pytest.raises(ValueError, match="continuous"):
        model.fit(np.ones((2, 5)), [0.5, 1.5])
    np.testing.assert_array_equal(model.predict(frame), before)


def test_every_bad_parameter_is_named(model):
    for name in model.get_params().keys() - {"random_state"}:
        for value in (-1, np.nan, "many"):
            with pytest.raises(ValueError, match=f"{name} must be"):
                clone(model).set_params(**{name: value}).fit(X, y)


def test_a_parameter_that_shapes_the_state_cannot_change_midway(model):
    name = model._fixed[0]
    model.fit(X, y).set_params(**{name: getattr(model, name) + 1})
    with pytest.raises(ValueError, match=f"{name} changed"):
        model.partial_fit(X, y)


def test_learning_goes_on_from_read_only_memory(model):
    buffers = []
    data = pickle.dumps(model.fit(X[:300], y[:300]), protocol=5, buffer_callback=buffers.append)
    loaded = pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])
    assert not loaded.codes_.flags.writeable
    for each in (model, loaded):
        each.partial_fit(X[300:301], y[300:301]).partial_fit(X[301:], y[301:])
    np.testing.assert_allclose(scores(loaded)(X), scores(model)(X), atol=1e-9)


def test_the_callers_arrays_are_not_kept(model):
    rows, labels = X[:50].copy(), y[:50].copy()
    other = clone(model).fit(X[:50], y[:50])
    model.fit(rows, labels)
    rows[:], labels[:] = 0, 0
    assert joblib.hash(model) == joblib.hash(other)
