"""A kind of node that no reader knows, and a stage that uses it."""

from dataclasses import dataclass

import numpy as np

from dill_learn._pyramid.graph.arithmetic import Sum
from dill_learn._pyramid.graph.base import Node
from dill_learn._pyramid.graph.cells import ColumnValues
from dill_learn._pyramid.graph.stage import Stage


@dataclass(frozen=True, eq=False)
class Wave(Node):
    """NumPy's sine has no instruction for one row."""

    source: Node
    height: float

    def compute(self, rows):
        return self.height * np.sin(rows[self.source])


@dataclass(frozen=True)
class Wavy(Stage):
    """Adds a wave along one column."""

    column: int
    height: float

    nbytes = 0

    def answer(self, before, plan):
        return Sum((before, Wave(ColumnValues((self.column,)), self.height)))


KINDS = {Wavy: "column height"}
