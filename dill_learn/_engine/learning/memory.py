"""Keeping a model within `max_memory`."""

from dataclasses import replace

from dill_learn._engine.model import Model
from dill_learn._engine.settings import Settings
from dill_learn._engine.store import Limits

_MOST_NOTES = 20  # Of what was given up, in `ModelState.coarsened`.


def limits(model: Model, settings: Settings) -> Limits:
    """The cells may have the memory that the rest of the model leaves."""
    budget = settings.max_memory - model.overhead - model.state.planner.reserved - model.plan.nbytes
    return Limits(budget, settings.threads)


def keep_within(model: Model, settings: Settings) -> None:
    """Coarsen the model, step by step, until it is within `max_memory`."""
    while True:
        budget = limits(model, settings).budget
        headroom = model.plan.cache_headroom or 2.0  # Tables at most double as they grow.
        if headroom * model.store.nbytes < budget or not _coarsen_plan(model, budget):
            return
        model.store.conform(model.plan)


def make_room(model: Model, growth: float, settings: Settings) -> None:
    """Coarsen the plan ahead of the cells, which new classes are about to widen `growth` times."""
    budget = limits(model, settings).budget
    if growth * model.store.nbytes >= budget:
        _coarsen_plan(model, budget)


def _coarsen_plan(model: Model, budget: int) -> bool:
    """Give the model a plan whose cells fit, and note what it gave up. False if they fit now."""
    plan, given_up = model.plan.within(model.store.census(model.plan), budget)
    if plan is model.plan:
        return False
    notes = (*model.state.coarsened, given_up)[-_MOST_NOTES:]
    model.state = replace(model.state, plan=plan, coarsened=notes)
    return True
