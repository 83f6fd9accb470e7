"""A file as people really save it reads the same as the clean one."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import unicodedata
import zipfile
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

EXPECTED = {
    "when": [datetime(2024, 1, 31, 9, 5), datetime(2024, 2, 1, 0, 30), datetime(2024, 5, 3, 17)],
    "city": ["Zürich", None, "São Paulo"],
    "amount": [1234.5, -0.25, None],
    "paid": [True, False, True],
    "label": ["yes", "no", "yes"],
}


def table(delimiter=",", date="%Y-%m-%d %H:%M:%S", amounts=("1234.5", "-0.25"), gap="", quoting=0):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=quoting)
    writer.writerow(EXPECTED)
    rows = zip(*(EXPECTED | {"amount": [*amounts, gap]}).values(), strict=True)
    writer.writerows([f"{t:{date}}", city or gap, *rest] for t, city, *rest in rows)
    return text.getvalue()


def zipped(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("data.csv", data)
    return archive.getvalue()


CLEAN = table()
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": table(";", amounts=("1234,5", "-0,25")),
    "points between thousands": table(";", amounts=("1.234,5", "-0,25")),
    "spaces between thousands": table(";", amounts=("1\xa0234,5", "\u22120,25")),
    "commas between thousands": table(amounts=("1,234.5", "-.25")),
    "exponents": table(amounts=("1.2345E+03", "-2.5e-1")),
    "tabs": table("\t"),
    "bars": table("|"),
    "runs of spaces": table(" ", "%Y-%m-%dT%H:%M", gap="NA").replace("T17:00 ", "T17:00 \t  "),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": table(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas on rows alone": CLEAN.replace("yes\n", "yes,\n").replace("no\n", "no,\n"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": table("\t").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "spaces in the header": CLEAN.replace("city,", " city ,"),
    "capital booleans": CLEAN.replace("True", "TRUE").replace("False", "false"),
    "day first": table(date="%d/%m/%Y %H:%M"),
    "month first": table(date="%m/%d/%y %I:%M:%S %p"),
    "dotted dates": table(date="%d.%m.%Y %H:%M"),
    "slashed dates": table(date="%Y/%m/%d %H:%M"),
    "month names": table(date="%d %b %Y %H:%M"),
    "long dates": table(date="%A, %B %d, %Y %H:%M"),
}
PACKED = {
    ".gz": gzip.compress(CLEAN.encode(), mtime=0),
    ".bz2": bz2.compress(CLEAN.encode("utf-16")),
    ".xz": lzma.compress(CLEAN.encode()),
    ".ZIP": zipped(CLEAN),
    ".zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}
NOTED = {
    "question marks": (table(gap="?"), "'?' (2)"),
    "NA": (table(gap="NA"), "'NA' (2)"),
    "spreadsheet error": (CLEAN.replace("Paulo,", "Paulo,#DIV/0!"), "'#DIV/0!' (1)"),
    "blank rows": (CLEAN.replace("no\n", "no\n\n  \n,,,,\n"), "without any value"),
    "title": ("Sales, by city\n\n" + CLEAN, "above line 3"),
    "padded title": ("Sales,,,,\nExported,2024-06-01,,,\n,,,,\n" + CLEAN, "above line 4"),
    "sep line": ("sep=;\n" + table(";"), "above line 2"),
    "two headers": ("Order,,Money,,Result\n" + CLEAN, "above line 2"),
    "units row": (CLEAN.replace("label\n", "label\n,,EUR,,\n"), "Line 2 holds units"),
    "currency": (table(amounts=("$1,234.50", "-$0.25")), "without the unit '$'"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table(read, name):
    assert read(SAME[name]).lists == EXPECTED


@pytest.mark.parametrize("name", NOTED)
def test_the_same_table_with_a_note(read, name):
    content, note = NOTED[name]
    result = read(content)
    assert result.lists == EXPECTED
    assert note in result.notes


@pytest.mark.parametrize("suffix", PACKED)
def test_a_compressed_file_is_told_by_its_name(read, suffix):
    assert read(PACKED[suffix], suffix=suffix).lists == EXPECTED
    with pytest.raises(ValueError, match="a compressed file in one of"):
        read(PACKED[suffix])


@pytest.mark.parametrize("rows_before", [0, 3000])
def test_an_older_encoding_must_be_named(read, rows_before):
    content = ("city,n\n" + "Oslo,1\n" * rows_before + "Zürich €,2\n").encode("cp1252")
    with pytest.raises(ValueError, match=r"--encoding.*cp1252"):
        read(content)
    assert read(content, encoding="cp1252").lists["city"][-1] == "Zürich €"
    assert "looks like UTF-8" in read(CLEAN, encoding="cp1252").notes
    assert read(CLEAN.encode("utf-16"), encoding="cp1252").lists == EXPECTED


def test_a_clean_file_needs_no_note(read):
    assert read(CLEAN).notes == ""


def test_files_in_different_spellings_join(read):
    shouting = SAME["day first"].replace("when,city", "WHEN, City ")
    result = read(CLEAN, SAME["semicolons and decimal commas"], shouting, SAME["month first"])
    assert result.lists == {name: values * 4 for name, values in EXPECTED.items()}


@pytest.mark.parametrize(
    ("content", "flag", "options", "values"),
    [
        ("a,b\n01/02/2024,1\n", "--date-order", {"date_order": "mdy"}, [datetime(2024, 1, 2)]),
        ("a;b\n1.234;1\n", "--decimal", {"decimal": ","}, [1234]),
        ("a\tb\n1,234\t1\n", "--decimal", {"decimal": ","}, [1.234]),
        ("a,b\n1,2\n3,4\nTotal,6\n", "--skip-footer", {"skip_footer": 1}, [1, 3]),
        ("a,b\n1,2\n3,4\n(2 rows)\n", "line 4 has 1 fields", {"skip_footer": 1}, [1, 3]),
        ('a,b\nx,1\nx,1\n"y,2\n"z,3\n', "--quote none", {"quote": ""}, ["x", "x", '"y', '"z']),
        (
            "a,b\n" + "1,2\n" * 9 + "void,2\n",
            "row 10 of file0 has 'void'. Pass --missing",
            {"missing": ("void",)},
            [1] * 9 + [None],
        ),
    ],
)
def test_doubt_names_the_flag_that_settles_it(read, content, flag, options, values):
    with pytest.raises(ValueError, match=flag):
        read(content)
    assert read(content, **options).lists["a"] == values


def test_one_clear_value_settles_other_columns_and_files(read):
    assert read("a;b\n1.234;0,5\n").lists["a"] == [1234]
    assert read("a,b\n01/02/2024,1\n", "a,b\n13/02/2024,1\n").lists["a"][0].month == 2


@pytest.mark.parametrize("cells", ["1.5\n1,5", "13/01/2024\n01/13/2024"])
def test_mixed_spellings_are_refused(read, cells):
    with pytest.raises(ValueError, match="spelled unlike the others"):
        read("a;b\n" + cells.replace("\n", ";1\n") + ";1\n")


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["2", "3", "4", "5more"], ["2", "3", "4", "5more"], "only 75%"),
        (["2", "3"] * 9 + ["more"] * 3, ["2", "3"] * 9 + ["more"] * 3, "only 86%"),
        (["+", "-", "None"], ["+", "-", "None"], ""),
        (["1", "-", "None"], [1, None, None], "'-' (1)"),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"], ""),
        (["17:24:00", "12:01 AM"], [62640, 60], ""),
        (["Oslo", "oslo."], ["Oslo", "oslo."], "count as different"),
        (["45322", "45323.5"], [45322, 45323.5], "--time 'day'"),
    ],
)
def test_doubtful_columns(read, cells, values, note):
    result = read("day,n\n" + "".join(f"{cell},1\n" for cell in cells))
    assert result.lists["day"] == values
    assert note in result.notes


def test_a_spreadsheets_day_numbers(read):
    assert "--time 'placed'" in read("placed,n\n45322,1\n45390,2\n").notes
    assert read("salary,n\n45322,1\n62000,2\n").notes == ""
    result = read("day,n\n45322.37847,1\n", kinds={"day": "time"})
    assert result.lists["day"] == [datetime(2024, 1, 31, 9, 5)]


def test_offsets_keep_the_instant(read):
    times = read("t,n\n2024-01-01T09:00+01:00,1\n", "t,n\n1 Jan 2024 08:00 GMT,1\n").lists["t"]
    assert [str(t) for t in times] == ["2024-01-01 08:00:00+00:00"] * 2


def test_a_number_can_mark_a_gap(read):
    assert read("a,b\n-999.0,1\n5,1\n", missing=("-999",)).lists["a"] == [None, 5]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("M,0.4,15\nF,0.5,7\n", ["column_0", "column_1", "column_2"], 2),
        ("?,?,a\n1,2,b\n3,4,a\n", ["column_0", "column_1", "column_2"], 3),
        ("1,5;2,5\n3,5;4,5\n", ["column_0", "column_1"], 2),
        ("1,5 2,5\n3,5 4,5\n", ["column_0", "column_1"], 2),
        ("low,yes\nhigh,no\nlow,no\n", ["column_0", "column_1"], 3),
        ("risk,ok\nhigh,no\nlow,no\n", ["risk", "ok"], 2),
        (",name\nk,Ann\nm,Bo\n", ["column_0", "name"], 2),
        ("0,1,2\n5,3,8\n1,1,0\n", ["0", "1", "2"], 2),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', ["column_0", "a", "b"], 2),
        ("# a b\n1 2\n3 4\n", ["a", "b"], 2),
        ("a,a\n1,2\n", ["a", "a (2)"], 1),
        ("x,X\n1,2\n", ["x", "X"], 1),
        ("Shells,,\nM,1,2\nF,3,4\n", ["column_0", "column_1", "column_2"], 2),
        ("Cells,,\n7,1,2\n8,3,4\n", ["column_0", "column_1", "column_2"], 2),
        ("M,,\nM,1,2\nF,3,4\n", ["column_0", "column_1", "column_2"], 3),
        ("a,b\n-,-\n1,2\n3,4\n", ["a", "b"], 2),
        ('1.5   8\t"a b"\n2.5   ?\t"c d"\n', ["column_0", "column_1", "column_2"], 2),
        ("EI,k1,CCA\nEI,k2,AGA\nIE,k3,GAG\n\x1a", ["column_0", "column_1", "column_2"], 3),
        ("x\n1\n2\n", ["x"], 2),
    ],
)
def test_headers(read, content, names, rows):
    frame = read(content).frame
    assert (list(frame), len(frame)) == (names, rows)


@given(
    st.lists(st.text('ab,;" \n', max_size=8).map("x{}x".format), min_size=1, max_size=12),
    st.integers(1, 40),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_parts_end_only_where_rows_do(read, texts, part_bytes, newline, pack):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([["n", "text"], *enumerate(texts)])
    content = pack(text.getvalue().replace("\n", newline).encode())
    suffix = ".gz" if pack is gzip.compress else ""
    result = read(content, part_bytes=part_bytes, delimiter=",", suffix=suffix)
    assert result.lists == {"n": list(range(len(texts))), "text": texts}


def test_an_inch_mark_opens_no_quotation(read):
    result = read('n,size\n1,5" nail\n2,bolt\n3,7" nail\n', part_bytes=1)
    assert result.lists["size"] == ['5" nail', "bolt", '7" nail']
    assert len(result.table.parts) == 3


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200.50", "($300.00)", "$(2.50)", "0"], [1200.5, -300, -2.5, 0]),
        (["1,200.50", "(1,300.25)"], [1200.5, -1300.25]),
        (["(632.6)", "1464.53-", "2"], [-632.6, -1464.53, 2]),
        (["₹1,099.50", "₹ 20"], [1099.5, 20]),
        (["R$ 1.234,56", "-R$ 0,50"], [1234.56, -0.5]),
        (
            ["2024年1月31日", "2024年02月01日 09:30"],
            [datetime(2024, 1, 31), datetime(2024, 2, 1, 9, 30)],
        ),
        (["1", "<null>"], [1, None]),
        (["$", "$$", "$"], ["$", "$$", "$"]),
        (["(1)", "(1,2)"], ["(1)", "(1,2)"]),
        (["$5", "€6"], ["$5", "€6"]),
        (["20141013T090500"], [datetime(2014, 10, 13, 9, 5)]),
        (["Mon Apr  6 22:19:45 2009"], [datetime(2009, 4, 6, 22, 19, 45)]),
        (["Mon Apr 06 22:19:45 +0200 2009"], [datetime(2009, 4, 6, 20, 19, 45, tzinfo=UTC)]),
        (["10/Oct/2000:13:55:36 -0700"], [datetime(2000, 10, 10, 20, 55, 36, tzinfo=UTC)]),
        (["Dec-2011", "May 2012"], [datetime(2011, 12, 1), datetime(2012, 5, 1)]),
    ],
)
def test_spellings_of_ledgers_and_logs(read, cells, values):
    assert read("a,b\n" + "".join(f'"{cell}",1\n' for cell in cells)).lists["a"] == values


@pytest.mark.parametrize(
    ("pattern", "noted"),
    [
        ("{}.5K", True),
        ("kr {}.50", True),
        ("{} de mayo de 2024", True),
        ("20{}-01", True),
        ("2009-06-15 17:{} PST", True),
        ("shop {}", False),
    ],
)
def test_an_unknown_spelling_of_numbers_or_times_gets_a_note(read, pattern, noted):
    cells = [pattern.format(i) for i in range(10, 30)]
    result = read("a,b\n" + "".join(f"{cell},1\n" for cell in cells))
    assert result.lists["a"] == cells
    assert ("not in a known spelling" in result.notes) == noted


def test_files_joined_end_to_end(read):
    result = read(CLEAN + "\ufeff" + CLEAN + CLEAN)
    assert result.lists == {name: values * 3 for name, values in EXPECTED.items()}
    assert "repeat the header" in result.notes


def test_a_doubled_tab_among_numbers(read):
    rows = "1\t2\t3\n" * 20
    result = read(rows + "4\t\t5\t6\n7\t\t9\n")
    assert result.lists["column_1"][-2:] == [5, None]
    assert "a run of tabs" in result.notes
    with pytest.raises(ValueError, match="line 21 has 4 fields"):
        read(rows + "4\t\tsome\twords\n")


def test_a_blank_first_row_gets_a_note(read):
    assert "without any value" in read(",,\n1,2,3\n").notes


def test_the_default_labels_of_a_narrow_frame_are_a_header(read):
    assert read(",0,1\n0,5,6\n1,7,8\n").lists == {"column_0": [0, 1], "0": [5, 7], "1": [6, 8]}
    assert read(",0,1\n,5,6\n1,7,8\n").lists["column_1"] == [0, 5, 7]
