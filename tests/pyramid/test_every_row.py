"""Keyed and summed lattices and the blend: they learn past the sample, and are still sums."""

import copy
import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_tweedie_deviance

from benchmarks.generators import orders, sensors
from benchmarks.tasks import skill
from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid, load

SAMPLE = 4000


def small(kind=LatticeClassifier, sample_size=SAMPLE, replan=True, effort="auto", **parameters):
    return kind(layout=Pyramid(sample_size=sample_size, replan=replan, effort=effort), **parameters)


def shop(n, seed=0):
    return orders(n, seed, customers=3000, products=300)


def plant(n, seed=0):
    return sensors(n, seed, n_columns=6, n_effects=30)


def share_of_best(model, generate):
    X, y, chance = generate(20_000, 99)
    return skill(y, model.predict_proba(X), y) / skill(y, np.c_[1 - chance, chance], y)


def lattices(model):
    return model.describe()["plan"]["lattices"]


def keyed_columns(model):
    keyed = model._model.plan.keyed
    return (
        [tuple(model.feature_names_in_[lattice.columns]) for lattice in keyed.lattices]
        if keyed
        else []
    )


@pytest.fixture(scope="module")
def final():
    """Rows, and a model of them with every kind of lattice, whose plan is final."""
    X, y, _ = shop(30_000)
    model = small(replan=False).fit(X, y)
    assert "keyed" in lattices(model) and "summed" in lattices(model)
    return X, y, model


def assert_same(model, expected):
    X = shop(2000, 7)[0]
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), rtol=0, atol=1e-6)


@pytest.mark.parametrize(("generate", "gain", "least"), [(shop, 0.2, 0.75), (plant, 0.08, 0.85)])
def test_rows_beyond_the_sample_make_a_better_model_in_one_call_or_many(generate, gain, least):
    X, y, _ = generate(80_000)
    few, many = (share_of_best(small().fit(X[:n], y[:n]), generate) for n in (SAMPLE, len(y)))
    assert many > max(few + gain, least)
    stream = small()
    for start in range(0, len(y), 8000):
        stream.partial_fit(X[start : start + 8000], y[start : start + 8000])
    assert share_of_best(stream, generate) > many - 0.05


def test_order_batches_threads_merging_and_unlearning_change_nothing(final):
    X, y, model = final
    order = np.lexsort((X["weight"], y))
    assert_same(clone(model).set_params(n_jobs=2).fit(X.iloc[order], y[order]), model)
    first, second = model.empty_copy(), model.empty_copy()
    for rows in np.array_split(order[:20_000], 7):
        first.partial_fit(X.iloc[rows], y[rows])
    second.partial_fit(X.iloc[order[20_000:]], y[order[20_000:]])
    assert_same(first.merge(second), model)
    extra = orders(3000, 5, world=1)[:2]
    assert_same(first.partial_fit(*extra).unlearn(*extra), model)
    assert first.n_cells_ == model.n_cells_


def test_a_cluster_learns_saves_and_answers_the_same(final, client, tmp_path):
    X, y, model = final
    sharded = clone(model).fit(dd.from_pandas(X.assign(y=y), npartitions=5), "y")
    assert sharded.describe()["shards"] > 1
    assert_same(sharded, model)
    sharded.save(tmp_path / "model")
    assert_same(load(tmp_path / "model"), model)


def test_small_calls_give_the_step_of_one_large_call_whether_or_not_anyone_asks(final):
    model, (X, y, _) = final[2], shop(400, 3)
    asked, unasked = copy.deepcopy(model), copy.deepcopy(model)
    for i in range(0, 400, 10):
        for estimator in (asked, unasked):
            estimator.partial_fit(X[i : i + 10], y[i : i + 10])
        asked.predict(X[:1])
    assert_same(pickle.loads(pickle.dumps(unasked)), asked)
    assert_same(asked, copy.deepcopy(model).partial_fit(X, y))


def test_rows_unlike_the_sample_do_not_throw_the_step_off():
    X, y, _ = plant(SAMPLE)
    model = small(replan=False).fit(X, y)
    X, y, _ = plant(400_000, 1)
    corner = ((X["s0"] > 0.5) & (X["s1"] > 0.5)).to_numpy()
    X, y = X[corner], y[corner]
    before = log_loss(y[:3000], model.predict_proba(X[:3000]))
    assert (
        log_loss(y[:3000], model.partial_fit(X[3000:], y[3000:]).predict_proba(X[:3000])) < before
    )


@pytest.mark.filterwarnings("ignore:The model was coarsened")
def test_short_of_memory_ids_share_cells_whatever_the_order():
    X, y, _ = orders(240_000, customers=100_000, products=300)
    planned = small(replan=False, max_memory="3MB").fit(X[:20_000], y[:20_000])
    models = [planned.empty_copy() for _ in range(2)]
    models[0].partial_fit(X, y)
    for rows in np.array_split(np.argsort(X["customer"].cat.codes.to_numpy()), 9):
        assert models[1].partial_fit(X.iloc[rows], y[rows]).nbytes_ <= 3e6
    assert "share as few as" in " ".join(models[0].describe()["coarsened"])
    assert_same(*models)
    assert log_loss(y, models[0].predict_proba(X)) < log_loss(y, planned.predict_proba(X))


@pytest.mark.filterwarnings("ignore:The model was coarsened")
def test_trees_give_way_when_max_memory_is_lowered():
    X, y, _ = shop(30_000)
    X, y, model = X[:1000], y[:1000], small(sample_size=15_000, replan=False).fit(X, y)
    trees = model._model.plan.summed.nbytes(2)
    for nbytes, loss in ((2 * trees, "stopped learning"), (250_000, "were given up")):
        assert model.set_params(max_memory=nbytes).partial_fit(X, y).nbytes_ <= nbytes
        assert loss in " ".join(model.describe()["coarsened"])
        assert share_of_best(model, shop) > 0


def customers(n, n_customers, seed=0):
    random = np.random.default_rng(seed)
    who, x = random.integers(n_customers, size=n), random.normal(size=n)
    effect = np.random.default_rng(1).normal(size=n_customers)[who]
    return pd.DataFrame({"who": who, "x": x}), effect + np.sin(2 * x) + random.normal(size=n)


@pytest.mark.parametrize("n_customers", [8, 1000])
def test_an_id_first_seen_after_planning_is_learned(n_customers):
    X, y = customers(30_000, n_customers)
    model = small(LatticeRegressor).fit(X.astype({"who": str}), y)
    new, y = customers(600, 1, 2)
    new["who"], y = "new", y - y.mean() + 5
    assert model.partial_fit(new, y).predict(new).mean() == pytest.approx(5, abs=0.5)


def test_integer_codes_are_found_unless_declared_numbers_and_row_numbers_cost_nothing():
    X, y = customers(12_000, 500)
    X = X.assign(age=np.arange(len(X)) * 7 % 60, row=[f"r{i}" for i in range(len(X))])
    y = y + X["age"] / 30
    model = small(LatticeRegressor).fit(X[2000:], y[2000:])
    assert keyed_columns(model) == [("who",)]
    without = small(LatticeRegressor).fit(X[2000:].drop(columns="row"), y[2000:])
    assert (
        model.score(X[:2000], y[:2000])
        > without.score(X[:2000].drop(columns="row"), y[:2000]) - 0.01
    )
    assert not keyed_columns(small(LatticeRegressor, column_kinds={"who": "number"}).fit(X, y))


def test_a_pair_is_keyed_where_it_matters():
    random = np.random.default_rng(0)
    a, b, c = random.integers(40, size=(3, 20_000))
    y = random.normal(size=(40, 40))[a, b] + random.normal(size=20_000)
    X = pd.DataFrame({"a": a, "b": b, "c": c}).astype(str)
    model = small(LatticeRegressor).fit(X[2000:], y[2000:])
    assert [columns for columns in keyed_columns(model) if len(columns) == 2] == [("a", "b")]
    assert model.score(X[:2000], y[:2000]) > 0.4


@pytest.mark.parametrize("source", ["item", "price"])
def test_linear_cells_learn_each_users_taste(source):
    random = np.random.default_rng(0)
    user, item, price = (
        random.integers(600, size=40_000),
        random.integers(40, size=40_000),
        random.normal(size=40_000),
    )
    trait = random.normal(size=40)[item] if source == "item" else price
    y = random.normal(size=600)[user] * (1 + trait) + random.normal(size=40_000)
    X = pd.DataFrame({"user": user.astype(str), "item": item.astype(str), "price": price})
    model = small(LatticeRegressor, 8000, n_jobs=2).fit(X[4000:], y[4000:])
    alone = clone(model).set_params(n_jobs=1).fit(X[4000:], y[4000:])
    np.testing.assert_array_equal(model.predict(X), alone.predict(X))
    assert "keyed linear" in lattices(model)
    assert model.score(X[:4000], y[:4000]) > 1 - 1.12 / y.var()


@pytest.mark.parametrize("repeats", ["separate draws", "copies"])
@pytest.mark.parametrize("sample_size", [SAMPLE, 100_000])
def test_probabilities_are_calibrated_where_feature_rows_repeat(repeats, sample_size):
    def rows(n, seed):
        random = np.random.default_rng(seed)
        X = pd.DataFrame({"route": random.integers(300, size=n), "x": random.normal(size=n)})
        chance = expit(np.random.default_rng(0).normal(0, 0.6, 300)[X["route"]] + X["x"] / 2)
        return X, chance.to_numpy(), random

    X, chance, random = rows(6000, 1)
    again, y = np.repeat(np.arange(6000), random.integers(1, 5, 6000)), random.binomial(1, chance)
    y = y[again] if repeats == "copies" else random.binomial(1, chance[again])
    model = small(sample_size=sample_size).fit(X.iloc[again], y)
    X, chance, _ = rows(5000, 2)
    said = model.predict_proba(X)[:, 1]
    assert 0.75 < np.polyfit(said, chance, 1)[0] < 1.3
    assert np.mean((said - chance) ** 2) < 0.45 * chance.var()


def test_many_classes_by_id_and_a_class_that_comes_later():
    random = np.random.default_rng(0)
    who, x = random.integers(1500, size=24_000), random.normal(size=24_000)
    y = np.where(random.random(24_000) < 0.8, who * 7 % 5, random.integers(5, size=24_000))
    X = pd.DataFrame({"who": who.astype(str), "x": x})
    model = small().fit(X[2000:], y[2000:])
    assert model.score(X[:2000], y[:2000]) > 0.8
    new = pd.DataFrame({"who": "stranger", "x": random.normal(6, 0.3, 100)})
    model.partial_fit(new, np.full(100, 9))
    assert model.score(new, np.full(100, 9)) > 0.9 and model.score(X[:2000], y[:2000]) > 0.8
    np.testing.assert_allclose(model.predict_proba(X[:50]).sum(axis=1), 1)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_explanations_support_importances_and_intervals_cover_the_new_kinds(loss):
    X, y = customers(20_000, 500)
    X, y = X.assign(idle=np.cos(np.arange(len(X)))), y if loss == "squared" else np.exp(y / 2)
    model = small(LatticeRegressor, loss=loss).fit(X[2000:], y[2000:])
    why = model.explain(X.iloc[0])
    assert {"keyed", "summed", "blend"} <= set(why["kind"])
    assert why["weight"] @ why["output"] == pytest.approx(model.predict(X[:1])[0])
    assert why["weight"].sum() == pytest.approx(1)
    (line,) = why.index[why["kind"] == "keyed"]
    assert why["range", "who"][line] == str(X["who"][0])
    assert why["rows"][line] == (X["who"][2000:] == X["who"][0]).sum()
    assert (
        model.support(X[:200].assign(who=X["who"] + 0.5)).mean() < model.support(X[:200]).mean() / 2
    )
    assert (
        model.feature_importances_[0]
        > model.feature_importances_[1]
        > 2 * model.feature_importances_[2]
    )
    low, high = model.predict_interval(X[:2000], 0.9).T
    assert 0.87 < np.mean((low <= y[:2000]) & (y[:2000] <= high)) < 0.95


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_counts_and_amounts_keep_their_total_and_stay_positive(loss, power):
    random = np.random.default_rng(0)
    X, exposure = random.normal(size=(40_000, 3)), random.uniform(0.2, 2, 40_000)
    mean = np.exp(0.8 * X[:, 0] - 0.6 * np.abs(X[:, 1]) - 1)
    counts = random.poisson(mean * exposure)
    draws = {
        "poisson": counts,
        "tweedie": random.gamma(2 * counts, 0.5),
        "gamma": random.gamma(2 * exposure, mean / 2),
    }
    y = draws[loss] / exposure
    model = small(LatticeRegressor, loss=loss).fit(X[10_000:], y[10_000:], exposure[10_000:])
    said = model.predict(X[:10_000])
    assert said.min() > 0 and said.mean() == pytest.approx(mean[:10_000].mean(), rel=0.05)
    ours, best = (
        mean_tweedie_deviance(y[:10_000], predicted, power=power)
        for predicted in (said, mean[:10_000])
    )
    assert ours < 1.03 * best


@pytest.mark.parametrize(
    ("loss", "message"), [("poisson", "negative in 2 of 5"), ("gamma", "0 or less in 3 of 5")]
)
def test_targets_outside_the_loss_are_counted_over_all_parts_and_nothing_is_learned(loss, message):
    frame = pd.DataFrame({"x": np.arange(5.0), "y": [-1, 0, 2, 3, -4.0]})
    model = LatticeRegressor(loss=loss).fit(frame[2:4], "y")
    with pytest.raises(ValueError, match=message):
        model.partial_fit(dd.from_pandas(frame, npartitions=2), "y")
    assert model.n_samples_seen_ == 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LatticeRegressor(loss="huber"), "loss must be"),
        (LatticeRegressor(loss="poisson", layout=Grid()), "needs a Pyramid"),
        (LatticeRegressor(layout=Pyramid(effort="most")), "effort of Pyramid must be"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0.0], [1.0]], [1.0, 2.0])


def test_fast_effort_keeps_ids_and_goes_without_summed_lattices():
    X, y, _ = shop(30_000)
    model = small(effort="fast").fit(X, y)
    assert "keyed" in lattices(model) and "summed" not in lattices(model)
    assert share_of_best(model, shop) > 0.6


def test_kinds_that_lose_their_pilot_are_dropped():
    X = np.random.default_rng(0).uniform(-1, 1, (12_000, 3))
    with warnings.catch_warnings(action="error"):
        model = small(LatticeRegressor).fit(X, np.sin(3 * X @ [1, 1, -1]))
    assert "summed" not in lattices(model) and "blend" not in model.describe()["plan"]


def test_the_units_of_a_column_change_nothing():
    X, y = customers(3000, 100)
    plain = LatticeRegressor().fit(X, y)
    assert "blend" in plain.describe()["plan"]
    np.testing.assert_allclose(
        LatticeRegressor().fit(X * 1e6, y).predict(X * 1e6), plain.predict(X), atol=1e-6
    )
