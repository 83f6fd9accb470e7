"""A Dask collection as a run of blocks, each of which can be read by itself, again and again.

The graph is built once. What only one block needs becomes a recipe, which runs inside whichever
task of ours wants the rows: they are never stored or sent, and never outlive that task.
"""

import pickle
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from dask.core import flatten, toposort
from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from dill_learn._dask.cluster import Cluster, release
from dill_learn._dask.graph import Graph, new_token
from dill_learn._dask.internals import (
    convert_legacy_graph,
    dumps,
    execute_graph,
    is_barrier,
    lowered,
)

Tasks = dict[Key, Any]
Recipe = Callable[[], Any]

# A task that no more than this many neighbouring blocks need is simply run for each of them.
_REPEATS = 2


def is_frame(collection: Any) -> bool:
    return hasattr(collection, "divisions")


def whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}, method="tasks") if array.ndim == 2 else array


def graph_of(collection: Any) -> tuple[Tasks, list[Key]]:
    """A collection's tasks, and the key of each run of rows."""
    if is_frame(collection):
        expression = lowered(collection)
        graph, keys = expression.__dask_graph__(), expression.__dask_keys__()
    else:
        array = whole_rows(collection)
        keys = array.__dask_keys__()
        graph = array.__dask_optimize__(array.__dask_graph__(), keys)
    return convert_legacy_graph(dict(graph)), list(flatten(keys))


def _run(tasks: Tasks, key: Key, given: dict[Key, Any]) -> Any:
    return execute_graph(tasks, dict(given), {key})[key]


def _recipe(packed: bytes, key: Key, needs: tuple[Key, ...], *values: Any) -> Recipe:
    return lambda: _run(pickle.loads(packed), key, dict(zip(needs, values, strict=True)))


class Blocks:
    """`sources` are the collections, which keep the futures among their tasks alive."""

    def __init__(self, tasks: Tasks, keys: Sequence[Key], sources: Sequence[Any] = ()) -> None:
        self.tasks, self.keys, self._sources = tasks, keys, sources
        self._values: dict[Key, Any] = {}
        self._futures: dict[Key, Any] = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, collection: Any) -> "Blocks":
        return cls(*graph_of(collection), [collection])

    def __len__(self) -> int:
        return len(self.keys)

    def mapped(self, function: Callable[[Any], Any]) -> "Blocks":
        name = f"map-{new_token()}"
        added: Tasks = {
            (name, i): Task((name, i), function, TaskRef(key)) for i, key in enumerate(self.keys)
        }
        return Blocks(self.tasks | added, list(added), self._sources)

    def picked(self, calls: Sequence[tuple[int, Callable[[Any], Any]]]) -> "Blocks":
        """A block for each pair: the function's result on the block at that position."""
        name = f"pick-{new_token()}"
        added: Tasks = {
            (name, i): Task((name, i), function, TaskRef(self.keys[block]))
            for i, (block, function) in enumerate(calls)
        }
        return Blocks(self.tasks | added, list(added), self._sources)

    @cached_property
    def _reach(self) -> dict[Key, tuple[int, int]]:
        """The first and last block that need each task."""
        reach = {key: (i, i) for i, key in enumerate(self.keys)}
        needs = {key: task.dependencies & self.tasks.keys() for key, task in self.tasks.items()}
        for key in reversed(toposort(self.tasks, dependencies=needs)):
            for need in needs[key] if key in reach else ():
                (first, last), (low, high) = reach[key], reach.get(need, reach[key])
                reach[need] = min(first, low), max(last, high)
        return reach

    @cached_property
    def _shuffled(self) -> set[Key]:
        """The outputs of peer-to-peer shuffles, which can be taken only once."""
        barriers = {key for key, task in self.tasks.items() if is_barrier(task)}
        return {
            key
            for key, task in (self.tasks.items() if barriers else ())
            if key in self._reach and not barriers.isdisjoint(task.dependencies)
        }

    @property
    def shuffled(self) -> bool:
        return bool(self._shuffled)

    def repeats(self, cluster: Cluster) -> bool:
        """Whether the same rows would come, in the same order, if all were computed again."""
        _, given = self._walk(self.keys, lambda key: key not in self.tasks)
        return not self._shuffled and (not given or cluster.ask("repeats", keys=given))

    def _shared(self, key: Key) -> bool:
        if key not in self.tasks or key in self._shuffled:
            return True
        first, last = self._reach[key]
        return last - first >= _REPEATS

    def _walk(self, keys: Iterable[Key], stop: Callable[[Key], bool]) -> tuple[Tasks, list[Key]]:
        """The tasks behind `keys`, and the keys at which the walk was stopped."""
        tasks: Tasks = {}
        edge: dict[Key, None] = {}
        stack = list(keys)
        while stack:
            key = stack.pop()
            if stop(key):
                edge[key] = None
            elif key not in tasks:
                tasks[key] = self.tasks[key]
                stack.extend(tasks[key].dependencies)
        return tasks, list(edge)

    def tasks_behind(self, indices: Iterable[int]) -> Tasks:
        """Every task that these blocks need."""
        keys = [self.keys[index] for index in indices]
        return self._walk(keys, lambda key: key not in self.tasks)[0]

    def read(self, index: int) -> Any:
        """One block, in this process. Shared results are kept while later blocks need them."""
        key = self.keys[index]
        tasks, needs = self._walk([key], self._shared)
        with self._lock:
            for held in [k for k in self._values if not self._wanted_near(k, index)]:
                del self._values[held]
            missing = [need for need in needs if need not in self._values]
            if missing:
                behind, known = self._walk(missing, self._values.__contains__)
                given = {k: self._values[k] for k in known}
                found = execute_graph(behind, given, set(missing))
                self._values |= {need: found[need] for need in missing}
            given = {need: self._values[need] for need in needs}
        return _run(tasks, key, given)

    def _wanted_near(self, key: Key, index: int) -> bool:
        first, last = self._reach[key]
        return first - _REPEATS <= index <= last + _REPEATS

    def stored(self, index: int) -> bool:
        """Whether the block comes from a result that is in the memory of some worker."""
        _, needs = self._walk([self.keys[index]], self._shared)
        return any(need in self._shuffled or need not in self.tasks for need in needs)

    def hold(self, cluster: Cluster) -> None:
        """Compute once, and keep until `close`, what is too costly to compute for each block."""
        if self._costly and not self._futures:
            graph = Graph()
            graph.tasks, _ = self._walk(self._costly, lambda key: key not in self.tasks)
            futures = cluster.submit(graph, [TaskRef(key) for key in self._costly])
            self._futures = dict(zip(self._costly, futures, strict=True))

    @cached_property
    def _costly(self) -> list[Key]:
        _, edge = self._walk(self.keys, self._shared)
        wide = [key for key in edge if key in self.tasks and self._wide(key)]
        return list(dict.fromkeys([*wide, *self._shuffled]))

    def _wide(self, key: Key) -> bool:
        first, last = self._reach[key]
        return 2 * (last - first + 1) > len(self)

    def close(self) -> None:
        release(self._futures.values())
        self._values, self._futures = {}, {}

    def recipe(self, graph: Graph, index: int) -> Task:
        """An argument for a task of `graph`, which becomes a function that returns the block."""
        key = self.keys[index]
        tasks, needs = self._walk([key], self._shared)
        shared, _ = self._walk(needs, lambda k: k in self._futures or k not in self.tasks)
        graph.tasks.update(shared)
        packed = dumps(tasks)
        graph.nbytes += len(packed) + sum(map(sizeof, shared.values()))
        return Task(None, _recipe, packed, key, tuple(needs), *map(TaskRef, needs))
