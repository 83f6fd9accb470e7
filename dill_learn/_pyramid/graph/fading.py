"""The answer of fading lattices."""

from dataclasses import dataclass

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.lattices.fading.part import Fading, Reading
from dill_learn._pyramid.lattices.part import Outputs


@dataclass(frozen=True, eq=False)
class FadingCells(Node):
    """A `Reading` of the rows' cells."""

    fading: Fading
    outputs: Outputs

    def compute(self, rows: Rows) -> Reading:
        return self.fading.read(rows.tables, rows.X, self.outputs)


@dataclass(frozen=True, eq=False)
class FadingAnswer(Node):
    cells: FadingCells

    def compute(self, rows: Rows) -> Floats2:
        return rows[self.cells].output
