"""Workbooks. A sheet is written out as CSV, so that titles, headers and totals follow one rule."""

import csv
import datetime
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, TextIO

from dill_learn._data.files.base import Span, missing_extra
from dill_learn._data.files.delimited import Delimited
from dill_learn._data.files.paths import File
from dill_learn._data.frames import listed
from dill_learn._data.numbers import EXACT


class _Sheet(NamedTuple):
    """`last_texts` has, for each column, the last line in which it holds text, or -1."""

    text: str
    last_texts: list[int]


@dataclass
class Workbook(Delimited):
    def open(self, expected: frozenset[str]) -> list[Span]:
        self.options = replace(self.options, delimiter=",", quote='"', escape=None, encoding=None)
        spans = super().open(expected)
        last_texts = _sheet(self.file, self.options.sheet).last_texts
        pairs = zip(self.names, last_texts, strict=False)
        self.pointed = {name for name, line in pairs if line < self.skipped}
        return spans

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        self.seekable = False
        yield io.StringIO(_sheet(self.file, self.options.sheet).text, newline="")


@lru_cache(1)  # Each pass over the rows would otherwise parse the workbook again.
def _sheet(file: File, name: str | None) -> _Sheet:
    try:
        import python_calamine as calamine
    except ImportError:
        raise missing_extra("excel") from None
    has_merges = file.suffix != ".ods"  # The library cannot tell those of OpenDocument.
    try:
        with file.open() as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        sheet = book.get_sheet_by_name(_chosen(book, name), load_merged_cells=has_merges)
        rows = sheet.to_python(skip_empty_area=False) or [[]]
    except calamine.CalamineError as error:
        raise ValueError(f"it is damaged, or is not a workbook ({error}).") from None
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1] if column < len(rows[0]) else ():
            row[column] = rows[top][column]  # A cell that spans rows is shown in each of them.
    left = sheet.start[1] if sheet.start else 0
    text, last_texts, line = io.StringIO(), [-1] * sheet.width, 0
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        cells = [_written(value) for value in row[left:]]
        writer.writerow(cells)
        for j, value in enumerate(row[left:]):
            if isinstance(value, str) and any(map(str.isdigit, value)):
                last_texts[j] = line
        line += 1 + sum(cell.count("\n") for cell in cells)
    return _Sheet(text.getvalue(), last_texts)


def _chosen(book: Any, name: str | None) -> str:
    import python_calamine as calamine

    if name is not None:
        matches = [title for title in book.sheet_names if title.casefold() == name.casefold()]
        if matches:
            return matches[0]
        raise ValueError(f"it has no sheet {name!r}. Its sheets are {listed(book.sheet_names)}.")
    filled = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        and sheet.visible == calamine.SheetVisibleEnum.Visible
    ]
    if len(filled) > 1:
        filled = [
            title
            for title in filled
            if book.get_sheet_by_name(title, load_merged_cells=False).height
        ]
    if len(filled) > 1:
        raise ValueError(f"it has the sheets {listed(filled, 30)}. Name one with --sheet.")
    return (filled or book.sheet_names)[0]


def _written(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT:
        return str(int(value))
    if isinstance(value, datetime.date):
        return value.isoformat()
    # The writer would not quote a lone carriage return.
    return str(value).replace("\r\n", "\n").replace("\r", "\n")
