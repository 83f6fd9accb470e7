"""Files with their types settled: parts that any process can read on its own."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._data.arrays import is_text
from dill_learn._data.columns import NUMBER
from dill_learn._data.files.base import SourceFile, Span, naming
from dill_learn._data.files.convert import Column, convert, copied
from dill_learn._data.files.paths import File
from dill_learn._data.lists import is_list
from dill_learn._data.notation import ATTRIBUTE, as_attribute
from dill_learn._data.sparse import ENTRIES
from dill_learn._data.spelling.amounts import INTEGER
from dill_learn._data.spelling.evidence import kind_of

Columns = dict[str, pa.Array]

_PANDAS_TYPES = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.decimal128(38): pd.ArrowDtype(pa.decimal128(38)),
    ENTRIES: pd.ArrowDtype(ENTRIES),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype("pyarrow"),
}


@dataclass(frozen=True)
class FilePart:
    """A span of a file. `stored_names` maps column names to those in the file, and `spellings`
    to theirs."""

    source: SourceFile
    span: Span
    stored_names: dict[str, str]
    spellings: dict[str, str] = field(default_factory=dict)

    def raw(self, names: list[str], notes: list[str]) -> tuple[dict[str, pa.Array], int]:
        """These columns as the file has them, and the number of rows."""
        constants = dict(self.source.file.constants)
        stored = {self.stored_names.get(name) for name in names}
        table = self.source.read(self.span, [n for n in self.source.names if n in stored], notes)
        present, columns = set(table.column_names), {}
        for name in names:
            stored_name = self.stored_names.get(name, "")
            if stored_name in present:
                column = table[stored_name]
                if pa.types.is_dictionary(column.type):
                    column = column.cast(column.type.value_type)
                columns[name] = (
                    column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
                )
            else:
                columns[name] = pa.repeat(
                    constants.get(stored_name, self.source.absent), len(table)
                )
        return columns, len(table)

    def read(self, columns: list[Column], surveyed: Columns | None = None) -> pd.DataFrame:
        """`surveyed` spares a read if it has every column, as text or already of its kind."""
        raw = surveyed or {}
        with naming(self.source.file):
            if not all(c.name in raw and _serves(raw[c.name], c) for c in columns):
                raw, _ = self.raw([column.name for column in columns], [])
            arrays = [convert(raw.pop(c.name), c, self.spellings.get(c.name, ".")) for c in columns]
        return _frame(arrays, columns)

    def copies(self, types: dict[str, pa.DataType | None]) -> dict[str, pa.Array]:
        with naming(self.source.file):
            raw = self.raw(list(types), [])[0] if types else {}
            return {n: copied(raw[n], types[n], self.source.options.missing) for n in types}


def _serves(values: pa.Array, column: Column) -> bool:
    kind = NUMBER if column.kind == INTEGER else column.kind
    return is_text(values.type) or kind_of(values.type) == kind


@dataclass
class Cache:
    """The first parts, up to `room` bytes, so that the passes of one command parse them once.

    It holds a part's columns as the survey left them, and then its frame. It does not travel.
    """

    room: int = 0
    parts: dict[tuple[File, Span], Any] = field(default_factory=dict)

    def offer(self, part: FilePart, rows: Any, nbytes: int) -> None:
        if self.room > 0:
            self.parts[part.source.file, part.span], self.room = rows, self.room - nbytes

    def read(self, columns: list[Column], part: FilePart) -> pd.DataFrame:
        held = self.parts.pop(key := (part.source.file, part.span), None)
        whole = isinstance(held, dict) and len(held) >= len(columns)  # Its room is paid for.
        frame = held if isinstance(held, pd.DataFrame) else part.read(columns, held)
        if frame is held or whole:
            self.parts[key] = frame
        else:
            self.offer(part, frame, frame.memory_usage().sum())
        return frame

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()


def _frame(arrays: list[pa.Array], columns: list[Column]) -> pd.DataFrame:
    # As categoricals, texts that look like dates stay categories in the estimator.
    arrays = [
        a.dictionary_encode() if c.literal else a for a, c in zip(arrays, columns, strict=True)
    ]
    table = pa.table(arrays, [column.name for column in columns])
    frame = table.to_pandas(types_mapper=_pandas_type, use_threads=False)
    frame.attrs[ATTRIBUTE] = as_attribute({column.name: column.written for column in columns})
    return frame


def _pandas_type(type_: pa.DataType) -> Any:
    return pd.ArrowDtype(type_) if is_list(type_) else _PANDAS_TYPES.get(type_)


@dataclass
class FileTable:
    """`habits` has the decimal mark and date order that the files showed."""

    parts: list[FilePart]
    columns: dict[str, Column]
    habits: dict[str, str]
    cache: Cache

    def empty(self) -> pd.DataFrame:
        columns = list(self.columns.values())
        return _frame([pa.nulls(0, column.type) for column in columns], columns)

    def require_rows(self) -> None:
        if not self.parts:
            raise ValueError("The data has no rows.")

    def sample(self, name: str, n_parts: int = 8) -> np.ndarray:
        """One column's numbers in a few parts, spread over the data, without its gaps."""
        chosen = np.unique(np.linspace(0, len(self.parts) - 1, n_parts).astype(int))
        values = pd.concat([self.parts[i].read([self.columns[name]])[name] for i in chosen])
        return values[np.isfinite(values.to_numpy(float, na_value=np.nan))].to_numpy(float)
