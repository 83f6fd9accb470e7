"""One version of a model's cells on a cluster, and the ways to a next one that need no rows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from distributed import Future

from dill_learn._dask import settings, state
from dill_learn._dask.backup import NoCopyError, twin
from dill_learn._dask.cluster import Cluster, ClusterError, release
from dill_learn._dask.graph import PREFIX, Graph, Ref
from dill_learn._dask.placement import Homes, neighbour, overlapping, placed, shard_count
from dill_learn._dask.scheduler_plugin import WorkerInfo
from dill_learn._dask.state import ShardLoader
from dill_learn._engine.plan import Plan
from dill_learn._engine.store import Load


@dataclass(frozen=True)
class Lineage:
    """What the scheduler remembers in order to compute lost shards again, and what it starts from.

    origin : the name of the last checkpoint, for messages.
    loaders, versions : that checkpoint's shards.
    anchors : whatever else must stay alive for a recovery to work.
    keepers : the workers there were when twin copies were made, if it starts from those.
    """

    tasks: int = 0
    nbytes: int = 0
    seconds: float = 0.0
    origin: str | None = None
    loaders: tuple[ShardLoader, ...] = ()
    versions: tuple[str, ...] = ()
    anchors: tuple[Any, ...] = ()
    keepers: frozenset[str] = frozenset()

    def due(self, workers: Sequence[WorkerInfo]) -> bool:
        """Whether to cut it: it is large, or slow to replay, or its twins may share a worker."""
        most_tasks = settings.count("lineage-tasks") * max(1, len(workers) // 16)
        if self.tasks > most_tasks or self.nbytes > settings.size("lineage-size"):
            return True
        addresses = {worker.address for worker in workers}
        exposed = len(self.keepers) == 1 or not self.keepers <= addresses
        return len(workers) > 1 and (exposed or self.seconds > settings.seconds("lineage-time"))


class LostCellsError(ClusterError):
    pass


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
        graph.nbytes = sum(one.shard.nbytes for one in loaders if isinstance(one, Constant))
        versions = versions or [f"{graph.token}-{j}" for j in range(len(loaders))]
        states = [
            graph.add("shard", state.loaded, loader, version, on=home)
            for loader, version, home in zip(loaders, versions, homes, strict=True)
        ]
        return replace(Pending.of(cluster, graph, states, homes).result(lineage), lineage=lineage)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Around work on these shards: if it fails because they are lost, say that.

        Lost shards are computed again first. Dask would fail work on any shard, even a sound one,
        and discard that shard, if a task that it was made from has failed since.
        """
        self.check_open()
        try:
            if any(future.status != "finished" for future in self.futures):
                self._recover()
            yield
        except LostCellsError:
            raise
        except Exception as error:
            statuses = {future.status for future in self.futures}
            if not self.cluster.open:
                raise self._lost("the client has lost its scheduler") from error
            if statuses & {"error", "cancelled"}:
                raise self._lost(f"they could not be computed again. {error}") from error
            raise

    def check_open(self) -> None:
        if not self.cluster.open:
            raise self._lost("the client that held them has closed")

    def _recover(self) -> None:
        error = self.cluster.recover(self.futures)
        if error is not None:
            raise self._lost(f"they could not be computed again. {error}") from error

    def _lost(self, cause: str) -> ClusterError:
        origin = self.lineage.origin
        advice = (
            "There is no checkpoint: fit again, with checkpoint= to be safe from this."
            if origin is None
            else f"Go on from the last checkpoint, {origin}."
        )
        return LostCellsError(f"Cells of this model are lost: {cause.rstrip('.')}. {advice}")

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

    def tidied(self) -> "Shards":
        """These cells, ready for a round on the cluster as it is now."""
        with self.explained():
            workers = self.cluster.workers()
            count = shard_count(len(self), self.nbytes, workers)
            shards = self if count == len(self) else self.regrouped(count)
            shards = replace(shards, homes=placed(shards.homes, workers))
            return shards.cut() if shards.lineage.due(workers) else shards

    def cut(self) -> "Shards":
        """The same cells, with the history that made them forgotten."""
        fresh = Lineage(origin=self.lineage.origin)
        if self.nbytes <= settings.size("scheduler-copy"):
            loaders = [*map(Constant, self.visit(_itself, range(len(self))))]
            return Shards.loading(self.cluster, loaders, fresh, self.homes, self.versions)
        try:
            return self._twinned(fresh)
        except NoCopyError:  # A shard is being computed again, so its history is still needed.
            return self

    def _twinned(self, fresh: Lineage) -> "Shards":
        workers = [worker.address for worker in self.cluster.workers()]
        graph, states, twins, n = Graph(), [], [], len(self)
        for j, (future, version) in enumerate(zip(self.futures, self.versions, strict=True)):
            first, second = ((PREFIX + verb, graph.token, j) for verb in ("shard", "backup"))
            home, away = self.homes[j], neighbour(self.homes[j], j, workers)
            states.append(graph.add("", twin, version, (future.key, second), on=home, key=first))
            twins.append(graph.add("", twin, version, (future.key, first), on=away, key=second))
        both = Pending.of(self.cluster, graph, [*states, *twins], self.homes).result(fresh)
        lineage = replace(fresh, anchors=both.futures, keepers=frozenset(workers))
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
