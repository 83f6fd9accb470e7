"""The forecast's pool and its intervals, from what was said of the latest rows ahead of time."""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.requests import Interval
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.intervals import Intervals
from dill_learn._pyramid.lattices.recent import TICKS
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.planning.noise import fit_intervals
from dill_learn._pyramid.planning.terms import TermRows, fit_intercept, fit_linear
from dill_learn._pyramid.planning.time.history import Scored

LEAST_ROWS = 50
# In spans of the clock: about six weeks of a year's history. One period's errors are not enough,
# since they share that period's luck.
_HALF_LIFE = 1 / 8
_SHARE = 0.25  # That the answer so far has until rows show otherwise.
# How far that share, and the sureness of probabilities, are expected to stray. Rows of one day are
# far from independent, so these are narrow.
_SHARE_DEVIATION, _SURENESS_DEVIATION = 0.15, 0.03
_LEAST_SHARE = 0.05  # Less does not repay reading the other lattices.
# One period moves it only part of the way.
_MARGIN_ROWS, _MARGIN_PACE, _MOST_MARGIN = 200, 0.5, 1.4
_COVERAGE = 0.9  # That intervals are stretched to between two fits.


def _weighted(forecast: Forecast, scored: Scored) -> Batch:
    ticks = forecast.clock.ticks(scored.rows.X)
    recency = np.exp2((ticks - ticks.max()) / (TICKS * _HALF_LIFE))
    return replace(scored.rows, weight=scored.rows.weight * recency.clip(1e-12))


def _scores(forecast: Forecast, scored: Scored) -> tuple[Floats2, Floats2]:
    response = forecast.response
    so_far, forecast_scores = (
        response.loss.link(response.covered(said)) for said in scored.answers
    )
    return so_far, forecast_scores


def pooled_scores(forecast: Forecast, scored: Scored) -> Floats2:
    """For the scored rows, by its present pool."""
    so_far, forecast_scores = _scores(forecast, scored)
    return forecast.weights[0] * so_far + forecast.weights[1] * forecast_scores + forecast.shift


def _said(forecast: Forecast, scored: Scored) -> Floats2:
    """A regressor's answers for them."""
    response, scores = forecast.response, pooled_scores(forecast, scored)
    return response.spread_over(response.loss.mean(scores), scores.shape[1])


def pooled(forecast: Forecast, scored: Scored) -> Forecast:
    """With the pool that would have been best."""
    y, weight = forecast.response.of(_weighted(forecast, scored))
    if np.count_nonzero(weight) < LEAST_ROWS or scored.so_far.shape[1] < forecast.planned_outputs:
        return forecast
    weights, shift = _pool(forecast.response.loss, *_scores(forecast, scored), y, weight)
    return replace(forecast, weights=weights, shift=shift)


def with_intervals(
    forecast: Forecast, scored: Scored, margin: Floats1, context: FitContext, seed: int
) -> Forecast:
    """With intervals fitted to its errors, and then widened by the `margin`."""
    if context.classify or len(scored) < LEAST_ROWS:
        return forecast
    rows, kinds = _weighted(forecast, scored), context.schema.kinds
    intervals = fit_intervals(rows, _said(forecast, scored), kinds, context.max_memory // 2, seed)
    return replace(forecast, intervals=_stretched(intervals, margin))


def next_margin(old: Forecast, scored: Scored, margin: Floats1, fitted_until: float) -> Floats1:
    """Intervals fit the periods that they were fitted on better than the next. The margin makes up
    for that, and follows how the `old` ones did on the rows after `fitted_until`."""
    later = scored.take(np.flatnonzero(scored.rows.X[:, old.clock.column] > fitted_until))
    if old.intervals is None or len(later) < _MARGIN_ROWS:
        return margin
    needed = _quantile(_needed(old, old.intervals, later), later.rows.weight)
    return (margin * needed**_MARGIN_PACE).clip(1.0, _MOST_MARGIN)


def followed(forecast: Forecast, scored: Scored, margin: Floats1, fitted_until: float) -> Forecast:
    """With its intervals stretched to cover the latest rows, which is far quicker than a fit."""
    if forecast.intervals is None:
        return forecast
    needed = _needed(forecast, forecast.intervals, scored)
    needed[scored.rows.X[:, forecast.clock.column] <= fitted_until] *= margin
    factors = _quantile(needed, _weighted(forecast, scored).weight)
    return replace(forecast, intervals=_stretched(forecast.intervals, factors))


def _pool(
    loss: Loss, so_far: Floats2, forecast_scores: Floats2, y: Floats2, weight: Floats1
) -> tuple[Floats1, Floats1]:
    """The weights and the shift, from the two sets of scores.

    The forecast has followed the level since these rows, so its own shift is not kept. The answer
    so far lags, and will go on lagging. For classes, the weights' sum also sets how sure the pool
    is.
    """
    lag, ahead = (
        fit_intercept(loss, TermRows(y, weight, scores)) for scores in (so_far, forecast_scores)
    )
    apart = so_far + lag - forecast_scores - ahead
    start = forecast_scores + ahead + _SHARE * apart
    gradient, curvature = loss.derivatives(start, y, weight)
    centre = weight @ start / weight.sum()
    features = np.array([apart, start - centre][: 1 + loss.classify])
    noise = (gradient**2).sum() / (curvature.sum() + 1e-300)
    penalty = noise / np.array([_SHARE_DEVIATION, _SURENESS_DEVIATION])[: len(features)] ** 2
    found = fit_linear(loss, TermRows(y, weight, start), features, True, 0.0, penalty)[0]
    share = round(min(_SHARE + float(found[0]), 1.0), 4)
    share = share if share >= _LEAST_SHARE else 0.0
    sureness = round(float(np.clip(1 + found[1:].sum(), 0.5, 1.5)), 4)
    weights = sureness * np.array([share, 1 - share])
    return weights, weights[0] * lag + (1 - sureness) * centre


def _needed(forecast: Forecast, intervals: Intervals, scored: Scored) -> Floats2:
    """By how much each row's interval must be stretched to hold its target."""
    said, rows = _said(forecast, scored), scored.rows
    reach = np.abs(intervals.offsets(rows.X, said, Interval(_COVERAGE))).clip(1e-300)
    errors = rows.y - said
    return np.where(errors < 0, -errors / reach[:, :, 0], errors / reach[:, :, 1])


def _quantile(needed: Floats2, weight: Floats1) -> Floats1:
    factors = np.quantile(needed, _COVERAGE, axis=0, weights=weight, method="inverted_cdf")
    return factors.clip(0.1, 10).round(6)


def _stretched(intervals: Intervals, factors: Floats1) -> Intervals:
    return replace(intervals, sizes=intervals.sizes * factors[:, None])
