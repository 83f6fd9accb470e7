"""Unlearning and merging."""

import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, load

X, y = make_classification(1500, 6, n_informative=5, n_redundant=0, n_classes=5, random_state=0)
A, B = np.flatnonzero(y[:1200] < 3), np.arange(1200, 1280)
CELLS = pytest.mark.parametrize("cell", ["vector", "linear", "rbf"])


def assert_same(model, other):
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    np.testing.assert_allclose(getattr(model, method)(X), getattr(other, method)(X), atol=1e-6)
    assert (model.n_samples_seen_, model.n_cells_) == (other.n_samples_seen_, other.n_cells_)


@CELLS
@pytest.mark.parametrize("kind", [LatticeClassifier, LatticeRegressor])
def test_unlearning_leaves_the_model_of_the_other_rows(kind, cell):
    weight = np.random.default_rng(0).uniform(0.5, 1.5, len(B))
    alone = kind(cell=cell).fit(X[A], y[A])
    model = kind(cell=cell).fit(X[A], y[A]).partial_fit(X[B], y[B], sample_weight=weight)
    assert not np.array_equal(model.predict(X), alone.predict(X))
    assert_same(model.unlearn(X[B], y[B], weight), alone)
    kept, expected = (estimator._model.state.planner.sample.rows() for estimator in (model, alone))
    assert np.array_equal(kept.X, expected.X)


@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [
        (X[A[:5]] + 1, y[A[:5]], "never learned"),
        (X[A[:5]], (y[A[:5]] + 1) % 3, "never learned"),
        (X[A[[0, 0]]], y[A[[0, 0]]], "never learned"),
        (X[:1], [4], "No row of the class 4"),
        (X[np.tile(A, 2)], y[np.tile(A, 2)], "more rows"),
    ],
)
def test_rows_that_were_not_learned_cannot_be_unlearned(rows, labels, cause):
    model = LatticeClassifier(cell="vector").fit(X[A], y[A])
    with pytest.raises(ValueError, match=cause):
        model.unlearn(rows, labels)
    assert_same(model, LatticeClassifier(cell="vector").fit(X[A], y[A]))


@CELLS
def test_two_halves_merge_into_the_whole_even_if_they_met_new_classes_in_another_order(cell):
    planned = LatticeClassifier(cell=cell).fit(X[A], y[A])
    first, second = np.flatnonzero(y[:700] != 3), 700 + np.flatnonzero(y[700:] != 4)
    one = planned.empty_copy().partial_fit(X[first], y[first])
    other = planned.empty_copy().partial_fit(X[second], y[second])
    before, both = other.predict_proba(X), np.append(first, second)
    assert_same(one.merge(other), planned.empty_copy().partial_fit(X[both], y[both]))
    assert np.array_equal(other.predict_proba(X), before)


@pytest.mark.parametrize("kind", [LatticeClassifier, LatticeRegressor])
def test_a_merged_model_goes_on_planning_with_the_rows_of_both(kind):
    model, plain = (kind(cell="vector").fit(X[:100], y[:100]) for _ in range(2))
    model.merge(model.empty_copy().partial_fit(X[B], y[B]))
    plain.partial_fit(X[B], y[B])
    assert_same(model.partial_fit(X[1280:], y[1280:]), plain.partial_fit(X[1280:], y[1280:]))
    assert model.planning_log_.query("candidate == 'a new plan'")["kept"].any()


@pytest.mark.filterwarnings("ignore:The model was coarsened")
def test_a_merge_stays_within_max_memory():
    x = np.random.default_rng(0).random((40_000, 3))
    target = np.sin(20 * x).sum(axis=1)
    planned = LatticeRegressor(cell="vector", max_memory="1MB").fit(x, target)
    whole = planned.empty_copy().partial_fit(x, target)
    one = planned.empty_copy().partial_fit(x[:100], target[:100])
    one.merge(planned.empty_copy().partial_fit(x[100:], target[100:]))
    assert one.nbytes_ <= 1e6
    np.testing.assert_allclose(one.predict(x), whole.predict(x), atol=1e-6)


def test_both_work_on_a_cluster_and_survive_a_checkpoint(client, tmp_path):
    def lazy(rows):
        return da.from_array(X[rows], (50, -1)), da.from_array(y[rows], 50)

    alone = LatticeClassifier(cell="linear").fit(X[A], y[A])
    model = LatticeClassifier(cell="linear").fit(*lazy(A))
    model.merge(model.empty_copy().partial_fit(*lazy(B)))
    assert model.describe()["shards"] > 1
    assert_same(model, alone.empty_copy().partial_fit(X[A], y[A]).partial_fit(X[B], y[B]))
    model.unlearn(*lazy(B)).save(tmp_path / "model")
    assert_same(load(tmp_path / "model"), alone)


def test_models_with_other_plans_do_not_merge():
    one, other = (LatticeClassifier(cell="vector").fit(X[rows], y[rows]) for rows in (A, B))
    with pytest.raises(ValueError, match="do not share a plan"):
        one.merge(other)


@pytest.mark.parametrize("options", [{"cell": DecisionTreeClassifier()}, {"layout": Grid()}])
def test_cells_that_are_not_sums_refuse_and_say_why(options):
    model = LatticeClassifier(**options).fit(X[B], y[B])
    for action in (lambda: model.unlearn(X[B], y[B]), lambda: model.merge(model), model.empty_copy):
        with pytest.raises(ValueError, match="not plain sums"):
            action()
