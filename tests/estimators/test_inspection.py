import re
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeRegressor

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid, Radius, load
from dill_learn._dask.store import ClusterStore
from dill_learn._engine.explanation import Among, CellRange, rounded
from dill_learn._estimators.ranges import among_text, span_text
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn.projections import Columns, PCAProjection

SMALL = Pyramid(n_lattices=3)


def numbers(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 3)) * [1e4, 1e-3, 1], columns=["big", "small", "noise"])
    return X, 50 + 5 * np.sin(X["big"] / 3e3) * X["small"] * 1e3 + rng.normal(0, 0.1, n)


def mixed(n=3000):
    rng = np.random.default_rng(0)
    seconds = rng.integers(0, 60 * 86_400, n)
    X = pd.DataFrame(
        {
            "shop": rng.choice(["north", "south", "east", "west"], n),
            "when": pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, unit="s"),
            "price": np.where(rng.random(n) < 0.2, np.nan, rng.integers(1, 20, n)),
        }
    )
    busy = (X["when"].dt.hour > 12) ^ (X["when"].dt.day_of_week > 4)
    shop = X["shop"].map({"north": 0.0, "south": 1.0, "east": 2.0, "west": 3.0})
    level = 2 * (X["when"].dt.day_of_year // 9 % 3)
    return X, 3 * busy + shop + level + X["price"].fillna(-10) / 5 + rng.normal(0, 0.1, n)


def vectors(kind=LatticeRegressor, **options):
    return kind(cell="vector", layout=SMALL, **options)


def total(why):
    return np.asarray(why["weight"] @ why["output"])


@pytest.mark.parametrize(
    ("cell", "layout"),
    [
        ("vector", SMALL),
        ("linear", SMALL),
        ("rbf", SMALL),
        ("auto", SMALL),
        ("vector", Grid(0.4, scale=True)),
        ("linear", Grid(0.4, scale=True, fallback="zero")),
        ("vector", Grid(0.4, scale=True, neighborhood=Radius(0.3))),
        ("vector", Grid(0.4, scale=True, projection=PCAProjection())),
        (DecisionTreeRegressor(max_depth=2), Grid(1.0, scale=True, batch_size=400)),
    ],
    ids=str,
)
def test_weights_times_outputs_are_the_prediction(cell, layout):
    X, y = numbers(400)
    model = LatticeRegressor(cell=cell, layout=layout).fit(X, y)
    rows = pd.concat([numbers(6, seed=1)[0], X[:1] * 50, X[:1] * np.nan])
    for (_, row), predicted in zip(rows.iterrows(), model.predict(rows), strict=True):
        why = model.explain(row)
        assert total(why) == pytest.approx(predicted, rel=1e-9, abs=1e-9)
        assert why["weight"].sum() == pytest.approx(1)
        assert why["weight"].is_monotonic_decreasing


def test_several_targets_and_ensembles_add_up():
    X, y = numbers()
    Y = np.column_stack([y, X["big"]])
    model = LatticeRegressor(cell="vector", layout=SMALL).fit(X, Y)
    other = LatticeRegressor(cell="vector", layout=SMALL, random_state=1).fit(X[:500], Y[:500] + 1)
    # Two ensembles, without depending on when the planner would start another.
    (first,), (second,) = model._model.plan.ensembles, other._model.plan.ensembles
    renamed = second.changed(lambda lattice: replace(lattice, name="later " + lattice.name))
    nested = Nested((replace(first, share=0.7), replace(renamed, share=0.3)))
    plan = model._model.plan.having(nested)
    model._model.state = replace(model._model.state, plan=plan)
    tables = other._model.store.shard.tables
    model._model.store.shard.tables.update({"later " + name: tables[name] for name in tables})
    why = model.explain(X.iloc[7])
    assert why["lattice"].nunique() == 6
    np.testing.assert_allclose(total(why), model.predict(X[7:8])[0], rtol=1e-8)


def test_class_scores_become_the_probabilities():
    X, y = numbers()
    labels = np.array(["weight", "rows", "apple"])[np.digitize(y, [49, 51])]
    late = labels == "apple"  # It sorts first, and is the last of the cells' columns.
    model = vectors(LatticeClassifier).partial_fit(X[~late], labels[~late])
    model.partial_fit(X[late], labels[late])
    (ensemble,) = model._model.plan.ensembles
    for i in range(5):
        why = model.explain(X.iloc[i])
        assert why["output"].columns.tolist() == ["apple", "rows", "weight"]
        calibrated = ensemble.mixture.calibration(total(why)[None])
        np.testing.assert_allclose(calibrated, model.predict_proba(X[i : i + 1]), atol=1e-8)


def inside(values, text):
    """The rows that a person would take a range to mean."""
    if text in ("", "any"):
        return np.ones(len(values), bool)
    if text in ("missing", "present"):
        return values.isna() == (text == "missing")
    if text.endswith(" or missing"):
        return values.isna() | inside(values, text.removesuffix(" or missing"))
    low, high = re.sub("^≤ ", "-inf to ", re.sub("^> (.*)", r"\1 to inf", text)).split(" to ")
    return (values > float(low)) & (values <= float(high))


def test_ranges_select_the_rows_that_a_cell_holds():
    X, y = mixed()
    X = X.assign(when=X["when"].dt.hour.astype(float))
    model, checked = vectors().fit(X, y), set()
    for i in range(12):
        why = model.explain(X.iloc[i], examples=X)
        for k, ranges in why["range"].iterrows():
            shops = ranges.get("shop", "")
            if ranges.get("(score)"):
                continue
            held = inside(X["when"], ranges.get("when", "")) & inside(X["price"], ranges["price"])
            held &= X["shop"].isin(shops.split(", ")) | (shops == "")
            assert held[i]
            assert held.sum() == why["rows"][k]
            assert y[held].mean() == pytest.approx(why["output"][k])
            checked |= {name for name, text in ranges.items() if text}
            checked |= {ranges["price"]} & {"missing"}
    assert checked == {"shop", "when", "price", "missing"}


def test_times_are_readable_and_hold_the_row():
    X, y = mixed()
    model, seen = vectors().fit(X, y), set()
    days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    for i in range(8):
        when, why = X["when"][i], model.explain(X.iloc[i])
        assert total(why) == pytest.approx(model.predict(X[i : i + 1])[0])
        for (_, name), text in why["range"].stack().items():
            ends = text.split(" to ")
            if text and name == "when":
                assert ends[0] <= f"{when:%Y-%m-%d %H:%M:%S}"[: len(ends[0])] <= ends[1]
            elif text and name == "when (hour)":
                assert ends[0] <= f"{when:%H:%M}" <= ends[1]
            elif text and name == "when (weekday)":
                assert days.index(ends[0]) <= when.day_of_week <= days.index(ends[-1])
            seen |= {name} if text else set()
    assert {"when", "when (hour)", "when (weekday)"} <= seen
    future = X[:1].assign(when=pd.Timestamp("2031-01-01"))
    assert "when" not in model.explain(future)["range"]
    assert total(model.explain(future)) == pytest.approx(model.predict(future)[0])


def test_categories_without_examples_are_counted_and_new_ones_named():
    X, y = mixed()
    model = vectors().fit(X[["shop", "price"]], y)
    texts = set(model.explain({"shop": "south", "price": 3})["range", "shop"]) - {""}
    assert texts and all(re.fullmatch(r"south( \+ [12] more)?", text) for text in texts)
    new = pd.DataFrame({"shop": ["moon"] * 20, "price": 3.0})
    why = model.partial_fit(new, np.full(20, 99.0)).explain(new[:1])
    assert set(why["rows"][why["range", "shop"] == "moon"]) == {20}


def test_a_grid_gives_the_box_around_each_point():
    X = pd.DataFrame({"kind": ["a", "b"], "x": [10.2, 10.2], "unused": [0.0, 1.0]})
    model = LatticeRegressor(layout=Grid(2.0, projection=Columns(["kind", "x"]))).fit(X, [1.0, 5.0])
    why = model.explain(X.iloc[1])
    assert why["range"].iloc[:2].to_dict("list") == {
        "kind": ["b", "b"],
        "x": ["9 to 11", "11 to 13"],
    }
    assert set(why["rows"]) == {1}


@pytest.mark.parametrize(
    ("span", "text"),
    [
        (CellRange(0, "number", -np.inf, 2.5, True), "≤ 2.5 or missing"),
        (CellRange(0, "number", -np.inf, np.inf), "present"),
        (CellRange(0, "day", 6.5, np.inf), "06:30 to 24:00"),
        (CellRange(0, "week", 4.5, np.inf), "Sat to Sun"),
        (CellRange(0, "week", -np.inf, 0.5), "Mon"),
        (CellRange(0, "year", 30.5, 58.5), "1 Feb to 28 Feb"),
        (CellRange(0, "since", -3 * 86_400, -600, origin=1), "-3 d to -10 min from sent"),
        (CellRange(0, "date", 0, 7200), "1970-01-01 00:00 to 1970-01-01 02:00"),
    ],
)
def test_the_wording_of_ranges(span, text):
    assert span_text(span, ["ordered", "sent"]) == text


def test_long_lists_and_numbers_are_cut_short():
    among = Among(0, lambda codes: codes > 0, 7, False)
    names = dict(zip("abcde", [1, 0, 2, 3, 4], strict=True))
    assert among_text(among, names) == "a, c, d + 4 more"
    assert among_text(among._replace(rare=True), names) == "a, c, d + others"
    assert [rounded(v, 0.05) for v in (2013.4999, 1e-9, -np.inf)] == [2013.5, 0, -np.inf]


def test_a_row_may_come_in_any_form():
    X, y = mixed(500)
    frame = X.assign(target=y)
    model = vectors().fit(frame, "target")
    expected = model.explain(X[:1])
    assert expected["range", "shop"].str.startswith(X["shop"][0]).any()
    backwards = frame[:1].iloc[:, ::-1]
    forms = [X.iloc[0], frame.iloc[0], X.iloc[0].to_dict(), X.iloc[0].tolist(), backwards]
    for row in [*forms, pl.from_pandas(backwards), pa.Table.from_pandas(X[:1])]:
        pd.testing.assert_frame_equal(model.explain(row), expected)
    with pytest.raises(ValueError, match="Expected one row, and got 2"):
        model.explain(X[:2])
    with pytest.raises(TypeError, match="in memory"):
        model.explain(dd.from_pandas(X))
    with pytest.warns(UserWarning, match="Absent columns.*price"):
        model.explain(X.iloc[0].drop("price"))


def test_an_empty_model_explains_its_guess():
    X, y = numbers(300)
    empty = vectors().fit(X, y).empty_copy()
    why = empty.explain(X.iloc[0])
    assert not why["rows"].any()
    assert total(why) == pytest.approx(empty.predict(X[:1])[0])


@pytest.mark.parametrize("options", [{"forgetting": 100}, {"cell": DecisionTreeRegressor()}])
def test_other_models_refuse_with_a_reason(options):
    X, y = numbers(300)
    with pytest.raises(NotImplementedError, match="cannot be taken apart"):
        LatticeRegressor(layout=SMALL, **options).fit(X, y).explain(X.iloc[0])


@pytest.mark.parametrize("layout", [SMALL, Grid(0.4, scale=True, batch_size=500)], ids=str)
def test_a_sharded_model_is_explained_where_it_is(client, layout, monkeypatch, tmp_path):
    X, y = numbers()
    model = LatticeRegressor(cell="vector", layout=layout)
    expected = model.fit(X, y).explain(X.iloc[0])
    model.save(tmp_path)
    model = load(tmp_path)
    assert isinstance(model._model.store, ClusterStore)
    with monkeypatch.context() as patch:
        patch.setattr(ClusterStore, "shards", lambda self: pytest.fail("The model was gathered."))
        pd.testing.assert_frame_equal(model.explain(X.iloc[0]), expected)
        assert "tcp://127.0.0.1" in model._repr_html_()
        assert model.history_["cells"].iloc[-1] == model.n_cells_


def test_history_follows_a_stream_and_ends_at_the_present():
    X, y = numbers(2000)
    model = vectors()
    for start in range(0, 2000, 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    history = model.history_
    assert history.columns.tolist() == ["rows", "seconds", "rate", "cells", "nbytes", "score"]
    assert history.iloc[-1][["rows", "cells", "nbytes"]].tolist() == [
        2000,
        model.n_cells_,
        model.nbytes_,
    ]
    assert history["rows"][0] == 100 and (history["rows"].diff()[1:] > 0).all()
    spans = np.diff(history["seconds"], prepend=0)
    np.testing.assert_allclose((history["rate"] * spans).cumsum(), history["rows"])
    assert history["score"].iloc[-2] > history["score"][0] and np.isnan(history["score"].iloc[-1])
    model.unlearn(X[1000:], y[1000:])
    assert not (model.history_["rate"] <= 0).any()


@pytest.mark.parametrize("cell", ["vector", DecisionTreeRegressor()])
def test_importances_rank_noise_last(cell):
    importances = LatticeRegressor(cell=cell, layout=SMALL).fit(*numbers()).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[2] < importances[:2].min() / 3


def test_missing_attributes_say_why():
    with pytest.raises(AttributeError, match="Grid has no feature_importances_"):
        _ = LatticeRegressor(layout=Grid(scale=True)).fit(*numbers(50)).feature_importances_
    with pytest.raises(NotFittedError):
        vectors().explain([0.0])
    assert not hasattr(vectors(), "history_") and not hasattr(vectors(), "feature_importances_")
