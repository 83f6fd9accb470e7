"""Stores: where a model's shards are. The one here keeps a single shard in this process."""

import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats2, Keys1
from dill_learn._engine.batch import Batch
from dill_learn._engine.feed import Feed
from dill_learn._engine.plan import Census, CoupledPlan, Plan
from dill_learn._engine.shard import Shard

_COUPLED_ROWS = 65_536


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


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends, so that a change in place is never half made."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held = []
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(*held[0])


class Round(NamedTuple):
    """A feed's rows up to row `stop`, ready to be learned. `commit` does so, all or none."""

    stop: int
    commit: Callable[[], None]


class Store(ABC):
    """Holds the cells. A method that raises leaves them as they were."""

    @abstractmethod
    def conform(self, plan: Plan, fresh: bool = False) -> None:
        """Apply `plan.conform` to every shard; if `fresh`, forget every cell."""

    @abstractmethod
    def teach(self, plan: Plan, batch: Batch, limits: Limits) -> None:
        """Learn rows that are in this process."""

    @abstractmethod
    def round(self, plan: Plan, feed: Feed, first: int, limits: Limits) -> Round:
        """Prepare to learn some rows, from row `first` on. This is where Ctrl-C may come.

        Rounds end where parts end or, if learning is coupled, where batches end.
        """

    @abstractmethod
    def query(self, plan: Plan, X: Floats2, what: str, threads: int) -> np.ndarray:
        """`Plan.blend` for rows that are in this process."""

    @abstractmethod
    def fetch(self, keys: dict[str, Keys1]) -> Shard:
        """`Shard.fetch`, from the cells' owners."""

    @abstractmethod
    def census(self, plan: Plan) -> Census:
        """The sum of `plan.census` over the shards."""

    @abstractmethod
    def loads(self) -> list[Load]:
        """The size of each shard."""

    @abstractmethod
    def shards(self) -> Iterator[Shard]:
        """Each shard, in this process, one at a time. They must not be changed."""

    @abstractmethod
    def snapshot(self) -> "Store":
        """A store of the cells as they are now, which later learning leaves alone."""

    def takes_at_once(self, n_rows: int) -> bool:
        """Whether a part of this many rows is sure to be learned in a single round."""
        return False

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

    def owned(self) -> Shard:
        """The shard, for changing."""
        if self._shared:
            self.shard, self._shared = self.shard.copy(), False
        return self.shard

    def conform(self, plan: Plan, fresh: bool = False) -> None:
        if fresh:
            self.shard, self._shared = Shard(), False
        plan.conform(self.owned())

    def teach(self, plan: Plan, batch: Batch, limits: Limits) -> None:
        if len(batch):
            plan.learn(self.owned(), batch, limits.threads, limits.budget)

    def round(self, plan: Plan, feed: Feed, first: int, limits: Limits) -> Round:
        if (coupled := CoupledPlan.of(plan)) is None:
            stop = feed.offsets[feed.part_at(first) + 1]
        else:
            whole_batches = -(-_COUPLED_ROWS // coupled.batch_size) * coupled.batch_size
            stop = min(first + whole_batches, feed.n_rows)
        batch = feed.between(first, stop)
        return Round(stop, lambda: self.teach(plan, batch, limits))

    def takes_at_once(self, n_rows: int) -> bool:
        return n_rows <= _COUPLED_ROWS

    def query(self, plan: Plan, X: Floats2, what: str, threads: int) -> np.ndarray:
        return plan.query(self.shard, X, what, threads)

    def fetch(self, keys: dict[str, Keys1]) -> Shard:
        return self.shard.fetch(keys)

    def census(self, plan: Plan) -> Census:
        return plan.census(self.shard)

    def loads(self) -> list[Load]:
        return [Load(self.shard.n_cells, self.shard.nbytes, None)]

    def shards(self) -> Iterator[Shard]:
        yield self.shard

    def snapshot(self) -> "LocalStore":
        self._shared = True
        return LocalStore(self.shard, shared=True)
