"""Raw frames through the estimators: in this process, lazily, and on a cluster."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zarr
from numpy.testing import assert_allclose
from scipy import sparse

from dill_learn import LatticeClassifier, LatticeRegressor, load


@pytest.fixture(params=["memory", "cluster"])
def given(request):
    """Puts a pandas frame in the form under test."""
    if request.param == "memory":
        return lambda frame: frame
    request.getfixturevalue("client")
    return lambda frame: dd.from_pandas(frame, npartitions=3)


def now(result):
    return np.asarray(result.compute() if hasattr(result, "compute") else result)


def month(n=300, seed=0, shops=("a", "b", "c")):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "shop": rng.choice(shops, n),
            "member": rng.random(n) < 0.5,
            "when": pd.Timestamp("2024-01-01", tz="CET")
            + pd.to_timedelta(rng.integers(0, 700, n), unit="h"),
            "income": rng.normal(5e4, 1e4, n),
            "rate": rng.normal(1e-3, 1e-4, n),
        }
    )
    effect = frame["shop"].map({"a": 0, "b": 3, "c": 6, "new": 20})
    frame["y"] = effect + 2 * frame["member"] + frame["income"] / 1e4 + frame["rate"] * 1e4
    frame.loc[::20, "income"] = np.nan
    return frame


def test_a_mixed_frame_takes_one_call(given):
    model = LatticeRegressor().fit(given(month()), "y")
    assert model.score(given(month(seed=1)), "y") > 0.85


def test_a_new_category_is_predicted_now_and_learned_next(given):
    model = LatticeRegressor().fit(given(month()), "y")
    later = month(seed=1, shops=["new"])
    assert np.isfinite(now(model.predict(given(later)))).all()
    model.partial_fit(given(month(seed=2, shops=["a", "new"])), "y")
    assert np.abs(now(model.predict(given(later))) - later["y"]).mean() < 3


def test_the_dtype_of_text_changes_nothing(given):
    model, frame = LatticeRegressor().fit(given(month()), "y"), month(50, 1)
    expected = model.predict(frame)
    for dtype in ("string", object, pd.CategoricalDtype(["z", "c", "b", "a"])):
        assert_allclose(now(model.predict(given(frame.astype({"shop": dtype})))), expected)
    unknown = dd.from_pandas(frame, npartitions=2).astype({"shop": "category"})
    assert_allclose(now(model.predict(unknown)), expected)


def test_missing_targets_are_counted_or_dropped(given):
    frame = month()
    frame.loc[[0, 150, 299], "y"] = [np.nan, np.inf, np.nan]
    with pytest.raises(ValueError, match="in 3 of 300 rows"):
        LatticeRegressor().fit(given(frame), "y")
    dropped = LatticeRegressor(missing_target="drop").fit(given(frame), "y")
    clean = LatticeRegressor().fit(frame[np.isfinite(frame["y"])], "y")
    assert_allclose(dropped.predict(frame), clean.predict(frame), rtol=1e-6)


@pytest.mark.parametrize("filling", [1.5, "text"])
def test_a_column_that_is_empty_at_first(given, filling):
    january, february = month(150).assign(late=np.nan), month(150, 1).assign(late=filling)
    model = LatticeRegressor().fit(given(january), "y")
    assert np.isfinite(now(model.predict(given(february)))).all()
    model.partial_fit(given(february), "y")
    assert np.isfinite([model.predict(january), model.predict(february)]).all()
    assert model.describe()["columns"]["late"] != "empty"


def test_columns_are_matched_by_name(given):
    model, frame = LatticeRegressor().fit(given(month()), "y"), month(50, 1)
    assert_allclose(now(model.predict(given(frame.iloc[:, ::-1]))), model.predict(frame))
    changed = given(frame.drop(columns="rate").assign(extra=1))
    for use in (model.predict, lambda X: model.partial_fit(X, "y")):
        with pytest.warns(UserWarning, match="'extra'|'rate'") as caught:
            use(changed)
        said = " ".join(str(warning.message) for warning in caught)
        assert "ignored: 'extra'" in said
        assert "missing values: 'rate'" in said
    assert model.n_samples_seen_ == 350


def test_a_column_that_changes_kind_leaves_the_model_as_it_was(given):
    model, frame = LatticeRegressor().fit(given(month(150)), "y"), month(50, 1)
    before = model.predict(frame)
    with pytest.raises(ValueError, match="Column 'rate' held numbers before"):
        model.partial_fit(given(frame.assign(rate="low")), "y")
    assert_allclose(model.predict(frame), before, rtol=0)


@pytest.mark.parametrize("lazy", [False, True])
def test_sparse_input_is_learned_whether_narrow_or_wide(lazy):
    def form(X):
        return da.from_array(X, chunks=(50, -1), asarray=False) if lazy else X

    X, y = sparse.csr_matrix(np.eye(4)[np.arange(100) % 4]), np.arange(100) % 4
    assert LatticeClassifier().fit(form(X), y).score(X, y) == 1
    X.resize(100, 2**20)
    assert LatticeClassifier().fit(form(X), y).score(X, y) == 1


def test_every_library_gives_the_same_model(tmp_path):
    frame = month(200)
    expected = LatticeRegressor().fit(frame, "y").predict(frame)
    for table in (pl.from_pandas(frame), pa.table(frame)):
        LatticeRegressor().fit(table, "y").save(tmp_path / "model")
        assert_allclose(load(tmp_path / "model").predict(table), expected)


def test_zarr_arrays_through_dask(tmp_path):
    X = np.random.default_rng(0).random((200, 3))
    zarr.create_array(tmp_path / "X", data=X, chunks=(64, 2))
    lazy = da.from_zarr(str(tmp_path / "X"))
    expected = LatticeRegressor().fit(X, X[:, 0]).predict(X)
    assert_allclose(now(LatticeRegressor().fit(lazy, lazy[:, 0]).predict(lazy)), expected, 1e-6)


@pytest.mark.parametrize("lazy", [False, True])
def test_amounts_as_text_are_numbers_and_codes_are_not(lazy):
    codes = [str(i) for i in range(1000, 1040)]
    frame = pd.DataFrame(
        {
            "power": ["?", *codes[1:]],
            "price": [f"{code}.5" for code in codes],
            "stray": ["unknown", *(f"{code}.5" for code in codes[1:])],
            "size": [f"{code}.5K" for code in codes],
            "postcode": codes,
            "version": pd.Categorical([f"{code}.5" for code in codes]),
            "y": np.arange(40) % 2,
        }
    )
    with pytest.warns(UserWarning, match="which is read as categories") as caught:
        model = LatticeClassifier().fit(dd.from_pandas(frame, 2) if lazy else frame, "y")
    assert {str(w.message).split("'")[1] for w in caught} == {"stray", "size"}
    assert list(model.describe()["columns"].values()) == ["number"] * 2 + ["category"] * 4
