"""What each type of value is to a model. These also pass on the oldest pyarrow and pandas."""

import datetime as dt
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dill_learn._data import Schema, read_labels
from dill_learn._data.categories import category_codes, text_of
from dill_learn._data.text import text_codes
from dill_learn._format.tree import StoredRecord
from dill_learn._format.upgrade import Upgrade

UUID = uuid.UUID("12345678-9abc-4def-8123-456789abcdef")
OSLO = pd.Timestamp("2025-07-01 09:30", tz="Europe/Oslo")

# The text, its code, and values that stand for it. Models hold the codes: never change one.
PINNED = [
    ("107", 1492160191052686, [107, np.uint8(107), 107.0, Decimal("107.00"), "107.0", " 107 "]),
    ("-3", 15332514955256, [-3, np.float32(-3), "-3.00"]),
    ("18446744073709551615", 4293658398952706, [2**64 - 1, Decimal(2**64 - 1)]),
    ("1267650600228229401496703205376", 2665761969784532, [2**100, 2.0**100]),
    ("0.1", 3291280207938917, [0.1, np.float32(0.1), Decimal("0.100")]),
    ("1e-05", 1634577356132917, [1e-5, Decimal("0.00001")]),
    ("0.12345678901234567890123", 274741308760619, [Decimal("0.123456789012345678901230")]),
    ("True", 4090516594295126, [True, "true", "TRUE"]),
    ("False", 3925359816443481, [False, "false"]),
    (str(UUID), 2179487629716888, [UUID, UUID.bytes, str(UUID).upper()]),
    ("90061.5", 3793473204744914, [dt.timedelta(seconds=90061.5), np.timedelta64(90061500, "ms")]),
    ("09:30:00", 3351442028277298, [dt.time(9, 30)]),
    ("2025-07-01", 1646151372800716, [dt.date(2025, 7, 1), dt.datetime(2025, 7, 1)]),
    ("2025-07-01 07:30:00+00:00", 2132853130016336, [OSLO, OSLO.tz_convert("Asia/Tokyo")]),
    ("north", 2444081707313597, ["north   ", "\tnorth\xa0", b"north "]),
    ("Z\xfcrich", 2994945239314110, ["Zu\u0308rich", "Z\xfcrich".encode()]),
    ("\\xff\x00", 4050846686200813, [b"\xff\x00"]),
    ("007", 918269044682298, []),
    ("1.10", 3306873817274189, []),
]


def frame(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def read(X, kind=None):
    return Schema.of(X, kind and {0: kind}).read(X).matrix[:, 0]


@pytest.mark.parametrize(("text", "code", "values"), PINNED, ids=[ascii(p[0]) for p in PINNED])
def test_the_codes_of_categories_are_pinned(text, code, values):
    for value in [text, *values]:
        assert text_of(value) == text
        tables = [frame([value]), frame([value, None], object), [{"c": value}]]
        tables += [frame([value], "category"), frame([value, "other"], object)]
        assert [read(X, "category")[0] for X in tables] == [code] * 5, value


def test_arrows_own_types_have_the_same_codes():
    codes = {text: code for text, code, _ in PINNED}
    for text, array in [
        (str(UUID), pa.array([None, UUID.bytes], pa.binary(16))),
        ("90061.5", pa.array([None, 90061500], pa.duration("ms"))),
        ("107", pa.array([None, Decimal(107)], pa.decimal256(50, 4))),
        ("north", pa.array([None, "north "], pa.string_view())),
        ("09:30:00", pa.array([None, dt.time(9, 30)], pa.time32("s"))),
    ]:
        assert_array_equal(read(pa.table({"c": array}), "category"), [np.nan, codes[text]])


PIECES = [" ", "\t", "\xa0", "-", "0", "7", ".", ".0", "e\u0301", "é", "Я", "北", "\u212b", "true"]
PIECES += ["FALSE", str(UUID).upper(), "\x00"]


@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join) | st.text(), min_size=30)
)
def test_the_kernel_agrees_with_the_definition(texts):
    for values in (texts, [text.encode() for text in texts]):
        expected = text_codes(pa.array([text_of(value) for value in values]))
        assert_array_equal(category_codes(pa.array(values)), expected)
        assert_array_equal(category_codes(pa.array(values).dictionary_encode()[:3]), expected[:3])


def test_decimals_as_categories_are_said_to_lose_their_trailing_zeros():
    X = frame([Decimal("1.10")])
    assert "trailing zeros" in Schema.of(X, {"c": "category"}).read(X).notes[0]


def stored_in_format_2(kind, **fields):
    return Upgrade(2)(StoredRecord("schema", {"names": ("c",), "kinds": (kind,), **fields}))


def test_a_model_of_release_1_keeps_its_own_codes():
    X = frame(["north ", "107.0", "true"])
    assert_array_equal(
        stored_in_format_2("category").read(X).matrix[:, 0], text_codes(pa.array(X.c))
    )
    assert stored_in_format_2("number").read(frame([2**60 + 1])).matrix[0, 0] == 2.0**60


def test_a_model_of_release_2_keeps_its_own_codes_and_floats():
    schema = stored_in_format_2("category", version=2)
    assert schema.read(frame([b"\x00\x07 "])).matrix == text_codes(pa.array(["\x00\x07"]))
    schema = stored_in_format_2("number", version=2)
    assert schema.read(frame([19.99], "float32")).matrix == float(np.float32(19.99))


def test_binary_keys_keep_the_bytes_that_look_like_spaces():
    keys = [k.to_bytes(3, order) for k in range(1, 5000, 2) for order in ("big", "little")]
    assert len(set(read(frame(keys)))) == len(set(map(text_of, keys))) == len(set(keys))


@pytest.mark.parametrize("first", [2**53 - 3, 2**60, -(2**63), 2**63 - 5000, 2**64 - 5000])
def test_large_integers_stay_distinct_whatever_holds_them(first):
    ids = list(range(first, first + 5000))
    dtype = "UInt64" if first > 2**63 else "Int64"
    schema = Schema.of(frame([1]))
    numbers = schema.read(frame(ids, dtype.lower())).matrix[:, 0]
    assert len(set(numbers)) == len(ids)
    np.testing.assert_allclose(numbers, np.array(ids, float), rtol=4e-7)
    for X in [
        frame([*ids, None], dtype),
        frame([*ids, None], object),
        frame(map(str, ids)),
        frame(map(Decimal, ids)),
        frame(ids, "category"),
        frame(ids).assign(other=0.5),
        {"c": [*ids, None]},
        [{"c": id_} for id_ in [*ids, None]],
    ]:
        assert_array_equal(schema.read(X).matrix[: len(ids), 0], numbers)
    for X in ([[id_, 0.5] for id_ in ids], frame(ids).assign(other=0.5)):
        assert_array_equal(read(X), numbers)
    assert read_labels(np.array(ids[:9], object))[0].tolist() == ids[:9]


def test_the_floats_of_large_integers_are_pinned():
    expected = [1152921504606846976, 1152921506344197888, -1152921947631329536]
    assert read(frame([2**60, 2**60 + 1, -(2**60) - 255])).tolist() == expected
    assert read(frame([2**60 + 1]), "number") == 2.0**60


def test_ids_that_were_rounded_or_cannot_be_told_apart_are_named():
    ids = frame([2**60 + 1, 2**60 + 2])
    rounded = frame([2**60 + 1, None], float)
    for schema in (Schema.of(ids).read(ids).schema, Schema.of(ids, {"c": "category"})):
        assert schema.read(ids).notes == ()
        assert "'c' holds floats beyond 2^53" in schema.read(rounded).notes[0]
    with pytest.warns(UserWarning, match="have been rounded"):
        Schema.of(rounded)
    huge = frame([2**100, 2**100 + 1], object)
    assert "cannot tell apart" in Schema.of(huge).read(huge).notes[0]


@pytest.mark.parametrize(
    ("zone", "instant", "clock"),
    [
        ("US/Eastern", "2025-07-01 12:00", "2025-07-01 08:00"),
        ("Europe/Oslo", "2050-07-01 12:00", "2050-07-01 14:00"),
        ("Europe/Oslo", "9999-12-31 00:00", "9999-12-31 01:00"),
        ("+05:30", "2025-07-01 12:00", "2025-07-01 17:30"),
        ("-03:00", "1960-07-01 12:00", "1960-07-01 09:00"),
    ],
)
def test_zones_give_the_local_clock(zone, instant, clock):
    times = pa.array(np.array([instant, "NaT"], "M8[s]")).cast(pa.timestamp("s", zone))
    schema, expected = Schema.of(pa.table({"c": times})), np.datetime64(clock, "s").astype(int)
    assert_array_equal(schema.read(pa.table({"c": times})).matrix[:, 0], [expected, np.nan])
    for n in (1, 50):
        assert (schema.read(frame([f"{instant}Z", clock] * n)).matrix == expected).all()


def test_a_column_without_a_zone_reads_each_time_on_its_own_clock():
    texts = ["2025-01-01T09:00:00-05:00", "2025-01-01 09:00:00+0530", "2025-01-01 09:00"]
    naive = frame(pd.to_datetime([texts[2]] * 3))
    for X in (frame(texts), frame(map(dt.datetime.fromisoformat, texts), object)):
        assert_array_equal(Schema.of(naive).read(X).matrix[:, 0], read(naive))


def test_an_unknown_zone_is_named():
    with pytest.raises(ValueError, match="Column 'c' is in the time zone 'Mars/Olympus'"):
        read(pa.table({"c": pa.array([0], pa.timestamp("s", "Mars/Olympus"))}))


def test_text_in_a_number_column_may_be_a_boolean_a_clock_or_a_duration():
    texts = ["TRUE", "01:00:00.5", "1 days 00:00:01", "-1 day, 23:59:59", "PT1M30S", "2.5"]
    assert read(frame(texts), "number").tolist() == [1, 3600.5, 86401, -1, 90, 2.5]
    with pytest.raises(ValueError, match="'5m'"):
        read(frame(["1", "5m"]), "number")


def test_a_dict_is_one_row_whatever_its_scalars():
    schema = Schema.of(pd.DataFrame({"when": [pd.Timestamp(0)], "x": [1]}))
    for when in (pd.Timestamp("1970-01-02"), dt.date(1970, 1, 2), "1970-01-02"):
        assert_array_equal(schema.read({"when": when, "x": pd.NA}).matrix, [[86400, np.nan]])


def test_reading_values_loads_no_learning_library():
    code = "import sys, dill_learn._data; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"sklearn", "dask", "scipy.sparse"} & set(done.stdout.split())
