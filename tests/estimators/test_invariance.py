"""What must make no difference: order, batches, threads, units, and how a weight is spelled."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_classification

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

X, y = make_classification(3000, 8, n_informative=6, n_classes=4, random_state=0)
CELLS = pytest.mark.parametrize("cell", ["auto", "vector", "linear", "rbf"])


def fitted(cell, rows, weight=None, **options):
    layout = Pyramid(sample_size=700)
    return LatticeClassifier(cell=cell, layout=layout, **options).fit(X[rows], y[rows], weight)


def assert_same(model, other, tolerance=1e-6):
    np.testing.assert_allclose(model.predict_proba(X), other.predict_proba(X), atol=tolerance)


@CELLS
def test_rows_sorted_by_class_give_the_model_of_shuffled_rows(cell, monkeypatch):
    monkeypatch.setattr("dill_learn._engine.source._PART_ROWS", 256)
    assert_same(fitted(cell, np.arange(3000)), fitted(cell, np.argsort(y)))


@CELLS
def test_weight_two_is_a_repeated_row_and_weight_zero_an_absent_one(cell):
    weight = np.random.default_rng(0).integers(0, 3, 3000)
    assert_same(fitted(cell, np.arange(3000), weight), fitted(cell, np.repeat(range(3000), weight)))


@CELLS
def test_threads_change_nothing(cell):
    assert_same(fitted(cell, slice(None), n_jobs=1), fitted(cell, slice(None), n_jobs=3))


@CELLS
def test_threads_change_no_bit_of_a_batch_in_many_chunks(cell, monkeypatch):
    monkeypatch.setattr(
        "dill_learn._pyramid.lattices.part.Part.chunk_rows", 400
    )  # 8 chunks: 3, 3 and 2.
    one, three = (fitted(cell, slice(None), n_jobs=n) for n in (1, 3))
    np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))


@pytest.fixture(scope="module")
def planned():
    return LatticeClassifier(layout=Pyramid(replan=False)).fit(X[:500], y[:500])


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 599), max_size=6, unique=True))
def test_under_one_plan_any_batches_in_any_order_give_one_model(planned, seed, cuts):
    model = planned.empty_copy()
    for rows in np.split(np.random.default_rng(seed).permutation(600), sorted(cuts)):
        model.partial_fit(X[rows], y[rows])
    assert_same(model, planned.empty_copy().partial_fit(X[:600], y[:600]))


@CELLS
def test_units_change_nothing_and_far_queries_stay_near_the_targets(cell):
    random = np.random.default_rng(0)
    x = random.random((1200, 4))
    target = 9 + x[:, 0] + 2 * x[:, 1] * x[:, 2]
    asked = np.vstack([random.random((200, 4)), random.normal(0, 1e5, (200, 4))])
    units = np.array([1e6, 1, 1e-3, 1])
    predicted = LatticeRegressor(cell=cell).fit(x, target).predict(asked)
    scaled = LatticeRegressor(cell=cell).fit(x * units, target).predict(asked * units)
    np.testing.assert_allclose(scaled, predicted, atol=1e-6)
    assert predicted.min() > 8.7
    assert predicted.max() < 12.3


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_size_of_weights_and_of_targets_changes_nothing(factor):
    target, weight = X[:800, 0] * X[:800, 1], np.random.default_rng(0).uniform(1, 2, 800)
    plain = LatticeRegressor().fit(X[:800], target, weight).predict(X)
    scaled = LatticeRegressor().fit(X[:800], factor * target, factor * weight).predict(X)
    np.testing.assert_allclose(scaled / factor, plain, atol=1e-5)
