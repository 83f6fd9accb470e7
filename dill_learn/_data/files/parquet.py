"""Parquet. Small row groups are joined into a part, and large ones are split."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from dill_learn._data.files.base import PART_CELLS, Source, Span, flattened
from dill_learn._data.files.cursors import nth

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass
class Parquet(Source):
    """A span's range counts row groups, and its index the slices of a group that is split."""

    part_rows: int = 0

    def open(self, expected: frozenset[str]) -> list[Span]:
        with self._opened() as parquet:
            empty = pa.table(
                [pa.nulls(0, f.type) for f in parquet.schema_arrow], parquet.schema_arrow.names
            )
            schema, metadata = flattened(empty).schema, parquet.metadata
        self.names = [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]
        if len(set(self.names)) < len(self.names):
            raise ValueError("it has duplicate column names.")
        self.declared = {n: schema.field(n).type for n in self.names}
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
                groups = range(span.start, span.stop)
                held = None
                for batch in parquet.iter_batches(self.part_rows, groups, names, use_threads=False):
                    table = pa.Table.from_batches([batch])
                    held = table if held is None else pa.concat_tables([held, table])
                    if len(held) >= self.part_rows:
                        yield held[: self.part_rows]
                        held = held[self.part_rows :]
                yield held

        key = (self.file, span.start, self.part_rows, tuple(names))
        return flattened(nth(key, slices, span.index, span.last))

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        file = self.file
        with pa.OSFile(file.path) if file.is_local else file.open() as stream:
            # Spark writes times as INT96, and its 9999-12-31 does not fit in nanoseconds.
            yield pq.ParquetFile(
                stream, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
