"""One row gets the answer that it gets in a batch, and is read as the estimator reads it."""

import datetime as dt
import decimal
import json
import uuid
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dill_learn import serving
from dill_learn._data import Schema
from dill_learn._data.notation import Notation
from dill_learn._engine.reader import Reader
from dill_learn._export.one_row.rows import RowReader
from dill_learn._export.one_row.tracing import Recorder, UntraceableError
from tests.serving.models import MAKERS, WHOLE, answers, as_json, fitted


@pytest.mark.parametrize("name", MAKERS)
def test_one_row_is_answered_as_in_a_batch(name, exported):
    X, predictor = fitted(name)[1], serving.load(exported(name))
    assert (predictor._twin is None) == (name in WHOLE)
    X = X[:20] if name in WHOLE else X
    rows, expected = as_json(X), answers(predictor, X)
    with mock.patch.object(RowReader, "_as_table", wraps=predictor._rows._as_table) as slow:
        found = [predictor.predict_one(row) for row in rows]
    assert slow.call_count == (len(rows) if name == "sparse_columns" else 0)
    json.dumps(found)
    if hasattr(predictor, "classes_"):
        assert found == predictor.predict(X).tolist()
        shares = [predictor.predict_proba_one(row) for row in rows]
        assert list(shares[0]) == predictor.classes_.tolist()
        found = [list(row_shares.values()) for row_shares in shares]
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


TIMES = st.datetimes(dt.datetime(1600, 1, 1), dt.datetime(2200, 1, 1))
ZONED = TIMES.map(lambda t: t.replace(tzinfo=dt.timezone(dt.timedelta(minutes=-210))))
VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**70), 2**70),
    st.floats(),
    st.text(max_size=30),
    st.from_regex(r" ?-?[0-9]{1,20}(\.[0-9]{1,3})?|TRUE|false", fullmatch=True),
    st.one_of(TIMES, ZONED, TIMES.map(dt.datetime.date)),
    st.one_of(TIMES, ZONED, TIMES.map(dt.datetime.date)).map(str),
    TIMES.map(lambda t: t.isoformat(timespec="minutes") + "Z"),
    st.sampled_from([pd.NA, pd.NaT, np.float32(0.1), np.int64(7), uuid.UUID(int=5), b"a", [1], {}]),
)
KINDS = [("number", {}), ("number", {"wide": (0,)}), ("number", {"declared": (0,)})]
KINDS += [("category", {}), ("category", {"category_rule": "printed"}), ("empty", {})]
KINDS += [("tags", {"words": (0,), "tags": ((0, ()),)})]
KINDS += [
    (kind, {"notations": (Notation(**fields),)})
    for kind, fields in [
        ("number", {"bits": 32, "missing": ("-999.9",)}),
        ("number", {"unit": "$", "mark": "."}),
        ("number", {"unit": "%", "mark": ","}),
        ("category", {"missing": ("NA",), "digits": 5}),
        ("time", {"mark": "dmy"}),
        ("time", {"mark": "mdy"}),
    ]
]
KINDS += [("time", {}), ("time", {"zones": ((0, "Europe/Oslo"),)})]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("kind", "details"), KINDS)
@given(st.lists(VALUES, min_size=5, max_size=5))
@example([2**60 + 1, -(2**63) - 5, "2024-03-31T01:30:00Z", "2024-02-30", decimal.Decimal("1.50")])
@example(["\ud800", "", " 1.0 ", -0.0, pd.Timestamp("2024-01-01 00:00:00.000000001")])
@example(["$1,542.16", "1.234,5 %", "1.234", "-999.9", -999.9])
@example(["13/01/2024 9:05", "01.02.2024", "NA", 123, ["b c", "a"]])
def test_a_value_is_read_as_the_estimator_reads_it(kind, details, values):
    schema = replace(Schema(("x",), (kind,)), **details)
    reader = Reader(schema, False, None, False, 0, "the model")
    for value in values:
        try:
            expected = reader.features([{"x": value}]).matrix
        except ValueError:
            with pytest.raises(ValueError, match="Column 'x'"):
                RowReader(reader)({"x": value})
        else:
            np.testing.assert_array_equal(RowReader(reader)({"x": value}), expected, repr(value))


@pytest.mark.parametrize(
    ("column", "value"),
    [("a", "many"), ("a", [1, 2]), ("town", {"id": 1}), ("when", 17), ("due", "yesterday")],
)
def test_a_wrong_type_gets_an_error_that_names_the_column(column, value, exported):
    predictor, (row,) = serving.load(exported("counts")), as_json(fitted("counts")[1][1:2])
    for ask in (predictor.predict_one, lambda row: predictor.predict([row])):
        with pytest.raises(ValueError, match=f"^Column '{column}' h"):
            ask(row | {column: value})


def test_keys_may_be_absent_added_or_in_any_order(exported):
    predictor, (row,) = serving.load(exported("counts")), as_json(fitted("counts")[1][1:2])
    expected, without = predictor.predict_one(row), predictor.predict_one(row | {"a": None})
    assert expected != without
    assert predictor.predict_one(list(row.values())) == expected
    for other, answer, note in [
        (dict(reversed(row.items())), expected, None),
        (row | {"id": [1]}, expected, "ignored: 'id'"),
        ({name: row[name] for name in list(row)[1:]}, without, "missing values: 'a'"),
    ]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert [predictor.predict_one(other) for _ in range(3)] == [answer] * 3
        assert [note in str(warning.message) for warning in caught] == [True] * bool(note)


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ({"other": 1}, ValueError, "none of the columns"),
        ({}, ValueError, "0 feature"),
        ([1, 2], ValueError, "has 2 features"),
        ('{"a": 1}', TypeError, "not str"),
        (None, TypeError, "not NoneType"),
        (pd.DataFrame({"a": [1, 2]}), TypeError, "not DataFrame"),
    ],
)
def test_what_is_not_a_row_is_refused(row, error, message, exported):
    with pytest.raises(error, match=message):
        serving.load(exported("counts")).predict_one(row)


def test_tracing_follows_numpy_or_says_that_it_cannot():
    def formula(x):
        y = np.hstack([x.clip(-1, 2) ** 2, np.where(np.isnan(x) | (x >= 0), -x, np.floor(x))])
        return np.nan_to_num(y) @ np.arange(16.0).reshape(8, 2) / abs(y[:, :1]).max(axis=1)

    recorder, row = Recorder(), np.array([[-1.5, np.nan, 0.0, 3.0]])
    traced = recorder.zeros(1, 4)
    np.testing.assert_allclose(recorder.program(formula(traced))(row), formula(row)[0])
    for other in (np.sort, np.asarray, np.sin, lambda x: 1 if x[0, 0] else 0, lambda x: x.any()):
        with pytest.raises(UntraceableError):
            other(traced)
