"""JSON Lines, and a JSON array of objects that is small enough to be one part."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.json

from dill_learn._cli.files.base import Span, flattened
from dill_learn._cli.files.lines import TextSource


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
        if block.lstrip().startswith(b"["):
            return _table(self._array(block, span))
        try:
            return flattened(_read_quickly(block))
        except pa.ArrowException:  # A key changes type, or a line is at fault.
            lines = enumerate(block.decode().split("\n"), span.line)
            return _table([_record(line, number) for number, line in lines if line.strip()])

    def _array(self, block: bytes, span: Span) -> list[dict[str, Any]]:
        if span.index or not span.last:
            raise ValueError("it is one large JSON array. Write it with one object on each line.")
        records = _loads(block.decode(), span.line)
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("its JSON array holds values that are not objects.")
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
    fields = [
        f.with_type(pa.string()) if pa.types.is_timestamp(f.type) else f for f in table.schema
    ]
    return table if pa.schema(fields) == table.schema else read(pa.schema(fields))


def _loads(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {line + error.lineno - 1:,} is not valid JSON ({error.msg}). "
            "Each line must hold one whole object."
        ) from None


def _record(line: str, number: int) -> dict[str, Any]:
    if not isinstance(record := _loads(line, number), dict):
        raise ValueError(f"line {number:,} is not a JSON object.")
    return record


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _table(records: list[dict[str, Any]]) -> pa.Table:
    rows = [dict(_leaves(record)) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: _column([row.get(name) for row in rows]) for name in names})


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])
