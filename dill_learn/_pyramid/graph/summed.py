"""The answer of summed lattices."""

from dataclasses import dataclass, field

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.graph.arithmetic import FromResponse
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.graph.boosting import Bin, TreeSum
from dill_learn._pyramid.lattices.part import Tables
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.trees import Trees


@dataclass(frozen=True, eq=False)
class TreesAndSteps(TreeSum):
    """(n, 2 * scores): the sum of the trees' values, and beside it that of their cells' steps."""

    summed: Summed = field(kw_only=True)

    def trees_in(self, tables: Tables) -> Trees:
        steps = self.summed.cells(tables)[:, :, 1:]
        return Trees(self.trees.splits, np.concatenate([self.trees.values, steps], axis=2))


@dataclass(frozen=True, eq=False)
class SummedMeans(Node):
    """In the terms of the part's loss."""

    sums: TreesAndSteps
    summed: Summed

    def compute(self, rows: Rows) -> Floats2:
        sums, n_scores = rows[self.sums], len(self.summed.base)
        return self.summed.stepped(sums[:, :n_scores], sums[:, n_scores:])


def summed_answer(summed: Summed, n_outputs: int) -> Node:
    sums = TreesAndSteps(Bin.of(summed.axes), summed.trees, summed=summed)
    return FromResponse(SummedMeans(sums, summed), summed.response, n_outputs)
