"""The forecast's pool and its intervals, from what was said of the latest rows ahead of time."""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import Situation
from dill_learn._engine.requests import Interval
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.intervals import Intervals
from dill_learn._pyramid.lattices.recent import TICKS
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.planning.noise import fit_intervals
from dill_learn._pyramid.planning.terms import Rows, fit_linear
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
_COVERAGE = 0.9  # That intervals are stretched to between two fits.


def pooled(
    forecast: Forecast, scored: Scored, situation: Situation, seed: int, afresh: bool
) -> Forecast:
    """With the pool that would have been best, and intervals for its errors. Unless they are fitted
    `afresh`, those that it has are stretched, which is far quicker."""
    response, loss = forecast.response, forecast.response.loss
    ticks = forecast.clock.ticks(scored.rows.X)
    recency = np.exp2((ticks - ticks.max()) / (TICKS * _HALF_LIFE))
    rows = replace(scored.rows, weight=scored.rows.weight * recency.clip(1e-12))
    y, weight = response.of(rows)
    if np.count_nonzero(weight) < LEAST_ROWS or scored.so_far.shape[1] < forecast.planned_outputs:
        return forecast
    so_far, own = (loss.link(response.covered(said)) for said in (scored.so_far, scored.forecast))
    weights, shift = _pool(loss, so_far, own, y, weight)
    forecast = replace(forecast, weights=weights, shift=shift)
    if loss.classify:
        return forecast
    scores = weights[0] * so_far + weights[1] * own + shift
    said = response.spread_over(loss.mean(scores), situation.n_outputs)
    if afresh:
        kinds, budget = situation.schema.kinds, situation.max_memory // 2
        return replace(forecast, intervals=fit_intervals(rows, said, kinds, budget, seed))
    if forecast.intervals is None:
        return forecast
    return replace(forecast, intervals=_stretched(forecast.intervals, rows, said))


def _pool(
    loss: Loss, so_far: Floats2, own: Floats2, y: Floats2, weight: Floats1
) -> tuple[Floats1, Floats1]:
    """The weights and the shift, from the two sets of scores.

    The forecast has followed the level since these rows, so its own shift is not kept. The answer
    so far lags, and will go on lagging. For classes, the weights' sum also sets how sure the pool
    is.
    """
    nothing = np.empty((0, *own.shape))
    lag, ahead = (fit_linear(loss, Rows(y, weight, scores), nothing)[1] for scores in (so_far, own))
    apart = so_far + lag - own - ahead
    start = own + ahead + _SHARE * apart
    gradient, curvature = loss.derivatives(start, y, weight)
    centre = weight @ start / weight.sum()
    features = np.array([apart, start - centre][: 1 + loss.classify])
    noise = (gradient**2).sum() / (curvature.sum() + 1e-300)
    penalty = noise / np.array([_SHARE_DEVIATION, _SURENESS_DEVIATION])[: len(features)] ** 2
    found = fit_linear(loss, Rows(y, weight, start), features, True, 0.0, penalty)[0]
    share = round(min(_SHARE + float(found[0]), 1.0), 4)
    share = share if share >= _LEAST_SHARE else 0.0
    sureness = round(float(np.clip(1 + found[1:].sum(), 0.5, 1.5)), 4)
    weights = sureness * np.array([share, 1 - share])
    return weights, weights[0] * lag + (1 - sureness) * centre


def _stretched(intervals: Intervals, rows: Batch, said: Floats2) -> Intervals:
    reach = np.abs(intervals.offsets(rows.X, said, Interval(_COVERAGE))).clip(1e-300)
    errors = rows.y - said
    needed = np.where(errors < 0, -errors / reach[:, :, 0], errors / reach[:, :, 1])
    factors: Floats1 = np.quantile(
        needed, _COVERAGE, axis=0, weights=rows.weight, method="inverted_cdf"
    )
    return replace(intervals, sizes=intervals.sizes * factors.clip(0.1, 10).round(6)[:, None])
