"""One version of a model's cells on a cluster, and the ways to a next one that need no rows."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from distributed import Future

from dill_learn._distributed import settings, state
from dill_learn._distributed.backup import twin
from dill_learn._distributed.cluster import Cluster, ClusterError, release
from dill_learn._distributed.graph import PREFIX, Graph, Ref
from dill_learn._distributed.state import ShardLoader
from dill_learn._distributed.warden import Member
from dill_learn._engine.plan import Plan
from dill_learn._engine.store import Load
from dill_learn._lattice.hashing import N_BUCKETS

Homes = tuple[str | None, ...]


@dataclass(frozen=True)
class Lineage:
    """What the scheduler remembers in order to compute lost shards again, and what it starts from.

    origin : the name of the last checkpoint, for messages.
    loaders, versions : that checkpoint's shards.
    anchors : whatever else must stay alive for a recovery to work.
    """

    tasks: int = 0
    nbytes: int = 0
    seconds: float = 0.0
    origin: str | None = None
    loaders: tuple[ShardLoader, ...] = ()
    versions: tuple[str, ...] = ()
    anchors: tuple[Any, ...] = ()

    def too_long(self, n_shards: int) -> bool:
        return (
            self.tasks > max(settings.count("lineage-tasks"), 0) * max(1, n_shards // 16)
            or self.nbytes > settings.size("lineage-size")
            or self.seconds > settings.seconds("lineage-time")
        )


def placed(homes: Sequence[str | None], workers: Sequence[Member]) -> Homes:
    """A worker for each shard: an even share for every one, with as few moves as that allows."""
    if not workers:
        return (None,) * len(homes)
    held = Counter(homes)
    addresses = sorted((worker.address for worker in workers), key=lambda a: -held[a])
    each, extra = divmod(len(homes), len(addresses))
    room = {address: each + (rank < extra) for rank, address in enumerate(addresses)}
    kept: list[str | None] = []
    for home in homes:
        stays = home is not None and room.get(home, 0) > 0
        kept.append(home if stays else None)
        if stays and home is not None:
            room[home] -= 1
    spare = (address for address in addresses for _ in range(room[address]))
    return tuple(home or next(spare) for home in kept)


def shard_count(now: int, nbytes: int, workers: Sequence[Member]) -> int:
    """`now`, doubled until every thread has a shard, the shares are even, and shards are small.

    Each round copies the shards that it changes, one at a time, so none may be large.
    """
    threads = sum(worker.threads for worker in workers)
    limits = [worker.memory // 32 for worker in workers if worker.memory]
    most = min([settings.size("shard-size"), *limits])
    count, n = now, max(len(workers), 1)
    while 2 * count <= N_BUCKETS and (
        count < threads or (count % n and count < 2 * n) or nbytes > count * most
    ):
        count *= 2
    return count


def overlapping(index: int, n_shards: int, n_others: int) -> range:
    """The shards, of `n_others`, that share buckets with shard `index` of `n_shards`."""
    first, stop = (-(-i * N_BUCKETS // n_shards) for i in (index, index + 1))
    return range(first * n_others // N_BUCKETS, (stop - 1) * n_others // N_BUCKETS + 1)


@dataclass(frozen=True)
class Shards:
    """Futures of `State`s, all of which have been computed once, and what their receipts said."""

    cluster: Cluster
    futures: tuple[Future, ...]
    homes: Homes
    loads: tuple[Load, ...]
    versions: tuple[str, ...]
    lineage: Lineage

    def __len__(self) -> int:
        return len(self.futures)

    @property
    def nbytes(self) -> int:
        return sum(load.nbytes for load in self.loads)

    @property
    def saved(self) -> bool:
        """Whether the lineage's loaders give these very cells."""
        return self.versions == self.lineage.versions

    @classmethod
    def loading(
        cls,
        cluster: Cluster,
        loaders: Sequence[ShardLoader],
        lineage: Lineage,
        homes: Homes | None = None,
        versions: Sequence[str] | None = None,
    ) -> "Shards":
        """Shards that depend on nothing. Those of a version that a worker holds are not read."""
        graph = Graph()
        homes = placed(homes or [None] * len(loaders), cluster.workers())
        versions = versions or [f"{graph.token}-{j}" for j in range(len(loaders))]
        states = [
            graph.add("shard", state.loaded, loader, version, on=home)
            for loader, version, home in zip(loaders, versions, homes, strict=True)
        ]
        return Pending.of(cluster, graph, states, homes).result(lineage)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Around work on these shards: if it fails because they are lost, say that."""
        if not self.cluster.open:
            raise self._lost("the client that held them has closed")
        if failed := [future.key for future in self.futures if future.status == "error"]:
            self.cluster.ask("retry", keys=failed)
        try:
            yield
        except Exception as error:
            statuses = {future.status for future in self.futures}
            if not self.cluster.open:
                raise self._lost("the client has lost its scheduler") from error
            if statuses & {"error", "cancelled"}:
                raise self._lost(f"they could not be computed again. {error}") from error
            raise

    def _lost(self, cause: str) -> ClusterError:
        origin = self.lineage.origin
        advice = (
            "There is no checkpoint: fit again, with checkpoint= to be safe from this."
            if origin is None
            else f"Go on from the last checkpoint, {origin}."
        )
        return ClusterError(f"Cells of this model are lost: {cause.rstrip('.')}. {advice}")

    def followed_by(self, graph: Graph, states: Sequence[Ref], homes: Homes) -> "Shards":
        with self.explained():
            return Pending.of(self.cluster, graph, states, homes).result(self.lineage)

    def conformed(self, plan: Plan) -> "Shards":
        graph = Graph()
        rules = graph.put("plan", plan, plan.nbytes)
        states = [
            graph.add("shard", state.conformed, old, rules, f"{graph.token}-{j}", on=home)
            for j, (old, home) in enumerate(zip(self.futures, self.homes, strict=True))
        ]
        return self.followed_by(graph, states, self.homes)

    def regrouped(self, n_shards: int, *others: "Shards") -> "Shards":
        """The cells in `n_shards` shards, with those of `others` included."""
        graph = Graph()
        before = [self.homes[overlapping(j, n_shards, len(self))[0]] for j in range(n_shards)]
        homes, states = placed(before, self.cluster.workers()), []
        for j, home in enumerate(homes):
            old = [s.futures[i] for s in (self, *others) for i in overlapping(j, n_shards, len(s))]
            version = f"{graph.token}-{j}"
            states.append(graph.add("shard", state.regrouped, old, j, n_shards, version, on=home))
        lineages = [shards.lineage for shards in (self, *others)]
        lineage = replace(
            self.lineage,
            tasks=sum(one.tasks for one in lineages),
            nbytes=sum(one.nbytes for one in lineages),
            anchors=(*self.lineage.anchors, *lineages[1:]),
        )
        return replace(self, lineage=lineage).followed_by(graph, states, homes)

    def fitted_to(self, workers: Sequence[Member]) -> "Shards":
        """These cells, divided and placed for the cluster as it is now."""
        count = shard_count(len(self), self.nbytes, workers)
        if count != len(self):
            return self.regrouped(count)
        homes = placed(self.homes, workers)
        return self if homes == self.homes else replace(self, homes=homes)

    def cut(self) -> "Shards":
        """The same cells, with the history that made them forgotten."""
        fresh = Lineage(origin=self.lineage.origin)
        workers = [worker.address for worker in self.cluster.workers()]
        if self.nbytes <= settings.size("scheduler-copy"):
            loaders = [Constant(self.fetch(j)) for j in range(len(self))]
            return Shards.loading(self.cluster, loaders, fresh, self.homes, self.versions)
        graph, states, twins = Graph(), [], []
        for j, (future, version) in enumerate(zip(self.futures, self.versions, strict=True)):
            first, second = ((PREFIX + verb, graph.token, j) for verb in ("shard", "backup"))
            home, away = self.homes[j], _neighbour(self.homes[j], j, workers)
            states.append(graph.add("", twin, version, (future.key, second), on=home, key=first))
            twins.append(graph.add("", twin, version, (future.key, first), on=away, key=second))
        with self.explained():
            pending = Pending.of(self.cluster, graph, [*states, *twins], self.homes)
            both, n = pending.result(fresh), len(self)
        lineage = replace(fresh, anchors=both.futures)
        return replace(self, futures=both.futures[:n], loads=both.loads[:n], lineage=lineage)

    def visit(self, function: Any, which: Sequence[int]) -> list[Any]:
        graph = Graph()
        visits = [
            graph.add("visit", state.visit, self.futures[j], function, j, len(self)) for j in which
        ]
        with self.explained():
            return self.cluster.compute(graph, visits, priority=1)

    def fetch(self, index: int) -> Any:
        return self.visit(_itself, [index])[0]


def _itself(shard: Any, index: int, n_shards: int) -> Any:
    return shard


def _neighbour(home: str | None, index: int, workers: Sequence[str]) -> str | None:
    """Another worker, on another host if there is one."""
    others = [worker for worker in workers if worker != home]
    host = (home or "").rpartition(":")[0]
    others = [worker for worker in others if worker.rpartition(":")[0] != host] or others
    return others[index % len(others)] if others else home


@dataclass(frozen=True)
class Constant:
    """A loader of a shard that is in this process. The scheduler keeps the copy it is sent."""

    shard: Any

    def __call__(self) -> Any:
        return self.shard


@dataclass
class Pending:
    """Shards that are being computed. `extras` are small results that come with the receipts."""

    cluster: Cluster
    futures: list[Future]
    homes: Homes
    tasks: int
    nbytes: int
    awaited: list[Future]
    extras: list[Any] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        cluster: Cluster,
        graph: Graph,
        states: Sequence[Ref],
        homes: Homes,
        extras: Sequence[Ref] = (),
    ) -> "Pending":
        tasks, n = len(graph.tasks), len(states)
        receipts = [graph.add("receipt", state.receipt, ref) for ref in states]
        futures = cluster.submit(graph, [*states, *receipts, *extras], priority=1)
        return cls(cluster, futures[:n], homes, tasks, graph.nbytes, futures[n:])

    def result(self, before: Lineage) -> Shards:
        """Wait for every shard's receipt."""
        started, n = time.monotonic(), len(self.futures)
        with self:
            results = self.cluster.gather(self.awaited)
        loads, versions = zip(*results[:n], strict=True)
        self.extras = results[n:]
        lineage = replace(
            before,
            tasks=before.tasks + self.tasks,
            nbytes=before.nbytes + self.nbytes,
            seconds=before.seconds + time.monotonic() - started,
        )
        return Shards(self.cluster, tuple(self.futures), self.homes, loads, versions, lineage)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            release([*self.futures, *self.awaited])
