"""Stores: where a model's shards are. The one here keeps a single shard in this process."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dill_learn._core.jit import Floats2, Keys1
from dill_learn._engine.batch import Batch
from dill_learn._engine.feed import Feed
from dill_learn._engine.plan import Census, Plan
from dill_learn._engine.requests import Request
from dill_learn._engine.shard import Shard

_COUPLED_ROWS = 65_536
_ROUND_BYTES = 2**27  # New cells that a round may always add, before the model is coarsened.


class Load(NamedTuple):
    """The size of one shard, and the worker that holds it (None: this process)."""

    n_cells: int
    nbytes: int
    worker: str | None


@dataclass(frozen=True)
class Limits:
    """What a round may use: bytes for all cells, and threads in this process."""

    budget: int
    threads: int


class Round(NamedTuple):
    """A feed's rows up to row `stop`, ready to be learned. `commit(store)` does so.

    It is given the store, which a transaction may have swapped for a copy meanwhile.
    """

    stop: int
    commit: Callable[["Store"], None]


class Store(ABC):
    """Holds the cells. Only a `Transaction` may change them, since only it can undo that."""

    @abstractmethod
    def conform(self, plan: Plan, fresh: bool = False) -> None:
        """Apply `plan.conform` to every shard; if `fresh`, forget every cell."""

    @abstractmethod
    def learn(self, plan: Plan, batch: Batch, limits: Limits) -> None:
        """Learn rows that are in this process."""

    @abstractmethod
    def round(self, plan: Plan, feed: Feed, first: int, limits: Limits) -> Round:
        """Prepare to learn some rows, from row `first` on. This is where Ctrl-C may come.

        Rounds end where parts end or, if learning is coupled, where batches end. In this process
        they may end sooner, to bound the new cells.
        """

    @abstractmethod
    def query(self, plan: Plan, X: Floats2, request: Request, threads: int) -> np.ndarray:
        """`Plan.query` for rows that are in this process."""

    @abstractmethod
    def fetch(self, keys: dict[str, Keys1]) -> Shard:
        """`Shard.fetch`, from the cells' owners."""

    def table(self, name: str) -> Shard:
        """A shard with all of one table, in this process. It must not be changed."""
        return Shard.join(shard.only(name) for shard in self.shards())

    @abstractmethod
    def census(self, plan: Plan) -> Census:
        """The sum of `plan.census` over the shards."""

    @abstractmethod
    def loads(self) -> list[Load]:
        """The size of each shard."""

    @property
    def nbytes(self) -> int:
        return sum(load.nbytes for load in self.loads())

    @abstractmethod
    def shards(self) -> Iterator[Shard]:
        """Each shard, in this process, one at a time. They must not be changed."""

    @abstractmethod
    def snapshot(self, lasting: bool = False) -> "Store":
        """A store of the cells as they are now, which later learning leaves alone.

        That holds while the snapshot or its shards are held or, if `lasting`, any of its arrays.
        """

    def rest(self) -> "Store":
        """A call has ended, well or not: stop any work begun ahead. Returns the store to keep."""
        return self

    def reachable(self) -> "Store":
        """This store or, if its cluster has gone and its cells were kept, another with them."""
        return self


class LocalStore(Store):
    """One shard, changed in place. It is copied first if a snapshot still refers to it."""

    def __init__(self, shard: Shard | None = None, *, shared: bool = False) -> None:
        self.shard = Shard() if shard is None else shard
        self._shared = shared
        self._lent: weakref.WeakValueDictionary[int, Shard] = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalStore, (self.shard,)

    def owned(self) -> Shard:
        """The shard, for changing."""
        if self._shared or self._lent:
            self._take(self.shard.copy())
        return self.shard

    def _take(self, shard: Shard) -> None:
        self.shard, self._shared = shard, False
        self._lent.clear()

    def conform(self, plan: Plan, fresh: bool = False) -> None:
        if fresh:
            self._take(Shard())
        plan.conform(self.owned())

    def learn(self, plan: Plan, batch: Batch, limits: Limits) -> None:
        if len(batch):
            plan.learn(self.owned(), batch, limits.threads, limits.budget)

    def round(self, plan: Plan, feed: Feed, first: int, limits: Limits) -> Round:
        coupled = plan.coupling
        if coupled is None:
            most = int(max(limits.budget, _ROUND_BYTES) / max(plan.row_bytes, 1.0)) + 1
            stop = min(feed.offsets[feed.part_at(first) + 1], first + most)
        else:
            whole_batches = -(-_COUPLED_ROWS // coupled.batch_size) * coupled.batch_size
            stop = min(first + whole_batches, feed.n_rows)
        batch = feed.between(first, stop)
        return Round(stop, lambda store: store.learn(plan, batch, limits))

    def query(self, plan: Plan, X: Floats2, request: Request, threads: int) -> np.ndarray:
        return plan.query(self.shard, X, request, threads)

    def fetch(self, keys: dict[str, Keys1]) -> Shard:
        return self.shard.fetch(keys)

    def table(self, name: str) -> Shard:
        return self.shard.only(name)

    def census(self, plan: Plan) -> Census:
        return plan.census(self.shard)

    def loads(self) -> list[Load]:
        return [Load(self.shard.n_cells, self.shard.nbytes, None)]

    @property
    def nbytes(self) -> int:
        return self.shard.nbytes

    def shards(self) -> Iterator[Shard]:
        yield self.shard

    def snapshot(self, lasting: bool = False) -> "LocalStore":
        if self._shared or lasting:
            self._shared = True
            return LocalStore(self.shard, shared=True)
        view = Shard(dict(self.shard.tables))
        self._lent[id(view)] = view
        return LocalStore(view, shared=True)
