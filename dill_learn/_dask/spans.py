"""Spans: the runs of rows that one task reads. They owe nothing to the number of workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import List, Task

from dill_learn import _data as tables
from dill_learn._dask import settings
from dill_learn._dask.cluster import Cluster
from dill_learn._dask.graph import Graph
from dill_learn._data.sizes import values_per_row
from dill_learn._engine.batch import Batch
from dill_learn._engine.feed import Feed, Loader
from dill_learn._engine.reader import Part
from dill_learn._engine.survey import Receipt

_LEAST_ROWS, _MOST_ROWS = 2**16, 2**20
_SPANS = 8  # Long spans send fewer cells, as more is summed first. A call has at least these.
_SPANS_IN_MEMORY = 32  # A span's sums can be several times its rows, and a few are in flight.


class PlacedSource(ABC):
    """A source whose parts the workers of `cluster` can read for themselves."""

    cluster: Cluster

    @property
    @abstractmethod
    def repeats(self) -> bool:
        """Whether the parts can be read again after the call, to recover lost cells."""

    @abstractmethod
    def locate(self, graph: Graph, index: int) -> tuple[Any, int, int]:
        """An argument that becomes a function returning a block, and the part's rows in it."""

    @abstractmethod
    def stored(self, index: int) -> bool:
        """Whether the part is in some worker's memory, so that its task should go there."""


def most_rows(width: int, size: int) -> int:
    return max(1, min(_MOST_ROWS, size // (8 * max(width, 1))))


def slices_of(table: Any, size: int) -> list[tuple[int, int]]:
    """Even slices of a table, each within `size` bytes once it is converted. At least one."""
    n, width = tables.n_rows(table), values_per_row(table)
    count = max(1, -(-n // most_rows(width, size)))
    return [(k * n // count, (k + 1) * n // count) for k in range(count)]


def _load(
    recipe: Callable[[], Part], rows: slice, loader: Loader, index: int, receipt: Receipt, at: int
) -> Batch:
    return loader.load(recipe().slice(rows.start, rows.stop), index, receipt, at)


def _between(batches: Sequence[Batch], start: int, stop: int) -> Batch:
    return Batch.join(batches).slice(start, stop)


class Spans:
    """A feed, as arguments for tasks on `cluster`."""

    def __init__(self, feed: Feed, cluster: Cluster) -> None:
        self.feed, self.n_rows = feed, feed.n_rows
        source = feed.source
        ours = isinstance(source, PlacedSource) and source.cluster.identity == cluster.identity
        self._source: Any = source if ours else None
        shares = [w.memory // w.threads // _SPANS_IN_MEMORY for w in cluster.workers() if w.memory]
        size = min([settings.size("task-size"), *shares])
        self._most = most_rows(len(feed.loader.reader.schema.kinds), size)
        rows = settings.value("task-rows")
        self._least = max(_LEAST_ROWS, feed.n_rows // _SPANS) if rows == "auto" else int(rows)

    def end(self, first: int) -> int:
        """Where the span from row `first` stops, which is where a part does."""
        offsets = self.feed.offsets
        index = self.feed.part_at(first) + 1
        while (
            index + 1 < len(offsets)
            and offsets[index] - first < self._least
            and offsets[index + 1] - first <= self._most
        ):
            index += 1
        return offsets[index]

    def stored(self, first: int) -> bool:
        return self._source is not None and self._source.stored(self.feed.part_at(first))

    def rows(self, graph: Graph, first: int, stop: int) -> Any:
        """An argument that becomes the batch of rows `first` to `stop`."""
        feed = self.feed
        if self._source is None:
            batch = feed.between(first, stop)
            graph.nbytes += batch.nbytes
            return batch
        low, loads = feed.part_at(first), []
        for index in range(low, feed.part_at(stop - 1) + 1):
            if (receipt := feed.receipts[index]).n_rows:
                recipe, *rows = self._source.locate(graph, index)
                at = feed.origin + feed.offsets[index]
                loads.append(
                    Task(None, _load, recipe, slice(*rows), feed.loader, index, receipt, at)
                )
        skipped = feed.offsets[low]
        return Task(None, _between, List(*loads), first - skipped, stop - skipped)


class BatchSpans:
    """Rows that are in this process, as arguments for tasks."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self.n_rows = batch, len(batch)
        most = most_rows(batch.X.shape[1], settings.size("task-size"))
        self._size = min(most, _LEAST_ROWS)

    def end(self, first: int) -> int:
        return min(first + self._size, self.n_rows)

    def stored(self, first: int) -> bool:
        return False

    def rows(self, graph: Graph, first: int, stop: int) -> Batch:
        batch = self._batch.slice(first, stop)
        graph.nbytes += batch.nbytes
        return batch
