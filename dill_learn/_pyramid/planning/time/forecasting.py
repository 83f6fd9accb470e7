"""Fitting the forecast's trees and linear terms, on rows with their cells as they stood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2, Ints1
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.bins import Bins, quantile_edges
from dill_learn._pyramid.forecast import (
    Booster,
    Forecast,
    Term,
    cell_features,
    dating,
)
from dill_learn._pyramid.graph.arithmetic import Given
from dill_learn._pyramid.graph.base import Node
from dill_learn._pyramid.graph.base import Rows as GraphRows
from dill_learn._pyramid.lattices.recent import RATES
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost
from dill_learn._pyramid.planning.holdout import ranges
from dill_learn._pyramid.planning.random_effects import RandomEffects, group_means, share_between
from dill_learn._pyramid.planning.time import between
from dill_learn._pyramid.planning.time.columns import DatedRows
from dill_learn._pyramid.planning.time.history import PastCells
from dill_learn._pyramid.planning.time.linear_terms import inputs_of, key_terms, level_terms
from dill_learn._pyramid.trees import Trees

_FIRST = Schedule(20, n_leaves=16, rate=0.25, ridge=50.0, patience=10)
_SECOND = Schedule(300, n_leaves=32, least_rows=20.0, axis_share=0.4, most_axes=28, patience=25)
# One stretch of time is a noisy judge, and often stops trees too soon. So there are at least these,
# for a sample of so many rows.
_LEAST_TREES, _FULL_ROWS = 50, 20_000
_SPARE_TREES = 8  # But where next to none helped, many would only learn single days by heart.
# A feature with more of its variance between runs of so many ticks tells the date, as the cell of a
# common value does. Trees that compare rows within a time would move whole dates by it, unchecked.
_DATING_SHARE, _DATING_TICKS = 0.3, 16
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


def _ordinary(dated: DatedRows, bins: Bytes2) -> Bytes2:
    """With zeros for IDs, of which trees would learn some by heart."""
    return bins * ~np.isin(dated.axes.columns, dated.codes)[:, None]


def first_trees(
    dated: DatedRows, count: int | None, budget: int, seed: int, within: bool = True
) -> FirstTrees:
    """`within` : whether they compare only rows of one time."""
    loss, axes = dated.response.loss, dated.axes
    bins = axes(dated.rows.X)
    directions = axes.directions(dated.directions)
    groups = dated.ticks if within else None
    start = loss.link(dated.prior[None]).repeat(len(dated.rows), axis=0)
    examples = Examples(
        _ordinary(dated, bins), *dated.targets, start, dated.n_train, directions, groups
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
    features: list[Floats2] = []
    for term in terms:
        cells = past.cells[term.label].astype(float)
        features.append(cell_features(response, dated.prior, term.shrinkage, cells, *features[:1]))
    times = np.asarray(dated.rows.X)[:, [dated.clock.column]]
    when = dating(dated.clock, past.cutoffs[:, None], times)
    prior = loss.link(dated.prior[None])
    factor, coefficients = key_terms(dated, first.scores - prior, features, when)
    first_sum = start = factor * (first.scores - prior)
    for values, weights in zip(features[1:], coefficients, strict=True):
        start = start + np.tensordot(weights, inputs_of(values, when), 1)
    root = inputs_of(features[0], when)
    level, intercept = level_terms(dated, prior + start, root, past.cutoffs)
    levels = intercept + np.tensordot(level, root, 1)
    scores = prior + start + group_means(dated.ticks, levels)

    inputs = np.hstack([*features[1:], when, first_sum, start])
    feature_bins = _feature_bins(inputs[:n], past.cutoffs[:n], len(terms) - 1, loss.n_scores)
    bins = np.vstack([first.bins, feature_bins(inputs)])
    # Constrained columns reach these trees through the last two features too.
    carries = (feature_bins.sources >= inputs.shape[1] - 2 * loss.n_scores) & bool(dated.directions)
    directions = np.append(dated.axes.directions(dated.directions), carries)
    examples = Examples(bins, *dated.targets, scores, n, directions, dated.ticks)
    trees = boost(examples, loss, _counted(_SECOND, count, loss.n_scores, budget), seed).trees
    scores = prior + start + levels + trees(bins)
    schedule = _counted(between.SCHEDULE, None, loss.n_scores, budget)
    shared = between.between_trees(dated, _ordinary(dated, first.bins), scores, schedule, seed)
    scaled = Trees(first.trees.splits, factor * first.trees.values)
    axes, weight = dated.axes, dated.targets[1]
    forecast = Forecast(
        response,
        dated.prior,
        dated.clock,
        since=-np.inf,
        intercept=prior[0] + intercept,
        terms=tuple(
            t._replace(coefficients=c) for t, c in zip(terms, (level, *coefficients), strict=True)
        ),
        first=Booster.of(axes, scaled, first.bins, weight),
        second=Booster.of(axes, trees, bins, weight, feature_bins),
        between=Booster.of(axes, shared, first.bins, weight),
        weights=np.array([0.0, 1.0]),
        shift=np.zeros(loss.n_scores),
    )
    return forecast, scores + shared(first.bins)


def _feature_bins(inputs: Floats2, cutoffs: Ints1, n_terms: int, n_scores: int) -> Bins:
    """Rounding in the cells follows the order of the rows, and must not move a cut."""
    width = len(RATES) * n_scores + 2
    wanted = np.ones(inputs.shape[1], bool)
    by_term = wanted[: n_terms * width].reshape(n_terms, width)
    if n_scores > _FEW_SCORES:
        by_term[:, :-2] = np.repeat(np.arange(len(RATES)) % 2 == 0, n_scores)
    sources = np.flatnonzero(wanted)
    values = np.ascontiguousarray(inputs[:_FULL_ROWS, sources]).round(9)
    edges = quantile_edges(values, *ranges(values))
    bins = Bins.of(sources, edges)
    shares = share_between(cutoffs[:_FULL_ROWS] // _DATING_TICKS, bins(inputs[:_FULL_ROWS]).T)
    return bins.only(np.flatnonzero(shares <= _DATING_SHARE))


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
        scores = scores_of(cut, rows.X, past)
        effects = RandomEffects(forecast.clock.ticks(rows.X), loss, scores, y, weight)
        return round(effects.loss_of(scores), 9)

    counts = [int(share * len(second.trees)) for share in (0.5, 0.75, 1.0)]
    return min(counts, key=loss_with) if weight.any() else len(second.trees)


def final_count(validated: int, n_rows: int, n_scores: int) -> int:
    """The trees for all the rows, given the number that was best on later ones."""
    least = min(_LEAST_TREES * min(n_rows / _FULL_ROWS, 1.0), 2 * validated + _SPARE_TREES)
    return int(np.clip(1.2 * validated, least, _SECOND.n_trees * np.sqrt(n_scores)))
