import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import dill_learn
from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid
from dill_learn.evaluate import report
from tests.text.corpus import people, topics

TRAIN, TEST = topics(600), topics(300, seed=1)


@pytest.fixture(scope="module")
def model():
    return LatticeClassifier().fit(TRAIN, "y")


def kinds(model):
    return model.describe()["columns"]


def same(first, second, X=TEST):
    assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-6)


def test_text_is_found_and_learned(model):
    assert kinds(model) == {"text": "words"}
    assert model.score(TEST, "y") > 0.95
    odd = pd.DataFrame({"text": [None, "", "...", "never seen"]})
    assert_allclose(model.predict_proba(odd), 0.5, atol=0.4)
    assert model.support(odd).max() < model.support(TEST).min()


def test_a_handful_of_rows_are_enough_to_start():
    texts = ["good film", "a good cast", "very good", "bad film", "a bad cast", "very bad"]
    model = LatticeClassifier().fit({"text": texts}, list("+++---"))
    assert model.predict({"text": ["so good", "so bad"]}).tolist() == ["+", "-"]


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_words_and_numbers_share_a_model(loss):
    rows = topics(1500).assign(x=np.random.default_rng(0).random(1500))
    rows["y"] = rows.y + 2 * rows.x
    model = LatticeRegressor(loss=loss).fit(rows[:1200], "y")
    assert model.score(rows[1200:], "y") > 0.85
    assert model.feature_importances_.min() > 0.1


def test_pairs_tell_what_single_words_cannot():
    rows = topics(600, length=4).assign(y=np.arange(600) % 2)
    rows["text"] += np.where(rows.y, " dog bites man", " man bites dog")
    assert LatticeClassifier().fit(rows[:400], "y").score(rows[400:], "y") == 1


@pytest.mark.parametrize("form", [list, "|".join])
def test_tags_are_learned_one_by_one(form):
    rng = np.random.default_rng(0)
    tags = [rng.choice(40, rng.integers(1, 6), replace=False) for _ in range(900)]
    X = pd.DataFrame({"tags": [form(f"tag{k}" for k in row_tags) for row_tags in tags]})
    y = np.array([np.sin(row_tags).sum() for row_tags in tags])
    model = LatticeRegressor().fit(X[:700], y[:700])
    assert kinds(model) == {"tags": "tags"} and model.score(X[700:], y[700:]) > 0.75
    named = set(model.explain(X.iloc[-1])["range", "tags"])
    assert {f"tag{k}" for k in tags[-1]} <= named


def test_cells_learn_beyond_the_sample_and_in_any_order():
    rows = topics(3000, length=14)
    fits = [
        LatticeClassifier(layout=Pyramid(sample_size=150)).fit(frame, "y")
        for frame in (rows, rows.sort_values("y"), rows[:150])
    ]
    same(*fits[:2])
    test = topics(1000, length=14, seed=1)
    assert fits[0].score(test, "y") > fits[2].score(test, "y") + 0.02


def test_twenty_classes_arrive_one_after_another():
    model = LatticeClassifier(layout=Pyramid(sample_size=500, effort="fast", n_lattices=1))
    for _, rows in topics(2000, 20).groupby("y"):
        model.partial_fit(rows, "y")
    assert model.score(topics(500, 20, seed=1), "y") > 0.95


def test_new_words_are_learned_without_a_new_plan(model):
    model = pickle.loads(pickle.dumps(model))
    asked = pd.DataFrame({"text": ["splendid"]})
    before = model.predict_proba(asked)[0, 1]
    model.partial_fit({"text": [f"splendid w{k}" for k in range(30)]}, [1] * 30)
    assert model.predict_proba(asked)[0, 1] > max(before + 0.1, 0.7)


def test_merge_and_unlearn_are_exact(model):
    first, second, whole = (model.empty_copy() for _ in range(3))
    first.partial_fit(TRAIN[:200], "y")
    second.partial_fit(TRAIN[200:].sort_values("y", ascending=False), "y")
    same(whole.partial_fit(TRAIN, "y"), model)
    same(whole.unlearn(TRAIN[200:], "y"), first)
    assert whole.n_cells_ == first.n_cells_
    same(first.merge(second), model)


def test_unlearning_takes_a_text_out_of_the_sample(model):
    model = pickle.loads(pickle.dumps(model)).unlearn(TRAIN[:100], "y")
    assert len(model._state.planner.sample.bags[0].codes) == 500


def test_a_checkpoint_goes_on_learning_and_holds_no_text(model, tmp_path):
    model.save(tmp_path / "m.zarr")
    twins = dill_learn.load(tmp_path / "m.zarr"), pickle.loads(pickle.dumps(model))
    same(twins[0], model)
    same(*(twin.partial_fit(topics(700, seed=2), "y") for twin in twins))
    assert b"t1x" not in pickle.dumps(model)


def test_long_texts_stay_within_max_memory_in_any_order():
    rows, models = topics(900, length=400), []
    for frame in (rows, rows[::-1]):
        with pytest.warns(UserWarning, match="coarsened"):
            models.append(LatticeClassifier(max_memory="3MB").fit(frame, "y"))
    same(*models)
    for start in range(0, 300, 20):
        models[0].partial_fit(topics(20, length=400, seed=start + 1), "y")
        assert models[0].nbytes_ <= 3e6 and models[0]._state.planner.nbytes <= 3e6 / 4
    assert models[0].score(topics(100, length=400, seed=2), "y") > 0.95


def test_explain_names_the_words_of_the_row(model):
    row = {"text": "T1x3 t1x4, w1 unheard"}
    why = model.explain(row)
    lines = why[why["kind"] == "words"].set_index(("range", "text"))
    assert {"t1x3", "t1x4", "w1"} <= set(lines.index) and "unheard" not in lines.index
    assert lines.index[0] in ("t1x3", "t1x4") and lines["output", 1].iloc[0] > 0.9
    assert lines["rows"]["t1x3"] == TRAIN.text.str.contains(r"\bt1x3\b").sum()
    assert_allclose(why["weight"] @ why["output"], model.predict_proba([row])[0])
    parts = model.contributions(TEST)
    assert_allclose(expit(parts.sum(axis=1)), model.predict_proba(TEST)[:, 1], atol=1e-5)
    assert parts["text"].std() > 1


@pytest.mark.parametrize("n", [300, 2500])
def test_names_addresses_and_uuids_stay_categories(n):
    rows, declared = people(n), dict.fromkeys(["name", "address", "uuid"], "category")
    found, told = (
        LatticeRegressor(column_kinds=kinds, layout=Pyramid(effort="fast")).fit(rows, "y")
        for kinds in (None, declared)
    )
    assert kinds(found) == kinds(told)
    tokens = sum(bags.nbytes for bags in found._state.planner.sample.bags)
    assert found.nbytes_ - tokens == pytest.approx(told.nbytes_, abs=1000)  # Their logs differ.
    assert_allclose(found.predict(people(50, 1)), told.predict(people(50, 1)))


def test_a_stream_drops_the_words_of_names_once_it_can_tell():
    model, rows = LatticeRegressor(layout=Pyramid(effort="fast")), people(2400)
    assert kinds(model.partial_fit(rows[:100], "y"))["name"] == "words"
    assert "words" not in kinds(model.partial_fit(rows[100:], "y")).values()


def titles(n, effect, seed):
    random = np.random.default_rng(seed)
    chosen, x = random.integers(100, size=(n, 4)), random.normal(size=n)
    y = x + effect * np.sin(chosen**2).sum(axis=1) + 0.1 * random.normal(size=n)
    return pd.DataFrame({"t": [" ".join(f"w{k}x" for k in row) for row in chosen], "x": x, "y": y})


@pytest.mark.parametrize(("sample_size", "lazy"), [(20_000, False), (2000, False), (2000, True)])
def test_words_that_come_to_matter_are_taken_up(sample_size, lazy, tmp_path):
    model = LatticeRegressor(layout=Pyramid(effort="fast", sample_size=sample_size))
    model.partial_fit(titles(2500, 0, 0), "y").partial_fit(titles(700, 0, 1), "y")
    assert kinds(model)["t"] == "category"
    model.merge(model.empty_copy().partial_fit(titles(50, 0, 2), "y")).save(tmp_path / "model")
    model = dill_learn.load(tmp_path / "model").unlearn(titles(50, 0, 2), "y")
    for seed in range(3, 7):
        rows = titles(3000, 1, seed)
        model.partial_fit(dd.from_pandas(rows, npartitions=2) if lazy else rows, "y")
    assert kinds(model)["t"] == "words"
    assert model.score(titles(1000, 1, 9), "y") > 0.85


def test_a_final_plan_and_recurring_texts_keep_no_idle_words():
    rows = titles(2500, 0, 0)
    final = LatticeRegressor(layout=Pyramid(effort="fast", replan=False)).fit(rows, "y")
    assert not final._state.planner.watched_words
    rows["t"] = np.resize(rows.t[:50], len(rows))
    model = LatticeRegressor(layout=Pyramid(effort="fast")).fit(rows, "y")
    assert not model._state.planner.sample.bags


def test_column_kinds_overrides_the_guess():
    model = LatticeClassifier(column_kinds={"text": "category"}).fit(TRAIN, "y")
    assert kinds(model) == {"text": "category"}
    model = LatticeRegressor(column_kinds={"name": "words"}).fit(people(200), "y")
    assert kinds(model)["name"] == "words"


def test_a_column_that_starts_empty_can_turn_out_to_be_words():
    rows = TRAIN.assign(x=0.0)
    model = LatticeClassifier().partial_fit(rows[:100].assign(text=None), "y")
    assert model.partial_fit(rows, "y").score(TEST.assign(x=0.0), "y") > 0.9


@pytest.mark.parametrize("settings", [{"layout": Grid()}, {"forgetting": 100.0}])
def test_other_layouts_take_text_as_categories_and_refuse_words(settings):
    assert kinds(LatticeClassifier(**settings).fit(TRAIN[:20], "y")) == {"text": "category"}
    with pytest.raises(ValueError, match="no cells for words"):
        LatticeClassifier(column_kinds={"text": "words"}, **settings).fit(TRAIN[:20], "y")


def test_parts_that_disagree_on_the_kind_give_the_same_model():
    rows = TRAIN.copy()
    rows.loc[:199, "text"] = rows.text[:200].str.split().str[0]
    lazy = LatticeClassifier().fit(dd.from_pandas(rows, npartitions=3), "y")
    same(lazy, LatticeClassifier().fit(rows, "y"))


@pytest.mark.parametrize("small", ["auto", 0])
def test_a_cluster_learns_and_answers_alike(model, client, small):
    with dask.config.set({"dill_learn.task-rows": 1, "dill_learn.small-model": small}):
        lazy = LatticeClassifier().fit(dd.from_pandas(TRAIN, npartitions=3), "y")
        answers = lazy.predict_proba(dd.from_pandas(TEST, npartitions=2)).compute()
    assert_allclose(answers, model.predict_proba(TEST), atol=1e-6)


def test_plots_and_reports_carry_the_words():
    plot = pytest.importorskip("matplotlib") and pytest.importorskip("dill_learn.plot")
    rows = TRAIN[:200].assign(a=np.arange(200) % 7, b=np.arange(200) % 11)
    model = LatticeClassifier(cell="vector").fit(rows, "y")
    assert plot.cell_map(model, rows, "y", features=["a", "b"]).get_xlabel() == "a"
    assert plot.neighborhood(model, rows.iloc[0], features=["a", "b"]) is not None
    assert report(model, rows, "y", by="a")["accuracy"].min() > 0.9


def test_a_final_plan_gains_from_many_times_its_rows():
    def noisy(n, seed):
        return topics(n, length=14, seed=seed).assign(y=lambda rows: rows.y + np.arange(n) % 3 / 4)

    model, test = (
        LatticeRegressor(layout=Pyramid(replan=False)).fit(noisy(200, 0), "y"),
        noisy(900, 1),
    )
    before = model.score(test, "y")
    assert model.partial_fit(noisy(6000, 2), "y").score(test, "y") > before + 0.015
