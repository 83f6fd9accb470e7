"""A bounded sample of all rows learned, which depends on neither their order nor their batches.

It is the distinct rows with the smallest content hashes, each with its total weight.
"""

from dataclasses import dataclass, replace

import numpy as np

from dill_learn._core.gather import gathered
from dill_learn._core.jit import Floats1, Floats2, OutFloats2, Rows1, kernel
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch

_EVERYTHING = 2**64 - 1
_SLACK = 1.15  # Rows are thrown out in bulk, once this many too many are held.


@kernel
def _write(held: OutFloats2, rows: Rows1, weight: Floats1, y: Floats2, X: Floats2) -> None:
    """held[rows[i]] = [its weight + weight[i], y[i], X[i]], for y (n, targets) and X (n, d)."""
    for i in range(len(rows)):
        held[rows[i], 0] += weight[i]
        for k in range(y.shape[1]):
            held[rows[i], 1 + k] = y[i, k]
        own, source = held[rows[i], 1 + y.shape[1] :], X[i]
        for j in range(len(source)):
            own[j] = source[j]


def smallest(batch: Batch, size: int) -> Batch:
    """The `size` distinct rows with the smallest keys, in that order, with their total weights."""
    order = np.argsort(batch.keys)
    keys = batch.keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    weight = np.add.reduceat(batch.weight[order], starts)[:size]
    return replace(batch.take(order[starts[:size]]), weight=weight)


@dataclass(frozen=True)
class SmallestKeys:
    """Picks the rows at or below `limit` that have the `size` + 1 smallest distinct keys.

    The one to spare tells the sample that it cannot hold everything.
    """

    size: int
    limit: int

    def __call__(self, batch: Batch) -> Batch:
        if self.limit < _EVERYTHING:
            batch = batch.take(np.flatnonzero(batch.keys <= np.uint64(self.limit)))
        if len(batch) <= self.size + 1:
            return batch
        return smallest(batch, self.size + 1)

    def narrowed(self, picks: list[Batch]) -> list[Batch]:
        keys = np.sort(np.concatenate([pick.keys for pick in picks]))
        distinct = keys[1:][keys[1:] != keys[:-1]]
        if len(distinct) <= self.size:
            return picks
        return [pick.take(pick.keys <= distinct[self.size - 1]) for pick in picks]


@dataclass
class Sample:
    """Every row learned whose key is at most `limit`. A row of `table` is [weight, y, X]."""

    size: int
    n_targets: int
    table: SumTable
    limit: int = _EVERYTHING

    @classmethod
    def like(cls, batch: Batch, size: int) -> "Sample":
        n_targets = batch.y.shape[1]
        return cls(size, n_targets, SumTable(1 + n_targets + batch.X.shape[1]))

    @staticmethod
    def bytes_per_row(n_values: int) -> float:
        return _SLACK * SumTable.bytes_per_cell(1 + n_values)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def complete(self) -> bool:
        return self.limit == _EVERYTHING

    @property
    def rate(self) -> float:
        """The chance of a row being held."""
        return self.limit / _EVERYTHING

    def picker(self) -> SmallestKeys:
        return SmallestKeys(int(_SLACK * self.size), self.limit)

    def copy(self) -> "Sample":
        return replace(self, table=self.table.copy())

    def sharing(self) -> "Sample":
        """A sample on the same table. Changing it leaves this one's other fields alone."""
        return Sample(self.size, self.n_targets, self.table, self.limit)

    def add(self, picked: Batch) -> None:
        """Take in the result of `picker()`."""
        if not len(picked):
            return
        rows = self.table.insert(picked.keys)
        _write(self.table.sums, rows, picked.weight, picked.y, picked.X)
        if len(picked) > self.size or len(self.table) > _SLACK * self.size:
            self._trim()
            if self.table.nbytes > self.size * self.bytes_per_row(self.table.width - 1):
                self.table = self.table.copy()

    def shrink(self, size: int) -> None:
        if size < self.size:
            self.size = size
            self._trim()
            self.table = self.table.copy()

    def _trim(self) -> None:
        if len(self.table) > self.size:
            self.limit = int(np.partition(self.table.keys, self.size - 1)[self.size - 1])
            self.table.keep(self.table.keys <= np.uint64(self.limit))

    def holds(self, batch: Batch) -> bool:
        """Whether those of these rows that it would have kept are there, with their weight."""
        rows = self.table.find(batch.keys[batch.keys <= np.uint64(self.limit)])
        if (rows < 0).any():
            return False
        weight = batch.weight[batch.keys <= np.uint64(self.limit)]
        wanted = np.bincount(rows, np.abs(weight), len(self.table))
        return bool((wanted <= self.table.values[:, 0] * (1 + 1e-9)).all())

    def without(self, batch: Batch) -> "Sample":
        """A sample without rows that it holds, with the weights in `batch`."""
        rows = self.table.find(batch.keys)
        gone = np.bincount(rows[rows >= 0], np.abs(batch.weight[rows >= 0]), len(self.table))
        left = self.table.values[:, 0] - gone
        kept = np.flatnonzero(left > 1e-9 * gone)
        table = self.table.take(kept)
        table.sums[:, 0] = left[kept]
        return replace(self, table=table)

    def rows(self, threads: int = 1) -> Batch:
        """A copy of the rows, in the order of their keys."""
        order, sums, split = np.argsort(self.table.keys), self.table.sums, 1 + self.n_targets
        X = gathered(sums, order, split, threads)
        return Batch(X, sums[order, 1:split], sums[order, 0], self.table.keys[order])
