"""What keyed and summed lattices and the blend add to an explanation, and to support."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.explanation import Exactly, Share
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.keyed import Keyed
from dill_learn._pyramid.part import Tables
from dill_learn._pyramid.summed import Summed

_LEAST_WEIGHT = 0.01


class Blended(NamedTuple):
    """A blend, the parts that it reads, and their cells."""

    blend: Blend
    keyed: Keyed | None
    summed: Summed | None
    tables: Tables
    n_outputs: int

    def support(self, X: Floats2, nested: Floats1) -> Floats1:
        """A geometric mean of the nested lattices' support and the rows of each ID, which count
        for as much as their columns matter."""
        logs, left = np.zeros(len(X)), 1.0
        for column, j in self.keyed.singles.items() if self.keyed else ():
            share = (1 - self.blend.nested_share) * self.blend.importances[column]
            logs, left = logs + share * np.log1p(self._rows(j, X)), left - share
        return np.where(nested > 0, np.expm1(logs + left * np.log1p(nested)), 0.0)

    def _rows(self, number: int, X: Floats2) -> Floats1:
        assert self.keyed is not None
        lattice = self.keyed.lattices[number]
        table = self.tables[lattice.name]
        if not len(table):
            return np.zeros(len(X))
        rows = table.find(lattice.keys(X))
        return np.where(rows >= 0, table.sums[rows, 0], 0.0).clip(0)

    def shares(
        self, row: Floats2, first: int, nested: list[Share], weights: Floats1, answer: Floats1
    ) -> list[Share]:
        """All the lines of one row, (1, columns), whose weights sum to 1. `first` numbers them.

        Each lattice pulls the answer from the prior mean toward its output. Pulls add up, so the
        prior's own line may have a negative weight. The last line is the blend's trees, with
        whatever the link keeps from adding up exactly.
        """
        blend, response = self.blend, self.blend.response
        say = max(float(weights[1] / weights.sum()), _LEAST_WEIGHT)
        lines = [own._replace(weight=own.weight * (1 - say)) for own in nested if say < 1]
        prior = response.spread_over(blend.prior[None], self.n_outputs)[0]
        pulls = [
            own._replace(lattice=first + own.lattice, weight=say * own.weight)
            for own in self._pulls(row, prior)
        ]
        last = first + (len(self.keyed.lattices) if self.keyed else 0) + 1
        if pulls:
            lines += [
                *pulls,
                Share(last, 0, "prior", np.nan, -sum(own.weight for own in pulls), prior, ()),
            ]
        rest = answer - sum(own.weight * own.output for own in lines)
        return [*lines, Share(last, 0, "blend", np.nan, say, rest / say, ())]

    def _pulls(self, row: Floats2, prior: Floats1) -> Iterator[Share]:
        blend, keyed, summed, tables, n_outputs = self
        response, stages = blend.response, blend.stages(keyed, summed, tables, row, n_outputs)
        lattices, base = keyed.lattices if keyed else (), response.loss.link(blend.prior[None])
        for j in stages.effects:
            lattice, trust = lattices[j], float(stages.signals[j][0, 0])
            if lattice.kind != "words" and (
                weight := trust * (abs(blend.terms.coefficients[j, 0]) or 1.0)
            ):
                moved = response.spread_over(
                    response.loss.mean(base + stages.effects[j]), n_outputs
                )
                values = tuple(Exactly(int(k), float(row[0, k])) for k in lattice.columns)
                output = prior + (moved[0] - prior) / weight
                yield Share(
                    j, 0, lattice.kind, float(self._rows(j, row)[0]), weight, output, values
                )
        if summed:
            leaves = summed.trees.leaves(summed.axes(row))[:, 0]
            rows = summed.cells(tables)[np.arange(len(leaves)), leaves, 0].mean()
            output = summed.means(tables, row, n_outputs)[0]
            yield Share(len(lattices), 0, "summed", float(rows), 1.0, output, ())
