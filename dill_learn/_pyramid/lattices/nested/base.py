"""The contract of a nested lattice: a geometry, with one kind of additive cell."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Rows2
from dill_learn._core.table import SumTable
from dill_learn._pyramid.encoding.view import View
from dill_learn._pyramid.lattices.nested.geometry import Geometry

_SKETCH_VALUES = 2**22
_SKETCH_COLUMNS = 64


class Targets(NamedTuple):
    """`y` is (n, 1) class positions, or (n, n_outputs) scaled values."""

    y: Floats2
    weight: Floats1
    classify: bool
    n_outputs: int

    def slice(self, start: int, stop: int) -> "Targets":
        return self._replace(y=self.y[start:stop], weight=self.weight[start:stop])

    def dense(self) -> Floats2:
        """(n, n_outputs): the values, or 1 in the column of the class."""
        if not self.classify:
            return self.y
        return (self.y == np.arange(self.n_outputs)).astype(np.float64)

    def sketch(self) -> Floats2:
        """`dense` or, where that would be large, a count sketch of it: classes share columns, each
        with a sign of its own. Distances between means of rows stay about the same."""
        width = max(_SKETCH_COLUMNS, _SKETCH_VALUES // max(len(self.y), 1))
        if not self.classify or self.n_outputs <= width:
            return self.dense()
        signs = np.random.default_rng(0).choice([-1.0, 1.0], self.n_outputs)
        classes, out = self.y[:, 0].astype(np.intp), np.zeros((len(self.y), width))
        out[np.arange(len(classes)), classes % width] = signs[classes]
        return out


@dataclass(frozen=True)
class Lattice(ABC):
    """A cell's first sum is its weight, and each output's sums come last, in turn.

    name : of its table.
    weight : its share of the mixture.
    """

    kind: ClassVar[str]

    name: str
    weight: float
    geometry: Geometry

    @property
    def nbytes(self) -> int:
        return self.geometry.nbytes

    @property
    def sources(self) -> np.ndarray:
        """The signals and scores that its cells read."""
        return np.empty(0, np.int64)

    @property
    def n_solved(self) -> int:
        """How many numbers it caches for each output."""
        return 0

    @property
    @abstractmethod
    def negligible(self) -> float:
        """A weight so small that a cell with no more is empty."""

    def first(self, n_levels: int) -> "Lattice":
        """The lattice without its finer levels."""
        if n_levels >= len(self.geometry):
            return self
        return replace(self, geometry=self.geometry.first(n_levels))

    @abstractmethod
    def width(self, n_outputs: int) -> int:
        """How many sums a cell holds."""

    @abstractmethod
    def learn(self, table: SumTable, view: View, targets: Targets) -> None:
        """Add the rows to their cells."""

    def readable(self, table: SumTable, n_outputs: int) -> SumTable:
        """The table that `predict` reads, and that owners answer from."""
        return table

    @abstractmethod
    def predict(
        self, table: SumTable, view: View, rows: Rows2, out: np.ndarray, classify: bool
    ) -> None:
        """Add `weight` times the prediction to `out`, (n, n_outputs). `rows` is from `find`."""

    def find(self, table: SumTable, view: View) -> Rows2:
        """The table's row for each level and each row of the view, or -1."""
        keys = self.geometry.keys(view)
        return table.find(keys.reshape(-1)).reshape(keys.shape)

    def insert(self, table: SumTable, view: View) -> Rows2:
        """As `find`, creating the cells that are missing."""
        keys = self.geometry.keys(view)
        return table.insert(keys.reshape(-1)).reshape(keys.shape)
