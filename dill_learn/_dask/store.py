"""The store of a model that is sharded over a cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from distributed import Client

from dill_learn._core.jit import Floats2, Keys1
from dill_learn._dask import direct, rescue
from dill_learn._dask.cluster import Cluster, active_client, in_task
from dill_learn._dask.graph import Graph
from dill_learn._dask.internals import clients_unlocked
from dill_learn._dask.placement import shard_count
from dill_learn._dask.rounds import Rounds
from dill_learn._dask.shards import Constant, Lineage, Shards
from dill_learn._dask.spans import BatchSpans, PlacedSource, Spans
from dill_learn._dask.state import ShardLoader, State
from dill_learn._engine import messages
from dill_learn._engine.batch import Batch
from dill_learn._engine.feed import Feed
from dill_learn._engine.messages import Message, Messages
from dill_learn._engine.plan import Census, Plan
from dill_learn._engine.requests import Request
from dill_learn._engine.shard import Shard
from dill_learn._engine.store import Limits, Load, LocalStore, Round, Store

T = TypeVar("T")


class ClusterStore(Store):
    """Points at one version of the shards. A change makes a whole new one, then points there."""

    def __init__(self, current: Shards) -> None:
        self.current = current
        self._rounds: tuple[Feed, Rounds] | None = None
        self._plan: tuple[Plan, Any] | None = None
        rescue.watch(self)

    @classmethod
    def from_loaders(
        cls, client: Client, loaders: Sequence[ShardLoader], origin: str | None = None
    ) -> "ClusterStore":
        """Shard j of n is what `loaders[j]` returns: the cells that `shard_of(keys, n)` gives j."""
        store = cls(Shards.loading(Cluster(client), loaders, Lineage(origin=origin)))
        store._note_saved(loaders)
        return store

    @property
    def client(self) -> Client:
        return self.current.cluster.client

    @property
    def versions(self) -> tuple[str, ...]:
        """A token for each shard, which changes only when the shard does."""
        return self.current.versions

    def map(self, function: Callable[[Shard, int, int], T]) -> list[T]:
        """`function(shard, index, n_shards)` on each owner. After a fault it may run twice."""
        return self.current.visit(function, range(len(self.current)))

    def rebase(self, loaders: Sequence[ShardLoader], origin: str) -> None:
        """From now on, recover from the checkpoint `origin`, of which these are the shards."""
        old = self.current
        lineage = Lineage(origin=str(origin))
        self.current = Shards.loading(old.cluster, loaders, lineage, old.homes, old.versions)
        self._note_saved(loaders)

    def _note_saved(self, loaders: Sequence[ShardLoader]) -> None:
        lineage = replace(self.current.lineage, loaders=tuple(loaders), versions=self.versions)
        self.current = replace(self.current, lineage=lineage)

    def conform(self, plan: Plan, fresh: bool = False) -> None:
        shards = self.current
        if fresh:
            lineage = Lineage(origin=shards.lineage.origin)
            shards.check_open()
            shards = Shards.loading(shards.cluster, [Shard] * len(shards), lineage, shards.homes)
        self.current = shards.conformed(plan)

    def learn(self, plan: Plan, batch: Batch, limits: Limits) -> None:
        shards, done = self.current.tidied(), 0
        with closing(Rounds.of(plan, BatchSpans(batch), shards)) as rounds:
            while done < len(batch):
                shards = shards.tidied() if done else shards
                with shards.explained():
                    shards, done = rounds.next(shards, done)
        self.current = shards

    def round(self, plan: Plan, feed: Feed, first: int, limits: Limits) -> Round:
        shards = self.current = self.current.tidied()
        if self._rounds is None or self._rounds[0] is not feed:
            self._close_rounds()
            self._rounds = feed, Rounds.of(plan, Spans(feed, shards.cluster, plan), shards)
        elif self._rounds[1].plan is not plan:
            self._rounds[1].follow(plan)
        with shards.explained():
            learned, stop = self._rounds[1].next(shards, first)
        source = feed.source
        if stop == feed.n_rows and isinstance(source, PlacedSource) and not source.repeats:
            learned = learned.cut()
        return Round(stop, lambda store: setattr(store, "current", learned))

    def _close_rounds(self) -> None:
        if self._rounds is not None:
            self._rounds[1].close()
        self._rounds = None

    def rest(self) -> Store:
        self._close_rounds()
        self._plan = None
        # A task's result is pickled on its worker's event loop, where nothing can be fetched.
        if in_task() and self.current.cluster.open and rescue.is_small(self.current):
            return LocalStore(Shard.join(self.shards()))
        return self

    def reachable(self) -> Store:
        shards = self.current
        lost = not shards.cluster.open or any(f.status == "cancelled" for f in shards.futures)
        if not (lost and shards.saved):
            return self
        loaders = shards.lineage.loaders
        client = active_client()
        if client and not isinstance(loaders[0], Constant):
            return ClusterStore.from_loaders(client, loaders, shards.lineage.origin)
        return LocalStore(Shard.join(loader() for loader in loaders))

    def query(self, plan: Plan, X: Floats2, request: Request, threads: int) -> np.ndarray:
        shards, asked, graph = self.current, plan.ask(X), Graph()
        pieces = messages.split(asked, len(shards))
        owners = [j for j, piece in enumerate(pieces) if piece]
        graph.nbytes = sum(map(sys.getsizeof, asked.values()))
        with shards.explained():
            rules = self._rules(plan)
            asks = [
                graph.add("answer", _answer, shards.futures[j], rules, pieces[j]) for j in owners
            ]
            found = dict(zip(owners, shards.cluster.compute(graph, asks, priority=1), strict=True))
        answers = messages.reassemble(asked, [found.get(j, {}) for j in range(len(shards))])
        return plan.combine(X, asked, answers, request)

    def fetch(self, keys: dict[str, Keys1]) -> Shard:
        shards, graph = self.current, Graph()
        pieces = messages.split({name: Message(k) for name, k in keys.items()}, len(shards))
        graph.nbytes = sum(wanted.nbytes for wanted in keys.values())
        tasks = [
            graph.add("answer", _fetch, future, piece)
            for future, piece in zip(shards.futures, pieces, strict=True)
            if piece
        ]
        with shards.explained():
            return Shard.join(shards.cluster.compute(graph, tasks, priority=1))

    def table(self, name: str) -> Shard:
        shards, graph = self.current, Graph()
        tasks = [graph.add("answer", _only, future, name) for future in shards.futures]
        with shards.explained():
            return Shard.join(shards.cluster.compute(graph, tasks, priority=1))

    def _rules(self, plan: Plan) -> Any:
        """The plan on the cluster, where it stays from one query to the next."""
        if self._plan is None or self._plan[0] is not plan:
            graph = Graph()
            rules = graph.put("plan", plan, plan.nbytes)
            self._plan = plan, self.current.cluster.submit(graph, [rules], priority=1)[0]
        return self._plan[1]

    def census(self, plan: Plan) -> Census:
        shards, graph = self.current, Graph()
        with shards.explained():
            rules = self._rules(plan)
            tasks = [graph.add("visit", _census, future, rules) for future in shards.futures]
            censuses = shards.cluster.compute(graph, tasks, priority=1)
        total: Census = {}
        for census in censuses:
            for name, counts in census.items():
                total[name] = total[name] + counts if name in total else counts
        return total

    def loads(self) -> list[Load]:
        return list(self.current.loads)

    def shards(self) -> Iterator[Shard]:
        shards = self.current
        if shards.saved and not shards.cluster.open:
            return (loader() for loader in shards.lineage.loaders)
        return (shards.fetch(index) for index in range(len(shards)))

    def snapshot(self, lasting: bool = False) -> "ClusterStore":
        return ClusterStore(self.current)

    def __reduce__(self) -> tuple[Any, ...]:
        """Futures mean nothing elsewhere, so a copy is a local store of all the cells."""
        if direct.is_needed(self.current.cluster):
            return LocalStore, (Shard.join(direct.fetch_all(self.current)),)
        with clients_unlocked():
            return LocalStore, (Shard.join(self.shards()),)

    def __deepcopy__(self, memo: Any) -> LocalStore:
        return LocalStore(Shard.join(self.shards()))


def loaded(loaders: Callable[[], Sequence[ShardLoader]], origin: str) -> ClusterStore | None:
    """The cells of a checkpoint on the active client's workers, or None if there is no client.

    A task that loads a model wants it for itself, or to return it, so it gets None too.
    """
    client = None if in_task() else active_client()
    return None if client is None else ClusterStore.from_loaders(client, loaders(), origin)


def _answer(state: State, plan: Plan, questions: Messages) -> Messages:
    return plan.answer(state.shard, questions)


def _fetch(state: State, questions: Messages) -> Shard:
    return state.shard.fetch({name: message.keys for name, message in questions.items()})


def _only(state: State, name: str) -> Shard:
    return state.shard.only(name)


def _census(state: State, plan: Plan) -> Census:
    return plan.census(state.shard)


def moved_to(cluster: Cluster, store: Store) -> ClusterStore:
    """`store` if it is on this cluster, or else a copy, which passes through this process."""
    store = store.reachable()
    if isinstance(store, ClusterStore):
        old = store.current
        if old.cluster.open and old.cluster.identity == cluster.identity:
            return store
        if old.saved and not isinstance(old.lineage.loaders[0], Constant):
            return ClusterStore.from_loaders(
                cluster.client, old.lineage.loaders, old.lineage.origin
            )
    pieces, workers = list(store.shards()), cluster.workers()
    if len(pieces) == 1:
        threads = sum(worker.threads for worker in workers)
        pieces = pieces[0].split(shard_count(max(threads, 1), pieces[0].nbytes, workers))
    origin = store.current.lineage.origin if isinstance(store, ClusterStore) else None
    return ClusterStore(Shards.loading(cluster, [*map(Constant, pieces)], Lineage(origin=origin)))


def merged(store: Store, other: Store) -> Store:
    """A new store with the cells of both, on a cluster if either is. Neither is changed."""
    store, other = store.reachable(), other.reachable()
    sharded = [one for one in (store, other) if isinstance(one, ClusterStore)]
    if not sharded:
        return LocalStore(Shard.join([*store.shards(), *other.shards()]))
    cluster = sharded[0].current.cluster
    ours = moved_to(cluster, store).current
    theirs = moved_to(cluster, other).current
    with theirs.explained():
        return ClusterStore(ours.regrouped(max(len(ours), len(theirs)), theirs))
