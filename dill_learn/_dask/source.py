"""Dask collections as sources of rows: read here, or on a cluster's workers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import Task
from distributed import futures_of
from scipy import sparse

from dill_learn._core.threads import in_threads
from dill_learn._dask import settings
from dill_learn._dask.alignment import Extent, extent_of, is_lazy, paired
from dill_learn._dask.answers import Asking, Tallying
from dill_learn._dask.blocks import Blocks, Recipe, is_frame
from dill_learn._dask.cluster import Cluster, active_client, growing_share, release
from dill_learn._dask.graph import Graph, Ref, new_token
from dill_learn._dask.objects import prototype_of
from dill_learn._dask.spans import PlacedSource, slices_of
from dill_learn._dask.store import ClusterStore, moved_to
from dill_learn._engine.outputs import ResultSpec
from dill_learn._engine.reader import Part
from dill_learn._engine.source import Source
from dill_learn._engine.store import Store
from dill_learn._engine.survey import RunningSurvey, Survey, Surveyor
from dill_learn._engine.tally import T, Tally

_FAN_IN = 8
_FIRST_THREADS = 4  # An adaptive cluster is offered work for this many, however few it has.
_RUN = 16  # The most blocks that one task surveys.


def source_of(X: Any, y: Any, weight: Any, by: Any = None) -> "DaskSource":
    """The rows of a call in which X, y, the weights or the groups are Dask collections."""
    values = X, y, weight, by
    lazy = [value for value in values if is_lazy(value)]
    client = active_client() or next((f.client for f in futures_of(lazy) if f.client), None)
    if client is None:
        return DaskSource(X, paired(values, _measure_here))
    cluster = Cluster(client)
    return ClusterSource(X, paired(values, lambda b: _measure_on(cluster, b)), cluster)


def empty_like(X: Any) -> Any:
    """A table with the columns of a collection and no rows, or None if they are unknown."""
    if is_frame(X):
        return X._meta
    if np.isnan(X.shape[1]):
        return None
    make = sparse.csr_matrix if hasattr(X._meta, "nnz") else np.empty
    return make((0, X.shape[1]), dtype=X.dtype)


def _measure_here(blocks: Blocks) -> list[Extent]:
    return [extent_of(blocks.read(index)) for index in range(len(blocks))]


def _mapped(recipes: Sequence[Recipe], function: Callable[[Any], T]) -> list[T]:
    return [function(recipe()) for recipe in recipes]


def _measure_on(cluster: Cluster, blocks: Blocks) -> list[Extent]:
    if blocks.shuffled:
        raise ValueError(
            "X and y are separate collections, and one of them is shuffled, so their rows cannot "
            "be paired. Keep the target in the same frame as X, or persist the shuffled frame."
        )
    return _each_on(cluster, blocks, extent_of)


def _each_on(cluster: Cluster, blocks: Blocks, function: Callable[[Any], T]) -> list[T]:
    graph, slots = Graph(), cluster.slots()
    try:
        blocks.hold(cluster)
        results = [
            _read_run(graph, "count", _mapped, blocks, run, slots[k % len(slots)], function)
            for k, run in enumerate(_runs(blocks, len(slots)))
        ]
        return [result for run in cluster.compute(graph, results) for result in run]
    finally:
        blocks.close()


def _runs(blocks: Blocks, threads: int) -> list[range]:
    """Consecutive blocks, grouped so that tiny ones do not cost a task each."""
    n = len(blocks)
    if blocks.stored(0):
        return [range(i, i + 1) for i in range(n)]
    n_runs = min(n, threads * -(-n // (threads * _RUN)))
    return [range(k * n // n_runs, (k + 1) * n // n_runs) for k in range(n_runs)]


def _waves(blocks: Blocks, cluster: Cluster) -> Iterator[list[tuple[range, str | None]]]:
    """Runs of blocks and where to read each: two at a time for every thread."""
    n, slots = len(blocks), cluster.slots()
    if not cluster.adaptive:
        runs, wave = _runs(blocks, len(slots)), 2 * len(slots)
        for start in range(0, len(runs), wave):
            yield list(zip(runs[start : start + wave], slots * 2, strict=False))
        return
    done = 0
    longest = 1 if blocks.stored(0) else _RUN
    while done < n:
        threads = max(len(cluster.slots()), _FIRST_THREADS)
        length = min(max(growing_share(done, n, threads), 1), longest)
        starts = range(done, n, length)[: 2 * threads]
        yield [(range(start, min(start + length, n)), None) for start in starts]
        done = starts[-1] + length


def _read_run(
    graph: Graph,
    verb: str,
    function: Callable[..., Any],
    blocks: Blocks,
    run: range,
    slot: str | None,
    *arguments: Any,
) -> Ref:
    recipes = [blocks.recipe(graph, index) for index in run]
    on = None if blocks.stored(run[0]) else slot
    return graph.add(verb, function, recipes, *arguments, on=on)


class _Found(NamedTuple):
    """A survey of consecutive blocks, and the slices that each was cut into."""

    survey: Survey
    slices: list[list[tuple[int, int]]]


def _survey(recipes: Sequence[Recipe], surveyor: Surveyor, size: int) -> _Found:
    """Of consecutive blocks, in slices of at most `size` bytes."""
    running, slices = RunningSurvey(surveyor), []
    for recipe in recipes:
        block = recipe()
        slices.append(slices_of(block.X, size))
        for start, stop in slices[-1]:
            running.add(running.surveyor.survey(block.slice(start, stop)))
        del block  # Never two in memory.
    return _Found(running.total(), slices)


def _join(surveyor: Surveyor, found: Sequence[_Found]) -> _Found:
    survey = surveyor.join([one.survey for one in found])
    return _Found(survey, [slices for one in found for slices in one.slices])


def _head(recipe: Recipe, start: int, stop: int) -> Part:
    return recipe().slice(start, stop)


class DaskSource(Source):
    """Collections without a client: a block at a time is read, in this process.

    A part is a block or, once the survey has found that block to be large, a slice of it.
    """

    def __init__(self, X: Any, blocks: Blocks) -> None:
        self._X, self.blocks = X, blocks
        self._parts = [(index, 0, 2**62) for index in range(len(blocks))]
        self._last: tuple[int, Part] | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._parts)

    def prototype(self) -> Any:
        if is_lazy(self._X) and is_frame(self._X):
            return prototype_of(self._X)
        table = empty_like(self._X) if is_lazy(self._X) else None
        return self.head(0, 0, 1).X if table is None else table

    def part(self, index: int) -> Part:
        block, start, stop = self._parts[index]
        with self._lock:
            if self._last is None or self._last[0] != block:
                self._last = None  # Never two blocks in memory.
                self._last = block, self.blocks.read(block)
            return self._last[1].slice(start, stop)

    def each_block(self, function: Callable[[Part], T]) -> list[T]:
        with closing(self):
            return [function(self.blocks.read(index)) for index in range(len(self.blocks))]

    def survey(self, surveyor: Surveyor, threads: int) -> Survey:
        running = RunningSurvey(surveyor)
        size = settings.size("task-size")
        n = len(self.blocks)

        def surveyed(index: int) -> _Found:
            return _survey([partial(self.blocks.read, index)], running.surveyor, size)

        slices = []
        for start in range(0, n, threads):
            for found in in_threads(surveyed, range(start, min(start + threads, n)), threads):
                running.add(found.survey)
                slices += found.slices
        return self._noted(_Found(running.total(), slices))

    def only(self, starts: dict[int, int]) -> "DaskSource":
        return DaskSource(self._X, self._picked(starts))

    def _picked(self, starts: dict[int, int]) -> Blocks:
        calls = []
        for index, row in starts.items():
            block, start, stop = self._parts[index]
            calls.append((block, partial(Part.slice, start=start + row, stop=stop)))
        return self.blocks.picked(calls)

    def _noted(self, found: _Found) -> Survey:
        self._parts = [(i, *rows) for i, slices in enumerate(found.slices) for rows in slices]
        return found.survey

    def tally(self, store: Store, spec: ResultSpec, tally: Tally[T], threads: int) -> T | None:
        job = Tallying(spec, settings.size("task-size"), tally)
        return tally.total(
            job.run(self.blocks.read(i), lambda X: store.query(job.plan, X, spec.request, threads))
            for i in range(len(self.blocks))
        )

    def close(self) -> None:
        self._last = None
        self.blocks.close()


class ClusterSource(DaskSource, PlacedSource):
    """Collections with a client: the workers read the blocks, and only summaries come here."""

    def __init__(self, X: Any, blocks: Blocks, cluster: Cluster) -> None:
        super().__init__(X, blocks)
        self.cluster, self._token = cluster, new_token()

    @property
    def repeats(self) -> bool:
        return self.blocks.repeats(self.cluster)

    def part(self, index: int) -> Part:
        return self.head(index, 0, 2**62)

    def head(self, index: int, start: int, stop: int) -> Part:
        graph = Graph()
        recipe, low, high = self.locate(graph, index)
        rows = graph.add("head", _head, recipe, low + start, min(low + stop, high))
        return self.cluster.compute(graph, [rows], priority=1)[0]

    def each_block(self, function: Callable[[Part], T]) -> list[T]:
        return _each_on(self.cluster, self.blocks, function)

    def only(self, starts: dict[int, int]) -> "ClusterSource":
        blocks = self._picked(starts)
        blocks.hold(self.cluster)  # A shuffle gives its rows only once.
        return ClusterSource(self._X, blocks, self.cluster)

    def locate(self, graph: Graph, index: int) -> tuple[Any, int, int]:
        self.blocks.hold(self.cluster)
        block, start, stop = self._parts[index]
        if not self._sliced(index):
            return self.blocks.recipe(graph, block), start, stop
        # One read serves all of a large block's slices, for as long as any of them is wanted.
        key = "lattice-read", self._token, block
        whole = graph.add("read", _read, self.blocks.recipe(graph, block), key=key)
        return Task(None, _constant, whole), start, stop

    def _sliced(self, index: int) -> bool:
        block = self._parts[index][0]
        return [part[0] for part in self._parts[max(index - 1, 0) : index + 2]].count(block) > 1

    def stored(self, index: int) -> bool:
        return self._sliced(index) or self.blocks.stored(self._parts[index][0])

    @property
    def any_stored(self) -> bool:
        return len(self._parts) > len(self.blocks) or self.stored(0)

    def survey(self, surveyor: Surveyor, threads: int) -> Survey:
        """Survey in waves, with two in flight, each of which is joined to all before it."""
        size = settings.size("task-size")
        self.blocks.hold(self.cluster)
        totals: list[Any] = []
        signals: list[Any] = []
        try:
            for wave in _waves(self.blocks, self.cluster):
                graph = Graph()
                found = [
                    _read_run(graph, "survey", _survey, self.blocks, run, slot, surveyor, size)
                    for run, slot in wave
                ]
                total = _joined(graph, partial(_join, surveyor), [*totals, *found])
                *totals, signal = self.cluster.submit(graph, [total, graph.add("done", len, total)])
                signals.append(signal)
                if len(signals) > 2:
                    self.cluster.gather([signals.pop(0)])
            return self._noted(self.cluster.gather(totals)[0])
        except BaseException:
            self.close()
            raise
        finally:
            release([*totals, *signals])

    def home_for(self, store: Store) -> ClusterStore:
        return moved_to(self.cluster, store)

    def tally(self, store: Store, spec: ResultSpec, tally: Tally[T], threads: int) -> T | None:
        job = Tallying(spec, settings.size("task-size"), tally)
        asking, graph, blocks = Asking.of(store, self.cluster), Graph(), self.blocks
        blocks.hold(self.cluster)
        # As tasks of their own, reads are queued by the scheduler, and cannot run far ahead.
        reads = [graph.add("read", _read, blocks.recipe(graph, i)) for i in range(len(blocks))]
        total = _joined(graph, tally.total, list(asking.add_to(graph, job, reads)))
        with closing(self), asking.explained():
            return self.cluster.compute(graph, [total])[0]


def _joined(graph: Graph, join: Callable[[Sequence[Any]], Any], found: list[Ref]) -> Ref:
    while len(found) > 1:
        groups = [found[i : i + _FAN_IN] for i in range(0, len(found), _FAN_IN)]
        found = [graph.add("join", join, g) if len(g) > 1 else g[0] for g in groups]
    return found[0]


def _read(recipe: Recipe) -> Any:
    return recipe()


def _constant(block: Part) -> Recipe:
    return lambda: block
