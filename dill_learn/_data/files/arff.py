"""Weka's ARFF, dense or sparse. The readers in SciPy and liac-arff take whole files only."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from dill_learn._data.files.base import Span, tidy
from dill_learn._data.files.delimited import split_texts, texts_table
from dill_learn._data.files.lines import TextSource
from dill_learn._data.files.options import Options

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[^\s,{{}}]+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_WEIGHTED = re.compile(r",\s*\{[\d.\s]+\}$")
_JAVA_FIELDS = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"}
_JAVA_FIELDS |= {"HH": "%H", "H": "%H", "mm": "%M", "ss": "%S", "SSS": "%f", "'T'": "T"}


@dataclass
class Arff(TextSource):
    """`zeros` holds what each column is in a sparse row that leaves it out.

    `date_formats` holds the formats that the attributes state, in strptime's terms.
    """

    zeros: list[str] = field(default_factory=list)
    date_formats: dict[str, str] = field(default_factory=dict)

    def open(self, expected: frozenset[str]) -> list[Span]:
        for number, line in enumerate(self.head_lines(10**6, "@data"), 1):
            found = _ATTRIBUTE.match(line.strip())
            if found:
                self._add(tidy(_unquoted(found[1])), found[2])
            elif line.strip().lower().startswith("@data") and self.names:
                self.usual_target, self.skipped = self.names[-1], number
                return self.cut()
        raise ValueError("it lacks the @attribute or @data lines of an ARFF file.")

    def _add(self, name: str, type_: str) -> None:
        if type_.lower().startswith("relational") or name in self.names:
            raise ValueError(f"the attribute {name!r} is repeated or relational.")
        self.names.append(name)
        self.zeros.append([*_tokens(type_), ""][0] if type_.startswith("{") else "0")
        if type_.lower().startswith(("{", "string")):
            self.declared[name] = pa.string()
        if type_.startswith("{"):
            self.nominal.add(name)
        if type_.lower().startswith("date") and (format_ := _date_format(type_[4:])):
            self.date_formats[name] = format_

    def read(self, span: Span, names: list[str], notes: list[str]) -> pa.Table:
        table = self._texts(span, notes)
        for name in self.date_formats.keys() & set(names):
            # Dates that stray from the format, or whose format is unsound, are read like any text.
            with suppress(ValueError, re.error):
                times = pd.to_datetime(table[name].to_pandas(), format=self.date_formats[name])
                table = table.set_column(self.names.index(name), name, pa.array(times))
        return table

    def _texts(self, span: Span, notes: list[str]) -> pa.Table:
        block = self.block(span, notes)
        if not re.search(rb"""['"%{]""", block):
            lines = re.sub(rb"(?m)^\n", b"", block.translate(None, b" \t"))
            table = split_texts(lines, self.names, Options(quote=""), ",", "?")
            if table is not None:
                return table
        rows = []
        for k, line in enumerate(block.decode().split("\n")):
            try:
                rows.append(self._row(line.strip()))
            except ValueError as error:
                raise ValueError(f"{self.line(span.index, k)} {error}") from None
        return texts_table(list(filter(None, rows)), self.names)

    def _row(self, line: str) -> list[str]:
        cells, width = _tokens(line), len(self.names)
        if cells and _WEIGHTED.search(line):
            raise ValueError("ends with a weight, and weights cannot be read.")
        if not line.startswith("{"):
            if cells and len(cells) != width:
                raise ValueError(f"has {len(cells)} values for {width} attributes.")
            return cells
        row = list(self.zeros)
        try:
            for position, cell in zip(cells[::2], cells[1::2], strict=True):
                row[int(position)] = cell
        except (ValueError, IndexError):
            raise ValueError(f"is not a valid sparse row: {line!r:.60}.") from None
        return row


def _date_format(stated: str) -> str | None:
    """A Java date pattern as a strptime format, unless it has other fields than the usual."""
    pattern = [*_tokens(stated), ""][0]
    pieces = [found[0] for found in re.finditer(r"'T'|(\w)\1*|.", pattern)]
    if not all(piece in _JAVA_FIELDS or piece in "-/.: " for piece in pieces):
        return None
    return "".join(_JAVA_FIELDS.get(piece, piece) for piece in pieces)


def _tokens(line: str) -> list[str]:
    return ["" if t == "?" else _unquoted(t) for t in _TOKEN.findall(line) if t[0] != "%"]


def _unquoted(token: str) -> str:
    return re.sub(r"\\(['\"\\%])", r"\1", token[1:-1]) if token[0] in "'\"" else token
