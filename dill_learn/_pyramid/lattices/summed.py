"""The summed part: many shallow lattices whose outputs add up, improved by every row.

The lattices are oblivious trees, boosted on the sample. Their sum f0 is frozen, so the gradients
of all rows at f0 are plain sums, cell by cell. When asked, all cells take one damped Newton step
together. Its Hessian, which is too large to sum, is that of the rows that the trees were grown on.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2, Floats3, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.lattices.part import Outputs, Part, Tables
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.trees import Trees

# The step couples all cells, so they are one row of one table, and have one owner. A second row,
# in the same bucket, holds what the step has yet to take in.
_KEYS = np.array([0x8000_0000_0000_0001, 0x8000_0000_0000_0002], np.uint64)
_SETTLED = _KEYS[:1]
_DEFERRED_SHARE = 0.01
_ITERATIONS = 8
_ROUGH_ITERATIONS, _ROUGH_ROWS = 3, 16_384
_SLACK = 1.5  # A cell may hold this many times its expected weight before its step is damped.
_MOST_STEP = 3.0  # For one row, under a logarithmic link, where the loss is far from quadratic.
_PIECE_ROWS = 8192


@dataclass(frozen=True)
class Summed(Part):
    """f0 is `base` plus `trees`. A cell is [sum of w, sum of the gradient in each score].

    reference, reference_weight : the bins, (axes, rows), and weights of the rows for the Hessian.
        With no rows there are no cells either, and f0 is all that is left.
    ridge, damping : the penalty on a cell's step is `ridge + damping * all weight`, in weights of
        average curvature. The first is for noise in the sums, the second for that in the Hessian.
    deferring : whether calls are small. A step takes about a second, so their rows then wait until
        they are a hundredth of all weight, or a larger call comes.
    rough : whether a quick part of the step will do, as for a running score. It is never kept.
    """

    stored_keys = _KEYS

    name: str
    response: Response
    axes: ColumnAxes
    base: Floats1
    trees: Trees
    importances: Floats1
    reference: Bytes2
    reference_weight: Floats1
    ridge: float
    damping: float
    deferring: bool = False
    rough: bool = False

    @cached_property
    def _shape(self) -> tuple[int, int, int]:
        n_trees, n_leaves, n_scores = self.trees.values.shape
        return n_trees, n_leaves, 1 + n_scores

    @property
    def learns(self) -> bool:
        return len(self.reference_weight) > 0

    def without_cells(self) -> Self:
        """A few reference rows stay, to show roughly how full each leaf is."""
        return replace(self, reference=self.reference[:, :512].copy(), reference_weight=np.empty(0))

    def widths(self, n_outputs: int) -> dict[str, int]:
        return {self.name: int(np.prod(self._shape))} if self.learns else {}

    def nbytes(self, n_outputs: int) -> int:
        reference = self.reference.nbytes + self.reference_weight.nbytes
        return (
            self.axes.nbytes
            + self.trees.nbytes
            + reference
            + 8 * sum(self.widths(n_outputs).values())
        )

    def keys(self, X: Floats2) -> Iterator[tuple[str, np.ndarray]]:
        return ((name, _SETTLED) for name in self.widths(0))

    def _weight(self, cell: Floats1) -> float:
        return float(cell.reshape(self._shape)[0, :, 0].sum())

    def _add(self, batch: Batch, cell: Floats1) -> Floats1:
        expanded, (y, weight) = self.axes.signals.expand(batch.X), self.response.of(batch)
        bins = self.axes(batch.X, expanded.values)
        # A new category would be learned into the cells of the one that trees take it for.
        for rows in self.axes.newcomers(batch.X).values() if len(expanded.newcomers) else ():
            weight = weight * ~rows
        gradient = self.response.loss.derivatives(self.base + self.trees(bins), y, weight)[0]
        self.trees.add_by_leaf(bins, np.column_stack([weight, gradient]), cell.reshape(self._shape))
        return cell

    def learn(
        self, table: Callable[[str], SumTable], batch: Batch, outputs: Outputs, threads: int
    ) -> None:
        if not self.learns:
            return
        own = table(self.name)
        solved, waits = own.solved, self.deferring and batch.weight[0] > 0 and len(own) > 0
        rows = own.insert(_KEYS if waits or len(own) > 1 else _SETTLED)
        cell = own.sums[rows[-1]]
        if len(batch) <= _PIECE_ROWS:
            self._add(batch, cell)
        else:  # Pieces are added in order, so that the number of threads changes no bit.
            blank = [(piece, np.zeros(len(cell))) for piece in batch.chunks(_PIECE_ROWS)]
            for sums in in_threads(lambda pair: self._add(*pair), blank, threads):
                cell += sums
        if waits and self._weight(cell) < _DEFERRED_SHARE * self._weight(own.sums[rows[0]]):
            own.solved = solved
        elif len(rows) > 1:
            own.sums[rows[0]] += cell
            cell[:] = 0.0

    def readable(self, name: str, table: SumTable, n_outputs: int) -> SumTable:
        """Each cell's weight and step, solved when first asked for."""
        rows = table.find(_SETTLED if self.deferring else _KEYS)
        if rows[0] < 0:
            return SumTable(table.width)
        if table.solved is not None and not self.rough:
            return table.solved
        sums = table.sums[rows[rows >= 0]].sum(axis=0).reshape(self._shape)
        sums[:, :, 1:] = self._step(sums[:, :, :1].clip(0), sums[:, :, 1:])
        solved = SumTable.of(_SETTLED, sums.reshape(1, -1))
        table.solved = table.solved if self.rough else solved
        return solved

    def _step(self, weights: Floats3, gradient: Floats3) -> Floats3:
        """Solve (c H + penalty) step = gradient, where c scales the reference rows to all rows.

        Where a cell has far more weight than the reference rows account for, H is too small. The
        excess adds at most trees * curvature * weight to it, and that goes in the penalty.
        """
        total, loss = weights[0].sum(), self.response.loss
        if total <= 1e-9 * self.ridge:
            return np.zeros_like(gradient)
        rows = slice(_ROUGH_ROWS if self.rough else None)
        bins, weight = np.ascontiguousarray(self.reference[:, rows]), self.reference_weight[rows]
        weight = weight * (total / weight.sum())
        scores = self.base + self.trees(bins)
        hessian = loss.hessian(scores, weight)
        curvature = loss.derivatives(scores, np.zeros((1, loss.n_outputs)), weight)[1]
        seen = self.trees.add_by_leaf(
            bins, np.column_stack([weight, curvature]), np.zeros(self._shape)
        )
        typical = curvature.sum(axis=0) / total
        excess = (weights - _SLACK * seen[:, :, :1] - 8 * weight.mean()).clip(0)
        penalty = typical * (self.ridge + self.damping * total + len(self.trees) * excess)

        def times(direction: Floats3) -> Floats3:
            change = hessian(Trees(self.trees.splits, direction)(bins))
            return self.trees.add_by_leaf(bins, change, penalty * direction)

        diagonal, count = seen[:, :, 1:] + penalty, _ROUGH_ITERATIONS if self.rough else _ITERATIONS
        return _conjugate_gradients(times, np.ascontiguousarray(gradient), diagonal, count)

    def cells(self, tables: Tables) -> Floats3:
        """[weight, step in each score] of each cell, (trees, leaves, 1 + scores)."""
        table = tables.get(self.name)
        return table.sums[0].reshape(self._shape) if table else np.zeros(self._shape)

    def means(self, tables: Tables, X: Floats2, n_outputs: int) -> Floats2:
        """Its prediction, (n, n_outputs), in the model's own terms."""
        bins = self.axes(X)
        step = Trees(self.trees.splits, np.ascontiguousarray(self.cells(tables)[:, :, 1:]))(bins)
        return self.response.spread_over(self.stepped(self.trees(bins), step), n_outputs)

    def stepped(self, scores: Floats2, step: Floats2) -> Floats2:
        """The mean in the loss's terms, from the sums of the trees' values and of their steps."""
        loss = self.response.loss
        step = step if loss.name == "squared" else step.clip(-_MOST_STEP, _MOST_STEP)
        return loss.mean(self.base + scores + step)

    def count(self, name: str, keys: Keys1) -> np.ndarray:
        return np.array([len(keys)])

    def expected_cells(self, name: str, n_rows: int) -> float:
        return len(_KEYS)

    def keeps(self, name: str, table: SumTable) -> np.ndarray:
        weights = np.array([self._weight(cell) for cell in table.values])
        return np.full(len(table), weights.sum() > 1e-9 * self.ridge)

    def same_tables(self, previous: Self) -> bool:
        return previous.trees is self.trees

    def shared_with(self, other: Self) -> Self | None:
        same = self.name == other.name and np.array_equal(self.trees.values, other.trees.values)
        return replace(self if other.learns else other, deferring=False) if same else None

    def lattice_counts(self) -> Counter[str]:
        return Counter(summed=len(self.trees))


def _conjugate_gradients(
    times: Callable[[Floats3], Floats3], target: Floats3, diagonal: Floats3, iterations: int
) -> Floats3:
    """An approximate x with `times(x) == target`, preconditioned by `diagonal`.

    Each direction is made conjugate to all before it, and not only to the last. Otherwise rounding
    in `target`, which follows the order of the rows, would grow until it showed.
    """
    solution, residual = np.zeros_like(target), target.copy()
    earlier: list[tuple[Floats3, Floats3, float]] = []
    for _ in range(iterations):
        direction = residual / diagonal
        for other, image, size in earlier:
            direction -= (direction * image).sum() / size * other
        image = times(direction)
        size = (direction * image).sum()
        if not size > 0:
            break
        length = (direction * residual).sum() / size
        solution += length * direction
        residual -= length * image
        earlier.append((direction, image, size))
    return solution
