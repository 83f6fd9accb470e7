"""Correcting the forecast for a structural break, or for effects that drift.

The forecast trusts short half-lives as far as its history showed cause, and its trees cannot tell
the date. So it would take months to follow a jump, or a column whose effect has changed. A
correction is fitted to what it gets wrong of the latest rows, and again at each update for as long
as it serves.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import Gain
from dill_learn._pyramid.forecast import Booster, Correction, Forecast
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost
from dill_learn._pyramid.planning.random_effects import RandomEffects
from dill_learn._pyramid.planning.terms import TermRows, fit_intercept
from dill_learn._pyramid.planning.time.breaks import find_break
from dill_learn._pyramid.planning.time.columns import DatedRows
from dill_learn._pyramid.planning.time.history import Scored
from dill_learn._pyramid.planning.time.pooling import LEAST_ROWS, pooled_scores
from dill_learn._pyramid.sample import Sample, random_order

_SCHEDULE = Schedule(40, n_leaves=8, rate=0.3, ridge=5.0, row_share=1.0, axis_share=1.0, patience=4)
_RECENT = 1 / 8  # Of the history: enough rows to learn from, and too short to have drifted far.
_HALF_LIFE = 1 / 2  # Of a row's weight, as a share of the stretch.
_MOST_ROWS = 6000  # Enough for those few small trees.
_VALIDATION_SHARE = 1 / 3  # The latest ticks of the stretch, on which a correction must hold.
_LEAST_EVENTS = 20  # Among those, outside the commonest class. Fewer hide how noisy a gain is.
_COST = 0.05  # Of the loss. Less may be all that the luck of a few days gives.


class _Stretch(NamedTuple):
    """The time from `start` on. Only since a break may the level of all rows be corrected."""

    start: float
    is_break: bool


def with_correction(
    plan: PyramidPlan,
    old: Forecast | None,
    scored: Scored,
    sample: Sample,
    context: FitContext,
    seed: int,
) -> PyramidPlan:
    """`old` is the forecast before this call."""
    forecast = plan.get(Forecast)
    assert forecast is not None
    forecast = replace(forecast, correction=None)
    plan = plan.having(forecast)
    scored = scored.take(np.flatnonzero(forecast.response.of(scored.rows)[1]))
    if not len(scored) or scored.so_far.shape[1] < forecast.planned_outputs:
        return plan
    stretch = _stretch_to_try(forecast, old, scored, context)
    if stretch is None:
        return plan
    rows = _rows_since(stretch.start, forecast, sample, context)
    if len(rows) < LEAST_ROWS:
        return plan
    # The answer so far differs between learned dates and later ones, and a break leaves it behind.
    alone = replace(forecast, weights=np.array([0.0, 1.0]), shift=np.zeros_like(forecast.shift))
    answering = replace(plan.having(replace(alone, since=-np.inf)), calibration=None)
    said = forecast.response.covered(context.query(answering, rows.X))
    scores = forecast.response.loss.link(said).round(9)
    if not stretch.is_break:
        ticks, targets = forecast.clock.ticks(rows.X), forecast.response.of(rows)
        scores = _with_luck(ticks, forecast.response.loss, scores, *targets)
    # Among the scored rows, the errors of one break would hide the next.
    elif (again := find_break(forecast, rows, scores, context.schema.kinds)) is not None:
        since = rows.X[:, forecast.clock.column] >= again
        stretch, rows, scores = _Stretch(again, True), rows.take(since), scores[since]
    correction = _validated(stretch, rows, scores, forecast, context, seed)
    if correction is None:
        return plan
    return plan.having(replace(alone if stretch.is_break else forecast, correction=correction))


def _stretch_to_try(
    forecast: Forecast, old: Forecast | None, scored: Scored, context: FitContext
) -> _Stretch | None:
    """That since a new break, that of a correction which has served, or else, for a forecast with
    new trees, the latest of the history."""
    start = find_break(forecast, scored.rows, pooled_scores(forecast, scored), context.schema.kinds)
    if start is not None:
        return _Stretch(start, True)
    assert context.timing is not None
    latest, clock = context.timing.latest, forecast.clock
    recent = latest - _RECENT * min(latest - clock.start, clock.longest)
    if old and old.correction and _has_served(old.correction, forecast, scored):
        return _Stretch(max(old.correction.start, recent), bool(old.correction.intercept.any()))
    return None if old and old.first is forecast.first else _Stretch(recent, False)


def _with_luck(ticks: Floats1, loss: Loss, scores: Floats2, y: Floats2, weight: Floats1) -> Floats2:
    """The scores with each tick's own level, which leaves what differs between its rows."""
    scores = scores + fit_intercept(loss, TermRows(y, weight, scores))
    return scores + RandomEffects(ticks, loss, scores, y, weight).by_row()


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
    """Some of the sample's, in random order. The later ones weigh more."""
    assert context.timing is not None
    held, column = sample.targets(), forecast.clock.column
    times = held.X[:, column]
    keys = held.keys[(times >= start) & (times <= context.timing.latest)]
    rows = sample.at(keys[random_order(keys)[:_MOST_ROWS]])
    rows = context.bounds.usual(rows) if context.bounds and len(rows) else rows
    lean = np.maximum(sample.priority.recent_chances(rows) / sample.rate, 1.0)
    ages = (context.timing.latest - rows.X[:, column]) / (context.timing.latest - start or 1.0)
    recency = np.exp2(-ages / _HALF_LIFE)
    rows = replace(rows, weight=rows.weight * sample.shares(rows) * lean * recency)
    return rows.take(forecast.response.of(rows)[1] > 0)


def _validated(
    stretch: _Stretch,
    rows: Batch,
    scores: Floats2,
    forecast: Forecast,
    context: FitContext,
    seed: int,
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
    y, weight = (values[n:] for values in dated.targets)
    if response.classify and len(y) - y.sum(axis=0).max() < _LEAST_EVENTS:
        return None
    trial = _fitted(stretch, dated, scores, _SCHEDULE, seed)
    moves = trial.moves(rows.X[n:], clock.column)
    losses = [loss.deviances(loss.mean(said), y) for said in (scores[n:], scores[n:] + moves)]
    gain = Gain.of(losses[0] - losses[1], weight, errors=3.0)
    gain = gain.over(float(np.average(losses[0], weights=weight)))
    candidate = "a correction since a break" if stretch.is_break else "a correction for drift"
    if not context.log.weigh(candidate, gain, _COST):
        return None
    schedule = replace(_SCHEDULE, n_trees=len(trial.booster.trees), stops_early=False)
    return _fitted(stretch, replace(dated, n_train=len(rows)), scores, schedule, seed)


def _fitted(
    stretch: _Stretch, dated: DatedRows, scores: Floats2, schedule: Schedule, seed: int
) -> Correction:
    loss, n, (y, weight) = dated.response.loss, dated.n_train, dated.targets
    intercept = np.zeros(loss.n_scores)
    if stretch.is_break:
        intercept = fit_intercept(loss, TermRows(y[:n], weight[:n], scores[:n]))
    axes = dated.axes_by(y - loss.mean(scores + intercept))
    bins = axes(dated.rows.X)
    examples = Examples(bins, y, weight, scores + intercept, n, axes.directions(dated.directions))
    booster = Booster.of(axes, boost(examples, loss, schedule, seed).trees, bins, weight)
    return Correction(
        stretch.start, float(dated.rows.X[:, dated.clock.column].max()), intercept, booster
    )
