"""`forgetting=`, as users meet it."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, load

SMALL = Pyramid(n_lattices=2, sample_size=2000)


def rows(n, seed=0, left=0.0, right=1.0):
    X = np.random.default_rng(seed).random((n, 3))
    X[:, 0] = left + (right - left) * X[:, 0]
    return X


def board(X, shift=0):
    return (np.floor(X[:, 0] * 4) + np.floor(X[:, 1] * 3) + shift).astype(int) % 3


def feed(model, X, y, size=200):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


@pytest.mark.parametrize("size", [1, 37, 300])
def test_a_half_life_is_exact_through_every_replanning(size):
    random = np.random.default_rng(0)
    y, weight = random.normal(size=300), random.uniform(0.5, 2, 300)
    model = LatticeRegressor(forgetting=40, layout=Pyramid(n_lattices=1, sample_size=200))
    for start in range(0, 300, size):
        rows = slice(start, start + size)
        model.partial_fit(np.ones((300, 1))[rows], y[rows], weight[rows])
    faded = weight * 0.5 ** (np.arange(300)[::-1] / 40)
    assert model.predict([[1.0]]) == pytest.approx(np.average(y, weights=faded))
    assert model.support([[1.0]]) == pytest.approx(faded.sum())


@pytest.mark.parametrize(("forgetting", "follows"), [("auto", True), (150, True), (None, False)])
def test_a_change_is_followed(forgetting, follows):
    old, new, test = rows(6000), rows(1500, 1), rows(1000, 2)
    model = LatticeClassifier(cell="vector", forgetting=forgetting, layout=SMALL)
    feed(feed(model, old, board(old)), new, board(new, 1))
    score = model.score(test, board(test, 1))
    assert score > 0.85 if follows else score < 0.5


def test_auto_follows_columns_that_did_not_matter_when_it_was_planned():
    old, new, test = rows(3000), rows(2000, 1), rows(1000, 2)
    model = LatticeClassifier(forgetting="auto", layout=Pyramid(sample_size=2000))
    feed(feed(model, old, board(old)), new, (new[:, 2] > 0.5).astype(int))
    assert model.score(test, (test[:, 2] > 0.5).astype(int)) > 0.93


def test_auto_remembers_when_nothing_changes():
    X, test = rows(8000), rows(2000, 1)
    noisy = np.where(np.random.default_rng(2).random(8000) < 0.3, board(X, 1), board(X))
    never, auto, short = (
        LatticeClassifier(cell="vector", forgetting=f).fit(X, noisy).score(test, board(test))
        for f in (None, "auto", 16)
    )
    assert auto > never - 0.03
    assert auto > short + 0.1


@pytest.mark.parametrize("forgetting", ["auto", 200])
def test_a_region_without_new_rows_keeps_what_it_knows(forgetting):
    # The border blurs: cells that lie across it do get new rows.
    X, quiet = rows(4000), rows(1000, 1, right=0.4)
    model = LatticeClassifier(forgetting=forgetting, layout=Pyramid(sample_size=4000))
    before = feed(model, X, board(X)).score(quiet, board(quiet))
    for shift in range(1, 11):
        busy = rows(1000, 1 + shift, left=0.5)
        feed(model, busy, board(busy, shift))
    assert model.score(quiet, board(quiet)) > max(before - 0.02, 0.9)
    assert model.support(quiet).mean() > 3
    busy = rows(1000, 99, left=0.5)
    assert model.score(busy, board(busy, 10)) > 0.9


def test_late_classes_in_a_new_region_get_lattices_of_their_own():
    old, new, test = rows(3000), rows(3000, 1, 5, 6), rows(1000, 2, 5, 6)
    model = feed(LatticeClassifier(forgetting="auto", layout=SMALL), old, board(old))
    # Until they have lattices, the new rows fall in the cells at the edge of the old ones.
    inland = old[old[:, 0] < 0.8]
    before = model.score(inland, board(inland))
    assert not model.support(test).any()
    feed(model, new, board(new) + 3)
    assert model.score(test, board(test) + 3) > 0.9
    assert model.score(inland, board(inland)) > before - 0.02
    both = np.concatenate([old[:50], test[:50]])[np.random.default_rng(0).permutation(100)]
    assert ((model.predict(both) >= 3) == (both[:, 0] > 2)).all()


def test_a_column_that_counts_rows_is_no_new_region():
    X = np.column_stack([rows(4000), np.arange(4000)])
    model = feed(LatticeClassifier(forgetting="auto", layout=SMALL), X, board(X))
    assert model.describe()["plan"]["generations"] == 1


def test_the_tails_of_many_columns_are_no_new_region():
    X = np.random.default_rng(0).normal(size=(2000, 60))
    model = LatticeClassifier(forgetting=100, layout=Pyramid(n_lattices=1, sample_size=800))
    assert feed(model, X, X[:, 0] > 0).describe()["plan"]["generations"] == 1


def test_a_regressor_follows_several_targets_and_its_intervals_follow_the_noise():
    random = np.random.default_rng(0)

    def targets(X, sign, noise):
        signal = np.column_stack([sign * np.sin(4 * X[:, 0]), 1e4 * X[:, 1] + 1e6])
        return signal + random.normal(size=signal.shape) * [noise, 1e4 * noise]

    old, new, test = rows(4000), rows(4000, 1), rows(2000, 2)
    model = LatticeRegressor(forgetting="auto", layout=Pyramid(sample_size=2000))
    feed(feed(model, old, targets(old, 1, 0.02)), new, targets(new, -1, 0.2))
    assert model.score(test, targets(test, -1, 0)) > 0.9
    bounds, truth = model.predict_interval(test, 0.9), targets(test, -1, 0.2)
    covered = ((bounds[:, ::2] < truth) & (truth < bounds[:, 1::2])).mean(axis=0)
    assert ((covered > 0.85) & (covered < 0.99)).all()


def frame(n, seed, cities, flipped):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "city": random.choice(cities, n),
            "amount": np.where(random.random(n) < 0.1, np.nan, random.random(n)),
            "when": pd.Timestamp("2025-01-01") + pd.to_timedelta(seed * 5000 + np.arange(n), "min"),
        }
    )
    risky = (table["amount"] > 0.5) ^ table["city"].isin(flipped)
    return table.assign(label=np.where(risky, "risky", "safe"))


def test_raw_frames_with_a_category_that_comes_late():
    model = LatticeClassifier(forgetting="auto", layout=Pyramid(sample_size=2000))
    for seed in range(12):
        cities, flipped = ("abc", "a") if seed < 4 else ("abcz", "bz")
        model.partial_fit(frame(400, seed, [*cities], [*flipped]), "label")
    assert model.score(frame(1000, 20, [*"abcz"], [*"bz"]), "label") > 0.9


def test_only_the_ratios_of_weights_matter():
    X, weight = rows(1500), np.random.default_rng(1).uniform(0.5, 2, 1500)
    model = LatticeClassifier(forgetting="auto", layout=SMALL)
    small, large = (clone(model).fit(X, board(X), weight * unit) for unit in (2**-20, 1))
    np.testing.assert_allclose(small.predict_proba(X), large.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("max_memory", [250_000, 3_000_000])
def test_memory_is_bounded_as_classes_arrive(max_memory):
    model, X = LatticeClassifier(forgetting="auto", max_memory=max_memory), rows(12_000)
    y, sizes = board(X), []
    y[6000::50] = np.arange(120) % 20 + 3
    with pytest.warns(UserWarning, match="coarsened"):
        sizes += [
            model.partial_fit(X[i : i + 500], y[i : i + 500]).nbytes_ for i in range(0, 12_000, 500)
        ]
    assert max(sizes) <= max_memory
    assert len(pickle.dumps(model)) <= max_memory
    assert model.score(X, y) > 0.5


@pytest.mark.filterwarnings("ignore:The model was coarsened")
def test_a_refused_call_leaves_no_trace():
    X = rows(3000)
    model = LatticeClassifier(forgetting="auto", max_memory="250kB").fit(X[:100], board(X[:100]))
    twin = pickle.loads(pickle.dumps(model))
    with pytest.raises(MemoryError, match="max_memory"):
        model.partial_fit(X, np.arange(3000))
    for estimator in (model, twin):
        estimator.partial_fit(X[100:250], board(X[100:250]))
    np.testing.assert_array_equal(model.predict_proba(X), twin.predict_proba(X))


@pytest.mark.parametrize("forgetting", ["auto", 300])
def test_a_loaded_model_goes_on_as_if_it_had_never_stopped(tmp_path, forgetting):
    X = np.concatenate([rows(1500), rows(600, 1, 5, 6)])
    y = np.r_[board(X[:900]), board(X[900:], 1)]
    model = feed(LatticeClassifier(forgetting=forgetting, layout=SMALL), X[:300], y[:300], 100)
    for start, stop in ((300, 1900), (1900, 2100)):
        model.save(tmp_path / f"{start}.zarr")
        loaded = load(tmp_path / f"{start}.zarr")
        for estimator in (model, loaded):
            feed(estimator, X[start:stop], y[start:stop], 100)
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "chunk"),
    [
        (LatticeClassifier(forgetting="auto", layout=SMALL), 700),
        (LatticeRegressor(forgetting=300, layout=SMALL), 1900),
    ],
)
def test_a_cluster_learns_the_same_model(client, model, chunk):
    calls = [rows(400), rows(9000, 1), rows(2500, 2, 5, 6)]
    local, sharded = clone(model), clone(model)
    with dask.config.set({"dill_learn.task-rows": 1}):
        for shift, X in enumerate(calls):
            y = board(X, shift) + shift
            local.partial_fit(X, y)
            sharded.partial_fit(da.from_array(X, (chunk, 3)), da.from_array(y, chunk))
    assert sharded.describe()["shards"] > 1
    assert sharded.describe()["plan"]["generations"] == 2
    assert (sharded.n_cells_, sharded.n_parameters_) == (local.n_cells_, local.n_parameters_)
    test = rows(500, 3, 0, 6)
    for method in ("predict_proba" if hasattr(model, "predict_proba") else "predict", "support"):
        lazy = getattr(sharded, method)(da.from_array(test, ((200, 0, 300), 3)))
        np.testing.assert_array_equal(lazy.compute(), getattr(local, method)(test))


def test_predicting_changes_nothing_and_ignores_the_other_rows():
    X, test = rows(500), rows(2500, 1, -1, 2)
    model = LatticeClassifier(forgetting="auto", layout=SMALL, n_jobs=2).fit(X, board(X))
    before, together = pickle.dumps(model._model.store.shard), model.predict_proba(test)
    np.testing.assert_array_equal(model.predict_proba(test[-1:]), together[-1:])
    assert pickle.dumps(model._model.store.shard) == before


def test_a_final_plan_keeps_no_rows():
    X, test = rows(3000), rows(500, 1)
    model = LatticeClassifier(forgetting=200, layout=Pyramid(n_lattices=2, replan=False))
    feed(model.partial_fit(X[:1000], board(X[:1000])), X[1000:], board(X[1000:], 1))
    assert model._model.state.planner.nbytes == 0
    assert model.score(test, board(test, 1)) > 0.85


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"cell": "linear"}, "solved again"),
        ({"cell": "rbf"}, "solved again"),
        ({"cell": DecisionTreeClassifier()}, "only a cell of sums"),
        ({"layout": Pyramid(n_lattices=65)}, "64 at most"),
    ],
)
def test_what_cannot_fade_is_refused(settings, reason):
    with pytest.raises(ValueError, match=reason):
        LatticeClassifier(forgetting="auto", **settings).fit(rows(10), np.arange(10) % 2)
