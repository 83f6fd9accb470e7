import datetime as dt
import zipfile
from pathlib import Path

import openpyxl
import pytest

ROWS = [
    ["when", "city", "rate", "n", "paid"],
    [dt.datetime(2024, 1, 31, 9, 5), "Zürich", 1.234, 7, True],
    [dt.date(2024, 2, 1), 'a,"b"\nc', 2.125, None, False],
    [None, None, "#DIV/0!", 2**40, True],
]
EXPECTED = {
    "when": [dt.datetime(2024, 1, 31, 9, 5), dt.datetime(2024, 2, 1), None],
    "city": ["Zürich", 'a,"b"\nc', None],
    "rate": [1.234, 2.125, None],
    "n": [7, None, 2**40],
    "paid": [True, False, True],
}


def saved(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return ["book.xlsx"]


@pytest.mark.parametrize("above", [[], [["Sales by city"], []]])
@pytest.mark.parametrize("left", [[], [None]])
def test_a_sheet_is_a_table_wherever_it_begins(read, above, left):
    rows = [left + row for row in above + ROWS]
    assert read(specs=saved(orders=rows, blank=[])).lists == EXPECTED


def test_number_cells_do_not_follow_the_decimal_mark_of_text_cells(read):
    book = saved(orders=[["typed", "text", "unclear"], [1.234, "0,5", "1.234"], [2.5, "1,5", "1"]])
    expected = {"typed": [1.234, 2.5], "text": [0.5, 1.5], "unclear": [1234, 1]}
    assert read(specs=book).lists == expected
    assert read(specs=saved(orders=[["a"], [1.234]]), decimal=",").lists == {"a": [1.234]}


def test_a_merged_cell_is_in_each_of_its_rows(read):
    book = openpyxl.load_workbook(*saved(orders=[["shop", "n"], ["web", 1], [None, 2], [None, 3]]))
    book.active.merge_cells("A2:A3")
    book.save("book.xlsx")
    assert read(specs=["book.xlsx"]).lists["shop"] == ["web", "web", None]


def test_an_opendocument_sheet(read):
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table")
    )
    cells = ['"string" office:string-value="n"', '"float" office:value="1.5"']
    rows = "".join(
        f"<table:table-row><table:table-cell office:value-type={cell}/></table:table-row>"
        for cell in cells
    )
    with zipfile.ZipFile("book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<table:table table:name="a">{rows}</table:table>'
        book.writestr("content.xml", f"<office:body {spaces}>{sheet}</office:body>")
    assert read(specs=["book.ods"]).lists == {"n": [1.5]}


def test_several_sheets_are_listed(read):
    book = saved(Notes=[["Read me"]], Orders=ROWS)
    with pytest.raises(ValueError, match=r"the sheets 'Notes', 'Orders'. Name one with --sheet"):
        read(specs=book)
    assert read(specs=book, sheet="orders").lists == EXPECTED
    with pytest.raises(ValueError, match=r"no sheet 'May'. Its sheets are 'Notes', 'Orders'"):
        read(specs=book, sheet="May")


def test_totals_damage_and_text_under_a_workbooks_name(read):
    with pytest.raises(ValueError, match="looks like totals"):
        read(specs=saved(orders=[["a", "b"], [1, 2], [3, 4], ["Total", 6]]))
    with pytest.raises(ValueError, match="damaged, or is not a workbook"):
        read(Path("book.xlsx").read_bytes()[:-99], suffix=".xlsx")
    assert read("a\tb\n1\t2\n", suffix=".xls").lists == {"a": [1], "b": [2]}
