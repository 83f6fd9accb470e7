from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import check_estimator

from dill_learn import AdaptiveRadius, Grid, KNearest, LatticeClassifier, LatticeRegressor, Radius
from dill_learn.evaluate import retention_error
from dill_learn.projections import RandomProjection
from dill_learn.similarities import Gaussian, ScaledGaussian
from dill_learn.targets import Direct, LeastChange, NeuralField

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (600, 2))
y = 10 + np.sin(3 * X[:, 0]) * X[:, 1]


def regressor(*args, **settings):
    return LatticeRegressor(layout=Grid(*args, **settings))


class Obvious:
    """Section 3 with vector cells, a row at a time."""

    def __init__(self, grid):
        self.grid, self.cells, self.mean = grid, {}, 0.0

    def ask(self, x):
        grid = self.grid
        points = grid.neighborhood.points(x, grid.spacing)
        if not len(points):
            return [], np.zeros(0), np.zeros((0, 2)), self.mean
        weights = grid.similarity.weigh(np.linalg.norm(points * grid.spacing - x, axis=1))
        weights /= weights.sum() if grid.similarity.normalize else 1
        keys = list(map(tuple, points))
        known = [(self.cells[k], w) for k, w in zip(keys, weights, strict=True) if k in self.cells]
        stand_in = self.mean * np.ones(2)
        if known and grid.fallback == "mean":
            stand_in = sum(o * w for o, w in known) / sum(w for _, w in known)
        outputs = np.array([self.cells.get(key, stand_in) for key in keys])
        return keys, weights, outputs, weights @ outputs

    def fit(self, X, Y, weight):
        for start in range(0, len(X), self.grid.batch_size):
            stop = min(start + self.grid.batch_size, len(X))
            if self.grid.fallback == "mean":
                self.mean = np.average(Y[:stop], axis=0, weights=weight[:stop])
            for _ in range(self.grid.max_rounds):
                sums = defaultdict(float)
                for i in range(start, stop):
                    keys, weights, outputs, _ = self.ask(X[i])
                    targets = self.grid.targets.targets(outputs, weights, Y[i])
                    for key, target in zip(keys, targets, strict=True):
                        sums[key] += weight[i] * np.append(target, 1)
                self.cells |= {key: total[:2] / total[2] for key, total in sums.items()}
        return self


@given(
    st.builds(
        Grid,
        st.sampled_from([0.2, 0.7]),
        neighborhood=st.sampled_from([KNearest(5), KNearest(1), Radius(0.3), AdaptiveRadius()]),
        similarity=st.sampled_from([ScaledGaussian(), Gaussian(0.5), Gaussian(normalize=False)]),
        targets=st.sampled_from(
            [LeastChange(), LeastChange(norm="plain"), NeuralField(), Direct()]
        ),
        batch_size=st.sampled_from([1, 7, 100]),
        max_rounds=st.sampled_from([1, 3]),
        tolerance=st.just(0.0),
        fallback=st.sampled_from(["mean", "zero"]),
    )
)
def test_a_grid_equals_the_obvious_version(grid):
    Y, weight = np.column_stack([y, X[:, 0]])[:30], np.linspace(0.5, 2, 30)
    model = LatticeRegressor(layout=grid).fit(X[:30], Y, weight)
    twin = Obvious(grid).fit(X[:30], Y, weight)
    expected = [twin.ask(x)[3] * np.ones(2) for x in 1.5 * X[:40]]
    np.testing.assert_allclose(model.predict(1.5 * X[:40]), expected, atol=1e-8)
    assert model.n_cells_ == len(twin.cells)
    assert model.n_parameters_ == 2 * len(twin.cells)


def test_calls_of_whole_batches_equal_one_call():
    stream = regressor(0.2, batch_size=50)
    for rows in np.split(np.arange(600), [50, 200, 250]):
        stream.partial_fit(X[rows], y[rows])
    whole = regressor(0.2, batch_size=50).fit(X, y)
    np.testing.assert_array_equal(stream.predict(2 * X), whole.predict(2 * X))
    assert whole.score(X, y) > 0.95


def test_threads_change_no_bit():
    model, many = regressor(0.2).fit(X, y), np.tile(2 * X, (20, 1))
    found = model.set_params(n_jobs=2).predict(many)
    np.testing.assert_array_equal(found, np.tile(model.predict(2 * X), 20))


def test_the_full_rule_learns_a_row_in_one_round():
    model = regressor(0.3, targets=LeastChange(step=1), fallback="zero").fit(X[:1], [3.0])
    assert model.predict(X[:1]) == pytest.approx(3)
    assert model.n_cells_ == 5


@pytest.mark.parametrize(("max_rounds", "rounds"), [(1, 1), (3, 3), (1000, 6)])
def test_a_batch_is_taught_until_it_converges(max_rounds, rounds):
    """Each round halves the error, and the sixth begins within the tolerance."""
    model = regressor(max_rounds=max_rounds, fallback="zero").fit(X[:1], [1.0])
    assert model.predict(X[:1]) == pytest.approx(1 - 0.5**rounds)


def test_the_papers_learner_retains():
    model = LatticeRegressor(
        cell=KNeighborsRegressor(5), layout=Grid(0.001, neighborhood=KNearest(5))
    )
    assert retention_error(model, X[:10, :1], X[:10, 1]) < 0.005
    assert retention_error(KNeighborsRegressor(5), X[:10, :1], X[:10, 1]) > 0.1


def test_support_counts_each_row_once():
    model = regressor(max_rounds=9, tolerance=0, batch_size=2, fallback="zero")
    model.fit(np.zeros((4, 2)), [1, 2, 3, 4], [1, 1, 1, 2.5])
    np.testing.assert_allclose(model.support([[0, 0], [50, 50]]), [5.5, 0])


@pytest.mark.parametrize("neighborhood", [KNearest(5), Radius(1e-9)], ids=repr)
def test_untrained_cells_and_empty_neighbourhoods_fall_back(neighborhood):
    far = [[40.05, 40.05]]
    assert regressor(0.1, neighborhood=neighborhood).fit(X, y).predict(far) == pytest.approx(
        y.mean()
    )
    assert regressor(0.1, neighborhood=neighborhood, fallback="zero").fit(X, y).predict(far) == 0
    classifier = LatticeClassifier(layout=Grid(0.1, neighborhood=neighborhood))
    np.testing.assert_allclose(
        classifier.fit(X[:4], list("abbb")).predict_proba(far), [[0.25, 0.75]]
    )
    classifier.set_params(layout__fallback="zero").fit(X[:4], list("abbb"))
    np.testing.assert_allclose(classifier.predict_proba(far), [[0.5, 0.5]])


def test_classifier_cells_are_taught_true_labels():
    labels = X[:, 0] * X[:, 1] > 0
    model = LatticeClassifier(cell=LogisticRegression(C=100), layout=Grid(2.0, batch_size=600))
    model.set_params(layout__neighborhood__k=1).fit(X * 0.9 + 1, labels)
    assert model.describe()["plan"]["targets"] == "Direct()"
    assert model.score(X * 0.9 + 1, labels) == 1


def test_numbers_are_rescaled_only_when_asked():
    raw = X * [5e4, 1e-3] + [1e5, 0]
    scaled = regressor(0.21, scale=True)
    assert scaled.fit(raw, y).score(raw, y) > 0.9
    np.testing.assert_allclose(
        scaled.predict(raw), regressor(0.21, scale=True).fit(X, y).predict(X)
    )
    assert regressor(0.2).fit(raw, y).n_cells_ > 10 * scaled.n_cells_


@pytest.fixture
def frame():
    city = np.array(["Oslo", "Lima", "Pune"])[np.arange(600) % 3]
    return pd.DataFrame(
        {
            "x": np.where(np.arange(600) % 11, X[:, 0], np.nan),
            "city": city,
            "when": pd.Timestamp("2025-01-01") + pd.to_timedelta(X[:, 1], "D"),
            "y": X[:, 1] + 3 * (city == "Lima") - 3 * (city == "Pune"),
        }
    )


@pytest.mark.parametrize(
    ("cell", "layout"),
    [
        ("vector", Grid(0.5, max_rounds=3)),
        ("linear", Grid(4.0, projection=RandomProjection(1), scale=True)),
    ],
)
def test_raw_frames(frame, cell, layout):
    model = LatticeRegressor(cell=cell, layout=layout).fit(frame[:500], "y")
    assert model.score(frame[500:], "y") > 0.97
    later = frame.assign(city="Kyiv", y=9.0)
    assert np.isfinite(model.predict(later)).all()
    assert model.partial_fit(later, "y").predict(later).mean() == pytest.approx(9, abs=0.3)


def test_categories_alone_make_a_cell_each(frame):
    for neighborhood in (KNearest(5), Radius(1.0), AdaptiveRadius()):
        model = regressor(neighborhood=neighborhood).fit(frame[["city"]], frame["y"])
        assert model.n_cells_ == 3
        assert model.score(frame[["city"]], frame["y"]) > 0.9


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("column", ["x", "city", "when"])
def test_a_column_may_be_filled_later(frame, column, scale):
    january = pd.concat([frame.assign(**{column: None})] * 2)
    model = regressor(0.5, scale=scale).partial_fit(january, "y")
    before = model.support(january)
    model.partial_fit(frame, "y").partial_fit(frame, "y")
    assert model.score(frame, "y") > 0.95
    assert (model.support(january) >= before).all()


def test_the_callers_arrays_are_neither_kept_nor_changed():
    rows = X[:50].copy()
    model = regressor(0.2, scale=True).partial_fit(rows, y[:50])
    np.testing.assert_array_equal(rows, X[:50])
    rows[:] = 0
    expected = regressor(0.2, scale=True).fit(X, y).support(X)
    np.testing.assert_allclose(model.partial_fit(X[50:], y[50:]).support(X), expected)


def test_settings_changed_after_learning_move_no_cell():
    model = regressor(0.2, neighborhood=KNearest(3)).fit(X, y)
    before = model.predict(X)
    model.set_params(layout__spacing=9, layout__neighborhood__k=1)
    np.testing.assert_array_equal(model.predict(X), before)


def test_grid_search():
    space = {"layout__spacing": [1e-3, 0.5], "layout__neighborhood__k": [1, 5]}
    search = GridSearchCV(LatticeClassifier(layout=Grid()), space, cv=3).fit(
        *load_iris(return_X_y=True)
    )
    assert search.best_params_["layout__spacing"] == 0.5
    assert len(set(search.cv_results_["mean_test_score"])) > 2


@pytest.mark.parametrize("kind", [LatticeClassifier, LatticeRegressor])
def test_scikit_learns_checks(kind):
    check_estimator(kind(layout=Grid(0.5)), on_skip=None)
