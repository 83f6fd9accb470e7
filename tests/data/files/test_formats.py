import gzip
import io
import tarfile
import threading
from datetime import datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dill_learn._dask.files import frame_of
from dill_learn._data.columns import plain
from dill_learn._data.files import cursors, lines

ARFF = """% A comment
@RELATION demo
@attribute 'the size' numeric
@attribute code {0, 1, 'a b'}
@attribute class{+,-}

@DATA
"""


def parquet(columns, **options):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ("1.5, 0, +\r\n?, 1, -\r\n", "1"),
        ("1.5,0,+ % why\n% more\n?,'a b',-\n", "a b"),
        ("{0 1.5}\n{0 ?, 1 'a b', 2 -}\n", "a b"),
    ],
)
def test_arff(read, rows, code):
    expected = {"the size": [1.5, None], "code": ["0", code], "class": ["+", "-"]}
    assert read(ARFF + rows).lists == expected


def test_libsvm_fills_with_zeros_across_parts_and_files(read):
    result = read("+1 1:0.5 \n-1 3:2 # note\n", "1 2:1\n", part_bytes=4)
    features = {"feature_1": [0.5, 0, 0], "feature_2": [0, 0, 1], "feature_3": [0, 2, 0]}
    assert result.lists == {"label": [1, -1, 1], **features}


@pytest.mark.parametrize("part_bytes", [1, 1000])
def test_json_lines_whose_keys_and_types_vary(read, part_bytes):
    content = '{"a": 1, "b": {"c": "x"}, "t": "2024-01-31"}\n\n{"a": "2.5", "d": true}\n'
    assert read(content, part_bytes=part_bytes).lists == {
        "a": [1, 2.5],
        "b.c": ["x", None],
        "t": [datetime(2024, 1, 31), None],
        "d": [None, True],
    }


def test_a_small_json_array(read):
    assert read('[\n {"a": 1},\n {"a": 2}\n]\n').lists == {"a": [1, 2]}


@pytest.mark.parametrize("row_group_size", [3, 10, 25, 100])
def test_parquet_parts_are_bounded_whatever_the_row_groups(read, row_group_size):
    result = read(parquet({"n": range(95)}, row_group_size=row_group_size), part_bytes=160)
    assert result.lists["n"] == list(range(95))
    sizes = frame_of(result.table).map_partitions(len).compute()
    assert (sizes.max(), sizes.sum()) in [(9, 95), (10, 95)]


def test_parquet_files_that_disagree(read):
    paris = pd.to_datetime(["2024-01-01 09:00"]).tz_localize("Europe/Paris")
    january = {"n": [1], "late": [float("nan")], "t": paris, "s": [{"x": "NA"}]}
    february = {"n": ["2.5"], "late": ["a"], "t": paris.tz_convert("UTC"), "s": [{"x": "07"}]}
    lists = read(parquet(january), parquet(february)).lists
    assert [t.hour for t in lists.pop("t")] == [9, 9]
    assert lists == {"n": [1, 2.5], "late": [None, "a"], "s.x": ["NA", "07"]}


def test_an_integer_column_gains_a_blank_in_the_fourth_file(read):
    result = read(*["n,y\n1,a\n"] * 3, "n,y\n,b\n")
    assert result.lists["n"] == [1, 1, 1, None]
    lazy = frame_of(result.table)
    assert lazy.compute().dtypes.to_dict() == lazy.dtypes.to_dict()


def test_later_files_may_lack_the_header_or_a_column(read):
    result = read("a,b\n1,2\n", "3,4\n", "b\n6\n", "")
    assert result.lists == {"a": [1, 3, None], "b": [2, 4, 6]}
    assert "file2: Absent columns are missing values: 'a'" in result.notes
    assert "file3: Empty files are skipped" in result.notes


@pytest.mark.parametrize("spec", ["my [data]", "my*/**/*.CSV", "my*/year=*"])
def test_folders_and_globs(read, spec):
    for name in ("year=2024/part.10.CSV", "year=2024/part.2.CSV", "_SUCCESS", "README.md"):
        path = Path("my [data]", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"part,y\n{name.split('.')[-2:][0]},1\n")
    assert read(specs=[spec]).lists == {"part": [2, 10], "y": [1, 1], "year": [2024, 2024]}


def test_urls(read, tmp_path):
    Path("a.csv.gz").write_bytes(gzip.compress(b"n,y\n1,2\n"))
    Path("b.parquet").write_bytes(parquet({"n": [3], "y": [4]}))
    fsspec.filesystem("memory").pipe("/urls/c.csv", b"n,y\n5,6\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        base = f"http://127.0.0.1:{server.server_port}"
        try:
            specs = [f"{base}/a.csv.gz", f"file://{tmp_path}/b.parquet", "memory://urls"]
            assert read(specs=specs).lists == {"n": [1, 3, 5], "y": [2, 4, 6]}
        finally:
            server.shutdown()


def test_a_compressed_file_that_is_cut_short(read):
    with pytest.raises(ValueError, match="damaged or cut short"):
        read(gzip.compress(b"a,b\n" * 99)[:-9], suffix=".gz")


def test_a_cached_file_system_is_not_the_local_disk(read):
    fsspec.filesystem("memory").pipe("/cached/a.parquet", parquet({"n": [1]}))
    assert read(specs=["filecache::memory://cached/a.parquet"]).lists == {"n": [1]}


def test_the_names_of_partition_folders_are_decoded(read):
    rows = pd.DataFrame({"n": [1], "sales region": ["a/b"]})
    rows.to_parquet("t", partition_cols=["sales region"])
    assert read(specs=["t"]).lists == rows.to_dict("list")


def test_dictionaries_that_outgrow_their_indices_together(read):
    shops = [[f"{month}{i}" for i in range(100)] for month in "ab"]
    tables = [pa.table(pd.DataFrame({"shop": pd.Categorical(names)})) for names in shops]
    with pq.ParquetWriter("year", tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)
    assert read(specs=["year"]).lists["shop"] == shops[0] + shops[1]
    assert plain(pa.concat_tables(tables)["shop"]).to_pylist() == shops[0] + shops[1]


def test_periods_and_intervals_keep_their_meaning(read):
    pd.DataFrame({"month": pd.period_range("2025-01", periods=1, freq="M")}).to_parquet("a")
    assert read(specs="a").lists["month"] == [datetime(2025, 1, 1)]
    waits = duckdb.sql("select unnest([interval '1 month 2 days 3.5 seconds', null]) as wait")
    waits.write_parquet("b")
    seconds = 32 * 86_400 + 3.5
    assert read(specs="b").lists["wait"] == [seconds, None]
    assert plain(pa.table(waits)["wait"]).to_pylist() == [timedelta(seconds=seconds), None]


def test_a_stream_is_not_started_again_for_each_part():
    starts = []

    def start():
        starts.append(1)
        yield from range(20)

    order = [i ^ 1 for i in range(20)]
    assert [cursors.nth("key", start, i, i == 19) for i in order] == order
    assert len(starts) == 2


def test_long_fields_are_read_up_to_the_limit(read, monkeypatch):
    content = 'n,text\n1,"' + "long, \n" * 40_000 + '."\n2,short\n'
    assert [len(text) for text in read(content, part_bytes=9).lists["text"]] == [280_001, 5]
    monkeypatch.setattr(lines, "MAX_ROW_BYTES", 100_000)
    with pytest.raises(ValueError, match="row at line 2 is longer than the limit"):
        read(content, part_bytes=9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "file0 is empty"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 fields"),
        (parquet({"a": [1]})[:-9], "damaged or cut short"),
        (parquet({"a": [[[1]]]}), "Column 'a' holds maps, or lists of lists"),
        (bytes(range(32)) * 9, "not Parquet, CSV"),
        ("<!DOCTYPE html>\n<p>Not found", "web page"),
        ('{"a": 1}\n{"a": 2,}\n', "line 2 is not valid JSON"),
        ("1 1:2\n1 x:2\n", "line 2 is not valid LIBSVM"),
        ("1 2147483648:1\n", "above the limit, 2,147,483,647"),
        (ARFF + "1,0\n", "line 8 has 2 values for 3 attributes"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("stated", "cell"),
    [
        ("dd/MM/yyyy", "02/01/2024"),
        ('"MM/dd/yyyy HH:mm"', "'01/02/2024 00:00'"),
        ("'yyyyMMdd'", "20240102"),
        ("\"yyyy-MM-dd'T'HH:mm:ss\"", "2024-01-02T00:00:00"),
        ('"d MMM yyyy"', "'2 Jan 2024'"),
        ("dd/MM/yyyy", "2024-01-02"),
    ],
)
def test_arff_dates_follow_their_stated_format(read, stated, cell):
    head = f"@relation r\n@attribute t date {stated}\n@attribute y real\n@data\n"
    assert read(f"{head}{cell},1\n?,2\n").lists["t"] == [datetime(2024, 1, 2), None]


def tarred():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as writer:
        writer.addfile(tarfile.TarInfo("a.csv"))
    return archive.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(tarred(), "Unpack other archives", id="tar"),
        ("[[1, 2, 3], [4, 5, 6]]", "JSON arrays"),
        ("[1, 2, 3]\n[4, 5, 6]\n", "JSON arrays"),
        ("1,2 3:1 5:1\n3 2:1\n", "several labels"),
        ("@relation r\n@attribute x real\n@attribute y real\n@data\n1,2,{3}\n", "a weight"),
    ],
)
def test_near_relatives_of_the_formats_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)
