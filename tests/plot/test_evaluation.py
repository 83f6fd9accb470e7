"""The plots of calibration and of score by group."""

import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.calibration import calibration_curve

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, plot
from dill_learn.evaluate import report

matplotlib.use("agg")

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(12_000, 3)), columns=list("abc"))
Y = X.a + rng.normal(size=len(X))
SMALL = {"cell": "vector", "layout": Pyramid(n_lattices=2)}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def curve(ax):
    return ax.lines[-1].get_xydata().T


def test_calibration_is_scikit_learns_curve_in_memory_and_on_a_cluster(client):
    y = np.where(Y > 1, "yes", "no")
    model = LatticeClassifier(cell="vector", layout=Pyramid(n_lattices=8)).partial_fit(
        X[y == "yes"][:5], ["yes"] * 5
    )
    model.partial_fit(X[:1500], y[:1500])  # So that the classes were not met in their order.
    p = model.predict_proba(X)
    observed, predicted = calibration_curve(y == "yes", p[:, 1], n_bins=10, strategy="quantile")
    lazy = dd.from_pandas(X.assign(y=y), npartitions=2)
    for ax in plot.calibration(model, X, y), plot.calibration(model, lazy, "y"):
        np.testing.assert_allclose(curve(ax), [predicted, observed], atol=5e-3)
        assert ax.get_xlabel() == "probability of yes" and ax.get_xlim() == ax.get_ylim()
    other = curve(plot.calibration(model, X, y, output="no"))
    np.testing.assert_allclose(1 - other[:, ::-1], [predicted, observed], atol=5e-3)


def test_equal_predictions_share_a_bin():
    coarse = X[["a"]].clip(-1, 1).round()
    model = LatticeClassifier(**SMALL).fit(coarse, Y > 0)
    observed = curve(plot.calibration(model, coarse, Y > 0))[1]
    np.testing.assert_allclose(observed, (Y > 0).groupby(coarse.a).mean())


def test_calibration_of_many_classes_and_of_a_regressor():
    y, weight = np.digitize(Y, [-1, 1]), rng.uniform(0, 2, len(X))
    model = LatticeClassifier(**SMALL).fit(X[:1500], y[:1500])
    ax = plot.calibration(model, X, y, sample_weight=weight, n_bins=1)
    confidence = np.average(model.predict_proba(X).max(axis=1), weights=weight)
    assert curve(ax).ravel() == pytest.approx([confidence, model.score(X, y, weight)])
    model = LatticeRegressor(**SMALL).fit(X[:1500], np.c_[X.b, Y][:1500])
    ax = plot.calibration(model, X, np.c_[X.b, Y], output=1, n_bins=1)
    assert curve(ax).ravel() == pytest.approx([model.predict(X)[:, 1].mean(), Y.mean()])
    low, high = ax.collections[0].get_segments()[0][:, 1]
    assert high - low == pytest.approx(4 * Y.std(ddof=0) / np.sqrt(len(Y)))


def test_scores_by_name_and_by_period():
    model = LatticeRegressor(**SMALL).fit(X[:500], Y[:500])
    shops = pd.Series(np.sqrt(np.arange(len(X))) // 2, name="shop")
    table = report(model, X, Y, by=shops)
    ax = plot.score_by_group(table)
    largest = table.nlargest(30, "rows").sort_index()
    assert [text.get_text() for text in ax.get_yticklabels()] == [f"{k:.0f}" for k in largest.index]
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), largest["r2"])
    assert ax.get_title() == "The 30 largest of 55 groups"

    rows = X.assign(sent=pd.date_range("2025", periods=len(X), freq="h", tz="Asia/Tokyo"))
    rows["side"] = np.where(X.a > 0, "right", None)
    table = report(model, rows, Y, by=["side", pd.Grouper(key="sent", freq="QS")])
    ax = plot.score_by_group(table, "interval_width")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["right", "(missing)"]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), table.loc["right", "interval_width"])
    with pytest.raises(ValueError, match="Did you mean 'r2'"):
        plot.score_by_group(table, "R2")
    with pytest.raises(ValueError, match=r"evaluate\.report"):
        plot.score_by_group(model)
