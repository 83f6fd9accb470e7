import datetime as dt
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import dask.dataframe as dd
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dill_learn
from dill_learn._dask.files import frame_of
from dill_learn._data.files.base import naming
from tests.checkpoint.models import ROOT, environment


def test_read_takes_the_commands_flags():
    Path("a.csv").write_text(
        "Sales\nzip\tday\tnote\ty\n007\t01/02/2024\tx\t1\n010\tvoid\ty\t2\nEnd\n"
    )
    options = {"delimiter": "tab", "skip_rows": 1, "skip_footer": 1, "missing": "void"}
    with pytest.raises(ValueError, match=r"--date-order mdy\. \(In Python: date_order=\)"):
        dill_learn.read("a.csv", **options)
    with pytest.warns(UserWarning, match="void"):
        frame = dill_learn.read(Path("a.csv"), date_order="dmy", text="ZIP", drop=[2], **options)
    assert isinstance(frame, dd.DataFrame)
    expected = {"zip": ["007", "010"], "day": [pd.Timestamp("2024-02-01"), pd.NaT], "y": [1, 2]}
    assert frame.compute().to_dict("list") == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"date_order": "ymd"}, "date_order must be one of"),
        ({"delimiter": "::"}, "one ASCII character"),
        ({"skip_rows": -1}, "0 or more"),
        ({"encoding": "klingon"}, "not a known encoding"),
        ({"target": "z"}, "no column 'z'"),
    ],
)
def test_wrong_options_are_named(options, message):
    Path("a.csv").write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match=message):
        dill_learn.read("a.csv", **options)


def test_a_file_with_only_a_header_is_an_empty_frame():
    fsspec.filesystem("memory").pipe("/read/a.csv", b"x,y\n")
    assert dill_learn.read("memory://read/a.csv", header=True).compute().shape == (0, 2)


def test_leading_zeros_are_not_lost_in_silence(read):
    assert "without its leading zeros" in read("zip,y\n007,1\n,2\nNA,3\n").notes


def test_backslash_escapes(read):
    content = "a,b\n" + "x,1\n" * 9 + 'Red\\, large,2\n"say \\"hi,\n\nyou\\"",\\N\ntwo\\\nlines,4\n'
    with pytest.raises(ValueError, match=r"line 11 has 3 fields.*--escape"):
        read(content)
    for part_bytes in (1, 1000):
        lists = read(content, escape="\\", part_bytes=part_bytes).lists
        assert lists["a"][9:] == ["Red, large", 'say "hi,\n\nyou"', "two\nlines"]
        assert lists["b"][9:] == [2, None, 4]


def test_a_fault_in_a_later_part_is_given_its_line(read):
    with pytest.raises(ValueError, match="line 53 has 3 fields"):
        read("Title\r\na,b\r\n" + "1,2\r\n" * 50 + "1,2,3\r\n", part_bytes=16)


@pytest.mark.parametrize("first", [2**53, -(2**63), 2**63 - 2, 2**64 - 3, 10**30])
def test_large_integers_are_exact(read, first):
    ids = [first, first + 1, None, first + 2]
    as_csv = "id,y\n" + "".join(f"{'NA' if id_ is None else id_},1\n" for id_ in ids)
    as_json = "".join(json.dumps({"id": id_, "y": 1}) + "\n" for id_ in ids)
    assert read(as_csv, as_json).lists["id"] == ids * 2
    assert "they are rounded" in read(as_csv, "id,y\n0.5,1\n").notes


def test_sparks_far_dates(read):
    times = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1)]
    pq.write_table(pa.table({"t": times}), "a", use_deprecated_int96_timestamps=True)
    assert read("t\n31/12/9999\n", specs=["a"]).lists["t"] == [times[0], *times]


def test_folders_are_columns_though_the_shell_expanded_the_glob(read):
    paths = [Path(f"run=1/region={region}/a.csv") for region in "ns"]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text("x\n1\n")
    for specs in (paths, [path.parent for path in paths]):
        assert read(specs=map(str, specs)).lists == {"x": [1, 1], "region": ["n", "s"]}


def test_a_nested_time_in_json_keeps_its_offset(read):
    (time,) = read('{"a": {"t": "2024-01-01T09:00:00+01:00"}}\n').lists["a.t"]
    assert str(time) == "2024-01-01 08:00:00+00:00"


@pytest.mark.parametrize("room", [1, 10**6])
@pytest.mark.parametrize("last", ["1;1;2024-01-01", "0,5;x;2024-01-01T09:00Z"])
def test_cached_parts_are_what_a_second_read_gives(read, room, last):
    content = "a;b;t\n" + "1.234;007;2024-01-31\n" * 9 + f"1.5e3;{2**60 + 1};\n" * ("x" not in last)
    kinds = {"b": "category"} if "x" in last else {}
    result = read(f"{content}{last}\n", kinds=kinds, part_bytes=60, cache_bytes=room, decimal=",")
    assert 1 <= len(result.table.cache.parts) <= room
    for _ in range(2):
        lazy = frame_of(result.table).compute(scheduler="sync")
        pd.testing.assert_frame_equal(lazy.reset_index(drop=True), result.frame)


def test_parquet_files_whose_integers_have_other_types(read):
    for name, ids in {"a": [2**60 + 1], "b": pa.array([7], pa.uint64()), "c": [2.0, None]}.items():
        pq.write_table(pa.table({"id": ids}), name)
    assert read(specs="ab").frame["id"].dtype == "Int64"
    assert "they are rounded" in read(specs="ac").notes
    assert read(specs="bc").notes == ""


def test_lists_of_whole_numbers_are_tags_on_request():
    pq.write_table(pa.table({"items": [[1, 2], [3]]}), "a")
    assert dill_learn.read("a", words="items").compute().shape == (2, 1)


@pytest.mark.parametrize("text", ['{"a":' * 3000 + "1" + "}" * 3000, '{"a":' + "[" * 3000])
def test_json_that_is_nested_too_deeply_is_refused(text):
    Path("a.jsonl").write_text(text)
    with pytest.raises(ValueError, match=r"a\.jsonl: its values are nested too deeply"):
        dill_learn.read("a.jsonl")


def test_changed_files_give_only_clear_errors():
    pytest.importorskip("resource")
    command = [sys.executable, "-m", "benchmarks.fuzz_files", "--cases=300"]
    done = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = json.loads(done.stdout)
    assert counts["cases"] == 300 and counts["opened"] > 40 and counts["refused"] > 100


def test_an_arff_date_format_that_repeats_a_field_is_passed_over():
    Path("a.arff").write_text('@attribute day date "yyyy-MM-yyyy"\n@data\n2024-01-31\n')
    assert dill_learn.read("a.arff").compute()["day"].tolist() == [pd.Timestamp("2024-01-31")]


def test_a_size_that_arrow_cannot_allocate_is_blamed_on_the_file():
    cause = "Cannot read a.parquet: it is damaged, or too large"
    with pytest.raises(ValueError, match=cause), naming(SimpleNamespace(name="a.parquet")):
        pa.allocate_buffer(2**60)
