"""Sources of rows, and the one for tables in memory."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from dill_learn import _data as tables
from dill_learn._core.threads import in_threads
from dill_learn._core.warn import warn
from dill_learn._data.sizes import values_per_row
from dill_learn._engine.outputs import ResultSpec
from dill_learn._engine.parts import Parts
from dill_learn._engine.reader import Part, Reader, ReadPart
from dill_learn._engine.store import Store
from dill_learn._engine.survey import RunningSurvey, Survey, Surveyor
from dill_learn._engine.tally import T, Tally, narrowed

_PART_VALUES = 4_000_000
_PART_ROWS = 65_536
_LEAST_ROWS = 256
_KEPT_BYTES = 2**28


class Source(Parts):
    """Rows in parts, and the work that is done on all of them, wherever they are."""

    def survey(self, surveyor: Surveyor, threads: int) -> Survey:
        """Survey every part, holding only a few at a time."""
        if len(self) == 1:
            return surveyor.of(self.rows(0, surveyor.reader))
        running = RunningSurvey(surveyor)
        for start in range(0, len(self), threads):
            indices = range(start, min(start + threads, len(self)))
            for survey in in_threads(partial(self._surveyed, running.surveyor), indices, threads):
                running.add(survey)
        return running.total()

    def _surveyed(self, surveyor: Surveyor, index: int) -> Survey:
        return surveyor.of(self.rows(index, surveyor.reader))

    def only(self, starts: dict[int, int]) -> "Source":
        """A source of just these parts, each from the row that is given."""
        raise NotImplementedError

    def has_fewer_rows(self, n_rows: int) -> bool:
        """Whether that is known without reading any."""
        return False

    def home_for(self, store: Store) -> Store:
        """The store's cells, in the place where this source is learned."""
        return store.reachable()

    def tally(self, store: Store, spec: ResultSpec, tally: Tally[T], threads: int) -> T | None:
        """The summary of all rows and their answers, or None if there are no rows."""

        def summaries(parts: list[Part]) -> list[T]:
            opened = in_threads(lambda part: tally.open(spec.reader, part), parts, threads)
            answered = [
                (context, store.query(spec.plan, X, spec.request, threads))
                for X, context in opened
                if len(X)
            ]
            return in_threads(lambda a: tally.of(a[0], spec.finish(a[1])), answered, threads)

        slices = (
            part.slice(*rows)
            for part in map(self.part, range(len(self)))
            for rows in narrowed([(0, tables.n_rows(part.X))], spec.width)
        )
        waves = iter(lambda: list(islice(slices, threads)), [])
        return tally.total(summary for wave in waves for summary in summaries(wave))


def part_size(table: Any, n_outputs: int = 1) -> int:
    """How many rows of a table in memory are converted at a time."""
    if tables.n_rows(table) <= _LEAST_ROWS:
        return _LEAST_ROWS
    width = max(values_per_row(table), n_outputs)
    return max(_LEAST_ROWS, min(_PART_ROWS, _PART_VALUES // width))


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def answer_here(store: Store, spec: ResultSpec, X: Any, threads: int) -> np.ndarray:
    """For a table in memory, a part at a time."""
    X = tables.as_table(X)
    n_rows, size = tables.n_rows(X), part_size(X, spec.width)
    results = []
    for first in range(0, max(n_rows, 1), size * threads):
        starts = range(first, min(first + size * threads, n_rows), size)
        parts = [X] if n_rows <= size else [tables.take_rows(X, at, at + size) for at in starts]
        readings = in_threads(spec.reader.features, parts, threads)
        for note in readings[0].notes if first == 0 else ():
            warn(note)
        if not n_rows:
            return spec.nothing()
        raws = [store.query(spec.plan, r.matrix, spec.request, threads) for r in readings]
        results += in_threads(spec.finish, raws, threads)
    return results[0] if len(results) == 1 else np.concatenate(results)


class MemorySource(Source):
    """Tables in memory. Parts are converted a slice at a time, and kept while they are few."""

    volatile = False

    def __init__(self, whole: Part) -> None:
        self._whole = whole
        self._n_rows = tables.n_rows(whole.X)
        for name, values in (("y", whole.y), ("sample_weight", whole.weight), ("by", whole.by)):
            if values is not None and tables.n_rows(values) != self._n_rows:
                raise ValueError(
                    f"X has {self._n_rows} rows and {name} has {tables.n_rows(values)}: "
                    "found inconsistent numbers of samples."
                )
        size = part_size(whole.X)
        self._spans = [(start, start + size) for start in range(0, max(self._n_rows, 1), size)]
        self._kept: dict[int, ReadPart] = {}

    def __len__(self) -> int:
        return len(self._spans)

    def prototype(self) -> Any:
        return self.part(0).X

    def part(self, index: int) -> Part:
        start, stop = self._spans[index]
        if start == 0 and stop >= self._n_rows:
            return self._whole
        return self._whole.slice(start, stop)

    def only(self, starts: dict[int, int]) -> "MemorySource":
        rest = MemorySource(self._whole)
        rest._spans = [(self._spans[i][0] + row, self._spans[i][1]) for i, row in starts.items()]
        return rest

    def has_fewer_rows(self, n_rows: int) -> bool:
        return self._n_rows < n_rows

    def rows(self, index: int, reader: Reader) -> ReadPart:
        kept, schema = self._kept.get(index), reader.schema
        # A first survey may have shown that the rows are to be read otherwise.
        if kept and kept.schema.reads_like(schema):
            return replace(kept, schema=schema) if kept.schema.undecided else kept
        rows = super().rows(index, reader)
        if (index + 1) * rows.batch.nbytes <= _KEPT_BYTES:
            self._kept[index] = rows
        return rows
