import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, LatticeRegressor
from dill_learn._data import Schema

FRAME = pd.DataFrame(
    {
        "user": [17, 18, 19, 17] * 10,
        "price": ["1", "2", "3", "4"] * 10,
        "day": pd.Categorical(["2025-01-01", "2025-01-02"] * 20),
        "y": [0, 1] * 20,
    }
)
KINDS = {"user": "category", 1: "number", "day": "time"}


@pytest.mark.parametrize("estimator", [LatticeClassifier, LatticeRegressor])
@pytest.mark.parametrize("given", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)])
def test_declared_kinds_replace_the_guesses(estimator, given):
    model = estimator(column_kinds=KINDS, cell="vector").fit(given(FRAME), "y")
    assert model.describe()["columns"] == {"user": "category", "price": "number", "day": "time"}


def test_a_declared_column_is_read_as_its_kind():
    X = FRAME.drop(columns="y")
    typed = X.astype({"user": str, "price": int, "day": "datetime64[s]"})
    schema = Schema.of(X, KINDS)
    assert (schema.declared, Schema.of(typed).declared) == ((0, 1, 2), ())
    np.testing.assert_array_equal(schema.read(X).matrix, Schema.of(typed).read(typed).matrix)


def test_an_array_is_declared_by_position():
    schema = Schema.of(np.ones((3, 3)), {-1: "category"})
    assert (schema.kinds, schema.declared) == (("number", "number", "category"), (2,))


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"usr": "category"}, "no column 'usr'. Did you mean 'user'"),
        ({"y": "category"}, "must name features"),
        ({3: "category"}, "position 3, but X has 3 features"),
        ({"user": "id"}, "The kinds are 'number', 'category', 'time'"),
        ({"user": "category", 0: "number"}, "two kinds"),
        (["user"], "must be None or a dict"),
        ({"user": "time"}, "'user' is a 'time' in column_kinds, but holds numbers"),
    ],
)
def test_a_wrong_declaration_is_named(kinds, message):
    with pytest.raises(ValueError, match=message):
        LatticeRegressor(column_kinds=kinds).fit(FRAME, "y")
