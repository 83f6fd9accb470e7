"""A bounded sample of all rows learned, which depends on neither their order nor their batches.

It is the distinct rows with the smallest content hashes, each with its total weight, and those that
have `Priority`.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from dill_learn._core.bags import Bags, bags_of, with_bags
from dill_learn._core.gather import gathered
from dill_learn._core.index import Index, numbered
from dill_learn._core.jit import Floats1, Floats2, Keys1, OutFloats2, Rows1, kernel
from dill_learn._core.records import changed
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.picking import NO_LIMIT, Picker, SmallestKeys, bag_bytes
from dill_learn._pyramid.priority import Priority, draws

_SLACK = 1.15  # Rows are thrown out in bulk, once this many too many are held.
_MOST_FAVOURED = 0.8  # Of the room, for rows that have priority.


@kernel
def _write(sums: OutFloats2, rows: Rows1, weight: Floats1, y: Floats2, X: Floats2) -> None:
    """sums[rows[i]] = [its weight + weight[i], y[i], X[i]], for y (n, targets) and X (n, d)."""
    for i in range(len(rows)):
        sums[rows[i], 0] += weight[i]
        for k in range(y.shape[1]):
            sums[rows[i], 1 + k] = y[i, k]
        features, source = sums[rows[i], 1 + y.shape[1] :], X[i]
        for j in range(len(source)):
            features[j] = source[j]


def random_order(keys: Keys1) -> np.ndarray:
    """An order in which any run of rows is a fair sample. That of the keys themselves is not, since
    rows with priority are the only ones with large keys."""
    return np.argsort(keys * np.uint64(0x9E3779B97F4A7C15), kind="stable")


@dataclass(frozen=True)
class Marks:
    """Which rows a sample held at some time, by the low halves of their keys, in order."""

    halves: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))

    @property
    def nbytes(self) -> int:
        return self.halves.nbytes

    def has(self, keys: Keys1) -> np.ndarray:
        marked = Index(numbered(self.halves.astype(np.uint64))[1])
        return marked.find(keys & np.uint64(2**32 - 1)) >= 0


@dataclass
class Sample:
    """Every row learned whose key is at most `limit`, or that has `priority`. A row of `table` is
    [weight, y, X].

    room : if the rows have texts, the most bytes for rows and tokens together.
    bags : their tokens, in pieces of falling size, so that a new row copies few of them.
    bag_bytes : no less than those take, counted row by row.
    """

    size: int
    n_targets: int
    table: SumTable
    limit: int = NO_LIMIT
    room: int = 0
    bags: tuple[Bags, ...] = ()
    bag_bytes: int = 0
    priority: Priority = field(default_factory=Priority)

    @classmethod
    def like(
        cls, batch: Batch, size: int, room: int = 0, priority: Priority | None = None
    ) -> "Sample":
        n_targets = batch.y.shape[1]
        table = SumTable(1 + n_targets + batch.X.shape[1])
        return cls(size, n_targets, table, room=room, priority=priority or Priority())

    @staticmethod
    def bytes_per_row(n_values: int) -> float:
        """With its mark."""
        return _SLACK * (SumTable.bytes_per_cell(1 + n_values) + 4)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def complete(self) -> bool:
        return self.limit == NO_LIMIT

    @property
    def rate(self) -> float:
        """The chance of an ordinary row being held."""
        return self.limit / NO_LIMIT

    @property
    def n_rows_seen(self) -> float:
        """About how many distinct rows it was drawn from."""
        n_even = int(np.count_nonzero(self.table.keys <= np.uint64(self.limit)))
        return max(n_even, 1) / self.rate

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

    def picker(self) -> Picker:
        return Picker(SmallestKeys(int(_SLACK * self.size), self.limit, self.room), self.priority)

    def keeps(self, rows: Batch, recent: bool = True) -> np.ndarray:
        """Which of these rows it would hold, had they been learned. `recent` is as in
        `Priority`."""
        drawn = rows.keys <= np.uint64(self.limit)
        if drawn.all():
            return drawn
        return drawn | (draws(rows) < self.priority.chances(rows, recent))

    def shares(self, rows: Batch, recent: bool = True) -> Floats1:
        """What each of its rows counts for, beside an ordinary one. This undoes the lean."""
        if self.complete:
            return np.ones(len(rows))
        return self.rate / np.maximum(self.priority.chances(rows, recent), self.rate)

    def emptied(self) -> "Sample":
        """A sample of the same kind, of no rows."""
        priority = Priority(self.priority.size, self.priority.classify)
        priority = priority.by_times(self.priority.times)
        table = SumTable(self.table.width)
        return Sample(self.size, self.n_targets, table, room=self.room, priority=priority)

    def joined(self, other: "Sample", positions: np.ndarray | None) -> "Sample":
        """The sample of the rows of both. The other's class k is this one's `positions[k]`."""
        n_columns = max(self.n_columns, other.n_columns)
        rows, priority = other.widened(n_columns).rows(), other.priority
        if positions is not None:
            names = positions.astype(np.float64)
            rows = replace(rows, y=names[rows.y.astype(np.intp)])
            priority = priority.relabelled(names)
        both = self.widened(n_columns)
        both.limit = min(self.limit, other.limit)
        both.priority = self.priority.shared_with(priority)
        both.add(rows)
        both.shrink(self.size, self.room)
        return both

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

    def suited_to(self, n_columns: int, size: int, room: int) -> "Sample":
        """A sample for a call that may have new columns, or a lower `max_memory`. It may share this
        one's table, but changing it leaves this one's other fields alone."""
        sample = self.widened(n_columns) if self.n_columns < n_columns else changed(self)
        if size < sample.size or (sample.bags and room < sample.room):
            sample.shrink(size, room)
        return sample

    def by_times(self, times: tuple[int, ...]) -> Priority:
        """Its priority, with a lean to the rows that are recent by these columns. Rows that it has
        let go cannot be had back, so a new lean is to those later than it holds."""
        if times == self.priority.times:
            return self.priority
        since = -np.inf
        if not self.complete:
            stamps = self._features[:, [column for column in times if column < self.n_columns]]
            since = float(stamps[np.isfinite(stamps)].max(initial=since))
        return self.priority.by_times(times, since)

    def marks(self) -> Marks:
        return Marks(np.sort(self.table.keys.astype(np.uint32)))

    def add(self, picked: Batch) -> None:
        """Take in the result of `picker()`."""
        if not self.complete:
            picked = picked.take(self.keeps(picked))
        if not len(picked):
            return
        rows = self.table.insert(picked.keys)
        _write(self.table.sums, rows, picked.weight, picked.y, picked.X)
        bags = bags_of(picked.X)
        if bags:
            pieces = [*self.bags, bags.only(picked.X)]
            while len(pieces) > 1 and pieces[-2].nbytes < 2 * pieces[-1].nbytes:
                pieces[-2:] = [Bags.join(pieces[-2:])]
            self.bags = tuple(pieces)
            self.bag_bytes += bag_bytes(picked)
        crowded = self.bags and len(self) * self._row_bytes + self.bag_bytes > self.room
        if crowded or len(picked) > self.size or len(self.table) > _SLACK * self.size:
            self._trim()
            if self.bags or self.table.nbytes > self.size * self._row_bytes:
                self.table = self.table.copy()

    def shrink(self, size: int, room: int) -> None:
        self.priority = replace(self.priority, size=min(self.priority.size, size))
        self.size, self.room = min(size, self.size), min(room, self.room)
        self._trim()
        self.table = self.table.copy()

    def _trim(self) -> None:
        """Rows that have priority stay, and then as many of the even draw as there is room for."""
        order = np.argsort(self.table.keys)
        costs, room = np.ones(len(order)), float(self.size)
        if self.bags:
            self.bags = (Bags.join(self.bags),)
            each = self.bags[0].row_bytes(self._features)[order] + self._row_bytes
            costs = np.maximum(each * self.size / (self.room / _SLACK), 1.0)
        if costs.sum() > room or not self.complete:
            favoured = self._favoured(order, costs)
            fitting = np.searchsorted(
                np.cumsum(costs * ~favoured), room - costs @ favoured, "right"
            )
            if fitting < len(order):
                self.limit = min(self.limit, int(self.table.keys[order[max(fitting, 1) - 1]]))
            kept = self.table.keys <= np.uint64(self.limit)
            kept[order[favoured]] = True
            self.table.keep(kept)
        self.keep_words()

    def _favoured(self, order: np.ndarray, costs: Floats1) -> np.ndarray:
        """Narrows the priority, and says which of the rows, in this order, then have it."""
        rows = self.targets().take(order)
        self.priority = self.priority.narrowed(rows)
        favoured = draws(rows) < self.priority.chances(rows)
        if costs @ favoured > _MOST_FAVOURED * self.size:  # Their texts are very long.
            self.priority, favoured = Priority(), np.zeros(len(rows), bool)
        return favoured

    @property
    def _features(self) -> Floats2:
        return self.table.values[:, 1 + self.n_targets :]

    def column(self, j: int) -> Floats1:
        """A view of one feature, in the order of the table's keys."""
        return self._features[:, j]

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
        kept = self.keeps(batch)
        rows = self.table.find(batch.keys[kept])
        if (rows < 0).any():
            return False
        wanted = np.bincount(rows, np.abs(batch.weight[kept]), len(self.table))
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

    def targets(self) -> Batch:
        """The rows, in no order, with only as many columns as their priority reads."""
        values = self.table.values
        n_columns = max(self.priority.times, default=-1) + 1
        y = values[:, 1 : 1 + self.n_targets]
        return Batch(self._features[:, :n_columns], y, values[:, 0], self.table.keys)

    def even_rows(self, threads: int = 1) -> Batch:
        """`rows` that stand for all times alike, with weights that undo the other leans."""
        rows = self.rows(threads)
        if self.complete:
            return rows
        if self.priority.times:
            rows = rows.take(self.keeps(rows, recent=False))
        return replace(rows, weight=rows.weight * self.shares(rows, recent=False))

    def rows(self, threads: int = 1) -> Batch:
        """A copy of the rows, in the order of their keys."""
        return self._taken(np.argsort(self.table.keys), threads)

    def at(self, keys: Keys1) -> Batch:
        """A copy of the rows with these keys, all of which it holds."""
        return self._taken(self.table.find(keys).astype(np.int64), 1)

    def _taken(self, order: np.ndarray, threads: int) -> Batch:
        sums, split = self.table.sums, 1 + self.n_targets
        X = gathered(sums, order, split, threads)
        X = with_bags(X, Bags.join(self.bags)) if self.bags else X
        return Batch(X, sums[order, 1:split], sums[order, 0], self.table.keys[order])
