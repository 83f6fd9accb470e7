"""Input that can be read, but is very likely not what was meant."""

import datetime as dt
import tracemalloc
import warnings
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, evaluate
from dill_learn._data import Schema, as_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:These rows differ")

QUICK = {"cell": "vector", "layout": Pyramid(n_lattices=1)}
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"shop": RNG.choice(["north", "south"], 200), "x": RNG.normal(size=200)})
LABELS = pd.Series(np.where(TABLE.x > 0, "yes", "no"), name="y")


@pytest.fixture
def model():
    return LatticeClassifier(**QUICK).fit(TABLE, LABELS)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_column_of_unknown_categories_is_named(model, lazy):
    X = TABLE.assign(shop=TABLE.shop.str.upper())
    X = dd.from_pandas(X, 2) if lazy else X
    for use in (lambda X, _: np.asarray(model.predict(X)), model.score, model.partial_fit):
        with pytest.warns(UserWarning, match="'shop' has, in a batch of rows, only values"):
            use(X, LABELS)
    model.score(X, LABELS)


def test_ordinary_new_categories_get_no_warning(model):
    model.predict(TABLE.assign(shop=TABLE.shop.replace("north", "east")))
    model.predict({"shop": "east", "x": 1})
    model.predict(TABLE.assign(shop=[f"order {i}" for i in range(200)]))


def test_many_levels_are_sketched_in_any_order():
    def ids(numbers):
        return pd.DataFrame({"late": None, "id": [f"u{i}" for i in numbers]})

    def learned(X):
        reading = Schema.of(X[:0]).read(X)
        return reading.schema.having_learned(reading.matrix)

    X = ids(range(5000))
    whole = learned(X)
    assert_array_equal(whole.levels[0], np.sort(whole.read(X).matrix[:, 1])[:256])
    assert_array_equal(
        learned(X[2000:].assign(late="a")).union(learned(X[:2000])).levels[1:], whole.levels
    )
    assert whole.read(ids([*range(4000, 6000)] * 2)).notes == ()
    assert "'id'" in whole.read(ids([*range(5000, 7000)] * 2)).notes[0]


def test_labels_in_another_spelling_or_type(model):
    for labels in (LABELS.str.title(), LABELS + " "):
        for use in (model.score, model.partial_fit):
            with pytest.warns(UserWarning, match="'[Nn]o' and '[Nn]o ?' differ only in spelling"):
                use(TABLE, labels)
    with pytest.warns(UserWarning, match="empty string"):
        model.fit(TABLE, LABELS.replace("no", ""))
    model.fit(TABLE, (LABELS == "yes") * 1)
    assert model.score(TABLE, LABELS == "yes") > 0.9
    with pytest.raises(ValueError, match="numbers, such as 0, and these are text, such as '0'"):
        model.score(TABLE, np.where(LABELS == "yes", "1", "0"))


@pytest.mark.parametrize("y", [LABELS, (LABELS == "yes").rename("y"), TABLE.x.rename("y") * 2])
def test_a_feature_that_is_the_target(y):
    estimator = LatticeRegressor if y.dtype == float else LatticeClassifier
    for X, given in ((TABLE.assign(y=y), y.to_numpy()), (TABLE.assign(y=y)[:5], y[:5])):
        with pytest.warns(UserWarning, match="'y' is the target itself"):
            estimator(**QUICK).fit(X, given)


def test_indexes_that_disagree_in_memory():
    fit = LatticeClassifier(**QUICK).fit
    with pytest.warns(UserWarning, match="same index labels in another order"):
        fit(TABLE.sort_values("x"), LABELS)
    with pytest.warns(UserWarning, match="only some of their index labels"):
        fit(TABLE.drop(index=3), LABELS.drop(index=90))
    fit(TABLE.drop(index=3), LABELS.drop(index=3).reset_index(drop=True))


def test_indexes_that_disagree_across_partitions():
    fit, y = LatticeClassifier(**QUICK).fit, dd.from_pandas(LABELS, 3)
    backwards = dd.from_pandas(TABLE, 4).partitions[::-1]
    for X, given in ((backwards, y), (backwards, LABELS), (TABLE[::-1], y)):
        with pytest.raises(ValueError, match="same index labels in another order"):
            fit(X, given)
    assert fit(dd.from_pandas(TABLE, 4).reset_index(drop=True), y).score(TABLE, LABELS) > 0.9


def test_numbered_columns_are_matched_by_label():
    X = pd.DataFrame(RNG.normal(size=(5, 3)))
    assert_array_equal(Schema.of(X).read(X[[2, 0, 1]]).matrix, X)
    reading = Schema.of(X.to_numpy()).read(X[[2, 0, 1]])
    assert_array_equal(reading.matrix, X[[2, 0, 1]])
    assert "matched by position" in reading.notes[0]


def test_targets_are_matched_by_name():
    Y = pd.DataFrame({"price": 10 * TABLE.x, "demand": 100 - TABLE.x})
    model = LatticeRegressor(**QUICK).fit(TABLE, Y).partial_fit(TABLE, pa.table(Y).select([1, 0]))
    score = model.score(TABLE, Y)
    assert score > 0.9
    assert model.score(TABLE, Y[["demand", "price"]]) == score
    assert evaluate.report(model, TABLE, Y[["demand", "price"]]).r2.item() == pytest.approx(score)
    with pytest.raises(ValueError, match="the model predicts 'price', 'demand'"):
        model.partial_fit(TABLE, Y.set_axis(["demand", "cost"], axis=1))


def test_objects_that_dask_writes_as_text_keep_their_kind():
    X = TABLE.assign(
        money=[Decimal(i) / 4 for i in range(200)],
        clock=[dt.time(i % 24) for i in range(200)],
        flag=[True, False, None, True] * 50,
    )
    here = LatticeClassifier(**QUICK).fit(X, LABELS)
    lazy = dd.from_pandas(X.assign(y=LABELS), 3)
    there = LatticeClassifier(**QUICK).fit(lazy[lazy.x < 99], "y")
    assert there.describe()["columns"] == here.describe()["columns"]
    assert_array_equal(there.predict_proba(lazy).compute(), here.predict_proba(X))
    kinds = there.fit(lazy.persist(), "y").describe()["columns"]
    assert (kinds["money"], kinds["clock"]) == ("number", "number")


def test_one_long_text_does_not_widen_a_list_of_rows():
    rows = [[1.5, "x" * 50_000], *[[2.5, "note"]] * 1000]
    tracemalloc.start()
    as_table(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y"])
def test_text_that_is_read_as_times_draws_no_warning(spelling):
    days = pd.date_range("2024-01-01", periods=60).strftime(spelling)
    model = LatticeRegressor(**QUICK).fit(pd.DataFrame({"day": days}), np.arange(60))
    assert model._model.state.reader.schema.kinds == ("time",)


def test_a_feature_is_the_target_only_if_it_is_in_every_partition():
    table = pd.DataFrame({"x": np.arange(200.0), "y": np.arange(200.0)})
    with pytest.warns(UserWarning, match="'x' is the target itself"):
        LatticeRegressor(**QUICK).fit(dd.from_pandas(table, npartitions=4), "y")
    table.loc[:49, "y"] = 0.0
    with warnings.catch_warnings(action="error"):
        LatticeRegressor(**QUICK).fit(dd.from_pandas(table, npartitions=4), "y")
