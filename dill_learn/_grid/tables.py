"""The tables of a grid's cells, and how each kind of cell is asked and taught in one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from dill_learn._core.estimators import size_of
from dill_learn._core.hashing import chain
from dill_learn._core.jit import Floats1, Floats2, Ints1, Keys1, OutFloats2, Rows1, kernel
from dill_learn._core.table import SumSavepoint, SumTable
from dill_learn.cells import Cell
from dill_learn.cells._compiled import HEAD, STAMP, SUPPORT, CompiledCell, Lessons

_SIZE = HEAD  # The column in which a `ModelTable` has each model's bytes.


class CellTable(SumTable):
    """A row for each cell: its support, its last batch, and then its model's numbers."""

    model_bytes = 0

    def catch_up(self) -> None:
        """Give a row to each key that was put straight into the index."""
        if len(self) > len(self.sums):
            self._grow(len(self.sums))

    def assign(self, rows: np.ndarray, other: Self, theirs: np.ndarray) -> None:
        """Replace cells with those of another table."""
        self.sums[rows] = other.sums[theirs]

    def include(self, other: Self) -> None:
        self.assign(self.insert(other.keys), other, np.arange(len(other)))


class ModelTable(CellTable):
    """Cells whose states are Python objects. States never change, so tables may share them."""

    def __init__(self, width: int = _SIZE + 1) -> None:
        super().__init__(width)
        self.models: list[Any] = []
        self.replaced: dict[int, Any] | None = None  # Under a savepoint, rows' earlier models.

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.model_bytes

    def insert(self, keys: Keys1) -> Rows1:
        rows = super().insert(keys)
        self.catch_up()
        if self.replaced is not None:
            for row in rows.tolist():
                self.replaced.setdefault(row, self.models[row])
        return rows

    def savepoint(self) -> SumSavepoint:
        return _ModelSavepoint(self)

    def catch_up(self) -> None:
        super().catch_up()
        self.models += [None] * (len(self) - len(self.models))

    def put(self, row: int, model: Any) -> None:
        size = 8 + size_of(model)
        self.model_bytes += size - int(self.sums[row, _SIZE])
        self.models[row], self.sums[row, _SIZE] = model, size

    def assign(self, rows: np.ndarray, other: Self, theirs: np.ndarray) -> None:
        self.model_bytes += int(other.sums[theirs, _SIZE].sum() - self.sums[rows, _SIZE].sum())
        super().assign(rows, other, theirs)
        for row, source in zip(rows.tolist(), theirs.tolist(), strict=True):
            self.models[row] = other.models[source]

    def take(self, rows: np.ndarray) -> Self:
        models = [self.models[row] for row in rows]
        return self.from_state({"keys": self.keys[rows], "sums": self.sums[rows], "models": models})

    def copy(self) -> Self:
        return self.take(np.arange(len(self)))

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"models": self.models}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        table = super().from_state(state)
        table.models, table.model_bytes = list(state["models"]), int(table.values[:, _SIZE].sum())
        return table


class _ModelSavepoint(SumSavepoint):
    live: ModelTable

    def __init__(self, live: ModelTable) -> None:
        super().__init__(live)
        self._replaced: dict[int, Any] = {}
        live.replaced, self._model_bytes = self._replaced, live.model_bytes

    def table(self) -> ModelTable:
        old = cast(ModelTable, super().table())
        old.models = [self._replaced.get(row, self.live.models[row]) for row in range(len(old))]
        old.model_bytes = self._model_bytes
        return old

    def release(self) -> None:
        super().release()
        self.live.replaced = None


@kernel
def _runs(rows: Rows1, order: Ints1, keys: Keys1, seed: int) -> tuple[Rows1, Keys1, Ints1]:
    """The cells, seeds and bounds of `Lessons`, from items in order of cell.

    `rows` is each item's cell. Cell c of the result has order[bounds[c] : bounds[c + 1]], and
        the seed chain(its key, seed).
    """
    cells = np.empty(len(order), np.int32)
    seeds = np.empty(len(order), np.uint64)
    bounds, count = np.empty(len(order) + 1, np.int64), 0
    for at, p in enumerate(order):
        if count == 0 or rows[p] != cells[count - 1]:
            cells[count], seeds[count], bounds[count] = rows[p], chain(keys[rows[p]], seed), at
            count += 1
    bounds[count] = len(order)
    return cells[:count], seeds[:count], bounds[: count + 1]


def lessons_of(
    table: CellTable, rows: Rows1, owners: Ints1, X: Floats2, weight: Floats1, seed: int
) -> Lessons:
    """Items by cell, and for each cell in their own order."""
    order = np.argsort(rows, kind="stable")
    return Lessons(*_runs(rows, order, table.keys, seed), order, owners, X, weight)


@kernel
def _count(
    table: OutFloats2,
    cells: Rows1,
    bounds: Ints1,
    order: Ints1,
    owners: Ints1,
    weight: Floats1,
    stamp: int,
) -> None:
    """Add a batch to the support of its cells, unless an earlier round did.

    support += the sum of weight[owners[p]] over the cell's items p. The arrays are those of
    `Lessons`.
    """
    for c in range(len(cells)):
        if table[cells[c], STAMP] != stamp:
            mass = 0.0
            for p in order[bounds[c] : bounds[c + 1]]:
                mass += weight[owners[p]]
            table[cells[c], SUPPORT] += mass
            table[cells[c], STAMP] = stamp


@kernel
def support_of(table: Floats2, rows: Rows1) -> Floats1:
    """The weight that each of these cells has learned, (items,), or 0 where the row is -1."""
    support = np.empty(len(rows))
    for p in range(len(rows)):
        support[p] = table[rows[p], SUPPORT] if rows[p] >= 0 else 0.0
    return support


class Runner(ABC):
    """Runs one cell model on tables."""

    @abstractmethod
    def new_table(self) -> CellTable: ...

    @abstractmethod
    def answer(self, table: Any, rows: Rows1, owners: Ints1, X: Floats2) -> Floats2:
        """The output of cell `rows[p]` for `X[owners[p]]`, or 0 if it is absent or untrained."""

    @abstractmethod
    def _teach(self, table: Any, lessons: Lessons, targets: Floats2) -> None: ...

    def begin(self, table: CellTable, lessons: Lessons, stamp: int) -> None:
        """Prepare the cells to which this batch is new."""

    def teach(self, table: CellTable, lessons: Lessons, targets: Floats2, stamp: int) -> None:
        """One round of the batch that `stamp`, a number above 0, stands for."""
        self._teach(table, lessons, targets)
        cells, _, bounds, order, owners, _, weight = lessons
        _count(table.sums, cells, bounds, order, owners, weight, stamp)


@dataclass(frozen=True)
class CompiledRunner(Runner):
    cell: CompiledCell
    n_features: int
    n_outputs: int

    def new_table(self) -> CellTable:
        return CellTable(HEAD + self.cell._width(self.n_features, self.n_outputs))

    def answer(self, table: CellTable, rows: Rows1, owners: Ints1, X: Floats2) -> Floats2:
        return self.cell._answer(table.sums, rows, owners, X, self.n_outputs)

    def begin(self, table: CellTable, lessons: Lessons, stamp: int) -> None:
        self.cell._begin(table.sums, lessons.cells[table.sums[lessons.cells, STAMP] != stamp])

    def _teach(self, table: CellTable, lessons: Lessons, targets: Floats2) -> None:
        self.cell._teach(table.sums, lessons, targets)


@dataclass(frozen=True)
class ModelRunner(Runner):
    cell: Cell
    n_outputs: int

    def new_table(self) -> ModelTable:
        return ModelTable()

    def answer(self, table: ModelTable, rows: Rows1, owners: Ints1, X: Floats2) -> Floats2:
        outputs = np.zeros((len(rows), self.n_outputs))
        order = np.argsort(rows, kind="stable")
        order = order[support_of(table.sums, rows)[order] > 0]
        cells, _, bounds = _runs(rows, order, table.keys, 0)
        for row, items in _each(cells, bounds, order):
            found = np.asarray(self.cell.answer(table.models[row], X[owners[items]]), np.float64)
            if found.ndim != 2 or len(found) != len(items) or found.shape[1] > self.n_outputs:
                raise ValueError(
                    f"{type(self.cell).__name__}.answer must return shape "
                    f"({len(items)}, {self.n_outputs}), not {found.shape}."
                )
            outputs[items, : found.shape[1]] = found
        return outputs

    def _teach(self, table: ModelTable, lessons: Lessons, targets: Floats2) -> None:
        cells, seeds, bounds, order, owners, X, weight = lessons
        for seed, (row, items) in zip(seeds.tolist(), _each(cells, bounds, order), strict=True):
            lesson = X[owners[items]], targets[items], weight[owners[items]], seed % 2**31
            table.put(row, self.cell.learn(self.cell._own(table.models[row]), *lesson))


def _each(cells: Rows1, bounds: Ints1, order: Ints1) -> Iterator[tuple[int, Ints1]]:
    for c, row in enumerate(cells.tolist()):
        yield row, order[bounds[c] : bounds[c + 1]]
