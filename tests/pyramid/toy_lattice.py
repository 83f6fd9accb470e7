"""A kind of lattice that no reader knows: a part for its cells, and a stage that reads them."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.graph.arithmetic import (
    ConstantValues,
    Link,
    MatrixProduct,
    Sum,
    ToResponse,
    pooled_answer,
)
from dill_learn._pyramid.graph.boosting import Bin, TreeSum
from dill_learn._pyramid.graph.cells import CellSums, ColumnValues, Derived
from dill_learn._pyramid.graph.stage import Stage
from dill_learn._pyramid.lattices.keyed.means import value_keys
from dill_learn._pyramid.lattices.part import Part, Step
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.trees import Trees


@dataclass(frozen=True)
class Counts(Part):
    """Counts the rows at each value of one column."""

    column: int
    kept: bool = True

    def widths(self, n_outputs):
        return {"counts": 1}

    def nbytes(self, n_outputs):
        return 0

    def keys(self, X):
        yield "counts", value_keys(X, np.array([self.column]))

    def learn(self, table, batch, outputs, threads):
        for name, keys in self.keys(batch.X):
            table(name).add(keys, batch.weight[:, None].copy())

    def count(self, name, keys):
        return np.array([len(keys)])

    def steps(self, n_outputs):
        return [Step(np.inf, ("counts",), 0)] * self.kept

    def coarsened(self, steps):
        return replace(self, kept=False), "the counts were dropped"

    def keeps(self, name, table):
        return np.full(len(table), self.kept)

    def lattice_counts(self):
        return Counter(counts=1)


@dataclass(frozen=True)
class Popularity(Stage):
    """A booster on the answer so far and the logarithm of a row's count, pooled with that answer.

    Its one tree adds 1 to the first score where that was above 0, and so does each unit of the
    logarithm.
    """

    response: Response
    axes: ColumnAxes

    nbytes = 0

    def answer(self, before, plan):
        column, loss = plan.get(Counts).column, self.response.loss
        cell = CellSums("counts", ColumnValues((column,)))
        popularity = Derived(lambda sums: np.log(1 + sums), (cell,), (column,))
        start, first = Link(ToResponse(before, self.response), loss), np.eye(loss.n_scores)[:1]
        bins = Bin.of(self.axes, (popularity, start), Bins.of(np.array([1]), [np.zeros(1)]))
        tree = Trees(np.array([[[0, len(self.axes), 1, 0]]]), np.array([[0 * first[0], first[0]]]))
        scores = Sum((start, MatrixProduct(popularity, first), TreeSum(bins, tree)))
        halves = ConstantValues(np.array([0.5, 0.5]))
        return pooled_answer(self.response, plan.n_outputs, before, scores, halves)


KINDS = {Counts: "column kept", Popularity: "response axes"}
