"""The neuron of a Neural Field."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1, OutFloats2, Rows1, kernel
from dill_learn.cells._compiled import HEAD, CompiledCell, Lessons


@kernel
def _read(table: Floats2, rows: Rows1, n_outputs: int) -> Floats2:
    outputs = np.zeros((len(rows), n_outputs))
    for p in range(len(rows)):
        if rows[p] >= 0:
            for k in range(n_outputs):
                outputs[p, k] = table[rows[p], HEAD + k]
    return outputs


@kernel
def _average(
    table: OutFloats2,
    cells: Rows1,
    bounds: Ints1,
    order: Ints1,
    owners: Ints1,
    weight: Floats1,
    targets: Floats2,
) -> None:
    for c in range(len(cells)):
        for k in range(targets.shape[1]):
            total, mass = 0.0, 0.0
            for p in order[bounds[c] : bounds[c + 1]]:
                total += weight[owners[p]] * targets[p, k]
                mass += weight[owners[p]]
            table[cells[c], HEAD + k] = total / mass


@dataclass(repr=False, eq=False)
class Vector(CompiledCell):
    """A stored output (Section 4), which a batch replaces with the mean of its targets there.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.cells import Vector
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(cell=Vector(), layout=Grid()).fit(X, y)
    >>> model.predict_proba([[1], [9]]).shape
    (2, 2)
    """

    def _width(self, n_features: int, n_outputs: int) -> int:
        return n_outputs

    def _answer(
        self, table: Floats2, rows: Rows1, owners: Ints1, X: Floats2, n_outputs: int
    ) -> Floats2:
        return _read(table, rows, n_outputs)

    def _teach(self, table: Floats2, lessons: Lessons, targets: Floats2) -> None:
        cells, _, bounds, order, owners, _, weight = lessons
        _average(table, cells, bounds, order, owners, weight, targets)
