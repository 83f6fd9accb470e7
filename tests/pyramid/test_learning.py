"""What the default layout learns, and within what bounds."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, load


def waves(n, seed=0, d=3):
    random = np.random.default_rng(seed)
    X = random.random((n, d))
    return X, np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1]) + X[:, 2] + random.normal(0, 0.05, n)


def test_it_matches_gradient_boosting_on_a_standard_problem():
    X, y = make_friedman1(6000, noise=1.0, random_state=0)
    ours = LatticeRegressor().fit(X[:4000], y[:4000]).score(X[4000:], y[4000:])
    peer = HistGradientBoostingRegressor().fit(X[:4000], y[:4000]).score(X[4000:], y[4000:])
    assert ours > peer - 0.01


def test_images_get_an_rbf_cell():
    X, y = load_digits(return_X_y=True)
    model = LatticeClassifier().fit(X[::2], y[::2])
    assert "rbf" in model.describe()["plan"]["lattices"]
    assert model.score(X[1::2], y[1::2]) > 0.97


def test_rounding_does_not_show_in_an_rbf_cell_that_has_no_noise_to_smooth():
    X, y = make_friedman1(2400, random_state=0)
    y = y / y.std()
    model = LatticeRegressor(cell="rbf", layout=Pyramid(replan=False)).fit(X[:1500], y[:1500])
    before = model.predict(X[2200:])
    model.partial_fit(X[1500:2200], y[1500:2200]).unlearn(X[2199:1499:-1], y[2199:1499:-1])
    np.testing.assert_allclose(model.predict(X[2200:]), before, atol=1e-6, rtol=0)


def test_an_interaction_of_a_few_repeated_values_is_learned():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (20_000, 3))
    chance = np.where(X[:, 0] ^ X[:, 1], 0.8, 0.3)
    model = LatticeClassifier().fit(X, random.random(20_000) < chance)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], chance, atol=0.05)


def test_a_stream_predicts_from_its_first_row_and_ends_near_a_fit():
    X, y = waves(6000)
    model = LatticeRegressor().partial_fit(X[:1], y[:1])
    np.testing.assert_allclose(model.predict(X[:5]), y[0])
    for i in range(1, 100):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert model.score(X[4000:], y[4000:]) > 0.2
    for start in range(100, 4000, 300):
        model.partial_fit(X[start : start + 300], y[start : start + 300])
    assert model.n_samples_seen_ == 4000
    assert model.score(X[4000:], y[4000:]) > 0.97


def test_an_old_stream_gets_new_lattices_for_a_new_region_and_keeps_the_old_one():
    (X, y), (X_test, y_test) = waves(12_000), waves(2000, 1)
    model = LatticeRegressor(cell="linear", layout=Pyramid(sample_size=3000)).partial_fit(X, y)
    before = model.score(X_test, y_test)
    for rows in np.split(np.arange(12_000), 6):
        model.partial_fit(X[rows] + 5, -y[rows])
    assert model._model.state.planner.n_plans > 1
    at_once = clone(model).fit(np.vstack([X, X + 5]), np.append(y, -y))
    assert model.score(X_test + 5, -y_test) > at_once.score(X_test + 5, -y_test) - 0.03 > 0.9
    assert model.score(X_test, y_test) > before - 0.05


def test_a_new_category_is_learned_without_a_new_plan():
    random = np.random.default_rng(0)

    def month(shops, n):
        frame = pd.DataFrame({"shop": random.choice(list(shops), n), "x": random.random(n)})
        return frame.assign(y=frame.shop.map({"a": 0, "b": 3, "c": 9}) + frame.x)

    model = LatticeRegressor(cell="linear", layout=Pyramid(replan=False)).fit(
        month("ab", 2000), "y"
    )
    later = month("c", 200)
    assert 0 < model.predict(later).min() < model.predict(later).max() < 4.5
    model.partial_fit(month("abc", 900), "y")
    assert np.abs(model.predict(later) - later.y).mean() < 0.5


def test_the_date_helps_between_learned_rows_and_does_not_spoil_the_future():
    random = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=24_000, freq="10min")
    daily = 2 * np.sin(times.hour.to_numpy() / 24 * 2 * np.pi)
    weather = random.normal(size=400)[times.day_of_year]
    frame = pd.DataFrame({"when": times, "x": random.random(24_000)})
    frame["y"] = daily + weather + frame.x
    past, future = frame[:18_000], frame[18_000:]
    model = LatticeRegressor().fit(past[past.index % 5 > 0], "y")
    assert model.score(past[past.index % 5 == 0], "y") > 0.9
    knowable = daily[18_000:] + future.x + weather[:18_000].mean()
    assert np.mean((model.predict(future) - knowable) ** 2) < 0.15


@pytest.mark.parametrize("cell", ["auto", "vector", "linear", "rbf", DecisionTreeRegressor()])
def test_size_levels_off_at_max_memory_even_with_an_identifier_column(cell):
    model, sizes = LatticeRegressor(cell=cell, max_memory="3MB"), []
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for k in range(12):
            X, y = waves(20_000, k, d=6)
            X[:, 5] = np.arange(20_000) + 20_000 * k
            model.partial_fit(X, y)
            model.predict(X[:200])
            sizes.append(model.nbytes_)
    assert max(sizes) <= 3e6
    assert model.n_samples_seen_ == 240_000
    assert model.score(X, y) > 0.7
    assert any("coarsened to stay within" in str(warning.message) for warning in said)
    assert model.describe()["coarsened"]


@pytest.mark.filterwarnings("ignore:The model was coarsened")
def test_a_coarsened_model_does_not_depend_on_row_order(monkeypatch):
    monkeypatch.setattr("dill_learn._engine.source._PART_ROWS", 4000)
    X, y = waves(60_000)
    one, other = (
        LatticeRegressor(cell="vector", max_memory="1MB").fit(X[rows], y[rows])
        for rows in (np.arange(60_000), np.argsort(y))
    )
    assert one.describe()["coarsened"]
    np.testing.assert_allclose(one.predict(X), other.predict(X), atol=1e-9)


@pytest.mark.filterwarnings("ignore:The model was coarsened")
def test_a_stream_with_little_memory_keeps_a_few_fine_lattices_and_not_many_coarse_ones():
    X, y = waves(60_000, d=40)
    model = LatticeRegressor(cell="vector", max_memory="16MB")
    for rows in np.split(np.arange(60_000), 6):
        model.partial_fit(X[rows], y[rows])
    plan = model.describe()["plan"]
    assert plan["lattices"] == f"{4 * plan['generations']} vector"


def test_a_lower_max_memory_holds_from_the_next_call():
    X, y = waves(30_000)
    model = LatticeRegressor(cell="vector", layout=Pyramid(n_lattices=4)).fit(X, y)
    assert model.nbytes_ > 2e6
    assert model.set_params(max_memory="1MB").partial_fit(X[:1], y[:1]).nbytes_ <= 1e6


def test_intervals_cover_their_share_and_widen_with_the_noise():
    random = np.random.default_rng(0)
    X = random.random((16_000, 3))
    y = 10 * X[:, 0] + random.normal(size=16_000) * (0.1 + X[:, 0])
    model = LatticeRegressor(cell="linear").fit(X[:8000], y[:8000])
    for coverage in (0.5, 0.9):
        lower, upper = model.predict_interval(X[8000:], coverage).T
        inside = (lower <= y[8000:]) & (y[8000:] <= upper)
        quiet = X[8000:, 0] < 0.3
        assert inside[quiet].mean() == pytest.approx(coverage, abs=0.04)
        assert inside[~quiet].mean() == pytest.approx(coverage, abs=0.04)
    assert (upper - lower)[quiet].mean() < 0.5 * (upper - lower)[~quiet].mean()


def test_support_is_low_between_clusters_and_zero_far_away():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 2)) + 8 * random.integers(0, 2, (4000, 1))
    model = LatticeRegressor().fit(X, np.sin(X).sum(axis=1))
    dense, empty, far = model.support([[0, 0], [0, 8], [500, 500]])
    assert dense > 3 > 1 > empty
    assert far == 0


def test_one_cell_of_an_estimator_is_that_estimator():
    X, y = load_digits(return_X_y=True)
    model = LatticeClassifier(cell=KNeighborsClassifier(1)).fit(X[::2], y[::2])
    peer = KNeighborsClassifier(1).fit(X[::2], y[::2])
    assert (model.predict(X[1::2]) == peer.predict(X[1::2])).mean() > 0.995  # But for ties.


def test_estimator_cells_are_local_order_free_and_refitted_when_their_rows_change(client, tmp_path):
    X = np.random.default_rng(0).random((60_000, 2))
    y = np.abs(X - 0.5).sum(axis=1)
    model = LatticeRegressor(cell=LinearRegression()).fit(X, y)
    assert model.score(X, y) > 0.8 > 0.01 > LinearRegression().fit(X, y).score(X, y)
    order = np.argsort(y)
    lazy = da.from_array(X[order], (20_000, -1)), da.from_array(y[order], 20_000)
    LatticeRegressor(cell=LinearRegression()).fit(*lazy).save(tmp_path / "model")
    sharded = load(tmp_path / "model")
    np.testing.assert_allclose(sharded.predict(X[:500]), model.predict(X[:500]), atol=1e-9)
    before = model.predict(X[:500])
    assert (model.partial_fit(X[:9000], y[:9000] + 1).predict(X[:500]) > before).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("cell", ["auto", "linear", "rbf"])
def test_sentinels_and_targets_near_the_largest_float_do_not_overflow(cell):
    X, y = waves(600)
    X[:2, 0] = 1e308, -1e308
    predicted = LatticeRegressor(cell=cell).fit(X, 1e200 * y).predict(X) / 1e200
    assert np.corrcoef(predicted, y)[0, 1] > 0.8
