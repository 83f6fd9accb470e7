"""JSON Lines, and a JSON array of objects that is small enough to be one part."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.json

from dill_learn._data.files.base import Span, flattened
from dill_learn._data.files.lines import TextSource
from dill_learn._data.numbers import is_float, is_large


@dataclass
class JsonLines(TextSource):
    def open(self, expected: frozenset[str]) -> list[Span]:
        self.skipped = self.options.skip_rows or 0
        spans = self.cut()
        names = (name for span in spans for name in self.read(span, [], self.notes).column_names)
        self.names = list(dict.fromkeys(names))
        return spans

    def read(self, span: Span, names: list[str], notes: list[str]) -> pa.Table:
        block = self.block(span, notes)
        if re.match(rb"\s*\[", block):
            if span.index or not span.last:
                raise ValueError("it is one large JSON array. Write one object on each line.")
            return _table(self._records(block.decode(), span, 0, True))
        with suppress(pa.ArrowException):  # A key changes type, or a line is at fault.
            table = flattened(_read_quickly(block))
            # Arrow makes floats of integers that do not fit in int64, or that stand beside floats.
            if not any(
                is_float(column) and is_large(column.to_numpy()) for column in table.columns
            ):
                return table
        lines = enumerate(block.decode().split("\n"))
        return _table([self._records(line, span, k)[0] for k, line in lines if line.strip()])

    def _records(self, text: str, span: Span, at: int, many: bool = False) -> list[dict[str, Any]]:
        try:
            records = json.loads(text) if many else [json.loads(text)]
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{self.line(span.index, at + error.lineno - 1)} is not valid JSON ({error.msg}). "
                "Each line must hold one whole object."
            ) from None
        if not all(isinstance(record, dict) for record in records):
            raise ValueError(f"{self.line(span.index, at)} holds what is not a JSON object.")
        return records


def _read_quickly(block: bytes) -> pa.Table:
    def read(schema: pa.Schema | None) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    table = read(None)
    # Arrow drops the zones of times that it recognises, so those are read again as text.
    schema = pa.schema(map(_timeless, table.schema))
    return table if schema == table.schema else read(schema)


def _timeless(field: pa.Field) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(list(map(_timeless, field.type))))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _table(records: list[dict[str, Any]]) -> pa.Table:
    rows = [dict(_leaves(record)) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _column([row.get(name) for row in rows]) for name in names}
    return pa.table(columns) if columns else pa.table({"": pa.nulls(len(rows))}).select([])


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])
