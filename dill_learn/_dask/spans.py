"""Spans: the runs of rows that one task sums.

Every span fills tables from nothing and sends them, at a cost that hardly grows with its rows. So
a large call is cut into waves, each of one long span for every thread, read a part at a time.
An adaptive cluster gets spans that begin short and lengthen, so that it has tasks to grow for.
A small call is cut without regard to the cluster, and gives the same bits on any.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import inf
from typing import Any

from dask.task_spec import List, Task
from distributed import Reschedule

from dill_learn import _data as tables
from dill_learn._dask import internals, settings
from dill_learn._dask.cluster import Cluster, growing_share
from dill_learn._dask.graph import Graph
from dill_learn._data.sizes import values_per_row
from dill_learn._engine.batch import Batch
from dill_learn._engine.feed import Feed, Loader
from dill_learn._engine.plan import Additive, Plan
from dill_learn._engine.reader import Part
from dill_learn._engine.survey import Receipt

_LEAST_ROWS, _MOST_ROWS = 2**16, 2**20
_SPANS = 8  # In a small call.
_SPANS_IN_MEMORY = 32  # A span's sums can be several times its rows, and a few are in flight.
_SUMS_IN_MEMORY = 16
_LONGEST = 16  # Times the rows that are converted at once. It bounds the work that a fault loses.
_LEAST_WAVES = 2  # For progress, history and checkpoints.
_SLACK = 0.02  # The share of its rows by which a span may differ, so that no part is read twice.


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

    @property
    @abstractmethod
    def any_stored(self) -> bool: ...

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
    recipe: Callable[[], Part],
    rows: slice,
    loader: Loader,
    index: int,
    receipt: Receipt,
    at: int,
    wanted: slice,
) -> Batch:
    batch = loader.load(recipe().slice(rows.start, rows.stop), index, receipt, at)
    return batch.slice(wanted.start, wanted.stop)


def _batches(loads: Sequence[Callable[[], Batch]]) -> Iterator[Batch]:
    """The parts in turn, with tiny ones joined."""
    waiting: list[Batch] = []
    n_rows = 0
    for load in loads:
        if internals.abandoned():
            raise Reschedule
        waiting.append(load())
        n_rows += len(waiting[-1])
        if n_rows >= _LEAST_ROWS or load is loads[-1]:
            yield Batch.join(waiting)
            waiting, n_rows = [], 0


def joined(batches: Iterable[Batch]) -> Batch:
    return Batch.join(list(batches))


def _longest(plan: Additive, most: int, room: float) -> int:
    """The most rows for a span, from `most` up, whose sums fit in `room` bytes or hardly grow."""
    room, rows = max(room, 1.5 * plan.sums_nbytes(most)), most
    while rows < _LONGEST * most and plan.sums_nbytes(rows + most) <= room < inf:
        rows += most
    return rows


class Spans:
    """A feed, as arguments for tasks on `cluster`.

    few : whether there are so few waves that each is a round.
    """

    def __init__(self, feed: Feed, cluster: Cluster, plan: Plan) -> None:
        self.feed, self.n_rows = feed, feed.n_rows
        source: Any = feed.source
        ours = isinstance(source, PlacedSource) and source.cluster.identity == cluster.identity
        self._source: Any = source if ours else None
        shares = [w.memory // w.threads for w in cluster.workers() if w.memory]
        size = min([settings.size("task-size"), *(s // _SPANS_IN_MEMORY for s in shares)])
        width = len(feed.loader.reader.schema.kinds)
        self._most = most_rows(width, size)
        rows = settings.value("task-rows")
        self._least = max(_LEAST_ROWS, feed.n_rows // _SPANS) if rows == "auto" else int(rows)
        self._waves, self._threads, self.few = 0, 1, False
        self._cluster, self._longest = cluster, 0
        additive = plan.additive
        if additive and ours and rows == "auto" and feed.n_rows > _MOST_ROWS:
            room = min(shares, default=_SPANS_IN_MEMORY * size) / _SUMS_IN_MEMORY
            longest = _longest(additive, self._most, room)
            if source.any_stored:  # A task's inputs cannot be spilled while it runs.
                longest = min(longest, max(self._most, int(room) // (8 * width)))
            if cluster.adaptive:
                self._longest = longest
            else:
                self._cut_into_waves(longest)

    def _cut_into_waves(self, longest: int) -> None:
        # Counting those that have just died, so that a death changes no bit of the sums.
        self._threads = min(max(self._cluster.most_threads, 2), self.n_rows // _LEAST_ROWS)
        waves = min(_LEAST_WAVES, self.n_rows // (self._threads * _LEAST_ROWS))
        self._waves = max(waves, -(-self.n_rows // (self._threads * longest)))
        self.few = self._waves < 2 * _LEAST_WAVES

    def ends(self, first: int) -> list[int]:
        """Where each span of the wave from row `first` stops. The last stops where a part does."""
        if not self._waves:
            return [self._end(first)]
        wave = first * self._waves // self.n_rows + 1
        while (stop := self._part_end_near(wave * self.n_rows // self._waves)) <= first:
            wave += 1
        count = min(self._threads, max(1, (stop - first) // (_LEAST_ROWS // 2)))
        ends = []
        for k in range(1, count):
            even = first + k * (stop - first) // count
            near = self._part_end_near(even)
            ends.append(near if abs(near - even) <= _SLACK * (stop - first) / count else even)
        return [*ends, stop]

    def _part_end_near(self, row: int) -> int:
        offsets = self.feed.offsets
        after = bisect_left(offsets, row)
        return min(offsets[max(after - 1, 0) : after + 1], key=lambda end: abs(end - row))

    def _end(self, first: int) -> int:
        offsets = self.feed.offsets
        share = growing_share(first, self.n_rows, max(self._cluster.most_threads, 1))
        grown = min(share, self._longest)  # It is 0 unless the cluster is adaptive.
        enough = bisect_left(offsets, min(first + max(self._least, grown), self.n_rows))
        allowed = bisect_right(offsets, first + max(self._most, grown)) - 1
        return offsets[max(min(enough, allowed), self.feed.part_at(first) + 1)]

    def stored(self, first: int) -> bool:
        """Whether the span's task should go to its rows. Waves are worth moving rows for."""
        if self._source is None or self._waves:
            return False
        return self._source.stored(self.feed.part_at(first))

    def batches(self, graph: Graph, first: int, stop: int) -> Any:
        """An argument that becomes rows `first` to `stop`, in batches that can be taken once."""
        feed = self.feed
        if self._source is None:
            batch = feed.between(first, stop)
            graph.nbytes += batch.nbytes
            return (batch,)
        loads = []
        for index in range(feed.part_at(first), feed.part_at(stop - 1) + 1):
            receipt = feed.receipts[index]
            if receipt.n_rows:
                recipe, *rows = self._source.locate(graph, index)
                start = feed.offsets[index]
                wanted = slice(max(first - start, 0), stop - start)
                arguments = slice(*rows), feed.loader, index, receipt, feed.origin + start, wanted
                loads.append(Task(None, partial, _load, recipe, *arguments))
        return Task(None, _batches, List(*loads))


class BatchSpans:
    """Rows that are in this process, as arguments for tasks."""

    few = False

    def __init__(self, batch: Batch) -> None:
        self._batch, self.n_rows = batch, len(batch)
        most = most_rows(batch.X.shape[1], settings.size("task-size"))
        self._size = min(most, _LEAST_ROWS)

    def ends(self, first: int) -> list[int]:
        return [min(first + self._size, self.n_rows)]

    def stored(self, first: int) -> bool:
        return False

    def batches(self, graph: Graph, first: int, stop: int) -> tuple[Batch]:
        batch = self._batch.slice(first, stop)
        graph.nbytes += batch.nbytes
        return (batch,)
