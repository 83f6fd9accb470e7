"""`monotonic_cst` is a guarantee: no sweep of a constrained column ever steps the wrong way."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid, load, serving

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CONSTRAINTS = {"up": 1, "down": -1}
SWEEP = np.r_[-1e9, np.arange(-1.0, 62.0), 1e9]


def rows(n, seed=0, classify=False, month=None):
    """The truth goes with the constraints on the whole, and against them by value, by stretch and
    by shop, which is what keyed, nested and linear cells would learn."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "free": random.normal(size=n),
            "up": random.integers(0, 60, n).astype(float),
            "shop": random.integers(0, 40, n).astype(str),
            "down": random.uniform(0, 60, n),
        }
    )
    shop = X["shop"].astype(int)
    y = (X["up"] - X["down"]) / 20 + np.sin(7 * X["up"]) + np.sin(X["down"] / 4) + X["free"]
    y += np.cos(shop) * (1 + (X["down"] - 30) / 10) + random.normal(0, 0.3, n)
    X.loc[random.random(n) < 0.05, "down"] = np.nan
    if month is not None:
        days = 30 * month + random.integers(0, 30, n)
        X["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
        y += np.sin(days / 20 + shop)
    return X, (y > 0).to_numpy() if classify else y.to_numpy()


def said(model, X):
    if hasattr(model, "classes_") and model.classes_ is not None:
        return np.asarray(model.predict_proba(X))[:, -1]
    return np.asarray(model.predict(X)).reshape(len(X), -1)[:, -1]


def steps(model, X, column):
    swept = X.loc[X.index.repeat(len(SWEEP))].assign(**{column: np.tile(SWEEP, len(X))})
    return np.diff(said(model, swept).reshape(len(X), -1), axis=1)


def assert_monotone(model, X, moves=True):
    for column, direction in CONSTRAINTS.items():
        found = direction * steps(model, X[:40], column)
        assert found.min() > -1e-12
        assert found.sum(axis=1).mean() > 0.05 or not moves


def exported(model, folder):
    model.export(folder / "m.lattice")
    return serving.load(folder / "m.lattice")


def test_without_constraints_these_rows_give_steps_the_wrong_way():
    X, y = rows(3000)
    assert steps(LatticeRegressor().fit(X, y), X[:40], "up").min() < -0.5


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.sampled_from(["classes", "squared", "poisson"]),
    st.sampled_from([3, 40, 400, 1500]),
    st.lists(st.sampled_from(["update", "merge", "unlearn", "calibrate", "replan", "shrink"]),
             min_size=2, max_size=4),
    st.booleans(),
)  # fmt: skip
def test_constraints_hold_through_any_life(tmp_path_factory, loss, n, life, dated):
    def batch(k, size):
        X, y = rows(size, k, loss == "classes", k if dated else None)
        return X, np.exp(y / 3) if loss == "poisson" else y

    model = LatticeClassifier() if loss == "classes" else LatticeRegressor(loss=loss)
    model.set_params(monotonic_cst=CONSTRAINTS, layout=Pyramid(sample_size=2000))
    model.partial_fit(*batch(0, n))
    probes = pd.concat([batch(k, 20)[0] for k in (0, 9)], ignore_index=True)
    for k, event in enumerate(life, 1):
        X, y = batch(k, max(n, 100))
        if event == "merge":
            model.merge(model.empty_copy().partial_fit(X, y))
        elif event == "calibrate":
            model.partial_fit(X[:50], y[:50]).calibrate(X[50:], y[50:][::-1])
        elif event == "replan":
            model.replan()
        elif event == "shrink":
            model.set_params(max_memory=1_000_000 if dated else 250_000).partial_fit(X, y)
            assert model.nbytes_ <= model.max_memory
        else:
            model.partial_fit(X, y)
        if event == "unlearn":
            model.unlearn(X[:60], y[:60])
        assert_monotone(model, probes, moves=False)
    assert_monotone(exported(model, tmp_path_factory.mktemp("export")), probes, moves=False)


@pytest.fixture(scope="module")
def streamed():
    model = LatticeRegressor(monotonic_cst=CONSTRAINTS)
    for month in range(4):
        model.partial_fit(*rows(1500, month, month=month))
    return model


@pytest.mark.parametrize("month", [1, 4])
def test_a_stream_learns_and_keeps_them_for_past_and_later_dates(streamed, month, tmp_path):
    X, y = rows(1000, 9, month=month)
    assert streamed.score(X, y) > 0.4 and "forecast" in streamed._fitted.plan.describe()
    export = exported(streamed, tmp_path)
    assert_monotone(streamed, X)
    assert_monotone(export, X)
    one_by_one = [export.predict_one({**X.iloc[0], "up": value}) for value in SWEEP]
    assert np.diff(one_by_one).min() > -1e-12
    np.testing.assert_allclose(streamed.contributions(X[:9]).sum(axis=1), streamed.predict(X[:9]))


def test_trees_that_no_longer_fit_are_cut_and_not_left_to_the_nested_lattices():
    X, y = rows(6000)
    model = LatticeRegressor(monotonic_cst=CONSTRAINTS).fit(X, y)
    model.set_params(max_memory="250kB").partial_fit(*rows(5, 1))
    assert model.nbytes_ <= 250_000 and "the blend was cut" in str(model._state.coarsened)
    assert_monotone(model, X)


def test_a_window_and_a_final_plan_keep_them():
    for parameters in ({"window": "60D"}, {"layout": Pyramid(replan=False)}):
        model = LatticeClassifier(monotonic_cst=CONSTRAINTS, **parameters)
        for month in range(4):
            model.partial_fit(*rows(600, month, True, month))
        for month in (3, 4):
            assert_monotone(model, rows(40, 9, month=month)[0])


def test_a_saved_or_pickled_model_keeps_them_in_less_memory(streamed, tmp_path):
    streamed.save(tmp_path / "m.zarr")
    for model in (load(tmp_path / "m.zarr"), pickle.loads(pickle.dumps(streamed))):
        model.set_params(max_memory="1MB").partial_fit(*rows(5, 7, month=4))
        assert model.nbytes_ <= 1_000_000
        assert_monotone(model, rows(40, 8, month=5)[0])


@pytest.mark.parametrize("n", [1, 2, 4, 12, 60])
def test_a_few_rows_are_learned_too(n):
    X = np.arange(n, dtype=float)[:, None]
    predicted = LatticeRegressor(monotonic_cst={0: 1}).fit(X, X[:, 0]).predict(X)
    assert np.abs(predicted - X[:, 0]).max() <= 0.25 * n
    against = LatticeRegressor(monotonic_cst=[-1]).fit(X, X[:, 0]).predict(X)
    assert np.ptp(against) < 1e-12


@pytest.mark.parametrize("first", [False, True])
def test_the_direction_is_that_of_the_second_class_whichever_came_first(first):
    X, y = rows(1500, classify=True)
    early = np.flatnonzero(y == first)[:20]
    model = LatticeClassifier(monotonic_cst=CONSTRAINTS).partial_fit(X.iloc[early], y[early])
    assert_monotone(model.partial_fit(X, y), X)


def test_names_and_positions_are_those_of_the_table_beside_vectors_and_several_targets():
    X, y = rows(1500)
    X.insert(0, "embedding", list(np.random.default_rng(0).normal(size=(1500, 3))))
    model = LatticeRegressor(monotonic_cst={"up": 1, -1: -1, "free": 0})
    assert_monotone(model.fit(X, np.column_stack([-y, y])), X)


def test_a_column_that_starts_empty_is_constrained_once_it_has_values():
    X, y = rows(3000)
    model = LatticeRegressor(monotonic_cst=CONSTRAINTS)
    model.partial_fit(X[:500].assign(up=None), y[:500])
    with pytest.raises(ValueError, match="'up', which is of the kind 'category'"):
        model.partial_fit(X[500:].assign(up="high"), y[500:])
    assert_monotone(model.partial_fit(X[500:], y[500:]), X)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": {"shop": 1}}, "'shop', which is of the kind 'category'"),
        ({"monotonic_cst": {"up": 1}, "column_kinds": {"up": "category"}}, "'up'.*'category'"),
        ({"monotonic_cst": {"shop": 1}, "column_kinds": {"shop": "words"}}, "'shop'.*'words'"),
        ({"monotonic_cst": {"when": 1}}, "'when', which is of the kind 'time'"),
        ({"monotonic_cst": {"up": 1}, "time": "up"}, "'up', which is the time column"),
        ({"monotonic_cst": {"pair": 1}}, "'pair', which is of the kind 'vector'"),
        ({"monotonic_cst": {"upp": 1}}, "must name features.*'upp'"),
        ({"monotonic_cst": {9: 1}}, "position 9"),
        ({"monotonic_cst": {"up": 2}}, "'up' the direction 2"),
        ({"monotonic_cst": {"up": 1, 1: -1}}, "two directions"),
        ({"monotonic_cst": [1, 0]}, "lists 2 directions"),
        ({"monotonic_cst": "up"}, "must be None or a dict"),
        ({"monotonic_cst": {"up": 1}, "layout": Grid()}, "A Grid"),
        ({"monotonic_cst": {"up": 1}, "forgetting": "auto"}, "without forgetting"),
        ({"monotonic_cst": {"up": 1}, "cell": "linear"}, "cell='auto'"),
        ({"monotonic_cst": {"up": 1}, "cell": Ridge()}, "cell='auto'"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused_by_name(parameters, message):
    X, y = rows(50, month=0)
    X["pair"] = list(np.ones((50, 2)))
    with pytest.raises(ValueError, match=message):
        LatticeRegressor(**parameters).fit(X, y)


def test_wide_sparse_input_is_refused():
    with pytest.raises(ValueError, match="sparse"):
        LatticeRegressor(monotonic_cst={0: 1}).fit(sparse.eye(5000, format="csr"), range(5000))


def test_a_third_class_and_changed_constraints_are_refused_and_nothing_is_learned():
    X, y = rows(200, classify=True)
    model = LatticeClassifier(monotonic_cst=CONSTRAINTS).fit(X, y.astype(int))
    with pytest.raises(ValueError, match="two classes, and there would be 3: 0, 1, 2"):
        model.partial_fit(X[:5], [2] * 5)
    with pytest.raises(ValueError, match="monotonic_cst has changed"):
        model.set_params(monotonic_cst={"up": -1}).partial_fit(X[:5], [1] * 5)
    assert model.n_samples_seen_ == 200


def test_a_merge_may_not_bring_a_third_class():
    X, _ = rows(30)
    model = LatticeClassifier(monotonic_cst=CONSTRAINTS).fit(X[:10], ["a"] * 10)
    north = model.empty_copy().partial_fit(X[10:20], ["b"] * 10)
    with pytest.raises(ValueError, match="two classes"):
        north.merge(model.empty_copy().partial_fit(X[20:], ["c"] * 10))


@pytest.mark.parametrize("first", [False, True])
def test_a_final_plan_waits_for_the_second_class(first):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y, layout = X[:, 0] > 0, Pyramid(replan=False, effort="fast")
    model = LatticeClassifier(layout=layout, monotonic_cst={0: 1})
    model.partial_fit(X[y == first][:100], y[y == first][:100])
    with warnings.catch_warnings(action="ignore"):
        assert model.partial_fit(X, y).score(X, y) > 0.95
    assert model._model.state.planner.sample is None
