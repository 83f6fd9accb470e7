"""When a pyramid is planned, planned again, and has its blend fitted.

While the sample holds every row, a new plan loses nothing, and one is made whenever the rows have
doubled. Otherwise the plan is reviewed as the rows grow, and stays unless a new one would do
clearly better, or much of what it was made from has gone. The blend is fitted when a call's rows
are in the cells, after a new plan and whenever the rows have doubled.
"""

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._pyramid.lattices.recent import Recent
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.new_categories import unlearned_category
from dill_learn._pyramid.planning.planner_state import PlannerState
from dill_learn._pyramid.planning.rarity import LEAST_EVENTS, events_in
from dill_learn._pyramid.planning.time.starting import why_no_forecast
from dill_learn._pyramid.sample import Sample

# Planning and blending at each doubling keeps their total cost in proportion to the rows.
_DOUBLING = 2.0
# A review is far cheaper than a plan. A plan whose sample is about to overflow is the last that can
# start afresh, so it needs no more growth than this either.
_REVIEW_GROWTH = 1.25
# A class is news once it has grown this much, and is this share of all weight or these many rows.
_CLASS_GROWTH, _CLASS_SHARE, _CLASS_ROWS = 4.0, 0.01, 12


def reason_to_plan(
    planner: PlannerState, plan: PyramidPlan, sample: Sample, picked: Batch, context: FitContext
) -> str:
    """Why a new plan needs no review, or "". These are changes that a review cannot see."""
    has_classes = np.count_nonzero(context.totals) > 1
    if awaits_class(planner, context) and has_classes and not planner.paused:
        return "The second class has come."
    if not planner.may_plan or not len(sample) + len(picked):
        return ""
    reason = (
        planner.due
        or _outgrown(planner, sample, picked, context)
        or unlearned_category(plan, sample, picked, context)
    )
    if reason or not review_is_due(planner, sample, picked, context):
        return reason
    if plan.get(Recent) is None and can_forecast(planner, sample, context):
        return "The rows now span enough time to forecast."
    if events_in(sample, picked) >= _DOUBLING * max(planner.planned_events, LEAST_EVENTS):
        return "The rare events have doubled, and they are what a plan learns from."
    return ""


def review_is_due(
    planner: PlannerState, sample: Sample, picked: Batch, context: FitContext
) -> bool:
    if not planner.may_plan or not len(sample) + len(picked):
        return False
    return _has_grown(planner.reviewed, context.totals, _REVIEW_GROWTH, sample)


def blend_is_due(planner: PlannerState, context: FitContext) -> bool:
    if not planner.sample or planner.blended is None or planner.paused:
        return False
    if not len(planner.blended):
        return True
    if context.bounds and context.bounds.heavy:
        return False
    # Under constraints, and with rare events, new rows reach the answer mainly by the blend.
    leads = bool(context.directions or planner.planned_events)
    unsettled = planner.blended.sum() < planner.settles_at
    growth = _REVIEW_GROWTH if leads or unsettled else _DOUBLING
    return _has_grown(planner.blended, context.totals, growth, planner.sample)


def awaits_class(planner: PlannerState, context: FitContext) -> bool:
    """Under constraints only trees answer, and those that were grown on one class never name
    another. So not even a plan that is meant to be final can stay."""
    constrained = context.classify and bool(context.directions)
    return constrained and int(np.count_nonzero(planner.reviewed)) < 2


def can_forecast(planner: PlannerState, sample: Sample, context: FitContext) -> bool:
    timing = context.timing
    if planner.cell != "auto" or timing is None or timing.column is None:
        return False
    reason = why_no_forecast(sample, context)
    if reason:
        context.log.note("a forecast", False, reason)
    return not reason


def _outgrown(planner: PlannerState, sample: Sample, picked: Batch, context: FitContext) -> str:
    """Why a plan that can start afresh is due, or ""."""
    if not sample.complete:
        return ""
    grown = context.totals.sum() / planner.planned_weight
    if context.bounds and context.bounds.heavy:  # Then only rows tell the growth.
        before, now = context.rows_before, context.rows_before + context.new_rows
        grown = 2.0 ** (now.bit_length() - before.bit_length())
    if grown >= _DOUBLING:
        return "The rows have doubled, and the sample still holds them all."
    if grown > _REVIEW_GROWTH and sample.fullness(picked) > 1:
        return "The sample is about to overflow, and still holds every row."
    # A review may have too few rows to show what a new class needs.
    gained_class = np.count_nonzero(context.totals) > np.count_nonzero(planner.reviewed)
    if grown > _REVIEW_GROWTH and gained_class:
        return "A class has come, and the sample still holds every row."
    return ""


def _has_grown(then: Floats1, now: Floats1, growth: float, sample: Sample) -> bool:
    """Whether all the weight has grown so much since the totals `then`, or some classes have."""
    total = now.sum()
    if total >= growth * then.sum():
        return True
    if len(now) == 1:
        return False
    then = np.append(then, np.zeros(max(len(now) - len(then), 0)))[: len(now)]
    grown = now @ (now > _CLASS_GROWTH * then)
    # The sample keeps every row of a rare class.
    return bool(grown and grown > total * min(_CLASS_SHARE, _CLASS_ROWS / sample.n_rows_seen))
