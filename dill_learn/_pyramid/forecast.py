"""The forecast: the stage that answers for dates later than the blend knows.

    start  = a few trees on the columns + a linear term for each recent lattice and half-life
    level  = a linear term for the cell of all rows + a few trees on what the rows of one time share
    scores = level + start + trees on the columns, the recent cells and the start
             + a correction, where the latest rows call for one
    answer = those scores and the answer so far, pooled

It is fitted on rows whose cells are as they stood before each row's time, which is all that a
prediction ever has. The linear terms carry the latest level, which trees could not reach.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.graph.arithmetic import (
    ConstantValues,
    FromResponse,
    InverseLink,
    Link,
    MatrixProduct,
    Rescale,
    Sum,
    ToResponse,
    WeightedSum,
)
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.graph.boosting import Bin, Expand, TreeSum
from dill_learn._pyramid.graph.cells import CellSums, ColumnValues, Derived
from dill_learn._pyramid.graph.stage import PlanParts, Stage
from dill_learn._pyramid.intervals import Intervals
from dill_learn._pyramid.lattices.recent import RATES, TICKS, Recent, SpanClock
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.trees import Trees

# The linear inputs: whose step each is, and at which half-life it fades as a row lies further
# ahead. The shortest never stands unfaded, or one odd day would set the level of the next month.
_INPUTS = (0, 0), (1, 0), (2, 0), (2, 2), (3, 2), (3, 3)
N_INPUTS = len(_INPUTS)


def cell_features(
    response: Response, prior: Floats1, shrinkage: Floats1, cells: Floats2, root: Any = None
) -> Floats2:
    """What recent cells say: for each half-life in turn, how far their mean moves each score from
    the level of all rows; then how much recent weight they hold, and how much of it is very recent.

    Each move is shrunk toward that of the next longer half-life, by `shrinkage` ordinary rows. So
    a large one passes over a half-life, and an empty cell gives zeros.

    root : the features of the root cell, which give that level. Its own moves are from the `prior`.
    """
    n_rates, loss = len(RATES), response.loss
    runs = response.outputs if response.classify else 1 + response.outputs
    effects, weights = [np.zeros((1, loss.n_scores))], []
    for rate in range(n_rates):
        level = loss.link(prior[None])
        if root is not None:
            level = level + root[:, rate * loss.n_scores : (rate + 1) * loss.n_scores]
        sums = cells[:, n_rates * runs + rate]
        if response.classify or loss.positive:
            sums = np.maximum(sums, 0.0)
        weight = sums.sum(axis=1, keepdims=True) if response.classify else cells[:, [rate]]
        weights.append(np.maximum(weight, 0.0))
        expected = loss.mean(level + effects[-1])
        mean = (sums + shrinkage[rate] * expected) / (weights[rate] + shrinkage[rate])
        effects.append(loss.link(mean) - level)
    return np.hstack([*effects[1:], weights[1], weights[2] / (weights[0] + shrinkage[0] / 1000)])


def effects_in(features: Floats2) -> np.ndarray:
    """The moves among `cell_features`, (n, half-lives, scores)."""
    return features[:, :-2].reshape(len(features), len(RATES), -1)


def linear_inputs(features: Floats2, dated: Floats2) -> Floats2:
    """From a lattice's `cell_features` and the rows' `dating`: what each half-life adds to the next
    longer one. Some fade, so that a lasting change can be told from a few days' luck.
    (n, N_INPUTS * scores)."""
    n_scores = (features.shape[1] - 2) // len(RATES)
    effects = [features[:, k * n_scores : (k + 1) * n_scores] for k in range(len(RATES))]
    steps = [effects[0], *(shorter - longer for longer, shorter in pairwise(effects))]
    ahead = np.maximum(np.nan_to_num(dated[:, 1:]), 0.0)
    fading = {rate: 2.0 ** (-RATES[rate] * ahead) for _, rate in _INPUTS if rate}
    return np.hstack([steps[k] * fading[rate] if rate else steps[k] for k, rate in _INPUTS])


class Term(NamedTuple):
    """What the forecast reads of the recent lattice with this `label`.

    shrinkage : as `cell_features` takes it.
    coefficients : of its `linear_inputs`.
    """

    label: str
    columns: tuple[int, ...]
    shrinkage: Floats1
    coefficients: Floats1


class Booster(NamedTuple):
    """Trees on some `axes` of the columns, and then on `feature_bins`."""

    axes: ColumnAxes
    feature_bins: Bins | None
    trees: Trees
    leaf_weights: Floats2

    @classmethod
    def of(
        cls,
        axes: ColumnAxes,
        trees: Trees,
        bins: Bytes2,
        weight: Floats1,
        feature_bins: Bins | None = None,
    ) -> "Booster":
        """Without the axes that no tree cuts. `bins` and `weight` are of the rows learned."""
        used = trees.axes
        return cls(
            axes.only(used[used < len(axes)]),
            feature_bins and feature_bins.only(used[used >= len(axes)] - len(axes)),
            trees.compacted(),
            trees.leaf_weights(bins, weight),
        )

    @property
    def nbytes(self) -> int:
        bins = self.feature_bins.nbytes if self.feature_bins else 0
        return self.axes.nbytes + bins + self.trees.nbytes + self.leaf_weights.nbytes

    def node(self, expanded: Expand, features: tuple[Node, ...] = ()) -> Node:
        bins = Bin(expanded, self.axes, features, self.feature_bins)
        return TreeSum(bins, self.trees, self.leaf_weights)


@dataclass(frozen=True)
class Correction:
    """What the scores lacked from the time `start` to `until`. Only a break has an `intercept`."""

    start: float
    until: float
    intercept: Floats1
    booster: Booster

    def node(self, time: ColumnValues) -> Node:
        trees = self.booster.node(Expand(self.booster.axes.signals))
        trust = Derived(self._trust, (time,), time.columns)
        return WeightedSum((Sum((ConstantValues(self.intercept), trees)),), trust)

    def moves(self, X: Floats2, time_column: int) -> Floats2:
        return Rows(X, {})[self.node(ColumnValues((time_column,)))]

    def _trust(self, times: Floats2) -> Floats2:
        """A change may be a spell, which is expected to last about as long again as it has."""
        ahead = np.maximum(np.nan_to_num(times - self.until), 0.0) / (self.until - self.start)
        return np.where(times >= self.start, 1 / np.sqrt(1 + ahead * ahead), 0.0)


@dataclass(frozen=True)
class Forecast(Stage):
    """since : the time up to which the answer so far stands alone.
    terms : the root's comes first.
    first, second : the trees of the start, and those that add to it. The features of the second
        are each later term's `cell_features`, the row's `dating`, the first's sum, and the start.
    between : the trees on what the rows of one time share.
    weights, shift : the pool, on the scale of the link: of the answer so far and of the scores,
        and what is added to both.
    intervals : for the rows that it answers, if they have their own.
    """

    response: Response
    prior: Floats1
    clock: SpanClock
    since: float
    intercept: Floats1
    terms: tuple[Term, ...]
    first: Booster
    second: Booster
    between: Booster
    weights: Floats1
    shift: Floats1
    intervals: Intervals | None = None
    correction: Correction | None = None

    @cached_property
    def nbytes(self) -> int:
        intervals = self.intervals.nbytes if self.intervals else 0
        return sum(booster.nbytes for booster in self.boosters) + intervals + 200 * len(self.terms)

    @property
    def boosters(self) -> tuple[Booster, ...]:
        boosters = self.first, self.second, self.between
        return (*boosters, self.correction.booster) if self.correction else boosters

    @property
    def planned_outputs(self) -> int:
        return int(self.response.outputs[-1]) + 1

    def describe(self) -> dict[str, Any]:
        return {"forecast": f"{sum(len(booster.trees) for booster in self.boosters)} trees"}

    def is_later(self, X: Floats2) -> np.ndarray:
        """Which rows it answers. One without a time is not among them."""
        return X[:, self.clock.column] > self.since

    def answer(self, before: Node | None, plan: PlanParts) -> Node:
        recent, time = plan.get(Recent), ColumnValues((self.clock.column,))
        assert before is not None and recent is not None
        cells: dict[str, Node] = {}
        for lattice in recent.lattices:
            columns = lattice.read_columns
            key = Derived(lattice.coordinates, (ColumnValues(columns),), columns)
            discount = recent.discount_now(lattice.width(plan.n_outputs)) / recent.unit
            cell = CellSums(lattice.name, key, lattice.bits)
            cells[lattice.label] = Rescale(cell, discount, np.zeros(1))
        dated = Derived(partial(dating, self.clock, recent.now), (time,), time.columns)
        scores, loss = self.scores(cells, dated), self.response.loss
        if self.weights[0]:
            so_far = Link(ToResponse(before, self.response), loss)
            scores = WeightedSum((so_far, scores), ConstantValues(self.weights))
        else:
            scores = WeightedSum((scores,), ConstantValues(self.weights[1:]))
        means = InverseLink(Sum((scores, ConstantValues(self.shift))), loss)
        later = FromResponse(means, self.response, plan.n_outputs, before)
        return WeightedSum((before, later), Derived(self._sides, (time,), time.columns))

    def _sides(self, times: Floats2) -> Floats2:
        later = np.where(times > self.since, 1.0, 0.0)
        return np.hstack([1 - later, later])

    def scores(self, cells: Mapping[str, Node], dated: Node) -> Node:
        """From the nodes of each lattice's cells, by its label, and of the rows' `dating`."""
        n_scores = self.response.loss.n_scores
        expanded = Expand(self.second.axes.signals)
        features: list[Node] = []
        effects = []
        for term in self.terms:
            read = partial(cell_features, self.response, self.prior, term.shrinkage)
            features.append(Derived(read, (cells[term.label], *features[:1]), term.columns))
            inputs = Derived(linear_inputs, (features[-1], dated), term.columns)
            by_score = np.kron(term.coefficients[:, None], np.eye(n_scores)).astype(float)
            effects.append(MatrixProduct(inputs, by_score))
        first = self.first.node(expanded)
        start = Sum((first, *effects[1:]))
        second = self.second.node(expanded, (*features[1:], dated, first, start))
        level = Sum((ConstantValues(self.intercept), effects[0], self.between.node(expanded)))
        time = ColumnValues((self.clock.column,))
        corrections = (self.correction.node(time),) if self.correction else ()
        return Sum((level, start, second, *corrections))


def dating(clock: SpanClock, now: Any, times: Floats2) -> Floats2:
    """Each row's time on the clock, and how long after the tick `now` that is: (n, 2)."""
    reading = clock(times)
    return np.hstack([reading, reading - now / TICKS])
