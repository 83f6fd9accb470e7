"""Rows in time order: later dates get the latest level, and the model is still made of sums."""

import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid, load, serving
from dill_learn._pyramid.encoding.calendar import phase

START = pd.Timestamp("2024-01-01")
N_SHOPS = 60
_WALKS = np.random.default_rng(0).normal(0, 0.15, (2000, N_SHOPS)).cumsum(axis=0)


def sales(first, stop, per_day=40, seed=0, noise=0.3):
    """Each shop's level wanders, and that of all climbs."""
    random = np.random.default_rng([seed, first])
    n = per_day * (stop - first)
    day, shop, x = (
        random.uniform(first, stop, n),
        random.integers(N_SHOPS, size=n),
        random.normal(size=n),
    )
    y = _WALKS[day.astype(int), shop] + day / 50 + np.sin(2 * x) + noise * random.normal(size=n)
    at = START + pd.to_timedelta((day * 86_400).astype(int), "s")
    return pd.DataFrame({"at": at, "shop": [f"s{k}" for k in shop], "x": x, "y": y})


def quick(kind=LatticeRegressor, replan=True, sample_size=4000, **parameters):
    layout = Pyramid(n_lattices=2, sample_size=sample_size, replan=replan, effort="fast")
    return kind(layout=layout, n_jobs=1, **parameters)


def error(model, rows):
    return float(np.sqrt(np.mean((model.predict(rows) - rows["y"]) ** 2)))


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(sales(0, 200), "y")


@pytest.fixture(scope="module")
def final():
    return quick(replan=False).fit(sales(0, 200), "y")


def assert_same(model, expected, first=230, tolerance=1e-6):
    rows = pd.concat([sales(50, 55, seed=9), sales(first, first + 5, seed=9)])
    np.testing.assert_allclose(model.predict(rows), expected.predict(rows), rtol=0, atol=tolerance)


@given(st.integers(-(10**10), 10**11))
def test_the_calendar_is_that_of_pandas(seconds):
    at = pd.Timestamp(np.datetime64(seconds, "s"))
    found = [
        phase(np.array([float(seconds)]), cycle)[0] for cycle in ("month", "month end", "week")
    ]
    assert found == [at.day, at.days_in_month - at.day, at.day_of_week]


def test_later_dates_get_the_latest_level_of_each_key(fitted):
    timeless, week = quick(time=None).fit(sales(0, 200), "y"), sales(200, 207)
    assert "forecast" not in timeless.describe()["plan"]
    assert error(fitted, week) < 0.75 < 1.2 < error(timeless, week)
    far = week.assign(at=week["at"] + pd.Timedelta(days=3000))
    assert fitted.predict(far).mean() == pytest.approx(week["y"].mean(), abs=0.3)
    inside = sales(50, 150, 5, seed=1)
    assert error(fitted, inside) < error(timeless, inside) + 0.02


@pytest.mark.parametrize(("every", "late", "most"), [(1, 0, 0.65), (30, 0, 1.0), (7, 21, 1.2)])
def test_updates_keep_up_at_any_pace_and_with_late_labels(fitted, every, late, most):
    model, errors, inside = copy.deepcopy(fitted), [], []
    for day in range(200, 290 if every > 1 else 240, every):
        rows = sales(day + late, day + late + every, seed=1)
        errors.append(error(model, rows))
        low, high = model.predict_interval(rows).T
        inside.append(np.mean((low <= rows["y"]) & (rows["y"] <= high)))
        model.partial_fit(sales(day, day + every), "y")
    assert np.mean(errors[1:]) < most
    assert late or 0.82 < np.mean(inside[1:]) < 0.96


def test_intervals_follow_the_noise_with_no_call_to_calibrate(fitted):
    model = copy.deepcopy(fitted)
    for day in range(200, 260, 10):
        model.partial_fit(sales(day, day + 10, noise=2.0), "y")
    rows = sales(260, 270, noise=2.0)
    low, high = model.predict_interval(rows).T
    assert 0.85 < np.mean((low <= rows["y"]) & (rows["y"] <= high)) < 0.95


def test_probabilities_follow_a_change_of_rate_and_a_new_class():
    def labelled(first, stop, shift):
        rows = sales(first, stop, 100)
        chance = expit(2 * rows.pop("y") - first / 25 + shift)
        return rows.assign(
            y=np.where(np.random.default_rng(first).random(len(rows)) < chance, "b", "a")
        )

    model = quick(LatticeClassifier).fit(labelled(0, 60, -2), "y")
    for day in (60, 70, 80):
        model.partial_fit(labelled(day, day + 10, 2), "y")
    rows = labelled(90, 95, 2)
    assert model.predict_proba(rows)[:, 1].mean() == pytest.approx(
        (rows["y"] == "b").mean(), abs=0.05
    )
    for day in (90, 100):
        rows = labelled(day, day + 10, 2)
        model.partial_fit(rows.assign(y=rows["y"].where(rows["x"] < 1, "c")), "y")
    rows = labelled(110, 115, 2)
    assert np.mean(model.predict(rows[rows["x"] > 1.1]) == "c") > 0.75


@pytest.mark.parametrize("shape", ["trend", "season"])
def test_after_a_year_a_trend_is_not_taken_for_a_season(shape):
    random = np.random.default_rng(0)
    day = np.sort(random.uniform(0, 430, 4000))
    level = day / 40 if shape == "trend" else 5 * np.sin(2 * np.pi * day / 365)
    rows = pd.DataFrame({"at": START + pd.to_timedelta(day, "D"), "x": random.normal(size=4000)})
    rows["y"] = level + rows["x"] + random.normal(0, 0.3, 4000)
    assert error(quick().fit(rows[day < 400], "y"), rows[day >= 400]) < 1.0


def test_pay_days_are_learned():
    random = np.random.default_rng(0)
    at = START + pd.to_timedelta(random.integers(500 * 86_400, size=3000), "s")
    rows = pd.DataFrame({"at": at, "y": 5.0 * at.is_month_end + random.normal(0, 0.3, 3000)})
    past = rows["at"] < "2025-02-01"
    assert quick().fit(rows[past], "y").score(rows[~past], "y") > 0.8


def test_one_fit_is_the_same_from_shuffled_rows_and_on_a_cluster(fitted, client, tmp_path):
    rows = sales(0, 200).sample(frac=1, random_state=0)
    assert_same(clone(fitted).fit(rows, "y"), fitted)
    sharded = clone(fitted).fit(dd.from_pandas(rows, npartitions=5, sort=False), "y")
    assert sharded.describe()["shards"] > 1
    assert_same(sharded, fitted)
    sharded.save(tmp_path / "model")
    updated = load(tmp_path / "model").partial_fit(
        dd.from_pandas(sales(200, 280), npartitions=3), "y"
    )
    assert_same(updated, copy.deepcopy(fitted).partial_fit(sales(200, 280), "y"), 280)


def test_under_a_final_plan_order_merging_and_unlearning_are_exact(final):
    march, april = sales(200, 215), sales(215, 230)
    whole = copy.deepcopy(final).partial_fit(march, "y").partial_fit(april, "y")
    assert error(whole, sales(230, 235)) < 0.8 * error(final, sales(230, 235))
    assert_same(copy.deepcopy(final).partial_fit(april, "y").partial_fit(march, "y"), whole)
    later = (
        final.empty_copy().partial_fit(april, "y").merge(final.empty_copy().partial_fit(march, "y"))
    )
    assert_same(copy.deepcopy(final).merge(later), whole)
    assert_same(whole.unlearn(april, "y").unlearn(march, "y"), final)


def test_cells_carry_over_when_the_clock_moves_to_a_new_epoch(final):
    steps, leap = copy.deepcopy(final), final.empty_copy()
    rows = [sales(day, day + 300, 5) for day in range(200, 1700, 300)]
    for some in rows:
        steps.partial_fit(some, "y")
    leap.partial_fit(pd.concat([sales(0, 200), *rows]), "y")
    assert_same(steps, leap, 1700)
    assert error(steps, sales(1700, 1705)) < 0.2 * error(final, sales(1700, 1705))


def test_a_month_in_the_wrong_unit_leaves_no_trace_once_unlearned(fitted):
    bad = sales(200, 210)
    bad["y"] *= 60
    with pytest.warns(UserWarning, match="differ from those learned"):
        model = copy.deepcopy(fitted).partial_fit(bad, "y").partial_fit(sales(210, 230), "y")
    clean, week = copy.deepcopy(fitted).partial_fit(sales(210, 230), "y"), sales(230, 237)
    assert error(model.unlearn(bad, "y"), week) < 1.15 * error(clean, week)


def test_the_export_the_pickle_and_contributions_agree_on_later_dates(fitted, tmp_path):
    rows = pd.concat([sales(100, 101), sales(205, 206)]).drop(columns="y")
    rows.iloc[-1, :2] = pd.NaT, "unknown"
    said = fitted.predict(rows)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(rows), said)
    np.testing.assert_allclose(fitted.contributions(rows).sum(axis=1), said, atol=1e-8)
    why = fitted.explain(rows.iloc[50])
    assert why["weight"] @ why["output"] == pytest.approx(said[50])
    fitted.export(tmp_path / "model")
    predictor = serving.load(tmp_path / "model")
    served = predictor.predict(rows)
    np.testing.assert_allclose(served, said, atol=0.15)
    singly = [predictor.predict_one(row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(singly, served, atol=1e-6)
    assert predictor._twin.fed == []


@pytest.mark.filterwarnings("ignore:The model was coarsened")
def test_a_lower_max_memory_holds_from_the_next_call(fitted):
    model = copy.deepcopy(fitted)
    for day, nbytes in ((200, 1_000_000), (201, 250_000)):
        assert (
            model.set_params(max_memory=nbytes).partial_fit(sales(day, day + 1), "y").nbytes_
            <= nbytes
        )
    assert np.isfinite(model.predict(sales(202, 203))).all()


@pytest.mark.parametrize("spoil", ["9999-12-31", "1970-01-01", None])
def test_wrong_and_missing_dates_do_not_move_the_present(spoil):
    def spoiled(rows):
        rows["at"] = rows["at"].astype("M8[s]")
        rows.loc[::25, "at"] = pd.Timestamp(spoil)
        return rows

    model = quick().fit(spoiled(sales(0, 150)), "y").partial_fit(spoiled(sales(150, 200)), "y")
    assert error(model, sales(200, 207)) < 0.8


@pytest.mark.parametrize("form", ["number", "text", "second timestamp", "zoned", "after a vector"])
def test_any_form_of_time_column_will_do(form):
    def written(rows):
        if form == "number":
            return rows.assign(at=(rows["at"] - START).dt.days)
        if form == "text":
            return rows.assign(at=rows["at"].dt.strftime("%Y-%m-%d"))
        if form == "zoned":
            return rows.assign(at=rows["at"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
        if form == "after a vector":
            return rows.assign(v=[[x, 0.5] for x in rows["x"]])[["v", "at", "shop", "y"]]
        return rows.assign(opened=START - pd.to_timedelta(rows.index % 900, "D"))

    time = "at" if form in ("number", "after a vector") else "auto"
    assert error(quick(time=time).fit(written(sales(0, 200)), "y"), written(sales(200, 207))) < 0.8


def test_a_stream_that_starts_at_one_time_gains_a_forecast():
    model = quick(sample_size=1000)
    for month in range(8):
        rows = sales(30 * month, 30 * month + 30)
        model.partial_fit(rows.assign(at=START + pd.DateOffset(months=month)), "y")
    assert "forecast" in model.describe()["plan"]
    assert error(model, sales(240, 250)) < 1.1


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"time": "when"}, "'when', and the rows have no such column"),
        ({"time": "shop"}, "'shop' is of the kind 'category'"),
        ({"time": 1.5}, "time must be 'auto'"),
        ({"time": "x", "window": "30D"}, "a number in its units"),
        ({"window": 30}, "such as '90D'"),
        ({"window": "a while"}, "window must be a duration"),
        ({"window": "30"}, "window must be a duration"),
        ({"window": "-3D"}, "window must be a duration"),
        ({"window": "30D", "time": None}, "window needs a time column"),
        ({"window": "30D", "forgetting": "auto"}, "need a Pyramid"),
        ({"window": "30D", "layout": Grid()}, "need a Pyramid"),
        ({"time": "at", "cell": DecisionTreeRegressor()}, "need a Pyramid"),
    ],
)
def test_bad_settings_are_named(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        LatticeRegressor(**parameters).fit(sales(0, 2), "y")


def test_a_window_needs_one_time_column_and_cannot_be_added_later(fitted):
    rows = sales(0, 2)
    for table, cause in (
        (rows.drop(columns="at"), "no timestamp"),
        (rows.assign(b=rows["at"]), "several"),
    ):
        with pytest.raises(ValueError, match=cause):
            quick(window="30D").fit(table, "y")
    with pytest.raises(ValueError, match="has changed since"):
        copy.deepcopy(fitted).set_params(window="30D").partial_fit(sales(200, 201), "y")
