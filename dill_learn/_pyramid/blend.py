"""The blend: a small model from the columns and every kind of lattice to the answer.

    boosted = summed lattices + a linear term for each keyed lattice + trees
    answer  = the nested lattices' prediction and the boosted one, pooled

`boosted` is on the scale of the loss's link. The trees read the columns and the keyed lattices.
The blend is fitted on the sample, and so belongs to the plan.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2, Ints2
from dill_learn._core.table import SumTable
from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.graph.stage import Stage
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.keyed.words import WordLattice
from dill_learn._pyramid.lattices.nested.ensemble import padded_sum
from dill_learn._pyramid.lattices.part import Tables
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.trees import Trees


def pooled(loss: Loss, nested: Floats2, boosted: Floats2, weights: Floats2) -> Floats2:
    """One mean from the nested lattices' mean and the boosted scores, with `weights`, (n, 2).

    Classes are pooled as scores, which also calibrates them. Amounts are pooled as means, which
    keeps their total.
    """
    if loss.classify:
        return loss.mean(weights[:, :1] * loss.link(nested) + weights[:, 1:] * boosted)
    own = nested if loss.name == "squared" else nested.clip(0)
    return weights[:, :1] * own + weights[:, 1:] * loss.mean(boosted)


def yielded(weights: Floats2, shares: Floats1) -> Floats2:
    """Each row's `weights`, with this share of the nested one given to the boosted one."""
    return weights + (shares * weights[:, 0])[:, None] * [-1, 1]


def inherited(signals: Sequence[Floats2], own: int, parents: np.ndarray) -> Floats2:
    """What a pair's two columns say singly, as far as the pair's own cell is trusted. With a
    negative coefficient, this leaves only what the pair adds to them."""
    return signals[own][:, :1] * (signals[parents[0]][:, 1:] + signals[parents[1]][:, 1:])


@dataclass(frozen=True)
class Terms:
    """The linear terms. Each array has a row for each lattice of the keyed part.

    shrinkage : the weight of rows that the prior mean counts for in a cell.
    parents : for a pair, the lattices of its two columns; otherwise -1.
    coefficients : of the lattice's own signal, and of `inherited`.
    idle : lattices of a few categories, all of which the trees know. They are read only for a
        category that is new.
    pooling : for a word lattice, as `signals_of` takes it. Its `shrinkage` is as in `features`.
    """

    shrinkage: Floats1
    parents: Ints2
    coefficients: Floats2
    idle: np.ndarray
    pooling: Floats2 | None = None

    def effects(self, signals: Sequence[Floats2]) -> dict[int, Floats2]:
        """The term of each lattice that is not idle, (n, scores)."""
        busy = np.flatnonzero(~self.idle).tolist()
        effects = {j: signals[j][:, 1:] * self.coefficients[j, 0] for j in busy}
        for j in np.flatnonzero(self.parents[:, 0] >= 0).tolist():
            effects[j] += self.coefficients[j, 1] * inherited(signals, j, self.parents[j])
        return effects


class Stages(NamedTuple):
    """The boosted scores of some rows, in parts, each (n, scores); and the keyed `signals`.

    novelty : for each row, how far the keyed cell of a new category is trusted. None if no row
        has one.
    bins : what the trees read.
    """

    start: Floats2
    signals: list[Floats2]
    effects: dict[int, Floats2]
    scores: Floats2
    novelty: Floats1 | None
    bins: Bytes2


@dataclass(frozen=True)
class Blend(Stage):
    """prior : the mean of the target. intercept : added to every row's scores.
    signal_bins : the trees' axes after those of `axes`, on the keyed lattices that are not idle.
    weights : (2, 2), of the nested and the boosted prediction. The second row is for rows from
        outside the sample's stretch of time.
    leaf_weights : the weight of the sample in each leaf of each tree.
    importances : each column's share of the boosted prediction's gain.
    unknown_bias : by column, what trees add on average for a category that they do not know, since
        they take it for one that they do.
    """

    position = 0

    response: Response
    prior: Floats1
    intercept: Floats1
    terms: Terms
    axes: ColumnAxes
    signal_bins: Bins
    trees: Trees
    weights: Floats2
    leaf_weights: Floats2
    importances: Floats1
    unknown_bias: dict[int, Floats1] = field(default_factory=dict)

    @cached_property
    def nbytes(self) -> int:
        return (
            self.axes.nbytes
            + self.signal_bins.nbytes
            + self.trees.nbytes
            + self.leaf_weights.nbytes
        )

    @property
    def nested_share(self) -> float:
        return float(self.weights[0, 0] / self.weights[0].sum())

    @property
    def planned_outputs(self) -> int:
        return int(self.response.outputs[-1]) + 1

    def column_shares(self, before: Floats1) -> Floats1:
        if not self.importances.any():
            return before
        both = padded_sum(self.nested_share * before, (1 - self.nested_share) * self.importances)
        return both / (both.sum() or 1.0)

    def describe(self) -> dict[str, Any]:
        return {"blend": f"{len(self.trees)} trees"}

    def stages(
        self, keyed: Keyed | None, summed: Summed | None, tables: Tables, X: Floats2, n_outputs: int
    ) -> Stages:
        means = summed.means(tables, X, n_outputs) if summed else None
        start, lattices = (
            starting_scores(self.response, self.prior, means, len(X)),
            keyed.lattices if keyed else (),
        )

        def signal(j: int) -> Floats2:
            return self.signal(lattices[j], j, tables[lattices[j].name], X)

        nothing = np.zeros((len(X), 1 + start.shape[1]))
        signals = [nothing if idle else signal(j) for j, idle in enumerate(self.terms.idle)]
        effects, expanded = self.terms.effects(signals), self.axes.signals.expand(X)
        bins = self.bins(self.axes(X, expanded.values), signals, effects)
        new = self._newcomers(keyed, X) if keyed and len(expanded.newcomers) else {}
        for j in new:
            signals[j] = signal(j)
        novelty = self.take_newcomers(new, lattices, signals, effects) if new else None
        return Stages(start, signals, effects, self.scores(start, effects, bins), novelty, bins)

    def take_newcomers(
        self,
        new: Mapping[int, np.ndarray],
        lattices: Sequence[KeyedLattice],
        signals: Sequence[Floats2],
        effects: dict[int, Floats2],
    ) -> Floats1:
        """Of a category that the trees have never met, its keyed cell is all that is known. This
        puts that in `effects`, for the rows `new[j]` of lattice j, and returns their novelty."""
        count = np.maximum(sum(new.values()), 1)
        for j, rows in new.items():
            bias = self.unknown_bias.get(int(lattices[j].columns[0]), 0.0)
            own = (rows / count)[:, None] * signals[j][:, 1:] - bias
            effects[j] = np.where(rows[:, None], own, effects.get(j, 0))
        return reduce(np.maximum, (rows * signals[j][:, 0] for j, rows in new.items()))

    def signal(self, lattice: KeyedLattice, j: int, table: SumTable, X: Floats2) -> Floats2:
        """What keyed lattice j says of each row, (n, 1 + scores)."""
        shrinkage = self.terms.shrinkage[j]
        if isinstance(lattice, WordLattice):
            assert self.terms.pooling is not None
            return lattice.pooled(table, X, self.response, shrinkage, self.terms.pooling[j])
        rows = table.find(lattice.keys(X))
        return lattice.signals(table.sums, rows, X, self.response, self.prior, shrinkage)

    def _newcomers(self, keyed: Keyed, X: Floats2) -> dict[int, np.ndarray]:
        """For each lattice of a few categories, the rows with one that the trees do not know."""
        found = self.axes.newcomers(X).items()
        return {keyed.singles[column]: rows for column, rows in found if column in keyed.singles}

    def bins(
        self, columns: Bytes2, signals: Sequence[Floats2], effects: Mapping[int, Floats2]
    ) -> Bytes2:
        """The trees' axes, from those of the columns."""
        if not len(self.signal_bins):
            return columns
        return np.vstack([columns, self.signal_bins(np.hstack([signals[j] for j in effects]))])

    def scores(self, start: Floats2, effects: Mapping[int, Floats2], bins: Bytes2) -> Floats2:
        return sum(effects.values(), start + self.intercept) + self.trees(bins)

    def row_weights(self, X: Floats2, stages: Stages, rbf_share: float) -> Floats2:
        """Those of `pooled`. An rbf cell, which has this share of the nested prediction, cannot
        learn a new category, and so leaves its say to the keyed cell."""
        weights = self.weights[self.axes.outside(X).astype(np.intp)]
        return weights if stages.novelty is None else yielded(weights, rbf_share * stages.novelty)

    def answer(
        self, weights: Floats2, scores: Floats2, nested: Callable[[], Floats2], n_outputs: int
    ) -> Floats2:
        """The prediction, (n, n_outputs). Classes that the blend does not cover keep the share
        that the nested lattices give them."""
        response, covers_all = self.response, len(self.response.outputs) == n_outputs
        if covers_all and not self.weights[:, 0].any():
            return response.spread_over(
                pooled(response.loss, self.prior[None], scores, weights), n_outputs
            )
        means = nested()
        answer = response.spread_over(
            pooled(response.loss, response.covered(means), scores, weights), n_outputs
        )
        if not covers_all:
            answer *= means[:, response.outputs].sum(axis=1, keepdims=True)
            others = np.setdiff1d(np.arange(n_outputs), response.outputs)
            answer[:, others] = means[:, others]
        return answer


def starting_scores(response: Response, prior: Floats1, summed: Floats2 | None, n: int) -> Floats2:
    """The scores of the summed lattices' prediction or, where there is none, of the prior."""
    if summed is None:
        return np.repeat(response.loss.link(prior[None]), n, axis=0)
    if response.classify:
        own = summed[:, response.outputs]
        return response.loss.link(np.where(own > 0, own, prior))
    return response.loss.link(response.scaled(summed))
