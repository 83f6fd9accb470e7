"""Whether a new plan would do clearly better than the present one, judged on the current sample.

A quick stand-in for a new plan, of a few trees and keyed cells, tries to explain the present
plan's errors. That finds a new column, region, class, ID or pair alike. Words that the plan
left out are tried too.
"""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._data.columns import TIME
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import NEW_PLAN, Gain
from dill_learn._engine.requests import Output
from dill_learn._pyramid.losses import loss_named
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.axes import fit_bins
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost
from dill_learn._pyramid.planning.finishing import cells_for
from dill_learn._pyramid.planning.keys import Errors, choose_keys
from dill_learn._pyramid.planning.near_copies import without_near_copies
from dill_learn._pyramid.planning.words import explained_by_words
from dill_learn._pyramid.sample import Marks, Sample, random_order

_COST = 0.005  # Of the target's variance: less does not repay a plan.
_PASSED_OVER = 2.0  # A review has more rows than a plan holds out, and so finds more in any case.
_STANDARD_ERRORS = 3.0  # A stream is reviewed many times, and chance must pass none.
_NEW_ROWS, _OLD_ROWS = 10_000, 5000  # The most that are tried, which bounds the time.
_VALUES = 2**21  # And as many as have this many values, in a wide table or with many classes.
_LEAST_ROWS = 40
_OUTPUTS = 4  # Those that are predicted worst are tried.
_TRIAL = Schedule(24, n_leaves=16, rate=0.4, ridge=2.0, least_rows=0.5, row_share=1.0, patience=4)
_PAIRS = 2


class Finding(Enum):
    """What a review calls for. New dates alone need only a new blend, which loses no cells."""

    NOTHING = auto()
    BLEND = auto()
    PLAN = auto()


def review(
    plan: PyramidPlan,
    past: Sample,
    picked: Batch,
    fitted: Marks,
    passed_over: float,
    watched_words: tuple[int, ...],
    context: FitContext,
) -> Finding:
    """`picked` are rows that are about to be learned, and `fitted` those that the plan knows.

    passed_over : what was `explained` of its errors when it was new. A new plan would leave that
        too.
    """
    rows, coming = past.targets(), picked.take(past.keeps(picked, recent=False))
    order = random_order(rows.keys)
    rows = rows.take(order[past.keeps(rows, recent=False)[order]])
    if context.bounds:
        rows, coming = context.bounds.usual(rows), context.bounds.usual(coming)
    is_old = fitted.has(rows.keys)
    old, new = rows.take(is_old), rows.take(~is_old)
    # Cells learn new values with no new plan, so the plan gets half of the rows to come.
    coming = coming.take(random_order(coming.keys))
    taught = (coming.keys >> np.uint64(32) & np.uint64(1)).astype(bool)
    most = min(_NEW_ROWS, _VALUES // max(picked.X.shape[1], context.n_outputs))
    share = min(1.0, most / max(len(new) + len(coming) / 2, 1))
    groups = [
        (old, min(len(old), most * _OLD_ROWS // _NEW_ROWS), 1.0),
        (new, int(share * len(new)), 1.0),
        (coming.take(~taught), int(share * np.count_nonzero(~taught)), 2.0),
    ]
    tried = [group.slice(0, count) for group, count, _ in groups]
    tried[:2] = [replace(rows, X=past.at(rows.keys).X) for rows in tried[:2]]
    if len(tried[1]) + len(tried[2]) < _LEAST_ROWS:
        return Finding.NOTHING
    every, plan = Batch.join(tried), replace(plan.before_forecast, hosted=None)
    shard = cells_for(plan, every.X, context.fetch)
    plan.conform(shard)  # The rows to come may bring a class.
    learned, lessons = Batch.join(tried[:2]), coming.take(taught)
    for rows, factor in ((learned, -1.0), (lessons, past.shares(lessons, recent=False))):
        if len(rows):
            plan.learn(shard, replace(rows, weight=rows.weight * factor), context.threads, 0)
    said = plan.query(shard, every.X, Output(), context.threads)

    scales = [factor * len(group) / max(count, 1) for group, count, factor in groups]
    weight = every.weight * past.shares(every, False) * np.repeat(scales, list(map(len, tried)))
    every = replace(every, weight=weight)
    cost = _COST + _PASSED_OVER * passed_over
    of = "the target's variance"
    for column in watched_words:
        errors = _errors(every, said, context)
        errors -= np.average(errors, axis=0, weights=every.weight)
        candidate = f"a new plan with the words of {context.column_name(column)}"
        if context.log.weigh(candidate, explained_by_words(every, column, errors), _COST, of):
            return Finding.PLAN
    gain = explained(every, said, context)
    if plan.blend and TIME in context.schema.kinds:
        if not context.log.weigh("a new blend", gain, cost, of):
            return Finding.NOTHING
        gain = explained(every, said, context, dates=False)
        return Finding.PLAN if context.log.weigh(NEW_PLAN, gain, cost, of) else Finding.BLEND
    return Finding.PLAN if context.log.weigh(NEW_PLAN, gain, cost, of) else Finding.NOTHING


def _errors(rows: Batch, said: Floats2, context: FitContext) -> Floats2:
    """Of the worst outputs, scaled so that every class or target has an equal share of 1."""
    truth = rows.y
    if context.classify:
        truth = (rows.y == np.arange(context.n_outputs)).astype(np.float64)
    reach = np.abs(truth).max(axis=0).clip(1e-300)
    truth, errors = truth / reach, (truth - said) / reach
    spread = _variances(truth, rows.weight)
    varied = spread > 1e-24
    errors = errors[:, varied] / np.sqrt(spread[varied] * varied.sum())
    # Rounding in the cells follows the order of the rows, and must not move a cut.
    return errors[:, np.argsort(-_variances(errors, rows.weight).round(9))[:_OUTPUTS]].round(9)


def _variances(values: Floats2, weight: Floats1) -> Floats1:
    centred = values - np.average(values, axis=0, weights=weight)
    return np.average(centred**2, axis=0, weights=weight)


def explained(rows: Batch, said: Floats2, context: FitContext, dates: bool = True) -> Gain:
    """How much of the errors of what was `said` trees and keys remove, on rows that they were not
    given. It is a share of the variance, in which every class or target counts alike."""
    rows = replace(rows, weight=rows.weight / rows.weight.mean())
    errors = _errors(rows, said, context)
    if not errors.shape[1] or len(rows) < _LEAST_ROWS:
        return Gain(0.0)
    order = random_order(rows.keys >> np.uint64(1))  # Not the order that they were drawn in.
    errors = errors - np.average(errors, axis=0, weights=rows.weight)
    rows = replace(rows, y=np.column_stack([rows.y, errors])).take(order)
    n_targets = rows.y.shape[1] - errors.shape[1]
    distinct = without_near_copies(replace(rows, y=rows.y[:, :n_targets]))
    if len(distinct) < len(rows):
        rows = rows.take(np.isin(rows.keys, distinct.keys))
    errors = np.ascontiguousarray(rows.y[:, n_targets:])
    weight = rows.weight
    n = len(rows) // 2

    signals, bins, _ = fit_bins(context.schema.kinds, rows.X[:n], errors[:n], weight[:n])
    if not dates:
        bins = bins.only(np.flatnonzero(~signals.dated))
    binned = bins(signals.expand(rows.X).values)
    loss = loss_named("squared", errors.shape[1])
    trees, gains, _ = boost(Examples(binned, errors, weight, 0 * errors, n), loss, _TRIAL, 0)
    relevance = np.bincount(np.array(signals.columns)[bins.sources], gains, rows.X.shape[1])
    left = Errors(rows.X, errors - trees(binned), weight, weight, 1.0, 1.0)
    left = choose_keys(left, context.schema, [], relevance / (gains.sum() or 1.0), _PAIRS).left
    removed = (errors[n:] ** 2 - left.errors[n:] ** 2).sum(axis=1)
    return Gain.of(removed, weight[n:], _STANDARD_ERRORS)
