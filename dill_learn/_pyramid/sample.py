"""A bounded sample of all rows learned, which depends on neither their order nor their batches.

It is the distinct rows with the smallest content hashes, each with its total weight, and those that
have `Priority`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dill_learn._core.bags import Bags, bags_of, with_bags
from dill_learn._core.gather import gathered
from dill_learn._core.jit import Floats1, Floats2, Keys1, OutFloats2, Rows1, kernel
from dill_learn._core.records import changed
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._engine.periods import Window
from dill_learn._pyramid.priority import Priority, draws

_EVERYTHING = 2**64 - 1
_SLACK = 1.15  # Rows are thrown out in bulk, once this many too many are held.
_MOST_FAVOURED = 0.8  # Of the room, for rows that have priority.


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
    if not len(batch):
        return batch
    order = np.argsort(batch.keys)
    keys = batch.keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    weight = np.add.reduceat(batch.weight[order], starts)[:size]
    return replace(batch.take(order[starts[:size]]), weight=weight)


def random_order(keys: Keys1) -> np.ndarray:
    """An order in which any run of rows is a fair sample. That of the keys themselves is not, since
    rows with priority are the only ones with large keys."""
    return np.argsort(keys * np.uint64(0x9E3779B97F4A7C15), kind="stable")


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
        return replace(self, limit=min(self.limit, int(distinct[self.size - 1])))

    def narrowed(self, picks: list[Batch]) -> list[Batch]:
        if (limit := self.after(picks).limit) == self.limit:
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
        if self.even.limit == _EVERYTHING:
            return batch
        drawn = batch.keys <= np.uint64(self.even.limit)
        return batch.take(drawn | (draws(batch) < self.priority.chances(batch)))

    def after(self, picks: Sequence[Batch]) -> "Picker":
        if (even := self.even.after(picks)).limit == _EVERYTHING:
            return self
        rows = Batch.join(picks)
        priority = self.priority.narrowed(smallest(rows, len(rows)), spare=1)
        return replace(self, even=even, priority=priority)

    def narrowed(self, picks: list[Batch]) -> list[Batch]:
        return [self._passing(pick) for pick in picks]


@dataclass(frozen=True)
class Marks:
    """Which rows a sample held at some time, by the low halves of their keys, in order."""

    halves: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))

    @property
    def nbytes(self) -> int:
        return self.halves.nbytes

    def has(self, keys: Keys1) -> np.ndarray:
        return np.isin(keys.astype(np.uint32), self.halves)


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
    limit: int = _EVERYTHING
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
        return self.limit == _EVERYTHING

    @property
    def rate(self) -> float:
        """The chance of an ordinary row being held."""
        return self.limit / _EVERYTHING

    @property
    def n_rows_seen(self) -> float:
        """About how many distinct rows it was drawn from."""
        held = int(np.count_nonzero(self.table.keys <= np.uint64(self.limit)))
        return max(held, 1) / self.rate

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
            held = self._features[:, [column for column in times if column < self.n_columns]]
            since = float(held[np.isfinite(held)].max(initial=since))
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
        values, n_columns = self.table.values, max(self.priority.times, default=-1) + 1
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
