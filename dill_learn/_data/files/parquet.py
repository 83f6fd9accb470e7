"""Parquet. Small row groups are joined into a part, and large ones are split."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dill_learn._data.columns import plain
from dill_learn._data.files.base import PART_CELLS, SourceFile, Span, flattened
from dill_learn._data.files.cursors import nth
from dill_learn._data.numbers import interval_durations

pa.array(pd.PeriodIndex([], freq="D"))  # pandas tells Arrow of its types only once one is used.

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass
class Parquet(SourceFile):
    """A span's range counts row groups, and its index the slices of a group that is split.

    intervals : the columns of SQL intervals, which Arrow gives as 12 bytes each.
    """

    part_rows: int = 0
    intervals: set[str] = field(default_factory=set)

    def open(self, expected: frozenset[str]) -> list[Span]:
        with self._opened() as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata
            self.intervals = {c.path for c in parquet.schema if c.converted_type == "INTERVAL"}
        fields = [field for field in schema if not _UNNAMED_INDEX.fullmatch(field.name)]
        empty = pa.table([pa.nulls(0, f.type) for f in fields], [f.name for f in fields])
        self._declare(self._plain(empty))
        self.part_rows = min(PART_CELLS // max(len(self.names), 1), self.options.part_bytes // 16)
        sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        return list(self._spans(sizes))

    def _spans(self, sizes: list[int]) -> Iterator[Span]:
        start, rows = 0, 0
        for group, size in enumerate(sizes):
            if rows and rows + size > self.part_rows:
                yield Span(0, start, group, last=True)
                start, rows = group, 0
            rows += size
            if size > self.part_rows:
                count = -(-size // self.part_rows)
                yield from (Span(i, group, group + 1, last=i == count - 1) for i in range(count))
                start, rows = group + 1, 0
        if rows:
            yield Span(0, start, len(sizes), last=True)

    def read(self, span: Span, names: list[str], notes: list[str]) -> pa.Table:
        names = names or self.names[:1]

        def slices() -> Generator[pa.Table, None, None]:
            with self._opened() as parquet:
                sizes = [parquet.metadata.row_group(i).num_rows for i in range(span.start)]
                first_row, columns = sum(sizes), self._stored_names(names)
                held = None
                # One group at a time: their dictionaries may not fit one index type together.
                for group in range(span.start, span.stop):
                    for batch in parquet.iter_batches(self.part_rows, [group], columns, False):
                        table = pa.Table.from_batches([batch])
                        held = table if held is None else pa.concat_tables([held, table])
                        if len(held) >= self.part_rows:
                            yield self._converted(held[: self.part_rows], names, first_row)
                            held, first_row = held[self.part_rows :], first_row + self.part_rows
                if held is not None:
                    yield self._converted(held, names, first_row)

        key = (self.file, span.start, self.part_rows, tuple(names))
        return self._plain(nth(key, slices, span.index, span.last))

    def _stored_names(self, names: list[str]) -> list[str]:
        return names

    def _converted(self, stored: pa.Table, names: list[str], first_row: int) -> pa.Table:
        """A table format's chance to change the rows, of which the first has this position."""
        return stored

    def _plain(self, table: pa.Table) -> pa.Table:
        """With structs flattened, and periods and intervals as the values that they stand for."""
        table = flattened(table)
        for j, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
            if getattr(column.type, "extension_name", "").startswith("pandas."):
                table = table.set_column(j, name, plain(column))
            elif name in self.intervals:
                stored = b"".join(column.fill_null(bytes(12)).to_pylist())
                months, days, millis = np.frombuffer(stored, "<u4").reshape(-1, 3).T
                gaps = column.is_null().to_numpy()
                nanos = millis.astype(np.int64) * 10**6
                table = table.set_column(j, name, interval_durations(months, days, nanos, gaps))
        return table

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        file = self.file
        with pa.OSFile(file.path) if file.is_local else file.open() as stream:
            # Spark writes times as INT96, and its 9999-12-31 does not fit in nanoseconds.
            yield pq.ParquetFile(
                stream, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
