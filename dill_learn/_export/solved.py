"""Nested lattices in an export: each cell that is kept holds how it differs from its parent.

A vector cell counts as a linear cell without features. Coefficients are (1 + features, outputs).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dill_learn._core.index import prefetch
from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Floats2,
    Ints1,
    Keys2,
    OutFloats2,
    inline,
    reducing_kernel,
)
from dill_learn._export.slots import Pilots, fingerprint, slot_of
from dill_learn._pyramid.encoding.view import Features, View
from dill_learn._pyramid.lattices.nested import linear
from dill_learn._pyramid.lattices.nested.geometry import Geometry

PRINT_BYTES = 2  # A cell taken for another adds only a small difference, in one lattice of many.
HEAD = PRINT_BYTES + 1
UNSOLVED = 255
#: What a difference of 1 stands for, by a record's exponent. Exports depend on these.
STEPS = np.append(2.0 ** (np.arange(UNSOLVED) / 4 - 40), 0.0)
_BLOCK_VALUES = 2048


@dataclass(frozen=True)
class SolvedTable:
    """root : the root's coefficients.
    records : (slots, bytes): a fingerprint, an exponent, and a signed byte for each coefficient.
    unsolved_slots, unsolved : the slots, in order, of cells whose parent could not be told from
        their key, and their sums. They are solved when a row comes to them.
    """

    root: Floats2
    pilots: Pilots
    records: Bytes2
    unsolved_slots: Ints1
    unsolved: Floats2

    @property
    def arrays(self) -> tuple[Floats2, Pilots, Bytes2, Ints1, Floats2]:
        return self.root, self.pilots, self.records, self.unsolved_slots, self.unsolved

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)


@inline
def holds_key(records: Bytes2, slot: Any, key: Any) -> bool:
    """Whether the record in this slot is that of the cell with this key."""
    stored = np.int64(records[slot, 0]) | np.int64(records[slot, 1]) << 8
    return stored == fingerprint(key, PRINT_BYTES)


@inline
def solve_in_place(cell: Floats1, shrinkage: float, ridge: float, solution: OutFloats2) -> None:
    d = len(solution) - 1
    linear.solve(cell, solution.copy(), shrinkage, ridge, np.empty(d), np.empty((d, d)), solution)


@reducing_kernel
def add_estimates(
    root: Floats2,
    pilots: Pilots,
    records: Bytes2,
    unsolved_slots: Ints1,
    unsolved: Floats2,
    penalties: Floats2,
    keys: Keys2,
    x: Floats2,
    weight: float,
    clip: bool,
    out: OutFloats2,
) -> None:
    """out[i] += weight * (b[0] + x[i] @ b[1:]), where b is the root's coefficients plus the
    differences in those of the cells keys[:, i] that were kept.

    penalties : (2, levels), the shrinkage and the ridge.
    keys, x, out : (levels, n), (n, features) and (n, outputs).
    clip : whether estimates are first clipped to [0, 1].
    """
    size, n_outputs, flat = root.size, root.shape[1], root.reshape(-1)
    step = min(_BLOCK_VALUES // size + 1, len(out))
    sums, slots = np.empty((step, size)), np.empty(step, np.uint64)
    for start in range(0, len(out), step):
        n = min(step, len(out) - start)
        for i in range(n):
            for j in range(size):
                sums[i, j] = flat[j]
        for level in range(1, len(keys)):
            for i in range(n):
                slots[i] = slot_of(keys[level, np.uint64(start + i)], pilots, len(records))
                prefetch(records, np.int64(slots[i]) * records.shape[1])
            for i in range(n):
                key, slot = keys[level, np.uint64(start + i)], slots[i]
                found, exponent = holds_key(records, slot, key), records[slot, 2]
                unit = STEPS[exponent] * found
                if size == 1:  # A branch on `found` would cost more than the sum.
                    sums[i, 0] += unit * np.int8(records[slot, HEAD])
                elif size == 2:
                    sums[i, 0] += unit * np.int8(records[slot, HEAD])
                    sums[i, 1] += unit * np.int8(records[slot, HEAD + 1])
                elif found:
                    for j in range(size):
                        sums[i, j] += unit * np.int8(records[slot, np.uint64(HEAD + j)])
                if (exponent == UNSOLVED) & found:
                    cell = unsolved[np.searchsorted(unsolved_slots, np.int64(slot))]
                    solution = sums[i].reshape(root.shape)
                    solve_in_place(cell, penalties[0, level], penalties[1, level], solution)
        for i in range(n):
            row = np.uint64(start + i)
            for k in range(n_outputs):
                value = sums[i, k]
                for j in range(x.shape[1]):
                    value += sums[i, np.uint64((j + 1) * n_outputs + k)] * x[row, j]
                out[row, k] += weight * (min(max(value, 0.0), 1.0) if clip else value)


@dataclass(frozen=True)
class SolvedLattice:
    """It stands in a `Mixture` for a vector or linear `Lattice`, and only predicts."""

    name: str
    weight: float
    geometry: Geometry
    features: Features | None
    penalties: Floats2

    @property
    def kind(self) -> str:
        return "vector" if self.features is None else "linear"

    def width(self, n_outputs: int) -> int:
        return (1 + len(self.features or ())) * n_outputs

    def find(self, table: SolvedTable, view: View) -> Keys2:
        """The keys themselves: `predict` looks each up as it goes."""
        return self.geometry.keys(view)

    def predict(
        self, table: SolvedTable, view: View, keys: Keys2, out: np.ndarray, classify: bool
    ) -> None:
        x = np.empty((len(view), 0)) if self.features is None else view.features(self.features)
        clip = classify and self.features is not None
        if len(out):
            add_estimates(*table.arrays, self.penalties, keys, x, self.weight, clip, out)
