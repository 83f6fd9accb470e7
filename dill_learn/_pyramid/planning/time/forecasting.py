"""Fitting the forecast's trees and linear terms, on rows with their cells as they stood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.bins import Bins, quantile_edges
from dill_learn._pyramid.forecast import (
    N_INPUTS,
    Booster,
    Forecast,
    Term,
    cell_features,
    dating,
    linear_inputs,
)
from dill_learn._pyramid.graph.arithmetic import Given
from dill_learn._pyramid.graph.base import Node
from dill_learn._pyramid.graph.base import Rows as GraphRows
from dill_learn._pyramid.lattices.recent import RATES
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost
from dill_learn._pyramid.planning.holdout import ranges
from dill_learn._pyramid.planning.terms import Rows, fit_linear
from dill_learn._pyramid.planning.time.columns import DatedRows, coarse_edges
from dill_learn._pyramid.planning.time.history import PastCells
from dill_learn._pyramid.trees import Trees

_FIRST = Schedule(20, n_leaves=16, rate=0.25, ridge=50.0, patience=10)
_SECOND = Schedule(400, n_leaves=32, rate=0.1, least_rows=20.0, axis_share=0.4, patience=25)
# One stretch of time is a noisy judge, and often stops trees too soon. So there are at least these,
# for a sample of so many rows.
_LEAST_TREES, _FULL_ROWS = 50, 20_000
_SPARE_TREES = 8  # But where next to none helped, many would only learn single days by heart.
# In rows' worth of noise, on each linear coefficient. It is not in proportion to the term's size,
# or one that hardly varies would be blown up to fit a few days.
_RIDGE = 40.0
_LINEAR_VALUES = 2**21  # Rows times terms times scores, which bounds the time.
_FEW_SCORES = 3  # With more, trees read each lattice at two half-lives only.


class TreeCounts(NamedTuple):
    """How many trees each booster gets. None leaves that to the validation rows."""

    first: int | None = None
    second: int | None = None


class FirstTrees(NamedTuple):
    """The trees on the ordinary columns, with the bins of all the axes.

    scores : with the prior's. gains : by column.
    """

    bins: Bytes2
    trees: Trees
    scores: Floats2
    gains: Floats1


def _counted(schedule: Schedule, count: int | None, n_scores: int, budget: int) -> Schedule:
    affordable = budget // (8 * schedule.n_leaves * (5 + n_scores))
    if count is None:
        return replace(schedule, n_trees=min(int(schedule.n_trees * np.sqrt(n_scores)), affordable))
    return replace(schedule, n_trees=min(count, affordable), stops_early=False)


def first_trees(dated: DatedRows, count: int | None, budget: int, seed: int) -> FirstTrees:
    """They do not read IDs or the date, of which they would learn some by heart."""
    loss, axes = dated.response.loss, dated.axes
    bins = axes(dated.rows.X)
    plain = bins.copy()
    plain[np.isin(axes.columns, [*dated.codes, *dated.trending])] = 0
    start = loss.link(dated.prior[None]).repeat(len(dated.rows), axis=0)
    examples = Examples(
        plain, *dated.targets, start, dated.n_train, axes.directions(dated.directions)
    )
    trees, gains, _ = boost(examples, loss, _counted(_FIRST, count, loss.n_scores, budget), seed)
    by_column = np.bincount(axes.columns, gains, dated.rows.X.shape[1]).astype(float)
    return FirstTrees(bins, trees, start + trees(bins), by_column)


def fit_forecast(
    dated: DatedRows,
    past: PastCells,
    first: FirstTrees,
    terms: Sequence[Term],
    count: int | None,
    budget: int,
    seed: int,
) -> tuple[Forecast, Floats2]:
    """A forecast that is not pooled and answers for all times, and its scores of these rows."""
    response, loss, n = dated.response, dated.response.loss, dated.n_train
    features = [
        cell_features(response, dated.prior, term.shrinkage, past.cells[term.label].astype(float))
        for term in terms
    ]
    times = np.asarray(dated.rows.X)[:, [dated.clock.column]]
    when = dating(dated.clock, past.cutoffs[:, None], times)
    intercept, factor, coefficients = _linear_terms(dated, first, features, when)
    first_sum = factor * (first.scores - loss.link(dated.prior[None]))
    start = intercept + first_sum
    for values, weights in zip(features, coefficients, strict=True):
        start = start + np.einsum("irk,r->ik", _inputs(values, when), weights)

    inputs = np.hstack([*features, when, first_sum, start])
    feature_bins = _feature_bins(inputs[:n], terms, loss.n_scores)
    bins = np.vstack([first.bins, feature_bins(inputs)])
    # Constrained columns reach these trees through the last two features too.
    carries = (feature_bins.sources >= inputs.shape[1] - 2 * loss.n_scores) & bool(dated.directions)
    directions = np.append(dated.axes.directions(dated.directions), carries)
    examples = Examples(bins, *dated.targets, start, n, directions)
    trees = boost(examples, loss, _counted(_SECOND, count, loss.n_scores, budget), seed).trees
    forecast = Forecast(
        response,
        dated.prior,
        dated.clock,
        since=-np.inf,
        intercept=intercept,
        terms=tuple(t._replace(coefficients=c) for t, c in zip(terms, coefficients, strict=True)),
        first=_booster(dated, Trees(first.trees.splits, factor * first.trees.values), first.bins),
        second=_booster(dated, trees, bins, feature_bins),
        weights=np.array([0.0, 1.0]),
        shift=np.zeros(loss.n_scores),
    )
    return forecast, start + trees(bins)


def _inputs(features: Floats2, when: Floats2) -> np.ndarray:
    return linear_inputs(features, when).reshape(len(features), N_INPUTS, -1)


def _linear_terms(
    dated: DatedRows, first: FirstTrees, features: list[Floats2], when: Floats2
) -> tuple[Floats1, float, Floats2]:
    """The intercept, the factor on the first trees, and each term's coefficients."""
    loss = dated.response.loss
    n = min(dated.n_train, _LINEAR_VALUES // ((len(features) * N_INPUTS + 1) * loss.n_scores))
    y, weight = (values[:n] for values in dated.targets)
    prior = loss.link(dated.prior[None])
    steps = [_inputs(values[:n], when[:n]) for values in features]
    columns = np.hstack([(first.scores[:n] - prior)[:, None], *steps]).transpose(1, 0, 2)
    gradient, curvature = loss.derivatives(first.scores[:n], y, weight)
    ridge = _RIDGE * (gradient**2).sum() / curvature.sum()
    rows = Rows(y, weight, first.scores[:n])
    found, intercept = fit_linear(loss, rows, np.ascontiguousarray(columns), True, 0.0, ridge)
    factor = max(1 + float(found[0]), 0.0)
    return prior[0] + intercept, factor, found[1:].reshape(len(features), N_INPUTS)


def _feature_bins(inputs: Floats2, terms: Sequence[Term], n_scores: int) -> Bins:
    """Rounding in the cells follows the order of the rows, and must not move a cut."""
    n_terms, width = len(terms), len(RATES) * n_scores + 2
    wanted = np.ones(inputs.shape[1], bool)
    by_term = wanted[: n_terms * width].reshape(n_terms, width)
    if n_scores > _FEW_SCORES:
        by_term[:, :-2] = np.repeat(np.arange(len(RATES)) % 2 == 0, n_scores)
    # The cell of all rows is the same throughout a day, so trees would learn the days by heart.
    by_term[[not term.columns for term in terms]] = False
    sources, date = np.flatnonzero(wanted), n_terms * width
    values = np.ascontiguousarray(inputs[:_FULL_ROWS, sources])
    edges = quantile_edges(values.round(9), *ranges(values.round(9)))
    edges[int(np.searchsorted(sources, date))] = coarse_edges(inputs[:, date])
    return Bins.of(sources, edges)


def _booster(
    dated: DatedRows, trees: Trees, bins: Bytes2, feature_bins: Bins | None = None
) -> Booster:
    """Without the axes that no tree cuts."""
    used, n_plain = trees.axes, len(dated.axes)
    return Booster(
        dated.axes.only(used[used < n_plain]),
        feature_bins and feature_bins.only(used[used >= n_plain] - n_plain),
        trees.compacted(),
        trees.leaf_weights(bins, dated.targets[1]),
    )


def scores_of(forecast: Forecast, X: Floats2, past: PastCells) -> Floats2:
    """What its trees and terms say of rows whose cells were as in `past`."""
    cells: dict[str, Node] = {term.label: Given() for term in forecast.terms}
    given = {node: past.cells[label].astype(float) for label, node in cells.items()}
    dated, times = Given(), np.asarray(X)[:, [forecast.clock.column]]
    given[dated] = dating(forecast.clock, past.cutoffs[:, None], times)
    return GraphRows(X, {}, given)[forecast.scores(cells, dated)]


def next_count(forecast: Forecast, rows: Batch, past: PastCells) -> int:
    """How many trees the next forecast gets, by how many of these served rows that came later."""
    second, loss = forecast.second, forecast.response.loss
    y, weight = forecast.response.of(rows)

    def loss_with(count: int) -> float:
        fewer = Trees(second.trees.splits[:count], second.trees.values[:count])
        cut = replace(forecast, second=second._replace(trees=fewer))
        return round(loss(scores_of(cut, rows.X, past), y, weight), 9)

    counts = [int(share * len(second.trees)) for share in (0.5, 0.75, 1.0)]
    return min(counts, key=loss_with) if weight.any() else len(second.trees)


def final_count(validated: int, n_rows: int, n_scores: int) -> int:
    """The trees for all the rows, given the number that was best on later ones."""
    least = min(_LEAST_TREES * min(n_rows / _FULL_ROWS, 1.0), 2 * validated + _SPARE_TREES)
    return int(np.clip(1.2 * validated, least, _SECOND.n_trees * np.sqrt(n_scores)))
