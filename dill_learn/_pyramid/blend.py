"""The blend: a small model from the columns and every kind of lattice to the answer.

    boosted = summed lattices + a linear term for each keyed lattice + trees
    answer  = the nested lattices' prediction and the boosted one, pooled

`boosted` is on the scale of the loss's link. The trees read the columns and the keyed lattices.
The blend is fitted on the sample, and so belongs to the plan.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.graph.arithmetic import (
    ConstantValues,
    FromResponse,
    Given,
    InverseLink,
    Link,
    Sum,
    ToResponse,
    pooled_answer,
    pooled_means,
)
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.graph.boosting import Bin, Expand, TreeSum
from dill_learn._pyramid.graph.keyed import KeyedEffects, KeyedSignals, Newcomers, Terms
from dill_learn._pyramid.graph.stage import PlanParts, Stage
from dill_learn._pyramid.graph.summed import summed_answer
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.nested.ensemble import padded_sum
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.trees import Trees


def pooled(loss: Loss, nested: Floats2, boosted: Floats2, weights: Floats2) -> Floats2:
    """`pooled_means` of arrays, for the planner."""
    given: dict[Node, Floats2] = {Given(): values for values in (nested, boosted, weights)}
    return Rows(boosted, {}, given)[pooled_means(loss, *given)]


def starting_scores(response: Response, prior: Floats1, summed: Floats2 | None, n: int) -> Floats2:
    """`_start` of arrays, for the planner."""
    given: dict[Node, Floats2] = {} if summed is None else {Given(): summed}
    return Rows(np.empty((n, 0)), {}, given)[_start(response, prior, next(iter(given), None))]


def _start(response: Response, prior: Floats1, summed: Node | None) -> Node:
    """The scores of the summed lattices' answer or, where there is none, of the prior."""
    if summed is None:
        return ConstantValues(response.loss.link(prior[None])[0])
    return Link(ToResponse(summed, response, prior), response.loss)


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
    monotone : whether it keeps the user's constraints. Only its trees then read those columns, and
        the nested lattices have no say.
    handover : how much of their say the nested lattices leave to the keyed cell of a new category.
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
    monotone: bool = False
    handover: float = 1.0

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

    def with_first_trees(self, count: int) -> "Blend":
        """And without the axes that none of them cuts."""
        trees = Trees(self.trees.splits[:count].copy(), self.trees.values[:count].copy())
        used, n_plain = trees.axes, len(self.axes)
        return replace(
            self,
            axes=self.axes.only(used[used < n_plain]),
            signal_bins=self.signal_bins.only(used[used >= n_plain] - n_plain),
            trees=trees.compacted(),
            leaf_weights=self.leaf_weights[:count].copy(),
        )

    def scores(self, start: Floats2, effects: Mapping[int, Floats2], bins: Bytes2) -> Floats2:
        """For the planner, which has the effects and the bins of held-out rows at hand."""
        return sum(effects.values(), start + self.intercept) + self.trees(bins)

    def answer(self, before: Node | None, plan: PlanParts) -> Node:
        response = self.response
        n_outputs = plan.n_outputs
        summed = plan.get(Summed)
        start = _start(response, self.prior, summed_answer(summed, n_outputs) if summed else None)
        expanded = Expand(self.axes.signals)
        effects = self._effects(plan.get(Keyed), expanded)
        features = tuple(effects.signals[j] for j in np.flatnonzero(~self.terms.idle))
        bins = Bin(expanded, self.axes, features, self.signal_bins)
        trees = TreeSum(bins, self.trees, self.leaf_weights)
        scores = Sum((start, ConstantValues(self.intercept), *effects.terms(), trees))

        if before is None:
            return FromResponse(InverseLink(scores, response.loss), response, n_outputs)
        weights = BlendWeights(self, effects)
        if self.monotone or (len(response.outputs) == n_outputs and not self.weights[:, 0].any()):
            # The nested lattices have no say, so that not even one row of an export reads them.
            before = FromResponse(ConstantValues(self.prior), response, n_outputs)
        return pooled_answer(response, n_outputs, before, scores, weights)

    def _effects(self, keyed: Keyed | None, expanded: Expand) -> KeyedEffects:
        lattices, singles = (keyed.lattices, keyed.singles) if keyed else ((), {})
        signals = tuple(
            KeyedSignals(lattice, j, self.terms, self.response, self.prior)
            for j, lattice in enumerate(lattices)
        )
        few = {column: singles[column] for column in self.axes.few_categories if column in singles}
        newcomers = Newcomers(expanded, self.axes, few)
        n_scores = self.response.loss.n_scores
        return KeyedEffects(signals, newcomers, self.terms, self.unknown_bias, n_scores)


@dataclass(frozen=True, eq=False)
class BlendWeights(Node):
    """Of the nested and the boosted prediction, (n, 2). Nested cells learn a new category slowly
    or not at all, so they leave their say to its keyed cell, as far as that is trusted."""

    blend: Blend
    effects: KeyedEffects

    def compute(self, rows: Rows) -> Floats2:
        within, outside = self.blend.weights
        weights = np.where(self.blend.axes.outside(rows.X)[:, None], outside, within)
        novelty = rows[self.effects].novelty
        if novelty is None:
            return weights
        return weights + (self.blend.handover * novelty * weights[:, 0])[:, None] * [-1, 1]
