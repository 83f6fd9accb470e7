"""One wild value, anywhere in a stream, and columns of any size, for each kind of lattice."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid
from dill_learn.cells import Linear

N = 3000
HUGE = np.finfo(float).max


def smooth(random, n):
    X = random.normal(size=(n, 3))
    return X, X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * random.normal(size=n)


def by_id(random, n, slopes=0.0):
    X = np.column_stack([random.normal(size=(n, 2)), random.integers(100, size=n)])
    level, slope = np.random.default_rng(1).normal(size=(2, 100))[:, X[:, 2].astype(int)]
    return X, level + slopes * slope * X[:, 0] + 0.5 * X[:, 1] + 0.3 * random.normal(size=n)


def steps(random, n):
    X = random.normal(size=(n, 6))
    above = X > [0.5, -0.3, 0, 1, 0, -1]
    y = above @ [2, 0, 0, 1, 1, 1] + 2 * above[:, 1] * above[:, 2]
    return X, y + 0.5 * random.normal(size=n)


#: Each kind's table and settings, and a word that `describe` must then have.
KINDS = {
    "vector": (smooth, {"cell": "vector"}, "vector"),
    "linear": (smooth, {"cell": "linear"}, "linear"),
    "rbf": (smooth, {"cell": "rbf"}, "rbf"),
    "keyed": (by_id, {}, "keyed"),
    "keyed linear": (lambda *a: by_id(*a, slopes=1.5), {}, "keyed linear"),
    "summed": (steps, {}, "summed"),
    "fading": (smooth, {"forgetting": "auto"}, "half-lives"),
    "grid": (smooth, {"layout": Grid(spacing=0.2, scale=True)}, "Grid"),
    "linear grid": (smooth, {"layout": Grid(spacing=0.4, scale=True), "cell": Linear()}, "Grid"),
}
STREAMS = {
    "one call": (N,),
    "first row alone": (1, 30, 1000, 2000, N),
    "outgrown sample": (700, 1400, 2100, 2800, N),
    "final plan": (2000, 2500, N),
}
LAYOUTS = {
    "outgrown sample": Pyramid(sample_size=2000),
    "final plan": Pyramid(replan=False),
}


def rows_of(kind):
    return KINDS[kind][0](np.random.default_rng(0), N + 1000)


def blank(kind, stream):
    layout = {"layout": LAYOUTS.get(stream, "auto")}
    return LatticeRegressor(n_jobs=1, **layout | KINDS[kind][1])


def learn(model, stream, X, y, weight):
    """`fit` for a stream of one call."""
    for start, stop in zip((0, *STREAMS[stream]), STREAMS[stream], strict=False):
        call = model.fit if stream == "one call" else model.partial_fit
        call(X[start:stop], y[start:stop], weight[start:stop])
    return model


@cache
def undisturbed(kind, stream):
    X, y = rows_of(kind)
    return learn(blank(kind, stream), stream, X, y, np.ones(N)).score(X[N:], y[N:])


def outcome(kind, stream, what, row, value):
    """What became of one wild value, and how much of the score it cost in the end."""
    (X, y), weight = rows_of(kind), np.ones(N)
    {"feature": X[:, 0], "target": y, "weight": weight}[what][row] = value
    model, named = blank(kind, stream), f"{value:.15g}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            learn(model, stream, X, y, weight)
        except (ValueError, FloatingPointError) as error:
            assert named in str(error)
            return "refused", 0.0
    notes = [
        str(warning.message)
        for warning in caught
        if "These rows differ" not in str(warning.message)
    ]
    assert all(named in note for note in notes), notes
    if any("with unlearn" in note for note in notes):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This unlearning may be approximate")
            model.unlearn(X[row : row + 1], y[row : row + 1], weight[row : row + 1])
    return "warned" if notes else "silent", undisturbed(kind, stream) - model.score(X[N:], y[N:])


@pytest.mark.parametrize("kind", KINDS)
def test_the_tables_call_for_each_kind(kind):
    X, y = rows_of(kind)
    model = learn(blank(kind, "final plan"), "final plan", X, y, np.ones(N))
    assert KINDS[kind][2] in str(model.describe()["plan"])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(
    stream=st.sampled_from(list(STREAMS)),
    what=st.sampled_from(["target", "weight", "feature"]),
    row=st.sampled_from([0, 1, 699, 1500, 2600, N - 1]),
    size=st.sampled_from([1e8, 1e4, 2.0**63, 1e-30, 1e90, 1e160, 1e-160, HUGE, 5e-324]),
    sign=st.sampled_from([1, -1]),
)
def test_one_wild_value_is_harmless_refused_or_mended(kind, stream, what, row, size, sign):
    _, cost = outcome(kind, stream, what, row, size if what == "weight" else sign * size)
    assert cost < 0.04


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("factor", [1e160, 1e-160])
def test_the_size_of_a_column_changes_nothing(kind, factor):
    (X, y), stream, weight = rows_of(kind), "final plan", np.ones(N)
    if kind == "linear grid":  # Its cells sum squares of the target, in the target's own units.
        with pytest.raises(FloatingPointError, match=r"target reaches .*e[+-]1[56]\d"):
            learn(blank(kind, stream), stream, X, y * factor, weight)
    else:
        y = y * factor
    X[:, 0] *= factor
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = learn(blank(kind, stream), stream, X, y, weight)
        assert model.score(X[N:], y[N:]) == pytest.approx(undisturbed(kind, stream), abs=0.015)
    with pytest.raises(ValueError, match=r"greatest sample_weight is 1e[+-]160"):
        clone(model).fit(X[:N], y[:N], weight * factor)


@pytest.fixture
def table():
    X, y = smooth(np.random.default_rng(0), N)
    return pd.DataFrame(X, columns=list("abc")).assign(price=y)


def test_a_refusal_names_the_column_and_leaves_the_model(table):
    model = LatticeRegressor(cell="vector").fit(table, "price")
    before = model.predict(table)
    for value, text in (2.0**63, "9.22337203685478e"), (-HUGE, "-1.79769313486232e"):
        with pytest.raises(ValueError, match=f"The target 'price' holds {text}"):
            model.partial_fit(table.assign(price=[value, *table.price[1:]]), "price")
    with pytest.raises(ValueError, match="No such row was learned"):
        model.unlearn(table[:1].assign(price=1e30), "price")
    np.testing.assert_array_equal(model.predict(table), before)


@pytest.mark.parametrize(("price", "weight"), [(-1e8, 1.0), (0.5, 1e8)])
def test_unlearning_an_outlier_restores_the_model(table, price, weight):
    model = LatticeRegressor().partial_fit(table, "price")
    before, row = model.predict(table), (table[:1].assign(price=price), "price", [weight])
    with pytest.warns(UserWarning, match="100000000 in 1 of 3,001 rows.*unlearn"):
        model.partial_fit(*row)
    model = pickle.loads(pickle.dumps(model)).unlearn(*row)
    np.testing.assert_allclose(model.predict(table), before, atol=1e-3)


def test_a_first_weight_that_drowned_the_other_classes_is_mended():
    X, y = smooth(np.random.default_rng(0), 1000)
    y, model = y > 0, LatticeClassifier(cell="vector")
    model.partial_fit(X[:1], y[:1], sample_weight=[1e50])
    with pytest.warns(UserWarning, match=r"sample_weight holds 1e\+50"):
        model.partial_fit(X[1:], y[1:])
    assert model.unlearn(X[:1], y[:1], [1e50]).score(X, y) > 0.85


def test_a_sentinel_in_many_rows_is_named(table):
    table.loc[::200, "price"] = -9999
    with pytest.warns(UserWarning, match="-9999 in 15 of 3,000 rows"):
        model = LatticeRegressor().fit(table, "price")
    usual = table[table.price > -9999]
    assert model.unlearn(table[::200], "price").score(usual, "price") > 0.9


@pytest.mark.parametrize(("step", "sign"), [(250, 1), (120, -1)])
def test_many_distinct_sentinels_are_named_and_come_out_in_parts(table, step, sign):
    n = len(table[::step])
    table.loc[::step, "price"] = sign * (1e6 + np.arange(n))
    with pytest.warns(UserWarning, match=f"and the like in {n} of 3,000 rows"):
        model = LatticeRegressor().fit(table, "price")
    sentinels, usual = table[::step], table[table.price.abs() < 1e6]
    model.unlearn(sentinels[::2], "price").unlearn(sentinels[1::2], "price")
    assert model.score(usual, "price") > 0.9
    with pytest.raises(ValueError, match="nothing was learned"):
        model.partial_fit(sentinels.assign(price=1e12 * sentinels.price), "price")


def test_a_model_that_forgets_follows_a_leap(table):
    model = LatticeRegressor(forgetting="auto").fit(table, "price")
    later = table.assign(price=table.price + 1e4)
    with pytest.warns(UserWarning, match="in its place"):
        for i in range(150):
            model.partial_fit(later[i : i + 1], "price")
    assert model.predict(later).mean() > 9000


def test_a_far_date_leaves_the_others_apart():
    random = np.random.default_rng(0)
    days = random.uniform(0, 300, N)
    X = pd.DataFrame({"at": np.datetime64("2025-01-01", "s") + (days * 86_400).astype("m8[s]")})
    y = np.sin(days / 10)
    X.loc[0, "at"] = np.datetime64("9999-12-31", "s")
    assert LatticeRegressor(cell="vector").fit(X, y).score(X[1:], y[1:]) > 0.95


HONEST = {
    "claims": lambda r: ((r.random(N) < 0.03) * r.lognormal(7, 2, N), r.uniform(1e-3, 1, N)),
    "prices": lambda r: (1e5 * (1 + r.pareto(1.5, N)), np.ones(N)),
    "exposures": lambda r: (r.poisson(0.05, N) / 1.0, r.lognormal(0, 3, N)),
    "rare payouts": lambda r: (1e6 * (r.random(N) < 0.002), np.ones(N)),
    "growth": lambda r: (np.geomspace(1e-6, 1e12, N), np.geomspace(1, 1e30, N)),
    "balanced": lambda r: (r.normal(size=N), np.where(np.arange(N) % 1000 == 999, 999.0, 1.0)),
}


@pytest.mark.parametrize("name", HONEST)
def test_heavy_tails_are_learned_without_a_word(name):
    random = np.random.default_rng(0)
    (y, weight), X = HONEST[name](random), random.normal(size=(N, 2))
    model = LatticeRegressor(cell="vector", layout=Pyramid(replan=False))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for rows in np.split(np.arange(N), 60):
            model.partial_fit(X[rows], y[rows], weight[rows])
    assert model.n_samples_seen_ == N
