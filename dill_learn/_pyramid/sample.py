"""A bounded sample of all rows learned, which depends on neither their order nor their batches.

It is the distinct rows with the smallest content hashes, each with its total weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dill_learn._core.bags import Bags, bags_of, with_bags
from dill_learn._core.gather import gathered
from dill_learn._core.jit import Floats1, Floats2, OutFloats2, Rows1, kernel
from dill_learn._core.records import changed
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
        if self.limit < _EVERYTHING:
            batch = batch.take((batch.keys <= np.uint64(self.limit)).nonzero()[0])
        if len(batch) > self.size + 1:
            batch = smallest(batch, self.size + 1)
        if (bags := bags_of(batch.X)) is None or bag_bytes(batch) <= self.room:
            return batch
        first = np.unique(batch.keys, return_index=True)[1]
        fitting = np.searchsorted(np.cumsum(bags.row_bytes(batch.X)[first]), self.room, "right")
        return smallest(batch, int(fitting) + 1)

    def after(self, picks: Sequence[Batch]) -> "SmallestKeys":
        keys = np.sort(np.concatenate([pick.keys for pick in picks]))
        distinct = keys[1:][keys[1:] != keys[:-1]]  # All but the least.
        if not 0 < self.size <= len(distinct):
            return self
        return replace(self, limit=int(distinct[self.size - 1]))

    def narrowed(self, picks: list[Batch]) -> list[Batch]:
        if (limit := self.after(picks).limit) == self.limit:
            return picks
        return [pick.take(pick.keys <= np.uint64(limit)) for pick in picks]


@dataclass
class Sample:
    """Every row learned whose key is at most `limit`. A row of `table` is [weight, y, X].

    room : if the rows have texts, the most bytes for rows and tokens together.
    bags : their tokens, in pieces of falling size, so that a new row copies few of them.
    bag_bytes : no less than those take, counted row by row.
    """

    size: int
    n_targets: int
    table: SumTable
    limit: int = _EVERYTHING
    room: int = 0
    bags: tuple[Bags, ...] = ()
    bag_bytes: int = 0

    @classmethod
    def like(cls, batch: Batch, size: int, room: int = 0) -> "Sample":
        n_targets = batch.y.shape[1]
        return cls(size, n_targets, SumTable(1 + n_targets + batch.X.shape[1]), room=room)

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

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + sum(bags.nbytes for bags in self.bags)

    @property
    def reserved(self) -> int:
        """The most that it may come to."""
        return self.room if self.bags else int(self.size * self._row_bytes)

    @property
    def _row_bytes(self) -> float:
        return self.bytes_per_row(self.table.width - 1)

    def fullness(self, picked: Batch | None = None) -> float:
        """The share of its rows or of its room that is taken, with those `picked` added."""
        n_rows, texts = len(self), self.bag_bytes
        if picked is not None:
            n_rows, texts = n_rows + len(picked), texts + bag_bytes(picked)
        by_bytes = (n_rows * self._row_bytes + texts) / max(self.room, 1) if texts else 0.0
        return max(n_rows / self.size, by_bytes)

    def picker(self) -> SmallestKeys:
        return SmallestKeys(int(_SLACK * self.size), self.limit, self.room)

    def copy(self) -> "Sample":
        return replace(self, table=self.table.copy())

    @property
    def n_columns(self) -> int:
        return self.table.width - 1 - self.n_targets

    def widened(self, n_columns: int) -> "Sample":
        """A sample of its own, whose rows have gaps in the further columns."""
        gaps = np.full((len(self), n_columns - self.n_columns), np.nan)
        table = SumTable.of(self.table.keys.copy(), np.hstack([self.table.values, gaps]))
        return replace(self, table=table)

    def sharing(self) -> "Sample":
        """A sample on the same table. Changing it leaves this one's other fields alone."""
        return changed(self)

    def add(self, picked: Batch) -> None:
        """Take in the result of `picker()`."""
        if not len(picked):
            return
        rows = self.table.insert(picked.keys)
        _write(self.table.sums, rows, picked.weight, picked.y, picked.X)
        if bags := bags_of(picked.X):
            pieces = [*self.bags, bags.only(picked.X)]
            while len(pieces) > 1 and pieces[-2].nbytes < 2 * pieces[-1].nbytes:
                pieces[-2:] = [Bags.join(pieces[-2:])]
            self.bags, self.bag_bytes = tuple(pieces), self.bag_bytes + bag_bytes(picked)
        crowded = self.bags and len(self) * self._row_bytes + self.bag_bytes > self.room
        if crowded or len(picked) > self.size or len(self.table) > _SLACK * self.size:
            self._trim()
            if self.bags or self.table.nbytes > self.size * self._row_bytes:
                self.table = self.table.copy()

    def shrink(self, size: int, room: int) -> None:
        self.size, self.room = min(size, self.size), min(room, self.room)
        self._trim()
        self.table = self.table.copy()

    def _trim(self) -> None:
        size = self.size
        if self.bags:
            self.bags = (Bags.join(self.bags),)
            each = self.bags[0].row_bytes(self._features)[np.argsort(self.table.keys)]
            fitting = np.searchsorted(np.cumsum(each + self._row_bytes), self.room / _SLACK)
            size = min(size, max(int(fitting), 1))
        if len(self.table) > size:
            self.limit = int(np.partition(self.table.keys, size - 1)[size - 1])
            self.table.keep(self.table.keys <= np.uint64(self.limit))
        self.keep_words()

    @property
    def _features(self) -> Floats2:
        return self.table.values[:, 1 + self.n_targets :]

    def keep_words(self, columns: tuple[int, ...] | None = None) -> None:
        """Let go of the tokens of rows that have gone, and of texts outside `columns`."""
        if not self.bags or columns == ():
            self.bags, self.bag_bytes = (), 0
            return
        bags = Bags.join(self.bags)
        bags = replace(bags, columns=columns or bags.columns).only(self._features)
        self.bags, self.bag_bytes = (bags,), int(bags.row_bytes(self._features).sum())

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
        sample = replace(self, table=table)
        sample.keep_words()
        return sample

    def rows(self, threads: int = 1) -> Batch:
        """A copy of the rows, in the order of their keys."""
        order, sums, split = np.argsort(self.table.keys), self.table.sums, 1 + self.n_targets
        X = gathered(sums, order, split, threads)
        X = with_bags(X, Bags.join(self.bags)) if self.bags else X
        return Batch(X, sums[order, 1:split], sums[order, 0], self.table.keys[order])
