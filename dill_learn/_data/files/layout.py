"""Where the table is in a delimited file: its delimiter, header and first row.

The standard library's sniffer is misled by titles and decimal commas, so each delimiter is
tried with the `csv` reader, and the one that gives the most even table wins.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from dill_learn._data.files.base import key_of, position_name
from dill_learn._data.files.lines import MAX_ROW_BYTES
from dill_learn._data.files.options import Options
from dill_learn._data.spelling.amounts import is_gap

SPACES = " "

_DELIMITERS = ("\t", ";", "|", ",", SPACES)
_MAX_PREAMBLE = 100
_VALUE = re.compile(
    r"[-+\u2212]?[$€£]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s?[%$€£]?|[-+]?inf(inity)?|true|false"
    r"|\d+([-/.]\d+[-/.]\d+|:\d\d).*|\d+[ -][a-z]{3,9}[ -]\d+.*|[\d.,]+ [a-z]{1,3}",
    re.IGNORECASE,
)
_UNSPLIT = re.compile(r"[\t;|,]|^-?[\d.]+( +(-?[\d.]+|\?))+$")


@dataclass
class Row:
    """A row's cells, trimmed and as written, and the lines that it covers, counted from 0."""

    cells: list[str]
    written: list[str]
    start: int
    stop: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass
class TextLayout:
    delimiter: str
    width: int
    header: list[str] | None
    skipped: int
    padding: int = 0
    notes: list[str] = field(default_factory=list)


def split_rows(
    lines: Iterable[str], delimiter: str, options: Options, strict: bool = False
) -> Iterator[Row]:
    """The rows that hold anything, or with `keep_empty` all of them."""
    quote = options.quote
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_ROW_BYTES))
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        escapechar=options.escape,
        skipinitialspace=True,
        strict=strict,
    )
    start = 0
    for written in reader:
        cells = [cell.strip() for cell in written]
        if any(cells) or options.keep_empty:
            yield Row(cells, written, start, reader.line_num)
        start = reader.line_num


def find_layout(lines: list[str], options: Options, expected: frozenset[str]) -> TextLayout | None:
    """The layout of a file that begins with `lines`, or None if they hold nothing."""
    skip = options.skip_rows or 0
    lines = [""] * skip + lines[skip:]
    filled = replace(options, keep_empty=False)
    delimiter = options.delimiter or max(
        _DELIMITERS, key=lambda d: _evenness(list(split_rows(lines, d, filled)), d)
    )
    rows = list(split_rows(lines, delimiter, filled))
    if not rows:
        return None
    width = _usual_width(rows)
    for row, below in pairwise(rows):  # NumPy writes its header as a comment.
        if row.cells[0] == "#" and len(row.cells) == width + 1 and is_value(below.cells[0]):
            del row.cells[0]
    rows = _without_repeated_header(rows, expected)
    typed = _typed_columns([row for row in rows if len(row.cells) == width])
    top, is_header = _find_top(rows, width, typed, options, expected)
    layout = TextLayout(delimiter, width, None, rows[top].start)
    if top:
        title = " ".join(rows[0].filled)
        layout.notes.append(
            f"The lines above line {rows[top].start + 1} ({title!r:.40}) are not part of the "
            "table; --skip-rows sets where it starts"
        )
    elif not is_header and any(line.strip() for line in lines[: rows[0].start]):
        layout.skipped = skip  # They are rows without values.
    if is_header:
        _take_header(layout, rows[top:], typed)
        named = _is_named(rows[top], expected)
        if not (options.header or named) and (not typed or any(map(is_value, rows[top].cells))):
            layout.notes.append(
                f"Line {rows[top].start + 1} is read as the header; see --no-header"
            )
    # Delimiters at the ends of the rows make no columns.
    used = max(_used_width(cells) for cells in [layout.header or [], *(r.cells for r in rows)])
    layout.padding = max(layout.width - max(used, 1), 0)
    if layout.padding and not is_header:
        layout.notes.append("The blank field that ends each row is not counted as a column")
    return layout


def _without_repeated_header(rows: list[Row], expected: frozenset[str]) -> list[Row]:
    """Files that were joined end to end repeat their header, which would make it look like data."""
    first = rows[0]
    others = [row for row in rows if [row.cells[0].lstrip("\ufeff"), *row.cells[1:]] != first.cells]
    words_above_values = not any(map(is_value, first.cells)) and all(
        any(map(is_value, row.cells)) for row in others
    )
    return (
        [first, *others] if others and (words_above_values or _is_named(first, expected)) else rows
    )


def _used_width(cells: list[str]) -> int:
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1]), 0)


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _evenness(rows: list[Row], delimiter: str) -> float:
    if not rows or (width := _usual_width(rows)) == 1:
        return 0.3 if delimiter == "," else 0.0
    even = [row for row in rows if len(row.cells) == width]
    cells = [cell for row in even[-20:] for cell in row.cells[:100]]
    whole = [not _UNSPLIT.search(cell) or _is_lone_number(cell) for cell in cells]
    score = len(even) / len(rows) * (1 + 2 * sum(whole) / len(whole)) / 3
    return 0.9 * score if delimiter == SPACES else score


def _is_lone_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d{1,3}([.,\xa0\u202f]\d{3})*|\d+)([.,]\d+)?", cell) is not None


def is_value(cell: str) -> bool:
    return len(cell) < 64 and _VALUE.fullmatch(cell) is not None


def _typed_columns(rows: list[Row]) -> list[int]:
    """The columns that hold numbers, dates or booleans in the lower rows."""
    typed = []
    for j, cells in enumerate(zip(*(row.cells for row in rows[len(rows) // 2 :]), strict=True)):
        present = [cell for cell in cells[-40:] if not is_gap(cell)]
        if present and sum(map(is_value, present)) > 0.9 * len(present):
            typed.append(j)
    return typed


def _find_top(
    rows: list[Row], width: int, typed: list[int], options: Options, expected: frozenset[str]
) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    reach = 1 if options.skip_rows is not None else _MAX_PREAMBLE
    used = max(_used_width(row.cells) for row in rows if len(row.cells) == width)
    candidates = []
    for i, row in enumerate(rows[:reach]):
        fits = _could_name(row, width, used)
        if fits and (options.header or _is_header(row, rows[i + 1 :], typed, expected)):
            candidates.append(i)
        elif not _may_be_title(row, width):
            break
        names_follow = not _is_named(row, expected) and any(
            _is_named(after, expected) and not any(map(is_value, after.cells))
            for after in rows[i + 1 : i + 2]
        )
        whole = len({row.cells[0], *row.filled}) >= used and not (typed and names_follow)
        if candidates and (len(candidates) > 3 or whole):
            break
    if candidates and options.header is not False:
        return max(
            candidates, key=lambda i: (_is_named(rows[i], expected), len(set(rows[i].filled)))
        ), True
    firsts = Counter(row.cells[0] for row in rows)
    for i, row in enumerate(rows[:reach]):
        padded = used > 2 and firsts[row.cells[0]] == 1 and _used_width(row.cells) == 1
        if i == reach - 1 or not (
            _may_be_title(row, width) and (len(row.cells) != width or padded)
        ):
            return i, bool(options.header)
    return 0, bool(options.header)


def _is_named(row: Row, expected: frozenset[str]) -> bool:
    return any(key_of(cell) in expected and not is_value(cell) for cell in row.cells)


def _could_name(row: Row, width: int, used: int) -> bool:
    """Whether a row has about one cell for each column."""
    filled = len(row.filled)
    if len(row.cells) < width - 1 or filled > width:
        return False
    return filled > 1 or (len(row.cells) >= width and used <= 2)


def _may_be_title(row: Row, width: int) -> bool:
    filled = row.filled
    if filled[0].startswith(("#", "%", "//")) and not is_value(filled[-1]):
        return True
    if len(row.cells) == width:
        return not is_value(filled[0]) and len(filled) <= min(2, width / 2)
    return not is_value(filled[0]) and (len(filled) <= 2 or not any(map(is_value, filled)))


def _is_header(row: Row, below: list[Row], typed: list[int], expected: frozenset[str]) -> bool:
    cells = row.cells
    below = [r for r in below if len(r.cells) >= len(row.filled)]
    recurring = sum(
        any(cell and r.cells[j : j + 1] == [cell] for r in below)
        for j, cell in enumerate(cells[:50])
    )
    named = _is_named(row, expected)
    if named and 2 * recurring < min(len(cells), 50):
        return True
    if not typed:
        if key_of(position_name(1)) in expected:  # The model learned from files without a header.
            return False
        return len(set(row.filled)) == len(row.filled) and 10 * recurring < min(len(cells), 50)
    in_typed = [cells[j] for j in typed if j < len(cells) and not is_gap(cells[j])]
    words = sum(not is_value(cell) for cell in in_typed)
    if words and (2 * words >= len(in_typed) or named):
        return True
    if cells == ["", *map(str, range(len(cells) - 1))] and len(cells) > 2:
        return all(r.cells[0] for r in below)  # As pandas writes an index and default labels.
    return _counts_up(cells) and not any(_counts_up(r.cells) for r in below[:1])


def _counts_up(cells: list[str]) -> bool:
    """Whether the cells number the columns, 0, 1, 2..., or name them by year."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 7]
    return (
        len(numbers) >= max(3, len(cells) / 2)
        and all(cell.isdecimal() or not is_value(cell) for cell in cells)
        and (numbers[0] == 0 or 1800 < numbers[0] < 2100)
        and all(b == a + 1 for a, b in pairwise(numbers))
    )


def _take_header(layout: TextLayout, rows: list[Row], typed: list[int]) -> None:
    header, layout.skipped = list(rows[0].cells), rows[0].stop
    header[0] = header[0].removeprefix("# ")
    while len(header) > layout.width and not header[-1]:
        header.pop()
    if len(header) == layout.width - 1:
        # Either each row ends with a delimiter, or it starts with a name, as R writes it.
        ends_blank = not any(row.cells[-1] for row in rows[1:] if len(row.cells) == layout.width)
        header.insert(len(header) if ends_blank else 0, "")
        if not ends_blank:
            layout.notes.append("The header lacks one name, so the first column has none")
    layout.header, layout.width = header, len(header)
    if len(rows) > 2 and _is_units(rows[1], typed):
        layout.skipped = rows[1].stop
        layout.notes.append(f"Line {rows[1].start + 1} holds units or names, and is not a row")


def _is_units(row: Row, typed: list[int]) -> bool:
    words = [row.cells[j] for j in typed if j < len(row.cells) and not is_gap(row.cells[j])]
    if any(map(is_value, row.cells)):
        return False
    dashes = set(row.cells) <= {"", "-"}
    return (len(typed) > 1 and (bool(words) or dashes)) or any(word[0] in "([" for word in words)
