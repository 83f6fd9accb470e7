"""`schema_changes`: columns that come and go."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import dill_learn
from dill_learn import Grid, LatticeRegressor, Pyramid

pytestmark = pytest.mark.filterwarnings("ignore:Absent columns")

LATE = ["b", "shop"]


def rows(n, seed, late=True):
    random = np.random.default_rng(seed)
    (a, b, c), (shop, user) = random.normal(size=(3, n)), random.integers([3, 150], size=(n, 2)).T
    y = a + np.sign(c) + np.sin(user) + 1.5 * b + 2 * (shop == 1) + 0.1 * random.normal(size=n)
    frame = pd.DataFrame({"b": b, "a": a, "shop": shop.astype(str), "c": c, "y": y})
    return frame.assign(user=user.astype(str)).drop(columns=[] if late else LATE)


TEST = rows(1000, 99)


def learner(**options):
    quick = {"cell": "vector", "layout": Pyramid(n_lattices=4), "schema_changes": "learn"}
    return LatticeRegressor(**quick | options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"layout": Pyramid(n_lattices=4, sample_size=800)},
        {"forgetting": 2000},
        {"cell": Ridge()},
    ],
    ids=["whole sample", "full sample", "forgetting", "estimators"],
)
def test_new_columns_are_learned_without_the_old_rows(options):
    model = learner(**options).fit(rows(1500, 0, late=False), "y")
    with pytest.warns(UserWarning, match="did not learn are ignored"):
        assert model.score(TEST, "y") < 0.5
    for seed in range(1, 5):
        model.partial_fit(rows(400, seed), "y")
    assert model.describe()["columns"] == {
        "a": "number", "c": "number", "user": "category", "b": "number", "shop": "category",
    }  # fmt: skip
    assert model.n_samples_seen_ == 3100 and model.score(TEST, "y") > 0.65


def test_every_part_reads_wider_rows_and_old_rows_can_still_be_unlearned(tmp_path):
    old, few = rows(200, 1, late=False), rows(100, 2)
    model = learner(cell="auto", layout=Pyramid(sample_size=4000))
    model.fit(rows(8000, 0, late=False), "y")
    assert {"keyed", "summed"} <= set(model.describe()["plan"]["lattices"].replace(",", "").split())
    narrow = TEST.drop(columns=LATE)
    before = model.predict_interval(narrow)
    model.partial_fit(old, "y").partial_fit(few, "y").save(tmp_path / "m")
    model = dill_learn.load(tmp_path / "m")
    assert model.n_features_in_ == 5 and not model.feature_importances_[3:].any()
    assert not model.contributions(TEST)[LATE].any(axis=None)
    assert len(model.explain(TEST.iloc[0])) and model.support(TEST).mean() > 1
    model.unlearn(old, "y").unlearn(few, "y")
    np.testing.assert_allclose(model.predict_interval(TEST), before, atol=1e-6)
    with pytest.warns(UserWarning, match="unlearned these rows already"):
        model.unlearn(old, "y")
    model.partial_fit(rows(3000, 3), "y")
    assert model.describe()["plan"]["generations"] == 2 and model.score(TEST, "y") > 0.9
    assert model.contributions(TEST)["b"].corr(TEST["b"]) > 0.9
    assert model.feature_importances_[3] > 0.1 and len(model.explain(TEST.iloc[0]))


def test_a_script_that_is_run_again_learns_nothing_twice(tmp_path):
    def script():
        model = learner()
        for seed in range(4):
            model.partial_fit(rows(200, seed, late=seed > 1), "y", checkpoint=tmp_path / "m")
        return model

    first = script()
    with pytest.warns(UserWarning, match="has learned these rows"):
        again = script()
    assert again.n_samples_seen_ == 800
    np.testing.assert_array_equal(again.predict(TEST), first.predict(TEST))


def test_a_cluster_learns_new_columns_as_one_process_does(client):
    here, there = (learner(layout=Pyramid(n_lattices=4, sample_size=500)) for _ in range(2))
    for batch in rows(900, 0, late=False), rows(20, 1), rows(600, 2):
        here.partial_fit(batch, "y")
        there.partial_fit(dd.from_pandas(batch, npartitions=2), "y")
    np.testing.assert_allclose(there.predict(TEST), here.predict(TEST), atol=1e-8)
    assert there.score(TEST, "y") > 0.5


def test_a_new_column_may_be_declared_or_hold_words_or_times():
    kinds = {"code": "category", "note": "words"}
    model = learner(cell="auto", column_kinds=kinds)
    with pytest.warns(UserWarning, match="'code', 'note', which X lacks"):
        model.fit(rows(300, 0, late=False), "y")
    batch = rows(1500, 1).assign(code=7, when=pd.Timestamp("2020", tz="Asia/Tokyo"))
    batch["note"] = np.where(batch.pop("b") > 0, "very good no. ", "quite bad no. ")
    batch["note"] += batch.index.astype(str)
    found = model.partial_fit(batch, "y").describe()["columns"]
    assert [found[name] for name in ("code", "note", "when")] == ["category", "words", "time"]
    assert model.contributions(batch)["note"].corr(batch["note"].str.startswith("very")) > 0.9


def test_a_refused_call_adds_no_column():
    model = learner().fit(rows(200, 0, late=False), "y")
    with pytest.raises(ValueError, match="missing"):
        model.partial_fit(rows(200, 1).assign(y=np.nan), "y")
    assert model.partial_fit(rows(50, 2, late=False), "y").n_features_in_ == 3


@pytest.mark.parametrize("layout", [Grid(), Pyramid(replan=False)])
def test_a_final_plan_refuses_new_columns(layout):
    model = learner(layout=layout).fit(rows(200, 0)[["a", "y"]], "y")
    with pytest.raises(ValueError, match="cannot learn the new columns 'b'"):
        model.partial_fit(TEST[["a", "b", "y"]], "y")


def test_error_refuses_any_change_but_of_order():
    model = learner(schema_changes="error").fit(rows(200, 0), "y")
    added, absent = TEST.assign(d=1), TEST.drop(columns="a")
    for table, message in (added, "added: 'd'"), (absent, "absent: 'a'"):
        for method in model.partial_fit, model.score, model.unlearn, model.calibrate:
            with pytest.raises(ValueError, match=message):
                method(table, "y")
        for given in table, dd.from_pandas(table, npartitions=2):
            with pytest.raises(ValueError, match=message):
                model.predict(given)
    assert model.n_samples_seen_ == 200
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(model.predict(TEST.iloc[:, ::-1]), model.predict(TEST))
    with pytest.warns(UserWarning, match="ignored: 'd'"):
        model.set_params(schema_changes="warn").predict(added)
    with pytest.raises(ValueError, match="schema_changes must be one of"):
        learner(schema_changes="ignore").fit(TEST, "y")


@pytest.mark.parametrize("n_later", [20, 600], ids=["before a new plan", "after one"])
def test_an_export_reads_new_columns_and_keeps_the_calibration(tmp_path, n_later):
    model = learner(cell="auto", layout=Pyramid(n_lattices=2, sample_size=1200))
    model.fit(rows(1500, 0, late=False), "y").partial_fit(rows(n_later, 1), "y")
    model.calibrate(rows(500, 2), "y").set_params(schema_changes="error").export(tmp_path / "m")
    served, row = dill_learn.serving.load(tmp_path / "m"), TEST.drop(columns="y").iloc[0].to_dict()
    np.testing.assert_allclose(
        served.predict_interval(TEST), model.predict_interval(TEST), atol=0.3
    )
    assert served.predict_one(row) == pytest.approx(model.predict(TEST[:1])[0], abs=0.01)
    with pytest.raises(ValueError, match="added: 'd'"):
        served.predict_one(row | {"d": 1})
