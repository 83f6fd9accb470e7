"""What keyed and summed lattices and the blend add to an explanation, and to support."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.explanation import Exactly, Share, Word
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.keyed.words import WordLattice
from dill_learn._pyramid.lattices.part import Tables
from dill_learn._pyramid.lattices.summed import Summed

_LEAST_WEIGHT = 0.01
_MOST_WORDS = 30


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
        lattices, worded = (self.keyed.lattices, self.keyed.worded) if self.keyed else ((), ())
        for j, lattice in enumerate(lattices):
            column, *others = lattice.columns
            if others or lattice.kind != ("words" if column in worded else "keyed"):
                continue
            share = (1 - self.blend.nested_share) * self.blend.importances[column]
            logs, left = logs + share * np.log1p(self._rows(j, X)), left - share
        return np.where(nested > 0, np.expm1(logs + left * np.log1p(nested)), 0.0)

    def _rows(self, number: int, X: Floats2) -> Floats1:
        assert self.keyed is not None
        lattice = self.keyed.lattices[number]
        table = self.tables[lattice.name]
        if not len(table):
            return np.zeros(len(X))
        if isinstance(lattice, WordLattice):
            return lattice.support(table, X)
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

    def _words(self, j: int, lattice: WordLattice, row: Floats2, prior: Floats1) -> Iterator[Share]:
        """A line for each of the tokens that pull hardest, whose output is the mean of its cell,
        and one for all the others."""
        terms, response, column = self.blend.terms, self.blend.response, int(lattice.columns[0])
        assert terms.pooling is not None and self.keyed is not None
        unit, pooling = self.keyed.unit, terms.pooling[j] * terms.coefficients[j, 0]
        tokens, cells, effects = lattice.by_token(
            self.tables[lattice.name], row, response, terms.shrinkage[j], pooling
        )
        scores = response.loss.link(self.blend.prior[None]) + effects
        pulls = response.spread_over(response.loss.mean(scores), self.n_outputs) - prior
        means = (cells[:, 1:][:, response.outputs] + unit * self.blend.prior) / (
            cells[:, :1] + unit
        )
        gaps = response.spread_over(means, self.n_outputs) - prior
        squares = (gaps**2).sum(axis=1)
        weights = (pulls * gaps).sum(axis=1) / (squares + 1e-3 * squares.max(initial=1e-200))
        order = np.argsort(-np.abs(pulls).sum(axis=1), kind="stable")
        named, rest = order[:_MOST_WORDS], order[_MOST_WORDS:]
        for t in named:
            extent = Word(column, int(tokens[t]))
            yield Share(j, 0, lattice.kind, cells[t, 0], weights[t], prior + gaps[t], (extent,))
        if weight := float(np.abs(weights[rest]).sum()):
            output = prior + pulls[rest].sum(axis=0) / weight
            yield Share(j, 0, lattice.kind, np.nan, weight, output, (Word(column, None),))

    def _pulls(self, row: Floats2, prior: Floats1) -> Iterator[Share]:
        blend, keyed, summed, tables, n_outputs = self
        response, stages = blend.response, blend.stages(keyed, summed, tables, row, n_outputs)
        lattices, base = keyed.lattices if keyed else (), response.loss.link(blend.prior[None])
        for j in stages.effects:
            lattice, trust = lattices[j], float(stages.signals[j][0, 0])
            if isinstance(lattice, WordLattice):
                yield from self._words(j, lattice, row, prior)
            elif weight := trust * (abs(blend.terms.coefficients[j, 0]) or 1.0):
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
