"""Tables: the cells of one lattice that one shard owns."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from dill_learn._core.index import GROWTH, Index
from dill_learn._core.jit import Floats2, Ints1, Keys1, OutFloats2, Rows1, kernel
from dill_learn._core.reserve import reserve
from dill_learn._core.undo import UndoLog


class Table(ABC):
    """What the engine needs of any table to count, copy, reshard and save it.

    A table also has an entry in `_format/kinds/`, and can be pickled.
    """

    @property
    @abstractmethod
    def keys(self) -> Keys1:
        """The key of each cell, without repeats."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Everything held, with spare capacity and indexes. It must be cheap to read."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """A new table of the cells at these distinct positions."""

    @abstractmethod
    def include(self, other: Self) -> None:
        """Take over the cells of `other`, which is left as it was."""

    def copy(self) -> Self:
        """A table that can learn without changing this one."""
        return self.take(np.arange(len(self)))

    def savepoint(self) -> "Savepoint":
        """Begin to keep what is needed to undo later changes."""
        return _Copied(self)

    def __len__(self) -> int:
        return len(self.keys)


class Savepoint(ABC):
    """The way back to what the table `live` was. It must be released."""

    live: Table

    @abstractmethod
    def table(self) -> Table:
        """A copy of the table as it was."""

    def roll_back(self) -> Table:
        """Put the table itself back as it was, and return it."""
        vars(self.live).update(vars(self.table()))
        return self.live

    def release(self) -> None:
        """Later changes need not be undone."""


class _Copied(Savepoint):
    """For tables whose copies share their cells, and so are cheap."""

    def __init__(self, live: Table) -> None:
        self.live, self._copy = live, live.copy()

    def table(self) -> Table:
        return self._copy.copy()


@kernel
def _add_rows(sums: OutFloats2, rows: Rows1, values: Floats2) -> None:
    for i in range(len(rows)):
        target, source = sums[rows[i]], values[i]
        for j in range(len(source)):
            target[j] += source[j]


@kernel
def _move_rows(sums: OutFloats2, sources: Ints1, targets: Ints1) -> None:
    for i in range(len(sources)):
        target, source = sums[targets[i]], sums[sources[i]]
        for j in range(len(source)):
            target[j] = source[j]


class SumTable(Table):
    """A row of `width` floats for each cell. A new cell is zeros; including a table adds it.

    `sums` may be written to only at the rows that `insert` has returned: savepoints rely on it.
    """

    undo: UndoLog | None = None

    def __init__(self, width: int) -> None:
        self.index = Index()
        self.sums = np.zeros((0, width))  # Rows past len(self) are spare, and zero.
        self._room: np.ndarray | None = None  # If set, `sums` is its first rows.
        self.solved: Any = None  # What was worked out from the sums; any change clears it.
        self.tally: Any = None  # What was worked out from the keys, which are only appended to.

    @classmethod
    def of(cls, keys: Keys1, sums: Floats2) -> Self:
        """A table of distinct `keys` that takes ownership of `sums`."""
        table = cls(sums.shape[1])
        table.index, table.sums = Index(keys), np.ascontiguousarray(sums)
        return table

    @staticmethod
    def bytes_per_cell(width: int) -> float:
        """The most that a cell can cost, however the table came to its size."""
        return Index.BYTES_PER_KEY + 8 * width * GROWTH

    @property
    def keys(self) -> Keys1:
        return self.index.keys

    @property
    def values(self) -> Floats2:
        return self.sums[: len(self.index)]

    @property
    def width(self) -> int:
        return self.sums.shape[1]

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + self.sums.nbytes

    def __len__(self) -> int:
        return len(self.index)

    def find(self, keys: Keys1) -> Rows1:
        """Each key's row of `sums`, or -1."""
        return self.index.find(keys)

    def insert(self, keys: Keys1) -> Rows1:
        """Each key's row of `sums`, which is writable afterwards, creating cells as needed."""
        index, undo = self.index, self.undo
        used, self.solved = len(index), None
        if undo is not None:
            undo.touched = True
        rows = index.insert(keys)
        if len(index) > len(self.sums) or not self.sums.flags.writeable:
            self._grow(used)
        if undo is not None:
            undo.note(self.sums, rows)
        return rows

    def _grow(self, used: int) -> None:
        """Give `sums`, of which `used` rows matter, as many rows as the index has room for."""
        capacity = self.index.capacity
        if self._room is None or len(self._room) < capacity:
            self._room = reserve(capacity, self.width)
            self._room[:used] = self.sums[:used]
        self.sums = self._room[:capacity]

    def add(self, keys: Keys1, values: Floats2) -> None:
        """Add each row of `values` to the leading columns of its key's cell, in order."""
        if values.shape[1] > self.width:
            raise ValueError(f"Cannot add {values.shape[1]} sums to cells of {self.width}.")
        rows = self.insert(keys)
        _add_rows(self.sums, rows, values)

    def widen(self, width: int) -> None:
        """Append columns of zeros."""
        if width > self.width:
            self.solved = self._room = None
            self.sums = np.pad(self.values, ((0, 0), (0, width - self.width)))

    def keep(self, wanted: np.ndarray) -> None:
        """Drop the cells where `wanted` is false, filling their places. The room stays."""
        keys, size = self.keys.copy(), np.count_nonzero(wanted)
        holes, movers = np.flatnonzero(~wanted[:size]), size + np.flatnonzero(wanted[size:])
        sums = self.sums if self.sums.flags.writeable else self.sums.copy()
        if self.undo is not None:
            self.undo.touched = True
            self.undo.note(sums, np.append(holes, np.arange(size, len(keys))).astype(np.int32))
        keys[holes] = keys[movers]
        _move_rows(sums, movers, holes)
        sums[size : len(keys)] = 0.0
        self.index, self.solved, self.tally = Index(keys[:size]), None, None
        self.sums = sums

    def take(self, rows: np.ndarray) -> Self:
        return self.of(self.keys[rows], self.sums.take(rows, axis=0))

    def include(self, other: Self) -> None:
        self.add(other.keys, other.values)

    def copy(self) -> Self:
        twin = type(self)(self.width)
        twin.index, twin.sums = self.index.copy(), self.values.copy()
        return twin

    def savepoint(self) -> Savepoint:
        return SumSavepoint(self)

    def to_state(self) -> dict[str, Any]:
        return {"keys": self.keys, "sums": self.values}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls.of(state["keys"], state["sums"])

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.to_state(),)


class SumSavepoint(Savepoint):
    """Logs the rows that change. An index is only appended to, so its size is enough of it."""

    live: SumTable

    def __init__(self, live: SumTable) -> None:
        self.live, self._index, self._shape = live, live.index, live.sums.shape
        self._capacity = live.index.capacity
        live.undo = self._log = UndoLog(len(live.index))

    def table(self) -> SumTable:
        old = type(self.live)(self._shape[1])
        old.index = self._index.first(self._log.size, self._capacity)
        old.sums = self._log.undone(self.live.sums, self._shape)
        return old

    def roll_back(self) -> Table:
        if not self._log.touched and self.live.sums.shape == self._shape:
            return self.live
        return super().roll_back()

    def release(self) -> None:
        self.live.undo = None
