"""One table of every type, carried by every road, means the same to a model."""

import datetime as dt
import json
import random
import uuid
import warnings
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dill_learn
from dill_learn._cli import main
from dill_learn._dask.objects import prototype_of
from dill_learn._data import Schema, label_codes
from dill_learn._data.deciding import decided, schema_of
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.known import KnownColumns
from dill_learn._data.files.options import Options

pytestmark = pytest.mark.filterwarnings("ignore:Column 'zoned' has times with an offset")

START = dt.datetime(2025, 3, 1)
TYPES = {
    "count": (pa.int32(), lambda k: k - 3),
    "id": (pa.int64(), lambda k: 2**60 + k),
    "unsigned": (pa.uint64(), lambda k: 2**64 - 5000 + k),
    "code": (pa.int64(), lambda k: 100 + k),
    "size": (pa.float64(), lambda k: k / 7),
    "flag": (pa.bool_(), lambda k: k % 2 == 0),
    "money": (pa.decimal128(9, 2), lambda k: Decimal(k * 10) / 100),
    "text": (pa.string(), lambda k: ["north  ", "Zu\u0308rich", 'a,"b"', "北京", "007"][k % 5]),
    "uuid": (pa.uuid(), lambda k: uuid.UUID(int=(k + 1) * 7919**9).bytes),
    "day": (pa.date32(), lambda k: START.date() + dt.timedelta(k)),
    "clock": (pa.time64("us"), lambda k: dt.time(k % 24, 30, 1, k % 2 * 100_000)),
    "span": (pa.duration("us"), lambda k: dt.timedelta(hours=7 * k - 9, milliseconds=k)),
    "naive": (pa.timestamp("us"), lambda k: START + dt.timedelta(hours=99.5 * k)),
    "zoned": (pa.timestamp("us", "America/New_York"), lambda k: START + dt.timedelta(3.3 * k)),
}
LABELS = ["count", "id", "flag", "naive", "word", "unsigned", "day"]
DECLARED = {"code": "category"}


def table_of(seed, label="word", n=60):
    rng = random.Random(seed)
    columns = {
        name: pa.array(
            [None if i and rng.random() < 0.15 else make(rng.randrange(12)) for i in range(n)],
            type_,
        )
        for name, (type_, make) in TYPES.items()
    }
    type_, make = TYPES.get(label, (pa.string(), ["yes", "no"].__getitem__))
    return pa.table(columns | {"y": pa.array([make(rng.randrange(2)) for _ in range(n)], type_)})


def records(table):
    return table.to_pylist()


def objects(table):
    return pd.DataFrame(records(table), dtype=object)


def in_pandas(table):
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame = table.drop_columns("uuid").to_pandas(types_mapper=nullable.get)
    return frame.assign(uuid=objects(table)["uuid"])[table.column_names]


def csv(table, stem):
    # With a gap, pandas writes the codes as 107.0.
    in_pandas(table).astype({"code": float}).to_csv(f"{stem}.csv", index=False)
    return [f"{stem}.csv"]


def jsonl(table, stem):
    lines = [json.dumps(row, default=str) + "\n" for row in records(table)]
    Path(f"{stem}.jsonl").write_text("".join(lines))
    return [f"{stem}.jsonl"]


def parquet(table, stem):
    pq.write_table(table, f"{stem}.parquet")
    return [f"{stem}.parquet"]


def mixed(table, stem):
    writers = enumerate([csv, parquet, jsonl])
    return [write(table[20 * i : 20 * i + 20], f"{stem}{i}")[0] for i, write in writers]


FRAMES = {
    "arrow": lambda table: table,
    "pandas": in_pandas,
    "objects": objects,
    "polars": pl.from_arrow,
    "records": records,
    "dask": lambda table: dd.from_pandas(in_pandas(table), 2),
}
FILES = {"csv": csv, "jsonl": jsonl, "parquet": parquet, "mixed": mixed}
ROADS = [*FRAMES, *FILES, *(f"command {name}" for name in FILES)]
# An offset does not name a zone, so these roads begin a column in UTC, and say so.
ZONELESS = ("csv", "jsonl")


def carried(table, road):
    """What Python is given."""
    return FRAMES[road](table) if road in FRAMES else dill_learn.read(FILES[road](table, "rows"))


def in_memory(X):
    return X.compute(scheduler="sync") if hasattr(X, "compute") else X


def read_by_command(schema, paths):
    table = KnownColumns(schema, None, None, {}).table(Dataset(paths, Options()))
    return pd.concat([part.read(list(table.columns.values())) for part in table.parts])


@settings(max_examples=2, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_a_schema_from_any_road_reads_every_road_alike(seed):
    table = table_of(seed).drop_columns("y")
    given = {road: carried(table, road) for road in [*FRAMES, *FILES]}
    held = {road: in_memory(X) for road, X in given.items()}
    schemas = {}
    for road, X in given.items():
        first = Schema.of(prototype_of(X) if hasattr(X, "compute") else X, DECLARED)
        schemas[road] = decided(first.read(held[road]).schema)
        assert schemas[road].kinds == schemas["arrow"].kinds, road
        assert (schemas[road].zones == schemas["arrow"].zones) == (road not in ZONELESS), road
    unzoned = schema_of(in_pandas(table).assign(zoned=START), DECLARED)
    for schema in {*schemas.values(), unzoned}:
        expected = schema.read(table).matrix
        for j, column in enumerate(table.columns):
            distinct = set(expected[:, j][~np.isnan(expected[:, j])])
            assert len(distinct) == len(set(column.to_pylist()) - {None})
        by_command = {
            f"command {n}": read_by_command(schema, w(table, "rows")) for n, w in FILES.items()
        }
        for road, X in (held | by_command).items():
            if not (schema is unzoned and road in ZONELESS):
                assert_array_equal(schema.read(X).matrix, expected, err_msg=road)


def command(*words):
    assert main(list(words)) == 0


def learned(table, road, model=None):
    if not road.startswith("command"):
        model = model or dill_learn.LatticeClassifier(column_kinds=DECLARED, random_state=0)
        learn = model.partial_fit if hasattr(model, "classes_") else model.fit
        return learn(carried(table, road), "y")
    paths = FILES[road.split()[1]](table, "rows")
    if model is None:
        command("fit", "model", *paths, "--target", "y", "--text", "code", "--task", "classify")
    else:
        model.save("model")
        command("update", "model", *paths)
    return dill_learn.load("model")


def predicted(model, table, road):
    if not road.startswith("command"):
        return np.asarray(in_memory(model.predict_proba(carried(table, road))))
    model.save("model")
    command(
        "predict", "model", *FILES[road.split()[1]](table, "rows"), "--proba", "--out", "p.parquet"
    )
    return pd.read_parquet("p.parquet").filter(like="probability").to_numpy()


@pytest.mark.parametrize("turn", range(len(ROADS)), ids=ROADS)
def test_learning_by_one_road_and_going_on_by_others(turn, capsys):
    first, second, third = (ROADS[(turn + step) % len(ROADS)] for step in (0, 5, 9))
    january, february = (table_of(turn + month, LABELS[turn % len(LABELS)]) for month in (0, 99))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = learned(january, first)
    said = capsys.readouterr().err + "".join(str(warning.message) for warning in caught)
    assert ("read in UTC" in said) == first.endswith(ZONELESS)
    assert_array_equal(label_codes(model.classes_), label_codes(np.unique(january["y"].to_numpy())))
    model.save("twin")
    model, twin = (
        learned(february, second, model),
        learned(february, "arrow", dill_learn.load("twin")),
    )
    assert_array_equal(model.classes_, twin.classes_)
    assert_allclose(predicted(model, january, third), twin.predict_proba(january), atol=1e-9)
