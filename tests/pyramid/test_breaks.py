"""After a steady history, sudden changes and drifting effects are followed within weeks."""

import copy

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss

from dill_learn import LatticeClassifier, load, serving
from tests.pyramid.test_time import START, quick

pytestmark = pytest.mark.filterwarnings("ignore:These rows differ")

BREAK, NOISE = 200, 0.3
CHANGES = {
    "none": lambda rows: 0.0,
    "level": lambda rows: 2.0,
    "one shop": lambda rows: 4.0 * (rows["shop"] == "s3"),
    "reversed effect": lambda rows: -2.0 * rows["x"],
    "new effect": lambda rows: 2.0 * (rows["w"] > 0) - 1,
}


def sales(first, stop, change="none", per_day=60):
    """The change holds from the day `BREAK` on."""
    random, day = np.random.default_rng(first), np.arange(first, stop).repeat(per_day)
    shop, (x, w) = random.integers(8, size=len(day)), random.uniform(-1, 1, (2, len(day)))
    rows = pd.DataFrame({"at": START + pd.to_timedelta(day, "D"), "x": x, "w": w})
    rows["shop"] = [f"s{k}" for k in shop]
    y = np.sin(shop) + x + (day >= BREAK) * CHANGES[change](rows)
    return rows.assign(y=y + random.normal(0, NOISE, len(day)))


def error(model, rows):
    return float(np.sqrt(np.mean((model.predict(rows) - rows["y"]) ** 2)))


def is_corrected(model):
    log = model.planning_log_
    return log["kept"][log["candidate"] == "a correction since a break"].any()


@pytest.fixture(scope="module")
def steady():
    return quick().fit(sales(0, BREAK), "y")


@pytest.fixture(scope="module")
def corrected(steady):
    return copy.deepcopy(steady).partial_fit(sales(200, 207, "one shop"), "y")


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_followed_from_the_next_week_on(steady, change):
    model = copy.deepcopy(steady).partial_fit(sales(200, 207, change), "y")
    for day in range(207, 235, 7):
        week = sales(day, day + 7, change)
        assert error(model, week) < 2 * NOISE
        model.partial_fit(week, "y")
    assert is_corrected(model) == (change != "none")


def test_daily_updates_follow_one_jump_and_then_another(steady):
    model, errors = copy.deepcopy(steady), {}
    for day in range(200, 226):
        rows = sales(day, day + 1, "level")
        rows["y"] += 2.0 * (day >= 214)
        errors[day] = error(model, rows)
        model.partial_fit(rows, "y")
    assert max(errors[day] for day in (*range(205, 214), *range(220, 226))) < 2 * NOISE


def test_an_effect_that_drifts_is_followed():
    def drifting(first, stop):
        rows = sales(first, stop)
        return rows.assign(y=rows["y"] + rows["w"] * ((rows["at"] - START).dt.days / 50 - 2))

    model = quick(sample_size=100_000).fit(drifting(0, 200), "y")
    model.partial_fit(drifting(200, 207), "y")
    assert error(model, drifting(207, 214)) < 1.5 * NOISE


def test_a_jump_in_some_of_many_ids_is_followed():
    def stores(first, stop):
        rows = sales(first, stop, per_day=100)
        store = np.random.default_rng(stop).integers(200, size=len(rows))
        jump = 3.0 * (first >= BREAK) * (store % 8 == 0)
        return rows.assign(store=[f"t{k}" for k in store], y=rows["y"] + np.cos(store) + jump)

    model = quick(sample_size=100_000).fit(stores(60, 200), "y")
    model.partial_fit(stores(200, 207), "y").partial_fit(stores(207, 214), "y")
    assert error(model, stores(214, 221)) < 2 * NOISE


def test_a_stormy_day_or_two_is_no_break():
    luck = np.random.default_rng(0).normal(0, 0.3, 210)
    luck[200:202] = 3.0
    rows = sales(0, 210)
    rows["y"] += luck.repeat(60)
    model = quick().fit(rows[: 200 * 60], "y").partial_fit(rows[200 * 60 : 202 * 60], "y")
    assert not is_corrected(model)


def test_probabilities_follow_a_reversed_effect():
    def labelled(first, stop):
        rows = sales(first, stop, "reversed effect", per_day=150)
        chance = expit(2 * rows.pop("y"))
        return rows, np.random.default_rng(stop).random(len(rows)) < chance, chance

    model = quick(LatticeClassifier, sample_size=100_000).fit(*labelled(100, 200)[:2])
    rows, y, chance = labelled(207, 214)
    before = log_loss(y, model.predict_proba(rows)) - log_loss(y, chance)
    model.partial_fit(*labelled(200, 207)[:2])
    assert log_loss(y, model.predict_proba(rows)) - log_loss(y, chance) < before / 4


def test_it_leaves_earlier_dates_alone_and_fades_far_ahead(steady, corrected):
    row = sales(0, 1).assign(shop="s3")[:1]
    days = START + pd.to_timedelta([150, 207, 2000], "D")
    rows = pd.concat([row.assign(at=day) for day in days])
    np.testing.assert_allclose(corrected.predict(rows) - steady.predict(rows), [0, 4, 0], atol=0.8)


def test_one_fit_finds_it_in_any_order_and_on_a_cluster(steady, client):
    rows, week = sales(0, 210, "level"), sales(210, 215, "level")
    model = clone(steady).fit(rows, "y")
    assert is_corrected(model) and error(model, week) < 2 * NOISE
    shuffled = dd.from_pandas(rows.sample(frac=1, random_state=0), npartitions=4, sort=False)
    sharded = clone(steady).fit(shuffled, "y")
    np.testing.assert_allclose(sharded.predict(week), model.predict(week), atol=1e-6)


def test_unlearning_the_rows_since_the_break_takes_it_back(corrected):
    model = copy.deepcopy(corrected).unlearn(sales(200, 207, "one shop"), "y")
    assert error(model, sales(207, 214)) < 1.2 * NOISE


def test_a_constraint_holds_against_a_reversed_effect():
    model = quick(monotonic_cst={"x": 1}).fit(sales(100, 200), "y")
    week = sales(200, 207, "reversed effect")
    model.partial_fit(week.assign(y=week["y"] + 2), "y")
    assert is_corrected(model)
    said = [model.predict(sales(208, 209).assign(x=x)) for x in np.linspace(-1, 1, 21)]
    assert np.diff(said, axis=0).min() > -1e-9


@pytest.mark.parametrize("change", ["level", "one shop"])
def test_every_road_gives_the_corrected_answer(steady, change, tmp_path):
    model = copy.deepcopy(steady).partial_fit(sales(200, 207, change), "y")
    rows = sales(199, 215, per_day=4).drop(columns="y")
    rows.loc[0, "at"] = pd.NaT
    said = model.predict(rows)
    model.save(tmp_path / "checkpoint")
    np.testing.assert_array_equal(load(tmp_path / "checkpoint").predict(rows), said)
    np.testing.assert_allclose(model.contributions(rows).sum(axis=1), said, atol=1e-8)
    model.export(tmp_path / "export")
    predictor = serving.load(tmp_path / "export")
    np.testing.assert_allclose(predictor.predict(rows), said, atol=0.15)
    singly = [predictor.predict_one(row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(singly, predictor.predict(rows), atol=1e-6)
    assert predictor._twin.fed == []
