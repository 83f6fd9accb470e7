"""The summed part: many shallow lattices whose outputs add up, improved by every row.

The lattices are oblivious trees, boosted on the sample. Their sum f0 is frozen, so the gradients
of all rows at f0 are plain sums, cell by cell. Now and then the planner turns those into one
Newton step of all cells together (`planning/newton.py`). Rows that come later move each cell by
its own mean residual, shared among the trees. An average cannot overshoot, wherever the rows lie.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Floats3, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.lattices.part import Outputs, Part, Tables
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.trees import Trees

#: The step couples all cells, so they are one row of one table, and have one owner.
KEY = np.array([0x8000_0000_0000_0001], np.uint64)
_MOST_STEP = 3.0  # For one row, under a logarithmic link, where the loss is far from quadratic.
_PIECE_ROWS = 8192


class NewtonStep(NamedTuple):
    """Each is (trees, leaves, scores).

    residuals : each cell's mean gradient when the `values` were solved, which they account for.
    curvature : the loss's, for each unit of a cell's weight.
    """

    values: Floats3
    residuals: Floats3
    curvature: Floats3


@dataclass(frozen=True)
class Summed(Part):
    """f0 is `base` plus `trees`. A cell is [sum of w, sum of the gradient in each score].

    leaf_weights : (trees, leaves), how full each leaf was in the sample.
    ridge : the penalty on a cell's step for noise in its sums, in weights of average curvature.
    step : None if there are no cells, and f0 is all that is left.
    """

    name: str
    response: Response
    axes: ColumnAxes
    base: Floats1
    trees: Trees
    importances: Floats1
    leaf_weights: Floats2
    ridge: float
    step: NewtonStep | None

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        n_trees, n_leaves, n_scores = self.trees.values.shape
        return n_trees, n_leaves, 1 + n_scores

    @property
    def learns(self) -> bool:
        return self.step is not None

    def without_cells(self) -> Self:
        values = self.trees.values + (self.step.values if self.step else 0.0)
        return replace(self, trees=Trees(self.trees.splits, values), step=None)

    def widths(self, n_outputs: int) -> dict[str, int]:
        return {self.name: int(np.prod(self.shape))} if self.learns else {}

    def nbytes(self, n_outputs: int) -> int:
        step = sum(values.nbytes for values in self.step or ())
        solved = 8 * sum(self.widths(n_outputs).values())
        return self.axes.nbytes + self.trees.nbytes + self.leaf_weights.nbytes + step + solved

    def keys(self, X: Floats2) -> Iterator[tuple[str, np.ndarray]]:
        return ((name, KEY) for name in self.widths(0))

    def _add(self, batch: Batch, cell: Floats1) -> Floats1:
        expanded, (y, weight) = self.axes.signals.expand(batch.X), self.response.of(batch)
        bins = self.axes(batch.X, expanded.values)
        # A new category would be learned into the cells of the one that trees take it for.
        for rows in self.axes.newcomers(batch.X).values() if len(expanded.newcomers) else ():
            weight = weight * ~rows
        gradient = self.response.loss.derivatives(self.base + self.trees(bins), y, weight)[0]
        self.trees.add_by_leaf(bins, np.column_stack([weight, gradient]), cell.reshape(self.shape))
        return cell

    def learn(
        self, table: Callable[[str], SumTable], batch: Batch, outputs: Outputs, threads: int
    ) -> None:
        if not self.learns:
            return
        cells = table(self.name)
        row = cells.insert(KEY)[0]
        cell = cells.sums[row]
        if len(batch) <= _PIECE_ROWS:
            self._add(batch, cell)
            return
        # Pieces are added in order, so that the number of threads changes no bit.
        blank = [(piece, np.zeros(len(cell))) for piece in batch.chunks(_PIECE_ROWS)]
        for sums in in_threads(lambda pair: self._add(*pair), blank, threads):
            cell += sums

    def sums(self, table: SumTable | None) -> Floats3:
        """The cells as they are learned, (trees, leaves, 1 + scores)."""
        return table.values[0].reshape(self.shape) if table else np.zeros(self.shape)

    def readable(self, name: str, table: SumTable, n_outputs: int) -> SumTable:
        """Each cell's weight and step."""
        if table.solved is None or table.solved[0] is not self.step:
            sums = self.sums(table).copy()
            sums[:, :, 1:] = self._steps(sums[:, :, :1].clip(0), sums[:, :, 1:])
            table.solved = self.step, SumTable.of(KEY, sums.reshape(1, -1))
        return table.solved[1]

    def _steps(self, weights: Floats3, gradient: Floats3) -> Floats3:
        """Every row is in one cell of each tree, so `trees * curvature * weight` is no less than
        the loss's Hessian, whatever the rows are."""
        assert self.step is not None
        values, residuals, curvature = self.step
        n_trees = len(self.trees)
        newton = (gradient - weights * residuals) / (curvature * (weights + self.ridge / n_trees))
        if self.response.loss.name != "squared":  # Its curvature grows on the way.
            newton = np.sign(newton) * np.log1p(np.abs(newton))
        return values + newton / n_trees

    def cells(self, tables: Tables) -> Floats3:
        """[weight, step in each score] of each cell, (trees, leaves, 1 + scores)."""
        table = tables.get(self.name)
        return table.sums[0].reshape(self.shape) if table else np.zeros(self.shape)

    def stepped(self, scores: Floats2, step: Floats2) -> Floats2:
        """The mean in the loss's terms, from the sums of the trees' values and of their steps."""
        loss = self.response.loss
        step = step if loss.name == "squared" else step.clip(-_MOST_STEP, _MOST_STEP)
        return loss.mean(self.base + scores + step)

    def count(self, name: str, keys: Keys1) -> np.ndarray:
        return np.array([len(keys)])

    def expected_cells(self, name: str, n_rows: int) -> float:
        return 1

    def keeps(self, name: str, table: SumTable) -> np.ndarray:
        return np.full(len(table), self.sums(table)[0, :, 0].sum() > 1e-9 * self.ridge)

    def same_tables(self, previous: Self) -> bool:
        return previous.trees is self.trees

    def shared_with(self, other: Self) -> Self | None:
        same = self.name == other.name and np.array_equal(self.trees.splits, other.trees.splits)
        if not same:
            return None
        return self if other.learns else other

    def lattice_counts(self) -> Counter[str]:
        return Counter(summed=len(self.trees))
