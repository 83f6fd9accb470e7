"""The part of the migration from format 2 that needs a model's cells, plan and sample at once."""

from dataclasses import fields, replace
from typing import cast

import numpy as np

from dill_learn._core.extremes import KEPT, Extremes
from dill_learn._core.jit import Bytes2, Floats1, Floats3, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import blas_threads
from dill_learn._engine.learning import planning
from dill_learn._engine.model import Model, ModelState
from dill_learn._engine.outliers import Tails
from dill_learn._engine.settings import Settings
from dill_learn._engine.timing import Timing
from dill_learn._format.format_2.unsolved import UnsolvedSummed
from dill_learn._pyramid.hosting import HostingPlanner
from dill_learn._pyramid.lattices.summed import KEY, NewtonStep, Summed
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planner import PyramidPlanner
from dill_learn._pyramid.planning.newton import newton_step, no_step
from dill_learn._pyramid.priority import Priority
from dill_learn._pyramid.trees import Trees

_WAITING = KEY + np.uint64(1)  # The row for what the step had yet to take in.
# A step does harm once its curvature is twice what it was solved for. Rows that it was not solved
# on give a little more than 1 in any case.
_MOST_CURVATURE = 1.5


def complete(model: Model) -> None:
    """Finish the migration of a model that has just been read. A current one is left alone."""
    if model.state.tails is None and model.state.n_rows:
        model.state = replace(model.state, tails=_guessed_tails(model.state))
    state = model.state
    if isinstance(state.planner, HostingPlanner):
        vectors = _with_priority(state.planner.vectors, state)
        model.state = replace(state, planner=replace(state.planner, vectors=vectors))
    elif isinstance(state.planner, PyramidPlanner):
        model.state = replace(state, planner=_with_priority(state.planner, state))
        if model.state.planner is not state.planner and state.planner.cell == "auto":
            model.state = replace(
                model.state, timing=Timing()
            )  # Its next review brings a forecast.
    if isinstance(state.plan, PyramidPlan) and (summed := state.plan.get(UnsolvedSummed)):
        with blas_threads(1):
            _solve(model, state.plan, summed)


def _guessed_tails(state: ModelState) -> Tails | None:
    """Format 1 kept none, but a pyramid's lattices know about where each target lay."""
    plan = state.plan
    if state.reader.classify:
        low = high = np.empty(0)
    elif isinstance(plan, PyramidPlan) and (plan.fading or plan.nested):
        lattices = plan.fading or plan.ensembles[-1]
        low, high = lattices.centre - 4 * lattices.scale, lattices.centre + 4 * lattices.scale
    else:
        return None
    targets = np.linspace(low, high, 4 * KEPT)
    weights = np.full((len(targets), 1), state.totals.sum() / state.n_rows)
    return Tails(Extremes.of(targets), Extremes.of(weights))


def _with_priority(planner: PyramidPlanner, state: ModelState) -> PyramidPlanner:
    """Rows that an even sample has let go are gone, so only classes still to come gain by it."""
    sample = planner.sample
    if sample is None or len(planner.reviewed):
        return planner
    priority = Priority(0 if sample.bags else sample.size, state.classes is not None)
    if not sample.complete:
        labels = np.arange(state.n_outputs if priority.classify else 0, dtype=np.float64)
        chances = np.full(len(labels), sample.rate)
        priority = replace(priority, labels=labels, class_chances=chances, certain_target=np.inf)
    sample = replace(sample, priority=priority)
    return replace(planner, sample=sample, reviewed=state.totals, fitted=sample.marks())


def _solve(model: Model, plan: PyramidPlan, old: UnsolvedSummed) -> None:
    """The step as it was, unless it has exploded."""
    summed = Summed(**{each.name: getattr(old, each.name) for each in fields(Summed)})

    def sums_at(key: Keys1) -> Floats3:
        table = model.store.fetch({old.name: key}).tables.get(old.name)
        return summed.sums(cast(SumTable | None, table))

    settled, every = sums_at(KEY), sums_at(KEY) + sums_at(_WAITING)
    step = newton_step(summed, settled if old.deferring else every, old.reference, old.weight)
    filled = every[:, :, :1] > 1e-9 * summed.ridge
    residuals = filled * every[:, :, 1:] / np.where(filled, every[:, :, :1], 1.0)
    planner = model.state.planner
    assert isinstance(planner, PyramidPlanner)
    exploded = _has_exploded(old, step, every, planner)
    step = no_step(summed, old.reference, old.weight) if exploded else step
    if not exploded:
        step = step._replace(residuals=residuals)
    if not np.array_equal(settled, every):
        model.store.conform(plan)
    parts = tuple(replace(summed, step=step) if part is old else part for part in plan.parts)
    model.state = replace(model.state, plan=replace(plan, parts=parts))
    if exploded and planner.sample:  # The blend may have been fitted to make up for the step.
        settings = Settings(4 * planner.reserved + sum(model.size()), threads=1)
        context = planning.fit_context(model, model.state, 0, settings)
        planner, refitted = replace(planner, blended=np.empty(0)).finish(model.plan, context)
        model.state = replace(model.state, planner=planner, plan=refitted)


def _has_exploded(
    old: UnsolvedSummed, step: NewtonStep, sums: Floats3, planner: PyramidPlanner
) -> bool:
    """Whether the step moves the rows that were learned far more than those it was solved on."""
    moves = Trees(old.trees.splits, step.values)

    def mean_square(bins: Bytes2, weight: Floats1) -> float:
        return float((moves(bins) ** 2).sum(axis=1) @ weight / weight.sum())

    weights, total = sums[:, :, :1], sums[0, :, 0].sum()
    if total <= 1e-9 * old.ridge:
        return False
    # The sums give the mean move of all rows, whose square is a floor on their mean square.
    found = float(((weights * step.values).sum(axis=(0, 1)) ** 2).sum() / total**2)
    if planner.sample:
        rows = planner.sample.rows()
        found = max(found, mean_square(old.axes(rows.X), rows.weight))
    solved_for = mean_square(old.reference, old.weight)
    return found > _MOST_CURVATURE * solved_for + 1e-12
