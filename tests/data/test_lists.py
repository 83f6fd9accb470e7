"""Columns of vectors and of tags."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dill_learn
from dill_learn import LatticeClassifier, LatticeRegressor
from dill_learn._data.deciding import schema_of

VECTORS = np.random.default_rng(0).normal(size=(300, 3)).round(3)
WIDE = pd.DataFrame(VECTORS).add_prefix("e").assign(shop=["a", "b"] * 150, y=VECTORS.sum(axis=1))
NARROW = pd.DataFrame({"e": VECTORS.tolist()}).join(WIDE[["shop", "y"]])
TAGS = [["b c", "a"], [], None, ["it's", 'say "é"'], ["a"]]


def frame(values):
    return pd.DataFrame({"c": pd.Series(values, dtype=object)})


def matrix(X, first=None, kinds=None):
    return np.asarray(schema_of(X if first is None else first, kinds).read(X).matrix)


def test_vectors_are_numbers_in_any_container(tmp_path):
    rows = [[0.5, -2.0], None, [1e-7, 3.0]]
    arrays = frame([row and np.array(row) for row in rows])
    tables = [frame(rows), arrays, frame([row and tuple(row) for row in rows])]
    tables += [dd.from_pandas(frame, 1).compute() for frame in tables]
    tables += [
        pa.table({"c": pa.array(rows, pa.list_(pa.float64(), 2))}),
        pl.DataFrame({"c": rows}),
    ]
    tables += [[{"c": row} for row in rows], {"c": rows}]
    frame(rows).assign(n=1).to_csv(tmp_path / "a.csv", index=False)
    frame(rows).to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame(rows).to_parquet(tmp_path / "a.parquet")
    tables += [dill_learn.read(path).compute()[["c"]] for path in tmp_path.iterdir()]
    for X in tables:
        assert_array_equal(matrix(X), [[0.5, -2], [np.nan] * 2, [1e-7, 3]])
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS)
    assert_array_equal(matrix(pa.table({"c": tensors})), VECTORS)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_vector_is_learned_as_its_columns_are(lazy, tmp_path):
    given = dd.from_pandas(NARROW, 3) if lazy else NARROW
    wide = LatticeRegressor(random_state=0).fit(WIDE, "y")
    for _ in range(2):
        model = LatticeRegressor(random_state=0).fit(given, "y", checkpoint=tmp_path)
    assert_allclose(dill_learn.load(tmp_path).predict(NARROW), wide.predict(WIDE), atol=1e-6)
    assert model.describe()["columns"] == {"e": "vector", "shop": "category"}
    assert (list(model.feature_names_in_), model.n_features_in_) == (["e", "shop"], 2)
    assert model.feature_importances_[0] == pytest.approx(wide.feature_importances_[:3].sum())
    assert list(model.contributions(NARROW[:1]))[:4] == ["e[0]", "e[1]", "e[2]", "shop"]
    assert len(model.explain(NARROW.iloc[0]))
    assert model.unlearn(NARROW[:9], "y").n_samples_seen_ == 291


def test_vectors_may_join_as_a_new_column():
    model = LatticeRegressor(schema_changes="learn").fit(NARROW[:30].drop(columns="e"), "y")
    assert model.partial_fit(NARROW[30:], "y").score(NARROW, "y") > 0.8
    model.fit(NARROW[:30].assign(e=None), "y")
    with pytest.raises(ValueError, match="'e' was empty at first, and now holds vectors"):
        model.partial_fit(NARROW[30:], "y")


def test_whole_numbers_are_vectors_if_they_have_one_length():
    pairs = frame([[3, 17], [4, 9]])
    assert schema_of(pairs).described() == {"c": "vector"}
    assert schema_of(pairs, {"c": "tags"}).described() == {"c": "tags"}
    assert schema_of(frame([[3, 17], [4]])).described() == {"c": "tags"}
    with pytest.raises(ValueError, match="'c' held vectors of 2 numbers before, and now"):
        matrix(frame([[4]]), pairs)
    with pytest.raises(ValueError, match="'c' holds lists of 1 and 2 numbers"):
        schema_of(frame([[0.5, 1.0], [0.5]]))
    with pytest.raises(ValueError, match="'c' holds a list with an integer of more than 64"):
        matrix(frame([[1, 10**400]]), pairs)
    with pytest.raises(ValueError, match="NumPy shortens long ones"):
        schema_of(frame([str(np.zeros(2000))]))


def test_tags_are_the_same_in_any_container():
    expected = matrix(frame(TAGS))
    assert len(set(expected[[0, 3, 4], 0])) == 3
    forms = [tuple, set, frozenset, np.array, lambda tags: list(np.array(tags))]
    tables = [frame([None if tags is None else form(tags) for tags in TAGS]) for form in forms]
    tables += [dd.from_pandas(frame, 1).compute() for frame in tables[:2] + tables[3:]]
    tables += [frame([json.dumps(tags) if tags else None for tags in TAGS])]
    tables += [
        frame([(tags and "|".join(tags)) or None for tags in TAGS]),
        pl.DataFrame({"c": TAGS}),
    ]
    for X in tables:
        assert schema_of(X).described() == {"c": "tags"}
        assert_array_equal(matrix(X, frame(TAGS)), expected)


def test_the_tags_of_files_are_joined_and_stay_tags(tmp_path):
    frame([["a"], None, ["b"]]).to_parquet(tmp_path / "a.parquet")
    frame([["b", "a"]]).assign(n=1).to_csv(tmp_path / "b.csv", index=False)
    assert schema_of(dill_learn.read(tmp_path / "a.parquet").compute()).described() == {"c": "tags"}
    both = dill_learn.read(tmp_path, drop="n").compute()
    assert both["c"].fillna("").tolist() == ["a", "", "b", "a|b"]


def test_tags_interact_with_each_other_and_with_other_columns():
    rng = np.random.default_rng(0)
    tags = [rng.permutation(list("abcdef"))[: rng.integers(1, 5)].tolist() for _ in range(1200)]
    X = frame(tags).assign(x=rng.normal(size=1200))
    y = np.array([("a" in row_tags) != ("b" in row_tags) for row_tags in tags]) + X.x * [
        "c" in row_tags for row_tags in tags
    ]
    model = LatticeRegressor().fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.85
    assert list(model.feature_names_in_) == ["c", "x"] and "c[a]" in model.contributions(X[:1])


def test_known_tags_in_a_new_combination():
    rng = np.random.default_rng(0)
    first, later = (
        [rng.permutation(list("abcdef"))[:k].tolist() for _ in range(400)] for k in (3, 4)
    )
    model = LatticeClassifier().fit(frame(first), ["c" in tags for tags in first])
    assert model.score(frame(later), ["c" in tags for tags in later]) > 0.95
