"""`predict_quantiles`, and the bounds on predictions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dill_learn import Grid, LatticeRegressor, Pyramid, serving

LEVELS = [0.1, 0.5, 0.9]


def quick(**options):
    return LatticeRegressor(**{"cell": "linear", "layout": Pyramid(n_lattices=2), **options})


def skewed(n, seed):
    """The noise has a mean of 0, and a long tail on the side that `up` says."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.random(n), "up": random.choice([-1.0, 1.0], n)})
    return X, 3 * X["a"] + X["up"] * (random.exponential(size=n) - 1)


@pytest.fixture(scope="module")
def model():
    return quick().fit(*skewed(3000, 0)).calibrate(*skewed(8000, 1))


def test_quantiles_follow_a_skew_that_turns_with_a_column(model):
    X, y = skewed(8000, 2)
    below = pd.DataFrame(y.to_numpy()[:, None] <= model.predict_quantiles(X, LEVELS))
    np.testing.assert_allclose(below.groupby(X["up"]).mean(), [LEVELS] * 2, atol=0.05)


@pytest.mark.parametrize("forgetting", [None, 2000])
def test_they_never_cross_and_agree_with_intervals(model, forgetting):
    X, y = skewed(1000, 2)
    model = quick(forgetting=forgetting, cell="auto").fit(X, y) if forgetting else model
    levels = np.r_[1e-9, np.linspace(0.001, 0.999, 300), 1 - 1e-9]
    assert np.diff(model.predict_quantiles(X, levels)).min() >= 0
    ends = model.predict_quantiles(X, [0.9, 0.1])
    np.testing.assert_allclose(model.predict_interval(X, 0.8), ends[:, ::-1])
    np.testing.assert_array_equal(model.predict_quantiles(X, 0.9), ends[:, :1])
    assert model.predict_quantiles(X[:0], LEVELS).shape == (0, 3)


def test_an_interval_moves_to_hold_the_prediction_and_covers_as_much(model):
    X, y = skewed(8000, 2)
    (lower, upper), predicted = model.predict_interval(X, 0.1).T, model.predict(X)
    assert ((lower <= predicted) & (predicted <= upper)).all()
    assert ((lower <= y) & (y <= upper)).mean() == pytest.approx(0.1, abs=0.02)


def test_an_export_and_dask_give_the_same(model, tmp_path):
    X = skewed(500, 2)[0]
    model.export(tmp_path / "model")
    for each in (model, serving.load(tmp_path / "model")):
        lazy = each.predict_quantiles(dd.from_pandas(X, 2), LEVELS)
        assert list(lazy.columns) == ["q0.1", "q0.5", "q0.9"]
        found = lazy.compute(scheduler="sync").to_numpy()
        np.testing.assert_allclose(found, each.predict_quantiles(X, LEVELS))
        assert np.abs(found - model.predict_quantiles(X, LEVELS)).mean() < 0.03


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_counts_get_whole_numbers_and_other_targets_do_not(loss):
    random = np.random.default_rng(0)
    X = random.random((9000, 1))
    mean = 0.2 + 8 * X**2
    y = np.hstack([random.poisson(mean), mean + random.random((9000, 1))])
    model = quick(loss=loss).fit(X[:8000], y[:8000])
    counts, amounts = np.hsplit(model.predict_quantiles(X[8000:], LEVELS), 2)
    assert (counts == counts.round()).all() and (amounts != amounts.round()).all()
    assert np.abs(counts - stats.poisson.ppf(LEVELS, mean[8000:])).mean() < 0.3
    (lower, upper), predicted = model.predict_interval(X, 0.5).T[:2], model.predict(X)[:, 0]
    assert not (lower % 1 + upper % 1).any() and ((lower <= predicted) & (predicted <= upper)).all()


@pytest.mark.parametrize(
    "quantiles", [[], [0, 0.5], [10, 90], "0.5", [[0.5]], [np.nan], None, [0.5, 0.5]]
)
def test_what_are_not_quantiles_is_refused(model, quantiles):
    with pytest.raises(ValueError, match="quantiles must"):
        model.predict_quantiles(skewed(5, 0)[0], quantiles)


def test_a_grid_has_none():
    X, y = skewed(20, 0)
    with pytest.raises(ValueError, match="cannot give an interval or a quantile"):
        LatticeRegressor(layout=Grid()).fit(X, y).predict_quantiles(X, LEVELS)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_prediction_keeps_the_targets_sign_and_lies_in_its_interval(sign, tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    model = quick().fit(X[:2000], sign * np.exp(2 * X[:2000, 0] + X[:2000, 1]))
    model.export(tmp_path / "model")
    predictor = serving.load(tmp_path / "model")
    for each in (model, predictor):
        predicted, (lower, upper) = each.predict(X), each.predict_interval(X).T
        assert (sign * predicted > 0).all() and ((lower <= predicted) & (predicted <= upper)).all()
        np.testing.assert_allclose(each.contributions(X).sum(axis=1), predicted, atol=1e-9)
    np.testing.assert_allclose([predictor.predict_one(row) for row in X[:200]], predicted[:200])
    row = X[np.argmin(sign * model.predict(X))]
    why = model.explain(row)
    assert "bound" in set(why["kind"]) and why["weight"].sum() == pytest.approx(1)
    assert why["weight"] @ why["output"] == pytest.approx(model.predict([row])[0])


def test_a_prediction_can_pass_the_greatest_target():
    X = np.random.default_rng(0).random((2000, 2))
    X = X[X.sum(axis=1) < 1.3]
    model = quick().fit(X, 100 + X.sum(axis=1))
    assert model.predict([[1, 1]])[0] > 101.8
    assert model.predict_interval([[1, 1]])[0, 1] >= model.predict([[1, 1]])[0]
