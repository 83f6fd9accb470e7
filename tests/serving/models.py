"""A fitted model of every kind of plan, each with rows that it has not learned."""

import functools
import json
import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.generators import orders
from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid, cells, load, projections
from tests.checkpoint import keep

MAKERS = {}


def maker(function):
    MAKERS[function.__name__] = function
    return function


@functools.cache
def fitted(name):
    """The model, which no test may change, and new rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return MAKERS[name]()


def answers(model, X):
    return np.asarray(model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X))


def as_json(X):
    if isinstance(X, pd.DataFrame):
        text = json.dumps(X.astype(object).where(X.notna(), None).to_dict("records"), default=str)
        return json.loads(text)
    return X.tolist() if isinstance(X, np.ndarray) else list(X)


def mixed(n, seed, days=(0, 90), towns=("Oslo", "Lima", "Pune")):
    """Numbers with gaps, a category and two times; and an amount that depends on them all."""
    random = np.random.default_rng(seed)
    a, b, day = random.normal(size=n), random.normal(size=n), random.uniform(*days, n)
    town = random.integers(len(towns), size=n)
    when = pd.Timestamp("2024-02-01", tz="Europe/Oslo") + pd.to_timedelta(day * 86_400 // 1, "s")
    X = pd.DataFrame({"a": a, "b": np.where(b > 1.5, np.nan, b), "town": np.array(towns)[town]})
    X["when"], X["due"] = when, when.tz_localize(None).floor("D") - pd.to_timedelta(town, "D")
    return X, np.sin(2 * a) + a * b + town * a + 2 * np.sin(day / 4) + random.normal(0, 0.1, n)


def strange(seed=9):
    """Rows of which some are from other dates, from other towns, or far away."""
    X = mixed(300, seed, (-30, 300), ("Oslo", "Lima", "Pune", "Kyiv", "Apia"))[0]
    X.loc[::7, "a"] *= 30
    X.loc[::11, ["town", "when"]] = None
    return X


def few(n_lattices=2, **settings):
    return Pyramid(n_lattices=n_lattices, **{"sample_size": 1500} | settings)


def thirds(y):
    return np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])]


@maker
def vector_with_later_dates_and_towns():
    model = LatticeClassifier(cell="vector", layout=few(replan=False), class_weight={"low": 3})
    for X, y in (mixed(3000, 0), mixed(1500, 1, (90, 250), ("Oslo", "Lima", "Pune", "Kyiv"))):
        model.partial_fit(X, thirds(y))
    return model, strange()


@maker
def linear_with_two_targets():
    model = LatticeRegressor(cell="linear", layout=few(replan=False), max_memory="3MB")
    for X, y in (mixed(3000, 0), mixed(1500, 1, (0, 250), ("Oslo", "Lima", "Pune", "Kyiv"))):
        model.partial_fit(X, np.c_[y, 1000 * X["a"] ** 2])
    return model, strange()


@maker
def linear_and_calibrated():
    (X, y), (later, y_later) = mixed(1500, 0), mixed(500, 1)
    model = LatticeClassifier(cell="linear", layout=few()).fit(X, thirds(y))
    return model.calibrate(later, thirds(y_later)), strange()


@maker
def several_ensembles():
    """The second is planned when a column joins."""
    model = LatticeRegressor(cell="vector", layout=few(sample_size=1000), schema_changes="learn")
    (X, y), (later, y_later) = mixed(4000, 0), mixed(3000, 1)
    model.partial_fit(X.drop(columns="due"), y).partial_fit(later, y_later)
    return model, strange()


@maker
def rbf_on_wide_arrays():
    random = np.random.default_rng(0)
    X = random.normal(size=(700, 3)) @ random.normal(size=(3, 600))
    return LatticeClassifier(cell="rbf").fit(X[:300], X[:300, :3].argmax(axis=1)), X[500:]


@maker
def keyed_and_summed():
    X, y, _ = orders(30_000, customers=3000, products=300)
    model = LatticeClassifier(layout=Pyramid(sample_size=4000, replan=False)).fit(X, y)
    later, y, _ = orders(800, 1, customers=4000, products=300)
    later["carrier"] = later["carrier"].astype(str).replace("van", "drone")
    return model.partial_fit(later[:500], y[:500]), later[500:]


@maker
def keyed_with_a_later_class():
    X, y, _ = orders(31_000, customers=3000, products=300)
    y = y + (X["product"] % 3 == 0).to_numpy()
    model = LatticeClassifier(layout=Pyramid(sample_size=4000, replan=False))
    model.fit(X[1000:], y[1000:])
    return model.partial_fit(X[300:1000], y[300:1000] - 1), X[:300]


@maker
def keyed_linear():
    random = np.random.default_rng(0)
    user, item = random.integers(600, size=40_000), random.integers(40, size=40_000)
    price, trait = random.normal(size=40_000), random.normal(size=40)[item]
    y = random.normal(size=600)[user] * (1 + trait) + random.normal(size=40_000)
    X = pd.DataFrame({"user": user.astype(str), "item": item.astype(str), "price": price})
    model = LatticeRegressor(layout=Pyramid(sample_size=8000)).fit(X[4000:], y[4000:])
    return model, X[:300].replace({"user": {"7": "new"}, "item": {"3": "new"}})


@maker
def counts():
    X, y = mixed(8000, 0)
    y = np.random.default_rng(0).poisson(np.exp(y.clip(-3, 3) / 2))
    return LatticeRegressor(loss="poisson", layout=few(sample_size=4000)).fit(X, y), strange()


@maker
def words():
    random = np.random.default_rng(0)
    chosen = (3000 * random.random((3200, 14)) ** 3).astype(int)
    texts = [" ".join(f"w{k}" for k in row) + "!" for row in chosen]
    X = pd.DataFrame({"text": texts, "size": random.normal(size=len(texts))})
    y = np.cos(chosen).sum(axis=1) + X["size"] > 2
    X.loc[::50, "text"] = None
    return LatticeClassifier(cell="vector", layout=few()).fit(X[200:], y[200:]), X[:200]


@maker
def sparse_columns():
    random = np.random.default_rng(0)
    chosen = (2**20 * random.random((2100, 10)) ** 12).astype(int)
    X = sparse.csr_matrix(
        (np.ones(chosen.size), chosen.ravel(), 10 * np.arange(2101)), (2100, 2**20)
    )
    X.sum_duplicates()
    y = np.cos(chosen).sum(axis=1)
    return LatticeRegressor(cell="vector", layout=few()).fit(X[100:], y[100:]), X[:100]


@maker
def forecast_with_tags_and_vectors():
    rows = keep.visits(0, 1300).drop(columns="label")
    model = LatticeRegressor(layout=few(1, sample_size=800), window="360D")
    model.fit(rows[:1000], "amount").partial_fit(rows[1000:1200], "amount")
    return model, rows[1195:].drop(columns="amount")


@maker
def release_1():
    model = load(keep.KEPT / "format-1" / "pyramid-classifier.zarr")
    return model, keep.rows(model, 1000, 100)[0].replace({"town": {"Lima": " Lima"}})


@maker
def forgetting():
    return LatticeRegressor(forgetting=500, layout=few()).fit(*mixed(1000, 0)), strange()


def _grid(cell):
    X, y = mixed(200, 0)
    layout = Grid(1.0, projection=projections.PCAProjection(1), scale=True, max_rounds=2)
    return LatticeRegressor(cell=cell, layout=layout).fit(X, y), strange()


for _name in cells.__all__:
    if _name != "Cell":
        MAKERS[f"grid_{_name}"] = functools.partial(_grid, getattr(cells, _name)())

#: These keep their cells as they are, and answer one row as a batch.
WHOLE = {name for name in MAKERS if name.startswith(("grid", "forgetting"))}
