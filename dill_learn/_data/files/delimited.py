"""CSV, TSV and their relatives. Every cell is read as text, and typed later."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dill_learn._data.files.base import Span, key_of, position_name, tidy
from dill_learn._data.files.layout import SPACES, Row, find_layout, is_value, split_rows
from dill_learn._data.files.lines import TextSource
from dill_learn._data.files.options import Options

_SKIPPED = "Rows without any value are skipped"
_KEPT = "Rows without any value get a prediction too"
_TOTAL = re.compile(r"(grand )?(totals?|totaal|totale|sum|summe|gesamt):?", re.IGNORECASE)


@dataclass
class Delimited(TextSource):
    """`padding` counts the blank fields that end each row. `header` has the names as written."""

    delimiter: str = ","
    padding: int = 0
    header: tuple[str, ...] = ()

    def open(self, expected: frozenset[str]) -> list[Span]:
        lines = self.head_lines(300 + (self.options.skip_rows or 0))
        if "skip_rows" in self.options.remembered:
            _refuse_skipped_header(lines[: self.options.skip_rows], expected)
        layout = find_layout(lines, self.options, expected)
        if layout is None:
            return []
        self.delimiter, self.skipped = layout.delimiter, layout.skipped
        self.notes += layout.notes
        self.named = layout.header is not None
        self.padding, width = layout.padding, layout.width - layout.padding
        self.header = tuple((layout.header or [])[:width])
        self.names = self._distinct(list(self.header) or [""] * width)
        return self.cut()

    def _distinct(self, header: list[str]) -> list[str]:
        names, seen = [], Counter[str]()
        for j, cell in enumerate(header):
            name = tidy(cell) or position_name(j)
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
            if seen[name] > 1:
                self.notes.append(f"The name {name!r} is repeated, and read as {names[-1]!r}")
        return names

    def open_field(self, lines: bytes) -> bytes:
        quote, escape = self.options.quote, self.options.escape
        if escape:
            lines = re.sub(re.escape(escape.encode()) + rb"(?:\r\n|(?s:.))", b"x", lines)
        if quote and quote.encode() in lines:
            # A quotation mark opens a field only at its start. Elsewhere, as in 5", it is text.
            q, end = rf"\x{ord(quote):02x}", rf"\x{ord(self.delimiter):02x}\r\n"
            end += r"\t" * (self.delimiter == SPACES)
            field = rf" *({q}([^{q}]|{q}{q})*{q}([^{q}{end}][^{end}]*)?|[^{q} {end}][^{end}]*)?"
            text = pa.array([lines], pa.large_binary())
            if pc.match_substring_regex(text, rf"\A({field}[{end}])*{field}\z").false_count:
                return quote.encode()
        return b"" if lines.endswith((b"\n", b"\r")) else b"x"

    def read(self, span: Span, names: list[str], notes: list[str]) -> pa.Table:
        block = self.block(span, notes)
        if self.options.escape == "\\":  # The same databases write \N for a gap.
            block = re.sub(rb"(?<![^%s\n])\\N\b" % re.escape(self.delimiter.encode()), b"", block)
        table = self._read_quickly(block, notes)
        if table is None:
            table = self._read_by_row(block, span, notes)
        table = self._without_headers(table, notes)
        if span.last and self.options.skip_footer is None:
            _refuse_totals(table)
        return table

    def check_footer(self, line: str) -> None:
        rows = list(split_rows([line], self.delimiter, self.options))
        whole = rows and len(rows[0].filled) == len(self.names)
        if whole and "skip_footer" in self.options.remembered and not _TOTAL.match(line):
            raise ValueError(
                f"the model's first files had a footer, but {line!r:.60} looks like a row. Pass "
                "--skip-footer to say how many rows to leave out."
            )

    def _without_headers(self, table: pa.Table, notes: list[str]) -> pa.Table:
        """Files that were joined end to end repeat their header."""
        if sum(bool(cell) and not is_value(cell) for cell in self.header) < 2:
            return table
        repeats = np.ones(len(table), bool)
        for column, cell in zip(table.columns, self.header, strict=True):
            repeats &= pc.equal(pc.utf8_trim(column.fill_null(""), " \t\ufeff"), cell).to_numpy()
            if not repeats.any():
                return table
        notes.append("Rows that repeat the header are skipped")
        return table.filter(~repeats)

    def _read_quickly(self, block: bytes, notes: list[str]) -> pa.Table | None:
        """Arrow's reader, unless the part needs one that is more lenient or more careful."""
        quote, delimiter = self.options.quote, self.delimiter
        quoted = bool(quote) and quote.encode() in block
        if quoted and (delimiter == SPACES or f"{delimiter} {quote}".encode() in block):
            return None
        if delimiter == SPACES:
            block = b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
        padding = [f" {j}" for j in range(self.padding)]
        table = split_texts(block, self.names + padding, self.options, delimiter)
        if table is None or any(table[name].null_count < len(table) for name in padding):
            return None
        if quoted and len(table) != block.count(b"\n") + (not block.endswith(b"\n")):
            return None
        filled = _without_blank_rows(table.drop_columns(padding))
        if len(filled) < len(table):
            if self.options.keep_empty:
                return None
            notes.append(_SKIPPED)
        return filled

    def _read_by_row(self, block: bytes, span: Span, notes: list[str]) -> pa.Table:
        lines = block.decode().removesuffix("\n").split("\n")
        width = len(self.names)
        rows = []
        for row in split_rows(lines, self.delimiter, replace(self.options, keep_empty=True)):
            if row.stop - row.start > 1:
                self._check_quotes(lines, row, span)
            if not row.filled:
                kept = self.options.keep_empty and (len(row.cells) > 1 or width == 1)
                notes.append(_KEPT if kept else _SKIPPED)
                rows += [[""] * width] * kept
            elif self._is_aligned_by_tabs(row):
                notes.append("In rows of numbers with too many tabs, a run of tabs counts as one")
                rows.append(row.filled)
            elif len(row.cells) < width or any(row.cells[width:]):
                line = lines[row.start]
                escapes = any(f"\\{c}" in f"{line}\n" for c in (self.delimiter, '"', "\n"))
                advice = "Mend it, or see --delimiter, --quote, --skip-rows and --skip-footer"
                if escapes and not self.options.escape:
                    advice = "If a backslash escapes the character after it, pass --escape '\\'"
                raise ValueError(
                    f"{self.line(span.index, row.start)} has {len(row.cells)} fields where the "
                    f"table has {width}: {line!r:.60}. {advice}."
                )
            else:
                rows.append(row.written[:width])
        return texts_table(rows, self.names)

    def _is_aligned_by_tabs(self, row: Row) -> bool:
        width = len(self.names)
        if self.delimiter != "\t" or not any(row.cells[width:]):
            return False
        return len(row.filled) == width and all(map(is_value, row.filled))

    def _check_quotes(self, lines: list[str], row: Row, span: Span) -> None:
        """A stray quotation mark must not swallow the rows that follow it."""
        try:
            list(split_rows(lines[row.start : row.stop], self.delimiter, self.options, True))
        except csv.Error:
            raise ValueError(
                f"a quotation mark on {self.line(span.index, row.start)} is not closed. "
                "Mend it, or pass --quote none."
            ) from None


def split_texts(
    block: bytes, names: list[str], options: Options, delimiter: str, gap: str = ""
) -> pa.Table | None:
    """A block's cells as text, or None if its rows are not all as wide as `names`."""
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=options.quote or False,
                escape_char=options.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", gap],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None


def texts_table(rows: list[list[str]], names: list[str]) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table([pa.array([c or None for c in cells], pa.string()) for cells in columns], names)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = np.ones(len(table), bool)
    for column in table.columns:
        blank &= pc.utf8_is_space(column).fill_null(True).to_numpy()
        if not blank.any():
            return table
    return table.filter(~blank)


def _refuse_skipped_header(skipped: list[str], expected: frozenset[str]) -> None:
    for number, line in enumerate(skipped, 1):
        if sum(key_of(cell) in expected for cell in re.split(r'[,;|\t"]', line)) > 1:
            raise ValueError(
                f"line {number} looks like the header, and in the model's first files it was "
                "skipped. Pass --skip-rows to say where the table starts."
            )


def _refuse_totals(table: pa.Table) -> None:
    for column in table.columns[:3] if len(table) > 1 else []:
        cell = column[-1].as_py()
        if cell and _TOTAL.fullmatch(cell.strip()) and pc.sum(pc.equal(column, cell)).as_py() == 1:
            raise ValueError(
                f"its last row ({cell!r}) looks like totals. Pass --skip-footer 1 to leave it "
                "out, or --skip-footer 0 to keep it."
            )
