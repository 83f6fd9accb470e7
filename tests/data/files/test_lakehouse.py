"""Delta and Iceberg tables give the rows that their own libraries give."""

import datetime as dt
import json
import shutil
import struct
import sys
import uuid
import zlib
from pathlib import Path

import deltalake
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyroaring
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import dill_learn
from dill_learn._cli import main


def orders(start, stop, amount=0.5):
    ids = range(start, stop)
    return pa.table(
        {
            "id": ids,
            "sales region": [["north", "a/b %", "NA"][i % 3] for i in ids],
            "placed": [dt.datetime(2025, 1, 1) + dt.timedelta(hours=i) for i in ids],
            "amount": [i + amount if i % 7 else None for i in ids],
            "buyer": [{"age": 20 + i % 50} for i in ids],
        }
    )


class Delta:
    def __init__(self, folder, s3=None, **settings):
        self.place, self.options = f"{folder}/orders", None
        if s3:
            self.options = {"endpoint": s3["endpoint_url"], "allow_http": "true"}
            self.options |= {"access_key_id": s3["key"], "secret_access_key": s3["secret"]}
            self.options |= {"region": "us-east-1"}
        settings = {"partition_by": "sales region", "storage_options": self.options} | settings
        deltalake.write_deltalake(self.place, orders(0, 100), **settings)

    @property
    def table(self):
        return deltalake.DeltaTable(self.place, storage_options=self.options)

    @property
    def version(self):
        return self.table.version()

    def append(self, rows):
        deltalake.write_deltalake(self.table, rows, mode="append")

    def update(self):
        self.table.update({"amount": "amount + 1000"}, predicate="id >= 90 and id < 110")

    def delete(self):
        self.table.delete("id < 10")

    def rows(self):
        return pa.RecordBatchReader.from_stream(self.table.scan()).read_all()


class Iceberg:
    def __init__(self, folder, s3=None):
        self.place, settings = f"{folder}/shop/orders", {}
        if s3:
            settings = {"s3.endpoint": s3["endpoint_url"], "s3.region": "us-east-1"}
            settings |= {"s3.access-key-id": s3["key"], "s3.secret-access-key": s3["secret"]}
            settings |= {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
        catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=str(folder), **settings)
        catalog.create_namespace("shop")
        self.table = catalog.create_table("shop.orders", orders(0, 2).schema)
        self.table.append(orders(0, 100))

    @property
    def version(self):
        return self.table.current_snapshot().snapshot_id

    def append(self, rows):
        self.table.append(rows)

    def update(self):
        self.table.overwrite(orders(90, 110, 1000.5), "id >= 90 and id < 110")

    def delete(self):
        self.table.delete("id < 10")

    def rows(self):
        return self.table.scan().to_arrow()


@pytest.fixture(params=[Delta, Iceberg])
def kind(request):
    return request.param


def records(rows):
    if not isinstance(rows, pa.Table):
        rows = pa.Table.from_pandas(rows.compute(), preserve_index=False)
    return sorted(rows.flatten().to_pylist(), key=lambda row: row["id"])


def ids(place, **options):
    return sorted(dill_learn.read(place, **options).compute()["id"])


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_after_an_append_an_update_and_a_delete(kind, store, client, tmp_path, request):
    s3 = request.getfixturevalue("s3") if store == "s3" else None
    lake = kind(f"s3://data/{tmp_path.name}" if s3 else tmp_path, s3)
    first = lake.version
    for change in (lambda: lake.append(orders(100, 150)), lake.update, lake.delete):
        change()
        frame = dill_learn.read(lake.place, storage_options=s3)
        assert records(frame) == records(lake.rows())
    assert len(frame) == 140
    assert len(set(frame.map_partitions(len).compute())) > 1
    assert ids(lake.place, table_version=first, storage_options=s3) == list(range(100))


def test_a_glob_or_a_folder_above_reads_only_live_files(kind, tmp_path):
    lake = kind(tmp_path / "lake")
    lake.delete()
    for spec in (f"{lake.place}/**/*.parquet", f"{lake.place}/*", "lake"):
        with pytest.warns(UserWarning):
            assert ids(spec) == list(range(10, 100))
    oldest = min(Path(lake.place).rglob("*.parquet"), key=lambda path: path.stat().st_mtime_ns)
    with pytest.raises(ValueError, match="not among its live files"):
        dill_learn.read(oldest)


def test_a_copy_is_read_where_it_is(kind, tmp_path):
    shutil.move(kind(tmp_path).place, "copy")
    assert ids("copy") == list(range(100))


def test_rows_appended_since_a_version(kind, tmp_path):
    lake = kind(tmp_path)
    first = lake.version
    assert ids(lake.place, since_version=first) == []
    lake.append(orders(100, 120))
    if kind is Delta:
        assert lake.table.optimize.compact()["numFilesRemoved"]
    lake.append(orders(120, 130))
    assert ids(lake.place, since_version=first) == list(range(100, 130))
    lake.delete()
    with pytest.raises(ValueError, match=f"--since-version {lake.version} to go on"):
        dill_learn.read(lake.place, since_version=first)


def test_an_update_learns_just_the_appended_rows(kind, tmp_path):
    lake = kind(tmp_path)
    assert main(["fit", "model", lake.place, "--target", "id", "--effort", "fast"]) == 0
    for stop in (120, 140):
        lake.append(orders(stop - 20, stop))
        if kind is Delta:
            lake.table.optimize.compact()
        assert main(["update", "model", lake.place]) == 0
        assert dill_learn.load("model").n_samples_seen_ == stop
    lake.update()
    assert main(["update", "model", lake.place]) == 1
    assert dill_learn.load("model").n_samples_seen_ == 140


def test_columns_that_were_added_or_renamed(tmp_path):
    lake = Iceberg(tmp_path)
    with lake.table.update_schema() as change:
        change.rename_column("amount", "total")
    assert records(dill_learn.read(lake.place)) == records(lake.rows())
    assert ids(lake.table.metadata_location) == list(range(100))
    lake = Delta(tmp_path)
    wider = orders(100, 103).append_column("new", [[1, 2, 3]])
    deltalake.write_deltalake(lake.place, wider, mode="append", schema_mode="merge")
    assert records(dill_learn.read(lake.place)) == records(lake.rows())


def test_only_a_partitions_column_is_read(tmp_path):
    others = ["id", "placed", "amount", "buyer.age"]
    assert len(dill_learn.read(Delta(tmp_path).place, drop=others).compute()) == 100


def test_deltas_column_mapping(tmp_path):
    lake = Delta(tmp_path, configuration={"delta.columnMapping.mode": "name"})
    assert "id" not in pq.read_schema(next(Path(lake.place).rglob("*.parquet"))).names
    assert records(dill_learn.read(lake.place)) == records(orders(0, 100))


@pytest.mark.parametrize("part_bytes", [16 * 7, 16 << 20])
def test_deltas_deletion_vectors(tmp_path, read, part_bytes):
    """The library reads these and does not write them, so one is written by the protocol."""
    settings = {"partition_by": None, "configuration": {"delta.enableDeletionVectors": "true"}}
    lake = Delta(
        tmp_path, writer_properties=deltalake.WriterProperties(max_row_group_size=30), **settings
    )
    gone, log = [0, 6, 7, 31, 64], Path(lake.place, "_delta_log")
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + pyroaring.BitMap(gone).serialize()
    vector = Path(lake.place, f"deletion_vector_{uuid.UUID(int=1)}.bin")
    size, checksum = (struct.pack(">I", n) for n in (len(bitmap), zlib.crc32(bitmap)))
    vector.write_bytes(b"\x01" + size + bitmap + checksum)
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    stored = {"storageType": "u", "pathOrInlineDv": "0" * 19 + "1", "offset": 1}
    stored |= {"sizeInBytes": len(bitmap), "cardinality": len(gone)}
    removed = {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}
    commit = [{"remove": removed}, {"add": added | {"deletionVector": stored}}]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    expected = [i for i in range(100) if i not in gone]
    assert sorted(lake.rows()["id"].to_pylist()) == expected
    assert read(specs=[lake.place], part_bytes=part_bytes).lists["id"] == expected


def test_what_cannot_be_read_rightly_is_refused(kind, tmp_path, monkeypatch):
    lake, extra = kind(tmp_path), kind.__name__.lower()
    with pytest.raises(ValueError, match=f"Cannot read the {kind.__name__} table"):
        dill_learn.read(lake.place, table_version=99)
    monkeypatch.setitem(sys.modules, f"dill_learn._data.files.{extra}", None)
    for spec in (lake.place, f"{lake.place}/**/*.parquet"):
        with pytest.raises(ValueError, match=rf"pip install '\.\[{extra}\]'"):
            dill_learn.read(spec)


def test_other_table_formats_are_refused():
    Path("trips/.hoodie").mkdir(parents=True)
    for path in ("trips/a.parquet", "plain.parquet"):
        pq.write_table(orders(0, 3), path)
    for spec in ("trips", "trips/*.parquet"):
        with pytest.raises(ValueError, match="Hudi table"):
            dill_learn.read(spec)
    with pytest.raises(ValueError, match="not a Delta or Iceberg table"):
        dill_learn.read("plain.parquet", table_version=1)


def test_every_format_from_an_object_store(s3, client, tmp_path):
    rows, store = (
        pd.DataFrame({"label": [1, 0], "feature_1": [0.5, 2.5]}),
        fsspec.filesystem("s3", **s3),
    )
    for name in ("a.csv", "b.csv.gz", "c.csv.zip"):
        rows.to_csv(name, index=False)
    rows.to_csv("d.csv", index=False, encoding="utf-16")
    rows.to_json("e.jsonl", orient="records", lines=True)
    rows.to_parquet("f.parquet")
    rows.to_excel("g.xlsx", index=False)
    Path("h.svm").write_text("1 1:0.5\n0 1:2.5\n")
    Path("i.arff").write_text(
        "@attribute label real\n@attribute feature_1 real\n@data\n1,0.5\n0,2.5\n"
    )
    folder = f"s3://data/{tmp_path.name}"
    # Another client writes, so that the reader's own listing knows nothing of it.
    writer = type(store)(**s3, skip_instance_cache=True)
    for n, path in enumerate(sorted(tmp_path.iterdir()), 1):
        writer.put_file(path, f"{folder}/{path.name}")
        frame = dill_learn.read(f"{folder}/*", storage_options=s3).compute()
        assert frame.to_dict("list") == pd.concat([rows] * n).to_dict("list"), path.name
