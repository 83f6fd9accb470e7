"""The contract of a node, and the reader that works a graph out for a batch of rows.

A node's `compute` is the only place that knows its formula. Three readers share it: `Rows` here,
`_export.one_row` and `explain.contributions`. None of them needs to know a new kind of node.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.lattices.part import Tables

#: Columns, each with its share of the credit for a value. The shares sum to 1.
Shares = tuple[tuple[int, float], ...]


@dataclass(frozen=True, eq=False)
class Node(ABC):
    """One step of a prediction. Its inputs are its fields that hold a node or a tuple of nodes.

    Nodes are told apart by identity, so subclasses are `dataclass(frozen=True, eq=False)` too.
    They are made from a plan when it is first asked, and are never stored.
    """

    @abstractmethod
    def compute(self, rows: "Rows") -> Any:
        """Its value, which is (n, width) floats unless it says otherwise. `rows[node]` is that of
        an input, and must not be changed.

        Plain NumPy that never branches on a value is compiled for one row of an export. Any other
        code gives the same answer there, more slowly.
        """

    @property
    def inputs(self) -> tuple["Node", ...]:
        found: list[Node] = []
        for value in vars(self).values():
            items = value if isinstance(value, tuple) else (value,)
            found += [item for item in items if isinstance(item, Node)]
        return tuple(found)

    def walk(self) -> Iterator["Node"]:
        """Itself and every node that it rests on, once each."""
        seen, waiting = {self}, [self]
        while waiting:
            node = waiting.pop()
            yield node
            new = [each for each in dict.fromkeys(node.inputs) if each not in seen]
            seen.update(new)
            waiting += reversed(new)


class Leaf(Node):
    """A node whose whole value is credited to some columns, whatever it is worked out from. So it
    should be 0 for a row of which nothing is known."""

    @property
    @abstractmethod
    def shares(self) -> Shares: ...


def equal_shares(columns: Any) -> Shares:
    return tuple((int(column), 1 / len(columns)) for column in columns)


class Rows:
    """Some rows, (n, columns), and the readable tables. Each node is computed when first asked for.

    given : values that are known already.
    """

    def __init__(self, X: Floats2, tables: Tables, given: Mapping[Node, Any] | None = None) -> None:
        self.X, self.tables = X, tables
        self._values: dict[Node, Any] = dict(given or {})

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, node: Node) -> Any:
        if node not in self._values:
            self._values[node] = self._compute(node)
        return self._values[node]

    def _compute(self, node: Node) -> Any:
        return node.compute(self)


def is_zero(values: Any) -> bool:
    """Whether work that these values multiply can be skipped. A traced row's are not known yet."""
    return isinstance(values, np.ndarray) and not values.any()
