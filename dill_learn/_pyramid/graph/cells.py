"""Nodes that look a key up in any part's table, and that make features of what they find."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.graph.base import Leaf, Node, Rows, Shares, equal_shares
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS, folded, value_keys


@dataclass(frozen=True, eq=False)
class ColumnValues(Leaf):
    """The rows' own values in some columns."""

    columns: tuple[int, ...]

    @property
    def shares(self) -> Shares:
        return equal_shares(self.columns)

    def compute(self, rows: Rows) -> Floats2:
        return rows.X[:, list(self.columns)]


@dataclass(frozen=True, eq=False)
class CellSums(Leaf):
    """The sums of each row's cell in a `table`, or zeros where it has none.

    key : the values whose `value_keys` are the cells' keys.
    bits : as a `KeyedLattice` has them.
    """

    table: str
    key: Leaf
    bits: int = KEY_BITS

    @property
    def shares(self) -> Shares:
        return self.key.shares

    def compute(self, rows: Rows) -> Floats2:
        values = np.ascontiguousarray(rows[self.key], np.float64)
        table = rows.tables[self.table]
        keys = value_keys(values, np.arange(values.shape[1]))
        found = table.find(folded(keys, self.bits) if 0 < self.bits < KEY_BITS else keys)
        sums = np.zeros((len(found), table.sums.shape[1]))
        sums[found >= 0] = table.sums[found[found >= 0]]
        return sums


@dataclass(frozen=True, eq=False)
class Derived(Leaf):
    """`function` of the values of `arguments`, credited equally to `columns`."""

    function: Callable[..., Floats2]
    arguments: tuple[Node, ...]
    columns: tuple[int, ...]

    @property
    def shares(self) -> Shares:
        return equal_shares(self.columns)

    def compute(self, rows: Rows) -> Floats2:
        return self.function(*(rows[argument] for argument in self.arguments))
