"""Picking from a batch the rows that a sample could keep. It runs where the rows are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dill_learn._core.bags import bags_of
from dill_learn._engine.batch import Batch
from dill_learn._engine.periods import Window
from dill_learn._pyramid.priority import Priority, draws

#: The limit on keys that lets every row pass.
NO_LIMIT = 2**64 - 1


def smallest(batch: Batch, size: int) -> Batch:
    """The `size` distinct rows with the smallest keys, in that order, with their total weights."""
    if not len(batch):
        return batch
    order = np.argsort(batch.keys)
    keys = batch.keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    weight = np.add.reduceat(batch.weight[order], starts)[:size]
    return replace(batch.take(order[starts[:size]]), weight=weight)


def bag_bytes(batch: Batch) -> int:
    bags = bags_of(batch.X)
    return int(bags.row_bytes(batch.X).sum()) if bags else 0


@dataclass(frozen=True)
class SmallestKeys:
    """Picks the rows at or below `limit` that have the `size` + 1 smallest distinct keys.

    The one to spare tells the sample that it cannot hold everything. Rows with texts stop sooner,
    one after their tokens have filled `room` bytes.
    """

    size: int
    limit: int
    room: int = 0

    def __call__(self, batch: Batch) -> Batch:
        if self.limit < NO_LIMIT:
            batch = batch.take((batch.keys <= np.uint64(self.limit)).nonzero()[0])
        if len(batch) > self.size + 1:
            batch = smallest(batch, self.size + 1)
        bags = bags_of(batch.X)
        if bags is None or bag_bytes(batch) <= self.room:
            return batch
        first = np.unique(batch.keys, return_index=True)[1]
        fitting = np.searchsorted(np.cumsum(bags.row_bytes(batch.X)[first]), self.room, "right")
        return smallest(batch, int(fitting) + 1)

    def after(self, picks: Sequence[Batch]) -> "SmallestKeys":
        keys = np.sort(np.concatenate([pick.keys for pick in picks]))
        distinct = keys[1:][keys[1:] != keys[:-1]]  # All but the least.
        if not 0 < self.size <= len(distinct):
            return self
        return replace(self, limit=min(self.limit, int(distinct[self.size - 1])))

    def narrowed(self, picks: list[Batch]) -> list[Batch]:
        limit = self.after(picks).limit
        if limit == self.limit:
            return picks
        return [pick.take(pick.keys <= np.uint64(limit)) for pick in picks]


@dataclass(frozen=True)
class Picker:
    """Picks the rows that `even` does, and those that have `priority`, with one to spare of
    each."""

    even: SmallestKeys
    priority: Priority
    window: Window | None = None

    def __call__(self, batch: Batch) -> Batch:
        if self.window:
            batch = batch.take(self.window.holds(batch))
        batch = self._passing(batch)
        if len(batch) <= self.even.size + 1 and bag_bytes(batch) <= self.even.room:
            return batch
        batch = smallest(batch, len(batch))
        kept = draws(batch) < self.priority.narrowed(batch, spare=1).chances(batch)
        kept[: len(self.even(batch.slice(0, self.even.size + 1)))] = True
        return batch.take(kept)

    def _passing(self, batch: Batch) -> Batch:
        if self.even.limit == NO_LIMIT:
            return batch
        drawn = batch.keys <= np.uint64(self.even.limit)
        return batch.take(drawn | (draws(batch) < self.priority.chances(batch)))

    def after(self, picks: Sequence[Batch]) -> "Picker":
        even = self.even.after(picks)
        if even.limit == NO_LIMIT:
            return self
        rows = Batch.join(picks)
        priority = self.priority.narrowed(smallest(rows, len(rows)), spare=1)
        return replace(self, even=even, priority=priority)

    def narrowed(self, picks: list[Batch]) -> list[Batch]:
        return [self._passing(pick) for pick in picks]
