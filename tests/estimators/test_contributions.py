"""`contributions`, for every kind of lattice."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge

from benchmarks.contributions import NOISE, additive
from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid
from dill_learn._pyramid.explain.breakdown import Breakdown
from dill_learn._pyramid.explain.paths import add_tree_moves
from dill_learn._pyramid.trees import EVERY, Trees

X, PARTS, Y = additive(4000, 0)
TEST, TEST_PARTS, _ = additive(1000, 1)


def with_ids(n, seed):
    """A column of 300 IDs, each with an effect of its own, beside two numbers and noise."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=300)
    ids, (a, b, noise) = random.integers(300, size=n), random.normal(size=(3, n))
    parts = pd.DataFrame({"id": effects[ids], "a": np.sign(a), "b": b})
    return pd.DataFrame({"id": ids.astype(str), "a": a, "b": b, "noise": noise}), parts


def unsettled(monkeypatch, model, X, **options):
    """The lines' totals, had nothing been shared out to make them add up."""
    with monkeypatch.context() as patch:
        patch.setattr(Breakdown, "settled", lambda self, total: self)
        return model.contributions(X, **options).sum(axis=1)


@pytest.fixture(scope="module")
def model():
    return LatticeRegressor().fit(X, Y)


def test_each_column_gets_its_true_part_and_noise_gets_next_to_none(model):
    found = model.contributions(TEST.set_axis(TEST.index + 7)).set_axis(TEST.index)
    assert list(found) == [*X, "(base)"]
    assert found[PARTS.columns].corrwith(TEST_PARTS).min() > 0.95
    assert (found[PARTS.columns].std() / TEST_PARTS.std()).between(0.85, 1.1).all()
    assert found[NOISE].abs().mean().max() < 0.02
    np.testing.assert_allclose(found["(base)"], Y.mean(), atol=0.1)
    np.testing.assert_allclose(found.sum(axis=1), model.predict(TEST), atol=1e-9)
    np.testing.assert_allclose(model.contributions(TEST[5:6]), found[5:6], atol=1e-9)
    assert model.contributions(TEST[:0]).shape == (0, X.shape[1] + 1)


@pytest.mark.parametrize(("cell", "slack"), [("vector", 1e-9), ("linear", 1e-9), ("rbf", 0.02)])
def test_the_paths_themselves_add_up(cell, slack, monkeypatch):
    columns = ["line", "wave", "bowl", NOISE[0]]
    model = LatticeRegressor(cell=cell).fit(X[columns], PARTS[columns[:3]].sum(axis=1))
    rows = TEST[columns]
    assert (unsettled(monkeypatch, model, rows) - model.predict(rows)).abs().mean() < slack
    assert model.contributions(rows)[columns[:3]].corrwith(TEST_PARTS[columns[:3]]).min() > 0.95


@pytest.mark.parametrize("kind", ["squared", "poisson", "two classes", "three classes"])
def test_keyed_and_summed_lattices_and_the_blend(kind, monkeypatch):
    (X, parts), (test, truth) = with_ids(12_000, 1), with_ids(1000, 2)
    random, score, layout = np.random.default_rng(3), parts.sum(axis=1), Pyramid(sample_size=6000)
    if kind == "squared":
        model = LatticeRegressor(layout=layout).fit(X, score + random.normal(size=len(X)))
    elif kind == "poisson":
        model = LatticeRegressor(layout=layout, loss=kind).fit(X, random.poisson(np.exp(score / 2)))
    else:
        others = random.choice(["a", "b"] if kind == "three classes" else ["a"], len(X))
        y = np.where(score > random.logistic(size=len(X)), "yes", others)
        model = LatticeClassifier(layout=layout).fit(X, y)
    assert {"keyed", "summed"} <= set(model.describe()["plan"]["lattices"].replace(",", "").split())
    options = {"output": "yes"} if kind == "three classes" else {}
    found = model.contributions(test, **options)
    assert found[truth.columns].corrwith(truth).min() > 0.85
    assert found["noise"].std() < 0.15 * found["b"].std()
    total = found.sum(axis=1)
    assert (unsettled(monkeypatch, model, test, **options) - total).abs().mean() < 0.02
    if kind == "three classes":
        scores = np.array([model.contributions(test, output=c).sum(axis=1) for c in model.classes_])
        np.testing.assert_allclose(softmax(scores.T, axis=1), model.predict_proba(test), atol=1e-9)
    elif kind == "two classes":
        np.testing.assert_allclose(expit(total), model.predict_proba(test)[:, 1], atol=1e-9)
        np.testing.assert_allclose(model.contributions(test, output="a"), -found, atol=1e-6)
    else:
        means = np.exp(total) if kind == "poisson" else total
        np.testing.assert_allclose(means, model.predict(test), atol=1e-9)


def test_of_many_classes_the_predicted_one_is_explained_after_calibration_and_a_new_class():
    labels = np.array(["z", "m", "a"])[np.digitize(Y, [0.3, 2])]
    model = LatticeClassifier(class_weight={"m": 3}).fit(X[:3000], labels[:3000])
    model.calibrate(X[3000:], labels[3000:]).partial_fit(X[:3], ["new"] * 3)
    each = {label: model.contributions(TEST, output=label) for label in model.classes_}
    chosen = [each[label].iloc[i] for i, label in enumerate(model.predict(TEST[:200]))]
    np.testing.assert_allclose(model.contributions(TEST[:200]), chosen, atol=1e-9)
    scores = np.array([frame.sum(axis=1) for frame in each.values()]).T
    model.set_params(class_weight=None)
    np.testing.assert_allclose(softmax(scores, axis=1), model.predict_proba(TEST), atol=1e-9)
    assert each["a"]["line"].corr(TEST["line"]) > 0.7
    with pytest.raises(ValueError, match="one of the classes"):
        model.contributions(TEST, output="q")


def test_a_target_is_chosen_by_name_or_position():
    model = LatticeRegressor(cell="linear").fit(X, PARTS[["line", "wave"]])
    found = model.contributions(TEST, output="wave")
    assert found.drop(columns="(base)").std().idxmax() == "wave"
    np.testing.assert_array_equal(model.contributions(TEST, output=1), found)
    np.testing.assert_allclose(found.sum(axis=1), model.predict(TEST)[:, 1], atol=1e-9)
    with pytest.raises(ValueError, match="which target to explain, one of 'line', 'wave'"):
        model.contributions(TEST)


def test_several_plans_dates_and_gaps_add_up(monkeypatch):
    rows = X[["line", "wave"]].assign(when=pd.date_range("2020", periods=len(X), freq="h"))
    y = PARTS["line"] + 3 * (np.arange(len(X)) // 500 % 2)
    rows.loc[::7, "wave"] = np.nan
    model = LatticeRegressor(cell="vector", layout=Pyramid(sample_size=1500))
    for half in (rows["line"] < 0, rows["line"] >= 0):
        model.partial_fit(rows[half][:1800], y[half][:1800])
    assert model.describe()["plan"]["generations"] > 1
    np.testing.assert_allclose(unsettled(monkeypatch, model, rows), model.predict(rows), atol=1e-9)


@pytest.mark.parametrize("oblivious", [False, True])
def test_tree_moves_are_changes_in_the_mean_of_the_rows_in_each_node(oblivious):
    random = np.random.default_rng(0)
    bins = random.integers(8, size=(2, 500), dtype=np.uint8)
    parents = [EVERY, EVERY] if oblivious else [0, 1]
    splits = np.array([[[parents[0], 0, 2, 0], [parents[1], 1, 5, 0]]])
    trees, out = Trees(splits, random.normal(size=(1, 4, 1))), np.zeros((500, 2))
    weights, values = trees.leaf_weights(bins, np.ones(500)), trees.values[:, :, 0].copy()
    base = add_tree_moves(bins, splits, values, weights, np.arange(2), out)
    scores = pd.Series(trees(bins)[:, 0])
    halves = scores.groupby(bins[0] > 2).transform("mean")
    assert base == pytest.approx(scores.mean())
    np.testing.assert_allclose(out.T, [halves - base, scores - halves], atol=1e-12)


@pytest.mark.parametrize("small_model", ["auto", 0])
def test_dask_gives_a_lazy_frame_of_the_same(model, client, small_model):
    with dask.config.set({"dill_learn.small-model": small_model}):
        lazy = model.contributions(dd.from_pandas(TEST, npartitions=3))
        assert isinstance(lazy, dd.DataFrame) and list(lazy.columns) == [*X, "(base)"]
        pd.testing.assert_frame_equal(lazy.compute(), model.contributions(TEST), atol=1e-9)


def test_arrays_give_frames_too():
    rows = X[PARTS.columns[:3]].to_numpy()
    model = LatticeRegressor(cell="vector").fit(rows[:500], Y[:500])
    lazy = model.contributions(da.from_array(rows, chunks=(1500, -1)))
    assert list(lazy.columns) == [0, 1, 2, "(base)"]
    np.testing.assert_allclose(lazy.compute(), model.contributions(rows), atol=1e-9)


@pytest.mark.parametrize("options", [{"layout": Grid()}, {"forgetting": 99}, {"cell": Ridge()}])
def test_models_without_contributions_say_why(options):
    model = LatticeRegressor(**options).fit(X[["line"]][:200], Y[:200])
    with pytest.raises(NotImplementedError, match="coarse cells to fine ones"):
        model.contributions(X[["line"]])
