"""Graphs that put a question to a model, for each block of a collection."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import TaskRef
from dask.typing import Key

from dill_learn import _data as tables
from dill_learn._core.jit import Floats2
from dill_learn._dask import routing, settings, state
from dill_learn._dask.cluster import Cluster
from dill_learn._dask.graph import PREFIX, Graph, Ref, itself, new_token
from dill_learn._dask.spans import slices_of
from dill_learn._dask.state import State
from dill_learn._dask.store import ClusterStore, moved_to
from dill_learn._data.doubts import tell
from dill_learn._engine import messages
from dill_learn._engine.messages import Messages
from dill_learn._engine.outputs import ResultSpec
from dill_learn._engine.plan import Plan
from dill_learn._engine.shard import Shard
from dill_learn._engine.store import Store
from dill_learn._engine.tally import Tally, narrowed

_CARRIED = 2**22  # A larger model is sent to a cluster once, and not with every graph.
_WHOLE_SHARE, _ASKED_SHARE = 8, 16  # Of a worker's memory: a whole model, and one task's shards.


class Kept:
    """Keeps futures alive for as long as a graph is in this process, and does not travel."""

    def __init__(self, store: ClusterStore | None = None) -> None:
        self.store = store

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, ()


@dataclass(frozen=True)
class Job(ABC):
    """What is made of a block: it is opened into matrices, in slices of `size` bytes, each of
    which is answered and finished; then the results are closed into one."""

    spec: ResultSpec
    size: int
    kept: Kept | None = field(default=None, kw_only=True)

    @property
    def plan(self) -> Plan:
        return self.spec.plan

    @abstractmethod
    def open(self, block: Any) -> Any:
        """Yield each slice's matrix, which has rows, with what `finish` needs of the slice."""

    @abstractmethod
    def finish(self, context: Any, raw: np.ndarray) -> Any: ...

    @abstractmethod
    def close(self, index: Any, results: Iterable[Any]) -> Any: ...

    def run(self, block: Any, query: Callable[[Floats2], np.ndarray]) -> Any:
        results = (self.finish(context, query(X)) for X, context in self.open(block))
        return self.close(_index_of(block), results)


def _index_of(block: Any) -> Any:
    return block.index if isinstance(block, pd.DataFrame) else None


class Predicting(Job):
    """Gives an array for an array, and for a frame a series or frame with the same index."""

    def open(self, block: Any) -> Any:
        table = tables.as_table(block)
        for start, stop in slices_of(table, self.size):
            if stop > start:
                rows = tables.take_rows(table, start, stop)
                matrix, _, notes = self.spec.reader.features(rows)
                if notes:  # Those on the columns alone were told when the question was put.
                    told = self.spec.reader.features(tables.take_rows(table, 0, 0)).notes
                    tell(note for note in notes if note not in told)
                yield matrix, None

    def finish(self, context: Any, raw: np.ndarray) -> np.ndarray:
        return self.spec.finish(raw)

    def close(self, index: Any, results: Iterable[np.ndarray]) -> Any:
        spec = self.spec
        values = np.concatenate([spec.nothing(), *results])
        if index is None:
            return values
        if spec.columns is not None:
            return pd.DataFrame(values, index, list(spec.columns))
        # From all the labels, so that an empty partition has the type of a full one.
        dtype = pd.Series(spec.labels).dtype if spec.decide else None
        return pd.Series(values, index, dtype, spec.name)


@dataclass(frozen=True)
class Tallying(Job):
    """Gives the summary of a `Part`, or None if it has no rows."""

    tally: Tally[Any]

    def open(self, block: Any) -> Any:
        for start, stop in narrowed(slices_of(block.X, self.size), self.spec.width):
            X, context = self.tally.open(self.spec.reader, block.slice(start, stop))
            if len(X):
                yield X, context

    def finish(self, context: Any, raw: np.ndarray) -> Any:
        return self.tally.of(context, self.spec.finish(raw))

    def close(self, index: Any, results: Iterable[Any]) -> Any:
        return self.tally.total(results)


def _memory(cluster: Cluster) -> int:
    return min((worker.memory for worker in cluster.workers() if worker.memory), default=2**31)


def _small(nbytes: int, cluster: Cluster) -> bool:
    """Whether every worker can afford all of a model."""
    if settings.value("small-model") != "auto":
        return nbytes <= settings.size("small-model")
    return nbytes <= _memory(cluster) // _WHOLE_SHARE


class Asking(ABC):
    """One version of a model's cells, as graphs use it. It is pickled with a lazy frame."""

    def __init__(self, store: ClusterStore | None = None) -> None:
        self.token, self._kept = new_token(), Kept(store)
        self._keys = [future.key for future in store.current.futures] if store else []

    @staticmethod
    def of(store: Store, cluster: Cluster | None) -> "Asking":
        """For the cells as they are now, to be computed on `cluster` or else anywhere."""
        store = store.reachable()
        nbytes = sum(load.nbytes for load in store.loads())
        small = cluster is None or _small(nbytes, cluster)
        if not isinstance(store, ClusterStore) and (
            cluster is None or (small and nbytes < _CARRIED)
        ):
            return _Carried(next(store.snapshot(lasting=True).shards()))
        if cluster is None:
            return _Carried(Shard.join(store.shards()))
        store = moved_to(cluster, store).snapshot()
        with store.current.explained():
            return _Replicated(store) if small else _Routed(store)

    def _rules(self, graph: Graph, job: Job) -> Ref:
        # A scheduler in the client's process builds graphs from these very objects, and logs them.
        on_scheduler = threading.current_thread().name.startswith("Dask-Offload")
        kept = None if on_scheduler else self._kept
        return graph.put("plan", replace(job, kept=kept), job.plan.nbytes)

    def explained(self) -> AbstractContextManager[None]:
        store = self._kept.store
        return nullcontext() if store is None else store.current.explained()

    @abstractmethod
    def add_to(
        self,
        graph: Graph,
        job: Job,
        blocks: Sequence[Any],
        keys: Sequence[Key | None] | None = None,
    ) -> list[TaskRef]:
        """Add tasks for `job` on each block, whose results have `keys` if those are given."""


def _query(job: Job, shard: Shard, block: Any) -> Any:
    return job.run(block, lambda X: job.plan.query(shard, X, job.spec.request, 1))


class _Whole(Asking):
    """Each worker gets all the cells, once."""

    @abstractmethod
    def _model(self, graph: Graph) -> Ref: ...

    def add_to(
        self,
        graph: Graph,
        job: Job,
        blocks: Sequence[Any],
        keys: Sequence[Key | None] | None = None,
    ) -> list[TaskRef]:
        model, rules = self._model(graph), self._rules(graph, job)
        return [
            graph.add("predict", _query, rules, model, block, key=key)
            for block, key in zip(blocks, keys or [None] * len(blocks), strict=True)
        ]


class _Carried(_Whole):
    """The cells are in the graph, so any scheduler will do."""

    def __init__(self, shard: Shard) -> None:
        super().__init__()
        self._shard = shard

    def _model(self, graph: Graph) -> Ref:
        return graph.put("model", self._shard, self._shard.nbytes)


class _Replicated(_Whole):
    def _model(self, graph: Graph) -> Ref:
        key = PREFIX + "model", self.token
        return graph.add("model", state.whole, [TaskRef(k) for k in self._keys], key=key)


def _ask(job: Job, blocks: Sequence[Any], n_shards: int, groups: Any) -> list[Any]:
    """For each group of shards, each shard's messages; and after them, what blending needs."""
    opened = [
        (_index_of(block), [(X, context, job.plan.ask(X)) for X, context in job.open(block)])
        for block in blocks
    ]
    pieces = [messages.split(asked, n_shards) for _, slices in opened for *_, asked in slices]
    return [*([[piece[j] for piece in pieces] for j in group] for group in groups), opened]


def _answer(job: Job, states: Sequence[State], questions: Sequence[Sequence[Messages]]) -> Any:
    return [
        [job.plan.answer(state.shard, asked) if asked else {} for asked in inbox]
        for state, inbox in zip(states, questions, strict=True)
    ]


def _blend(job: Job, opened: Any, answers: Any, groups: Any) -> list[Any]:
    owners = [shard for group in groups for shard in group]
    by_shard = dict(zip(owners, (inbox for group in answers for inbox in group), strict=True))
    by_slice = zip(*(by_shard[shard] for shard in sorted(owners)), strict=True)
    results = []
    for index, slices in opened:
        finished = []
        for X, context, asked in slices:
            raw = job.plan.combine(
                X, asked, messages.reassemble(asked, next(by_slice)), job.spec.request
            )
            finished.append(job.finish(context, raw))
        results.append(job.close(index, finished))
    return results


class _Routed(Asking):
    """The cells stay where they are, and a task asks as many of a worker's shards as is safe.

    With w workers, blocks ask in parties of about √w, so a block's tasks grow as √w.
    """

    def __init__(self, store: ClusterStore) -> None:
        super().__init__(store)
        loads = store.loads()
        homes = routing.by_home([load.worker for load in loads])
        # A task's inputs cannot be spilled while it runs.
        room = _memory(store.current.cluster) // _ASKED_SHARE
        size = max(1, room // max(1, *(load.nbytes for load in loads)))
        self._groups = tuple(tuple(h[i : i + size]) for h in homes for i in range(0, len(h), size))
        self._party = isqrt(len(homes))

    def add_to(
        self,
        graph: Graph,
        job: Job,
        blocks: Sequence[Any],
        keys: Sequence[Key | None] | None = None,
    ) -> list[TaskRef]:
        rules, groups, results = self._rules(graph, job), self._groups, []
        owners = [[TaskRef(self._keys[shard]) for shard in group] for group in groups]
        for start in range(0, len(blocks), self._party):
            members = list(blocks[start : start + self._party])
            asks = graph.add("ask", _ask, rules, members, len(self._keys), groups)
            answers = [
                graph.add(
                    "answer",
                    _answer,
                    rules,
                    states,
                    graph.add("sort", itself, routing.pick(asks, g)),
                )
                for g, states in enumerate(owners)
            ]
            opened = routing.pick(asks, len(groups))
            blended = graph.add("blend", _blend, rules, opened, answers, groups)
            for i in range(len(members)):
                key = keys[start + i] if keys else None
                results.append(graph.add("predict", itself, routing.pick(blended, i), key=key))
        return results
