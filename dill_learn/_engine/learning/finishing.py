"""The last step: let the planner see the cells, now that they hold all of a call's rows."""

import time
from dataclasses import replace

from dill_learn._core.warn import warn
from dill_learn._engine.learning import counting, memory, planning
from dill_learn._engine.model import ModelState
from dill_learn._engine.settings import Settings
from dill_learn._engine.survey import Survey
from dill_learn._engine.transaction import Transaction


def finish(transaction: Transaction, found: Survey | None, settings: Settings) -> None:
    """`found` is None for a call that has no new rows."""
    started, model = time.perf_counter(), transaction.model
    if found and model.state.timing and model.state.timing.expires:
        _warn_of_expired(model.state, found)
        model.state = counting.within_window(model.state, found, 1.0)
    state, before = model.state, model.plan
    context = planning.fit_context(model, state, found.n_rows if found else 0, settings)
    planner, plan = state.planner.finish(before, context)
    if found and found.ends is not None:
        plan = plan.spanning(found.ends)
    if planner is state.planner and plan is before:
        return

    def adopt() -> None:
        if plan is not before and not plan.same_tables(before):
            model.store.conform(plan)
        seconds = state.seconds + time.perf_counter() - started
        log = state.log.plus(context.log, settings.max_memory)
        model.state = replace(state, planner=planner, plan=plan, seconds=seconds, log=log)
        memory.keep_within(model, settings)

    transaction.step(adopt, last=True)


def _warn_of_expired(state: ModelState, found: Survey) -> None:
    assert state.timing and state.timing.window and found.periods
    n_expired = found.n_rows - found.periods.inside(state.timing.window).n_rows
    if n_expired:
        warn(
            f"{n_expired:,} of {found.n_rows:,} rows were not learned: they are older than the "
            "window, or have no time, or one too far ahead to be true."
        )
