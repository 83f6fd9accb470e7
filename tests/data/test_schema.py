import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from dill_learn._data import MAX_COLUMNS, Schema, n_rows, pop_column, take_rows

NAN = np.nan


def matrix(X):
    return Schema.of(X).read(X).matrix


def column(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def slow_code(text):
    def mix(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    data, key = text.encode(), 0
    words = [int.from_bytes(data[i : i + 8], "little") for i in range(0, len(data), 8)]
    for word in [len(data), *words]:
        key = mix((key + 0x9E3779B97F4A7C15 + mix(word)) % 2**64)
    return float(key >> 12) if data else NAN


@given(st.lists(st.text(), min_size=1))
def test_text_codes_agree_with_a_slow_twin(texts):
    read = Schema(("c",), ("category",), category_rule="printed").read(
        column(["skipped", *texts], "str").iloc[1:]
    )
    assert_array_equal(read.matrix[:, 0], [slow_code(text) for text in texts])


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "int": pd.array([1, None, 3], "Int64"),
            "float": [0.5, np.inf, NAN],
            "flag": pd.array([True, False, None], "boolean"),
            "text": ["a", None, "b"],
            "level": pd.Categorical(["a", None, "b"], ["z", "b", "a"]),
            "when": pd.to_datetime(["1970-01-02", None, "1969-12-31"]),
            "day": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 1)],
            "span": pd.to_timedelta([1.5, None, 60], unit="s"),
            "clock": [dt.time(0, 1), None, dt.time(1)],
            "money": [decimal.Decimal("1.10"), None, decimal.Decimal("2.30")],
            "gap": [None, None, None],
        }
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f,
        lambda f: f.astype(object),
        lambda f: f.astype(object).to_numpy(),
        lambda f: f.astype(object).to_numpy().tolist(),
        lambda f: f.to_dict("records"),
        lambda f: pa.table(f).to_pandas(types_mapper=pd.ArrowDtype),
        pa.table,
        lambda f: pa.concat_tables([pa.table(f)[:1], pa.table(f)[1:]]),
        lambda f: pl.from_arrow(pa.table(f)),
    ],
)
def test_every_library_reads_the_same(frame, convert):
    X, a, b = convert(frame), slow_code("a"), slow_code("b")
    expected = [
        [1, 0.5, 1, a, a, 86400, 86400, 1.5, 60, 1.1, NAN],
        [NAN, NAN, 0, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN],
        [3, NAN, NAN, b, b, -86400, 0, 60, 3600, 2.3, NAN],
    ]
    schema = Schema.of(X)
    assert "".join(kind[0] for kind in schema.kinds) == "nnnccttnnne"
    assert_array_equal(schema.read(X).matrix, expected)
    assert_array_equal(schema.read(take_rows(X, 1, 3)).matrix, expected[1:])
    assert schema.read(take_rows(X, 0, 0)).matrix.shape == (0, 11)
    assert n_rows(X) == 3


def test_an_array_is_copied_only_for_its_infinities():
    X = np.ones((3, 2))
    assert matrix(X) is X
    X[0, 0] = -np.inf
    assert np.isnan(matrix(X)[0, 0])
    assert X[0, 0] == -np.inf


@pytest.mark.parametrize("dtypes", [{}, {3: "float32", 5: "int8"}])
def test_large_frames_are_transposed_in_blocks(dtypes):
    X = np.random.default_rng(0).integers(0, 100, (20_011, 54)).astype(float)
    frame = pd.DataFrame(X).astype(dtypes)
    frame.iloc[-1, 0], X[-1, 0] = np.inf, NAN
    assert_array_equal(matrix(frame), X)
    assert matrix(frame).flags.c_contiguous


def test_zoned_times_are_local_and_keep_their_instant():
    paris = column(pd.to_datetime(["2024-01-01 09:00", "2024-07-01 09:00"]).tz_localize("CET"))
    schema = Schema.of(paris)
    assert_array_equal(schema.read(paris).matrix % 86400, [[9 * 3600]] * 2)
    tokyo = column(paris.c.dt.tz_convert("Asia/Tokyo").dt.as_unit("ns"))
    assert_array_equal(schema.read(tokyo).matrix, schema.read(paris).matrix)


def test_iso_text_is_time_and_other_text_is_not():
    assert_array_equal(matrix(column(["1970-01-02", "", "1970-01-01 00:01"])).T, [[86400, NAN, 60]])
    assert Schema.of(column(["1970-01-02", "soon"])).kinds == ("category",)


def test_numbers_stacked_beside_text_stay_numbers():
    X = np.column_stack([[0.5, 2.0], ["a", "b"]])
    assert Schema.of(X).kinds == ("number", "category")


def test_columns_are_matched_by_name():
    schema = Schema.of(pd.DataFrame({"a": [1], "b": [2], "c": [3]}))
    reading = schema.read(pd.DataFrame({"new": [[9]], "c": [3], "a": [1]}))
    assert_array_equal(reading.matrix, [[1, NAN, 3]])
    assert ["'new'" in reading.notes[0], "'b'" in reading.notes[1]] == [True, True]
    with pytest.raises(ValueError, match="none of the columns"):
        schema.read(pd.DataFrame({"x": [1]}))


@pytest.mark.parametrize(("values", "kind"), [([1.0], "number"), (["x"], "category")])
def test_an_empty_column_is_settled_by_its_first_values(values, kind):
    empty = Schema.of(column([NAN]))
    assert empty.read(column([None], "str")).schema is empty
    settled = empty.read(column(values)).schema
    assert settled.kinds == (kind,)
    assert empty.union(settled) == settled.union(empty) == settled
    assert np.isnan(settled.read(column([pd.NaT])).matrix).all()


def test_a_changed_kind_is_converted_or_refused_by_name():
    text, numbers = Schema.of(column(["3", "x"])), Schema.of(column([1]))
    for same in (column([3]), column([3.0]), column([3], "category")):
        assert text.read(same).matrix[0, 0] == slow_code("3")
    assert_array_equal(numbers.read(column([" 2.5", ""])).matrix, [[2.5], [NAN]])
    with pytest.raises(ValueError, match=r"Column 'c' held numbers before.*'oops'"):
        numbers.read(column(["1", "2", "oops", "4"]))
    with pytest.raises(ValueError, match="Column 'c' held numbers before, and now holds times"):
        numbers.read(column(pd.to_datetime(["2024"])))
    with pytest.raises(ValueError, match="Column 'c' holds text in one part"):
        text.union(numbers)


def test_narrow_sparse_input_is_read():
    assert_array_equal(matrix(take_rows(sparse.eye(3).tocoo(), 1, 3)), np.eye(3)[1:])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (np.ones((3, 0)), r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required"),
        (np.ones((3, 1), complex), "Complex data not supported"),
        (column([1j]), "Column 'c'.*Complex data not supported"),
        (column([[[1.5], [2.5]]]), "Column 'c' holds nested values"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "duplicate column names: 'a'"),
        (np.ones((1, MAX_COLUMNS + 1)), "limit is 50,000"),
        (sparse.csr_array((5, 2**31 + 1)), "sparse with 2,147,483,649 columns"),
        ([[1, 2], [3]], "same length"),
    ],
)
def test_refusals_name_the_cause(X, message):
    with pytest.raises(ValueError, match=message):
        Schema.of(X)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_pop_column(library):
    X = library({"size": [1, 2], "Label": [3, 4]})
    rest, y = pop_column(X, "Label")
    assert (Schema.of(rest).names, list(np.asarray(y)), X.shape) == (("size",), [3, 4], (2, 2))
    with pytest.raises(ValueError, match="Did you mean 'Label'"):
        pop_column(X, "label")
