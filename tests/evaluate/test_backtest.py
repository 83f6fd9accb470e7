import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_squared_error, r2_score
from sklearn.naive_bayes import GaussianNB

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, evaluate, plot
from dill_learn.evaluate import backtest

SMALL = {"cell": "vector", "layout": Pyramid(n_lattices=2, effort="fast")}


def sales(n=1200, seed=0):
    """A year of rows, many to a day, in no order."""
    random = np.random.default_rng(seed)
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 365, n), "D")
    price = random.normal(size=n)
    return pd.DataFrame({"day": days, "price": price, "y": 3 * price + random.normal(size=n)})


SALES = sales()


class Spy(RegressorMixin, BaseEstimator):
    """Notes what it has learned whenever it predicts."""

    calls = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen_ = list(X.index)
        return self

    def partial_fit(self, X, y):
        self.seen_ = [*getattr(self, "seen_", []), *X.index]
        return self

    def predict(self, X):
        Spy.calls.append((sorted(self.seen_), list(X.index)))
        return np.zeros(len(X))


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("gap", [None, "10D", "45D"])
def test_a_period_is_predicted_from_every_row_before_the_gap_and_no_other(gap, refit):
    Spy.calls.clear()
    found = backtest(Spy(), SALES, "y", every="MS", start="2025-08-01", gap=gap, refit=refit)
    months = pd.date_range("2025-08-01", "2025-12-01", freq="MS")
    assert found.index.tolist() == [*months, "all"] and found.index.name == "day"
    for month, (seen, asked) in zip(months, Spy.calls, strict=True):
        assert seen == SALES.index[SALES.day < month - pd.Timedelta(gap or 0)].tolist()
        assert asked == SALES.index[SALES.day.dt.month == month.month].tolist()


def test_the_lines_are_the_reports_of_a_model_that_is_updated():
    model, weight = LatticeRegressor(**SMALL), np.arange(len(SALES)) % 3
    found = backtest(model, SALES, "y", every="quarter", start="2025-07-01", sample_weight=weight)
    assert not hasattr(model, "n_features_in_")
    by_hand, quarter, answers = clone(model), SALES.day.dt.quarter, np.zeros(len(SALES))
    by_hand.fit(SALES[quarter < 3], "y", weight[quarter < 3])
    for line, now in enumerate([quarter == 3, quarter == 4]):
        report = evaluate.report(by_hand, SALES[now], "y", sample_weight=weight[now])
        assert found.iloc[line].to_dict() == pytest.approx(report.iloc[0].to_dict())
        answers[now] = by_hand.predict(SALES[now])
        by_hand.partial_fit(SALES[now], "y", sample_weight=weight[now])
    later = quarter >= 3
    expected = r2_score(SALES.y[later], answers[later], sample_weight=weight[later])
    assert found.loc["all", "r2"] == pytest.approx(expected) and expected > 0.7


def test_an_estimator_that_cannot_take_timestamps_is_refitted_without_them():
    found = backtest(Ridge(), SALES, "y", start="2025-12-01", every="MS", refit=True)
    past, now = SALES[SALES.day < "2025-12-01"], SALES[SALES.day >= "2025-12-01"]
    answers = Ridge().fit(past[["price"]], past.y).predict(now[["price"]])
    assert found["mean_squared_error"].tolist() == pytest.approx(
        [mean_squared_error(now.y, answers)] * 2
    )


def ridge(X=SALES, y="y", **options):
    return backtest(Ridge(), X, y, refit=True, **options)


@pytest.mark.parametrize(
    ("every", "first", "second"),
    [
        (None, "2025-06-30", "2025-07-07"),  # Months would be fewer than eight.
        ("W", "2025-06-30", "2025-07-07"),
        ("ME", "2025-07-01", "2025-08-01"),
        ("2MS", "2025-07-01", "2025-09-01"),
        ("28D", "2025-07-02", "2025-07-30"),
        (pd.Timedelta(days=1), "2025-07-02", "2025-07-03"),
    ],
)
def test_periods_begin_near_the_middle_row(every, first, second):
    days = SALES[:365].assign(day=pd.date_range("2025-01-01", periods=365))
    found = backtest(Spy(), days, "y", every=every)
    assert found.index[:2].tolist() == [pd.Timestamp(first), pd.Timestamp(second)]
    assert found["rows"].iloc[:-1].sum() == found.loc["all", "rows"] == (days.day >= first).sum()


def test_every_form_of_table_and_of_time_gives_the_same_lines():
    options = {"every": "QS", "start": "2025-04-01"}
    expected = ridge(**options).to_numpy()
    lazy = dd.from_pandas(SALES, npartitions=3)
    for X, y in [
        (pl.from_pandas(SALES), "y"),
        (SALES.set_index("day"), "y"),
        (SALES.assign(day=SALES.day.dt.strftime("%Y-%m-%d")), "y"),
        (SALES.assign(day=SALES.day.dt.tz_localize("Asia/Tokyo")), "y"),
        (SALES.drop(columns="y"), SALES.y.to_numpy()),
        (lazy, "y"),
        (lazy.drop(columns="y"), lazy.y),
        (lazy.drop(columns="y"), da.from_array(SALES.y.to_numpy(), 500)),
    ]:
        np.testing.assert_allclose(ridge(X, y, **options).to_numpy(), expected)


def test_numbers_can_be_the_time():
    X = np.c_[np.arange(1200) // 12, SALES.price]
    assert ridge(X, SALES.y, time=0).index.tolist() == [*range(50, 100, 5), "all"]
    found = ridge(da.from_array(X, 500), SALES.y, time=0, every=30, start=45, gap=3)
    assert found["rows"].to_dict() == {45: 360, 75: 300, "all": 660}


def test_periods_without_rows_have_no_line_and_rows_without_a_time_are_counted():
    table = SALES.assign(day=SALES.day.where(SALES.day.dt.month != 11))
    with pytest.warns(UserWarning, match=f"Left out {table.day.isna().sum()} of 1,200 rows"):
        found = ridge(table, every="MS", start="2025-10-01")
    assert [time.month for time in found.index[:-1]] == [10, 12]


@pytest.mark.parametrize(
    ("model", "refit"),
    [(LatticeClassifier(**SMALL), False), (GaussianNB(), False), (LogisticRegression(), True)],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_class_that_comes_late_is_missed_until_it_is_learned(model, refit):
    late = (SALES.day >= "2025-07-01") & (SALES.price > 0.5)
    table = SALES.assign(y=np.where(late, "a new one", np.where(SALES.price > 0, "up", "down")))
    found = backtest(model, table, "y", every="QS", start="2025-07-01", refit=refit)
    assert found["accuracy"].iloc[0] < 1.0001 - late[SALES.day.dt.quarter == 3].mean()
    assert found["log_loss"].iloc[0] > 5 or isinstance(model, GaussianNB)
    assert found.loc["all", "accuracy"] == pytest.approx(
        np.average(found["accuracy"][:2], weights=found["rows"][:2])
    )


def test_on_a_cluster_the_lines_are_those_in_memory(client):
    options = {"every": "QS", "start": "2025-07-01", "gap": "7D"}
    expected = backtest(LatticeRegressor(**SMALL), SALES, "y", **options)
    lazy = dd.from_pandas(SALES, npartitions=3).persist()
    found = backtest(LatticeRegressor(**SMALL), lazy, "y", **options)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5)


def test_a_period_reads_only_the_partitions_that_hold_its_rows():
    reads = []

    def month(number):
        reads.append(number)
        return SALES[SALES.day.dt.month == number]

    frame = dd.from_map(month, range(1, 13), meta=SALES[:0])
    backtest(Spy(), frame, "y", every="MS", start="2025-03-01")
    assert max(map(reads.count, range(1, 13))) <= 4  # Twice for its times, to score and to learn.


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (SALES.drop(columns="day"), {}, "no column of timestamps"),
        (SALES.assign(paid=SALES.day), {}, "several columns of timestamps: 'day', 'paid'"),
        (SALES, {"time": "days"}, "Did you mean 'day'"),
        (SALES.assign(shop="north"), {"time": "shop"}, "'shop' begins with 'north'"),
        (SALES, {"every": "YS"}, "too few periods.* from 2025-01-01 to 2025-12-31"),
        (SALES.assign(day=SALES.day[0]), {}, "too few periods"),
        (SALES, {"gap": "400D"}, "too few periods"),
        (SALES, {"every": "min"}, "more than 10,000 periods"),
        (SALES, {"every": "fortnight"}, "every must be a period"),
        (SALES, {"every": "-1D"}, "every must be a period"),
        (SALES, {"every": 7}, "every must be a period"),
        (SALES, {"gap": 28}, "gap must be a duration"),
        (SALES, {"gap": "-1D"}, "gap must be a duration"),
        (SALES, {"start": "soon"}, "start must be a date"),
        (SALES, {"start": "2024-01-01"}, "no rows to learn before"),
        (SALES, {"start": "2026-01-01"}, "no rows from start"),
        (SALES.assign(y=SALES.y.where(SALES.index > 0)), {}, "missing"),
        (SALES[:0], {}, "no rows"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(ValueError, match=message):
        ridge(table, **options)


def test_an_estimator_that_cannot_be_updated_needs_refit():
    with pytest.raises(TypeError, match=r"Ridge has no partial_fit\. Pass refit=True"):
        backtest(Ridge(), SALES, "y")


def test_the_bar_counts_periods(capsys):
    backtest(LatticeRegressor(**SMALL, progress=True), SALES, "y", every="QS", start="2025-07-01")
    assert "2025-10-01: 1 of 2 periods" in capsys.readouterr().err


def test_the_plot_has_a_line_for_each_backtest():
    from matplotlib.figure import Figure

    results = {"_ridge": ridge(every="MS"), "zero": backtest(Spy(), SALES, "y", every="MS")}
    ax = plot.backtest(results, ax=Figure().subplots())
    for line, text, (name, table) in zip(
        ax.lines, ax.get_legend().get_texts(), results.items(), strict=True
    ):
        assert line.get_ydata().tolist() == table["r2"][:-1].tolist()
        assert text.get_text() == f"{name}: {table.loc['all', 'r2']:.4g}"
    with pytest.raises(ValueError, match="must be a table from"):
        plot.backtest(SALES)


@pytest.mark.parametrize("table", ["number", "two timestamps", "array"])
def test_a_model_follows_the_column_that_orders_the_backtest(table, monkeypatch):
    X, time = SALES[["price"]].assign(day=SALES.day.dt.day_of_year), "day"
    if table == "two timestamps":
        X = X.assign(day=SALES.day, due=SALES.day + pd.Timedelta(days=30))
    elif table == "array":
        X, time = X.to_numpy(), -1
    followed, fit = [], LatticeRegressor.fit

    def noted(model, *rows, **options):
        timing = fit(model, *rows, **options)._model.state.timing
        followed.append(timing and timing.column)

    monkeypatch.setattr(LatticeRegressor, "fit", noted)
    every = "QS" if table == "two timestamps" else 100
    model = LatticeRegressor(layout=Pyramid(n_lattices=1, effort="fast"))
    backtest(model, X[::6], SALES.y[::6], time=time, every=every)
    assert model.time == "auto"
    for unable in ({"time": None}, {"forgetting": 100}):
        backtest(clone(model).set_params(**unable), X[::6], SALES.y[::6], time=time, every=every)
    assert followed == [1, None, None]
