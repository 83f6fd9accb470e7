"""Rows of one day move together: by chance, by a column that they share, or for a day or two."""

import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, LatticeRegressor
from dill_learn._pyramid.planning.random_effects import generalized_step
from tests.pyramid.test_time import START, quick

LUCK = np.random.default_rng(0).normal(size=(400, 10))


def days(first, stop, per_day=80):
    """Rows with their `day`, and the columns that a model is given."""
    random, day = np.random.default_rng(first), np.arange(first, stop).repeat(per_day)
    at = START + pd.to_timedelta(day, "D")
    X = pd.DataFrame({"at": at, "day_of_month": at.day, "x": random.normal(size=len(day))})
    return day, X, random


def test_the_luck_of_past_days_is_not_told_of_later_ones():
    day, X, random = days(0, 90)
    model = quick().fit(X, X["x"] + LUCK[day, 0] + random.normal(size=len(day)))
    later = days(90, 120)[1]
    errors = model.predict(later) - later["x"]
    # To learn the luck of each day of the month, from three days each, would give 0.58.
    assert errors.groupby(later["at"]).mean().std() < 0.25


@pytest.mark.parametrize("kind", [LatticeRegressor, LatticeClassifier])
def test_a_column_that_whole_days_share_is_learned(kind):
    def table(first, stop):
        day, X, random = days(first, stop, 30)
        X["heat"] = LUCK[day, 1]
        signal = X["x"] + 2 * np.abs(X["heat"]) - 1.5
        return X, signal, signal + 0.2 * LUCK[day, 0] + random.logistic(size=len(day)) / 2

    X, _, y = table(0, 200)
    later, signal, _ = table(200, 260)
    if kind is LatticeRegressor:
        assert np.std(quick().fit(X, y).predict(later) - signal) < 0.35
    else:
        assert np.mean(quick(kind).fit(X, y > 0).predict(later) == (signal > 0)) > 0.88


def test_daily_updates_follow_what_lasts_a_day_or_two():
    winds = pd.DataFrame(LUCK).ewm(halflife=2).mean().to_numpy() * 2.4

    def table(first, stop):
        day, X, random = days(first, stop)
        route = random.integers(10, size=len(day))
        y = X["x"] + winds[day, route] + 0.3 * random.normal(size=len(day))
        return X.assign(route=route.astype(str)), y

    model, errors = quick().fit(*table(0, 300)), []
    for day in range(300, 320):
        X, y = table(day, day + 1)
        errors.append(model.predict(X) - y)
        model.partial_fit(X, y)
    # To ignore the winds would give 1.04, and the best possible error is 0.78.
    assert np.std(errors) < 0.94


def test_generalized_least_squares_agrees_with_the_dense_solution():
    random, groups = np.random.default_rng(0), np.arange(600) // 10
    levels = groups, groups // 6
    x, weight = random.normal(size=(2, 600)) + random.normal(size=(2, 60))[:, groups], np.ones(600)
    y = x[0] + random.normal(size=600) + sum(random.normal(size=60)[level] for level in levels)
    covariance, centred = np.eye(600), y - y.mean()
    for level in levels:
        same = level[:, None] == level
        between = (centred @ same @ centred - centred @ centred) / same[0].sum()
        covariance += same * between / (centred @ centred)
    design = np.vstack([x, weight])
    solved = np.linalg.solve(covariance, design.T)
    expected = np.linalg.solve(design @ solved + np.diag([3.0, 3.0, 0.0]), solved.T @ y)[:2]
    found = generalized_step(
        x[:, :, None], y[:, None], weight[:, None], levels, np.zeros(2), np.full(2, 3.0)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6)
