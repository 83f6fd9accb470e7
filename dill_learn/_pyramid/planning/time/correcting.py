"""Correcting the forecast after a structural break.

The forecast trusts short half-lives as far as its history showed cause, so after a steady history
it would take months to follow a jump. A break shows in how the latest rows were predicted before
they were learned. The correction is fitted to what the model still gets wrong of the rows since
then, and again at each update for as long as it serves.
"""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import Gain
from dill_learn._pyramid.forecast import Booster, Correction, Forecast
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost
from dill_learn._pyramid.planning.terms import TermRows, fit_linear
from dill_learn._pyramid.planning.time.breaks import find_break
from dill_learn._pyramid.planning.time.columns import DatedRows
from dill_learn._pyramid.planning.time.history import Scored
from dill_learn._pyramid.planning.time.pooling import LEAST_ROWS, pooled_scores
from dill_learn._pyramid.sample import Sample, random_order

_SCHEDULE = Schedule(40, n_leaves=8, rate=0.3, ridge=5.0, row_share=1.0, axis_share=1.0, patience=4)
_MOST_ROWS = 6000  # Enough for those few small trees.
_VALIDATION_SHARE = 1 / 3  # The latest ticks since the break, on which a correction must hold.
_COST = 0.05  # Of the loss. Less may be all that the luck of a few days gives.


def with_correction(
    plan: PyramidPlan,
    earlier: Correction | None,
    scored: Scored,
    sample: Sample,
    context: FitContext,
    seed: int,
) -> PyramidPlan:
    """For a new break in the `scored` rows, or else for that of the `earlier` correction."""
    forecast = plan.get(Forecast)
    assert forecast is not None
    forecast = replace(forecast, correction=None)
    plan = plan.having(forecast)
    scored = scored.take(np.flatnonzero(forecast.response.of(scored.rows)[1]))
    if not len(scored) or scored.so_far.shape[1] < forecast.planned_outputs:
        return plan
    start = find_break(forecast, scored.rows, pooled_scores(forecast, scored), context.schema.kinds)
    if start is None and earlier and _has_served(earlier, forecast, scored):
        start = earlier.start
    if start is None:
        return plan
    rows = _rows_since(start, forecast, sample, context)
    if len(rows) < LEAST_ROWS:
        return plan
    # The answer so far is from before the break, and differs between learned dates and later ones.
    alone = replace(forecast, weights=np.array([0.0, 1.0]), shift=np.zeros_like(forecast.shift))
    answering = replace(plan.having(replace(alone, since=-np.inf)), calibration=None)
    said = forecast.response.covered(context.query(answering, rows.X))
    scores = forecast.response.loss.link(said).round(9)
    # Among the scored rows, the errors of one break would hide the next.
    if (again := find_break(forecast, rows, scores, context.schema.kinds)) is not None:
        since = rows.X[:, forecast.clock.column] >= again
        start, rows, scores = again, rows.take(since), scores[since]
    correction = _validated(start, rows, scores, forecast, context, seed)
    return plan.having(replace(alone, correction=correction)) if correction else plan


def _has_served(correction: Correction, forecast: Forecast, scored: Scored) -> bool:
    """Whether the rows that came after it, if any, were predicted no worse for it."""
    column, loss = forecast.clock.column, forecast.response.loss
    if len(correction.intercept) != loss.n_scores:
        return False
    later = scored.take(np.flatnonzero(scored.rows.X[:, column] > correction.until))
    if not len(later):
        return True
    scores = loss.link(forecast.response.covered(later.forecast))
    y, weight = forecast.response.of(later.rows)
    without = scores - correction.moves(later.rows.X, column)
    return loss(scores, y, weight) <= loss(without, y, weight)


def _rows_since(start: float, forecast: Forecast, sample: Sample, context: FitContext) -> Batch:
    """Some of the sample's, in random order. Its lean to recent rows is left as it is."""
    assert context.timing is not None
    held = sample.targets()
    times = held.X[:, forecast.clock.column]
    keys = held.keys[(times >= start) & (times <= context.timing.latest)]
    rows = sample.at(keys[random_order(keys)[:_MOST_ROWS]])
    rows = context.bounds.usual(rows) if context.bounds and len(rows) else rows
    lean = np.maximum(sample.priority.recent_chances(rows) / sample.rate, 1.0)
    rows = replace(rows, weight=rows.weight * sample.shares(rows) * lean)
    return rows.take(forecast.response.of(rows)[1] > 0)


def _validated(
    start: float, rows: Batch, scores: Floats2, forecast: Forecast, context: FitContext, seed: int
) -> Correction | None:
    """A correction of these `scores`, if one from the earlier rows serves the later ones."""
    response, loss, clock = forecast.response, forecast.response.loss, forecast.clock
    ticks = clock.ticks(rows.X)
    distinct = np.unique(ticks)
    if len(distinct) < 2:
        return None
    late = ticks >= distinct[-int(np.ceil(_VALIDATION_SHARE * len(distinct)))]
    order, n = np.argsort(late, kind="stable"), int(np.count_nonzero(~late))
    rows, scores = rows.take(order), scores[order]
    dated = DatedRows(rows, n, response, clock, context.schema.kinds, (), context.directions)
    trial = _fitted(start, dated, scores, _SCHEDULE, seed)
    y, weight = (values[n:] for values in dated.targets)
    moves = trial.moves(rows.X[n:], clock.column)
    losses = [loss.deviances(loss.mean(said), y) for said in (scores[n:], scores[n:] + moves)]
    gain = Gain.of(losses[0] - losses[1], weight, errors=3.0)
    gain = gain.over(float(np.average(losses[0], weights=weight)))
    if not context.log.weigh("a correction since a break", gain, _COST):
        return None
    schedule = replace(_SCHEDULE, n_trees=len(trial.booster.trees), stops_early=False)
    return _fitted(start, replace(dated, n_train=len(rows)), scores, schedule, seed)


def _fitted(
    start: float, dated: DatedRows, scores: Floats2, schedule: Schedule, seed: int
) -> Correction:
    loss, n, axes = dated.response.loss, dated.n_train, dated.axes
    (y, weight), bins = dated.targets, axes(dated.rows.X)
    learned = TermRows(y[:n], weight[:n], scores[:n])
    intercept = fit_linear(loss, learned, np.empty((0, *learned.start.shape)))[1]
    examples = Examples(bins, y, weight, scores + intercept, n, axes.directions(dated.directions))
    booster = Booster.of(axes, boost(examples, loss, schedule, seed).trees, bins, weight)
    return Correction(start, float(dated.rows.X[:, dated.clock.column].max()), intercept, booster)
