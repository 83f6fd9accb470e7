"""Text that is dates or amounts, and what a model keeps of how its columns were written."""

import uuid
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dill_learn
from dill_learn import LatticeRegressor, Pyramid
from dill_learn._data.deciding import schema_of
from dill_learn._data.precision import with_precision

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"cell": "vector", "layout": Pyramid(n_lattices=1), "random_state": 0}
DAYS = pd.date_range("2024-01-01", periods=30)


def frame(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def values(schema, given, dtype=None):
    return schema.read(frame(given, dtype)).matrix[:, 0].tolist()


def from_file(cells, **options):
    Path("a.csv").write_text("c,y\n" + "".join(f'"{cell}",{k}\n' for k, cell in enumerate(cells)))
    return dill_learn.read("a.csv", **options).compute()


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "cells",
    [
        ["7.90%", "12%", "NA"],
        ["R$ 1.234,56", "R$ 1.234"],
        [f"{k}.5 kg" for k in range(20)],
        ["13/01/2024", "01/02/2024", "-"],
        ["31 Jan 2024 09:30 +0100"],
    ],
)
def test_text_in_a_frame_is_read_as_in_a_file(cells):
    file = from_file(cells)[["c"]]
    expected = values(schema_of(file), file.c)
    for schema in (schema_of(frame(cells)), schema_of(file)):
        assert schema.kinds != ("category",)
        assert_array_equal([values(schema, [cell])[0] for cell in cells], expected)


@pytest.mark.parametrize(
    "cells",
    [
        [str(k) for k in range(100, 130)],
        [f"0{k}.5" for k in range(30)],
        ["3 rooms", "4 rooms"],
        ["1.10", "1.9"],
        ["$5", "€6"],
    ],
)
def test_codes_and_short_scales_stay_categories(cells):
    assert schema_of(frame(cells)).kinds == ("category",)


@pytest.mark.parametrize("kinds", [None, {"c": "time"}])
def test_one_part_settles_the_order_of_dates_for_all(kinds):
    y = np.arange(30.0)
    lazy = dd.from_pandas(frame(DAYS.strftime("%d/%m/%Y")).assign(y=y), 5)
    model = LatticeRegressor(column_kinds=kinds, **QUICK).fit(lazy, "y")
    twin = LatticeRegressor(**QUICK).fit(frame(DAYS), y)
    assert_array_equal(model.predict(lazy).compute(), twin.predict(frame(DAYS)))
    with pytest.raises(
        ValueError, match=r"'01/13/2024'\. The model learned them with the day first"
    ):
        model.predict(frame(["01/13/2024"]))
    with pytest.raises(ValueError, match="'02/01/2024', which may have the day or the month first"):
        model.fit(lazy.partitions[0], "y")


def test_a_word_in_any_part_keeps_a_column_as_text():
    rows = frame([*(f"${k}" for k in range(29)), "free"]).assign(y=1.0)
    model = LatticeRegressor(**QUICK).fit(dd.from_pandas(rows, 3), "y")
    assert model.describe()["columns"] == {"c": "category"}


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ("2.5 kg", "5.5 lb", "was in 'kg' before, and is now in 'lb'"),
        ("7.9%", "0.079", "was in '%' before, and is now bare numbers"),
        ("0.079", "7.9%", "was bare numbers before, and is now in '%'"),
    ],
)
def test_another_unit_is_refused(first, later, message):
    model = LatticeRegressor(**QUICK).fit(from_file([first] * 3), "y")
    for use in (model.partial_fit, model.score):
        with pytest.raises(ValueError, match=message):
            use(from_file([later] * 3), "y")
    if later != "0.079":
        with pytest.raises(ValueError, match=f"text such as '{later}'"):
            model.predict(frame([later]))
    Path("b.csv").write_text(f"c,y\n{first},1\n")
    with pytest.raises(ValueError, match="several units"):
        dill_learn.read(["a.csv", "b.csv"])


def test_a_target_in_another_unit_is_refused():
    model = LatticeRegressor(**QUICK).fit(from_file(["$2.50", "$3"]), "c")
    model.partial_fit(from_file(["4.25"]), "c")
    with pytest.raises(ValueError, match=r"The target was in '\$' before, and is now in '€'"):
        model.partial_fit(from_file(["€2.50"]), "c")


def test_the_marks_for_a_gap_belong_to_the_model():
    schema = schema_of(from_file(["EU", "NA", "void"], missing="void")[["c"]])
    assert np.isnan(values(schema, ["EU", "NA", "void", "?"])).tolist() == [False, True, True, True]
    schema = schema_of(from_file(["1.5", "-999"], missing=-999)[["c"]])
    assert_array_equal(values(schema, [-999.0, 2.0]), [np.nan, 2])
    model = LatticeRegressor(**QUICK).fit(frame(["EU", "NA"] * 9), [0, 1] * 9)
    with pytest.raises(ValueError, match="has 'NA' as a value in the model"):
        model.predict(from_file(["EU", "NA"]))
    assert model.predict(from_file(["EU", "NA"], text="c")).round().tolist() == [0, 1]


def test_a_spreadsheets_day_numbers_are_dates_by_every_road():
    schema = schema_of(from_file(["45322", "45323"], time="c")[["c"]])
    assert values(schema, [45322]) == values(schema, ["45322"]) == values(schema, ["2024-01-31"])


@given(st.lists(st.floats(2**-30, 2**23, width=32), min_size=1), st.sampled_from([1, -1]))
def test_a_narrow_float_is_widened_to_the_number_that_it_prints(numbers, sign):
    narrow = sign * np.array(numbers, np.float32)
    wide = with_precision(narrow, 32, 64)
    assert wide.tolist() == [float(str(number)) for number in narrow]
    assert_array_equal(with_precision(wide, 64, 32), narrow)


@pytest.mark.parametrize("first", ["float32", "Float32", "float64"])
def test_floats_are_read_in_the_precision_that_they_were_learned_in(first):
    schema = schema_of(frame([19.99], first))
    expected = values(schema, [19.99], first)
    for dtype in ("float32", "float64", "Float32", "float32[pyarrow]", "str"):
        assert values(schema, [19.99], dtype) == expected
    assert schema.read(np.array([[19.99]], np.float32)).matrix == expected


def test_polars_objects_and_arrows_streams():
    ids = [uuid.UUID(int=k) for k in range(3)]
    schema = schema_of(frame(ids).assign(n=1))
    expected = schema.read(frame(ids).assign(n=1)).matrix
    assert_array_equal(schema.read(pl.DataFrame({"c": ids, "n": 1})).matrix, expected)
    table = pa.table({"c": [1.0, 2.0, 8.0, 9.0], "y": [1, 1, 5, 5]})
    model = LatticeRegressor(**QUICK).fit(table.to_reader(2), "y")
    assert_array_equal(model.predict(table.to_reader(3)), model.predict(table))
    assert model.score(table.to_reader(), "y") == model.score(table, "y")
    assert dill_learn.evaluate.report(model, table.to_reader(), "y").rows.item() == 4
