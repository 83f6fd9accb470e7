"""The lines that keyed and summed lattices and the blend have in an explanation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._engine.explanation import Exactly, Share, Word
from dill_learn._pyramid.blend import Blend, BlendWeights
from dill_learn._pyramid.explain.support import rows_in_cell
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.graph.keyed import KeyedEffects
from dill_learn._pyramid.graph.summed import SummedMeans
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.keyed.words import WordLattice

_LEAST_WEIGHT = 0.01
_MOST_WORDS = 30


@dataclass(frozen=True)
class BlendCells:
    """A blend, its `answer`, and one `row`."""

    blend: Blend
    keyed: Keyed | None
    answer: Node
    row: Rows
    n_outputs: int

    @property
    def say(self) -> float:
        """The boosted prediction's share of the answer."""
        for node in self.answer.walk():
            if isinstance(node, BlendWeights):
                (weights,) = self.row[node]
                return max(float(weights[1] / weights.sum()), _LEAST_WEIGHT)
        return 1.0

    @property
    def n_lattices(self) -> int:
        """The keyed ones are numbered first, and then the summed ones as one."""
        return (len(self.keyed.lattices) if self.keyed else 0) + 1

    def shares(self) -> list[Share]:
        """Each lattice pulls the answer from the prior mean toward its output. Pulls add up, so
        the prior's own line has a negative weight, and all the weights sum to 0."""
        prior = self.blend.response.spread_over(self.blend.prior[None], self.n_outputs)[0]
        pulls: list[Share] = []
        for node in self.answer.walk():
            if isinstance(node, KeyedEffects):
                pulls += self._keyed(node, prior)
            elif isinstance(node, SummedMeans):
                pulls.append(self._summed(node))
        if not pulls:
            return []
        weight = sum(pull.weight for pull in pulls)
        return [*pulls, Share(self.n_lattices, 0, "prior", np.nan, -weight, prior, ())]

    def _words(self, j: int, lattice: WordLattice, prior: Floats1) -> Iterator[Share]:
        """A line for each of the tokens that pull hardest, whose output is the mean of its cell,
        and one for all the others."""
        terms = self.blend.terms
        response = self.blend.response
        column = int(lattice.columns[0])
        assert terms.pooling is not None and self.keyed is not None
        unit, pooling = self.keyed.unit, terms.pooling[j] * terms.coefficients[j, 0]
        tokens, cells, effects = lattice.by_token(
            self.row.tables[lattice.name], self.row.X, response, terms.shrinkage[j], pooling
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
        weight = float(np.abs(weights[rest]).sum())
        if weight:
            output = prior + pulls[rest].sum(axis=0) / weight
            yield Share(j, 0, lattice.kind, np.nan, weight, output, (Word(column, None),))

    def _keyed(self, effects: KeyedEffects, prior: Floats1) -> Iterator[Share]:
        blend, row, response = self.blend, self.row, self.blend.response
        base = response.loss.link(blend.prior[None])
        for j, effect in row[effects].by_lattice.items():
            lattice = effects.signals[j].lattice
            trust = float(row[effects.signals[j]][0, 0])
            if isinstance(lattice, WordLattice):
                yield from self._words(j, lattice, prior)
            elif weight := trust * (abs(blend.terms.coefficients[j, 0]) or 1.0):
                moved = response.spread_over(response.loss.mean(base + effect), self.n_outputs)
                values = tuple(Exactly(int(k), float(row.X[0, k])) for k in lattice.columns)
                output = prior + (moved[0] - prior) / weight
                n_rows = float(rows_in_cell(lattice, row)[0])
                yield Share(j, 0, lattice.kind, n_rows, weight, output, values)

    def _summed(self, node: SummedMeans) -> Share:
        summed = node.summed
        leaves = summed.trees.leaves(self.row[node.sums.bins])[:, 0]
        n_rows = summed.cells(self.row.tables)[np.arange(len(leaves)), leaves, 0].mean()
        output = summed.response.spread_over(self.row[node], self.n_outputs)[0]
        return Share(self.n_lattices - 1, 0, "summed", float(n_rows), 1.0, output, ())
