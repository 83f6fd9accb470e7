"""The second step: let the planner decide, and bring the cells to its plan."""

import time
from dataclasses import replace

import numpy as np

from dill_learn._core.records import changed
from dill_learn._core.warn import warn
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.feed import Loader
from dill_learn._engine.learning import counting, memory
from dill_learn._engine.model import Model, ModelState
from dill_learn._engine.monotonic import directions_of
from dill_learn._engine.outliers import Review
from dill_learn._engine.planner import FitContext, Revision
from dill_learn._engine.planning_log import Log
from dill_learn._engine.requests import Output
from dill_learn._engine.settings import Settings
from dill_learn._engine.survey import Survey
from dill_learn._engine.traces import NO_KEYS
from dill_learn._engine.transaction import Transaction


def settle_plan(transaction: Transaction, found: Survey, settings: Settings) -> None:
    """Show the planner the rows that the survey picked. Most calls keep the plan."""
    started, model = time.perf_counter(), transaction.model
    before = model.state.plan
    review = review_outliers(model.state, found)
    review.refuse(before is None or before.additive is not None)
    state, revision = _revised(model, changed(model.state, tails=review.both), found, settings)
    for note in review.notes(revision.plan.additive is not None):
        warn(note)
    _adopt(transaction, state, revision, settings, started)


def plan_again(transaction: Transaction, settings: Settings) -> None:
    """Let the planner redo what is due, with no new rows."""
    started, model = time.perf_counter(), transaction.model
    state = model.state
    context = fit_context(model, state, 0, settings)
    X = np.empty((0, len(state.reader.schema.kinds)))
    y = np.empty((0, state.n_outputs if state.classes is None else 1))
    no_rows = Batch(X, y, np.empty(0), NO_KEYS)
    revision = state.planner.revise(state.plan, no_rows, context)
    state = replace(
        state,
        reader=state.reader.using(revision.schema or state.reader.schema),
        planner=revision.planner,
        plan=revision.plan,
        log=state.log.plus(context.log, settings.max_memory),
    )
    _adopt(transaction, state, revision, settings, started)


def review_outliers(state: ModelState, found: Survey) -> Review:
    """The call's extreme targets and weights, beside the model's."""
    old, reader = state.tails, found.reader
    before = float(state.totals.sum())
    both = old.including(found.tails) if old else found.tails
    names = reader.schema.outputs
    if not names and isinstance(reader.target, str):
        names = (reader.target,)
    added = sum(float(receipt.totals.sum()) for receipt in found.receipts)
    return Review(old, found.tails, both, names or (), (before, before + added))


def fit_context(
    model: Model,
    state: ModelState,
    new_rows: int,
    settings: Settings,
    rows_before: int | None = None,
) -> FitContext:
    """What the planner is told. `state` has the classes and the totals of the new rows already
    and, unless `rows_before` is given, their count."""
    if rows_before is None:
        rows_before = state.n_rows - new_rows
    return FitContext(
        schema=state.reader.schema,
        classify=state.classes is not None,
        n_outputs=state.n_outputs,
        totals=state.totals,
        rows_before=rows_before,
        new_rows=new_rows,
        streaming=settings.streaming,
        max_memory=settings.max_memory,
        threads=settings.threads,
        fetch=model.store.fetch,
        query=lambda plan, X: model.store.query(plan, X, Output(), settings.threads),
        timing=state.timing,
        log=Log(rows_before + new_rows),
        loss=state.reader.loss,
        bounds=state.bounds,
        directions=directions_of(state),
    )


def _revised(
    model: Model, state: ModelState, found: Survey, settings: Settings
) -> tuple[ModelState, Revision]:
    reader, classes = found.reader, found.classes
    if classes is not None:
        classes = (state.classes or Classes(classes.labels[:0])).including(classes.labels)
        if settings.declared is not None:
            classes = classes.including(settings.declared)
    n_outputs = found.picked.y.shape[1] if classes is None else len(classes)
    totals = np.zeros(1 if classes is None else n_outputs)
    totals[: len(state.totals)] = state.totals
    totals_after = counting.totals_after(totals, classes, found.receipts, 1.0)
    if state.timing:
        state = changed(state, timing=state.timing.advanced(found.picked, reader.schema))
    if state.timing and state.timing.expires:
        counts = state.timing.counting(found.periods, classes, 1.0).counts
        totals_after = counts.totals(len(totals))
    after = changed(state, reader=reader, classes=classes, n_outputs=n_outputs, totals=totals_after)
    context = fit_context(model, after, found.n_rows, settings, state.n_rows)
    picked = Loader(reader, classes).numbered(found.picked, state.n_rows)
    revision = state.planner.revise(state.plan, picked, context)
    state = changed(
        state,
        reader=reader.using(revision.schema or reader.schema),
        planner=revision.planner,
        plan=revision.plan,
        classes=classes,
        n_outputs=n_outputs,
        flat=found.flat if state.plan is None else state.flat,
        totals=totals,
        coarsened=() if revision.fresh else state.coarsened,
        log=state.log.plus(context.log, settings.max_memory),
    )
    return state, revision


def _adopt(
    transaction: Transaction,
    state: ModelState,
    revision: Revision,
    settings: Settings,
    started: float,
) -> None:
    model = transaction.model
    before = model.state.plan

    def change_cells() -> None:
        growth = state.n_outputs / max(model.state.n_outputs, 1)
        model.state = state
        if growth > 1 and before is not None and not revision.fresh:
            memory.make_room(model, growth, settings)
        if before is None or revision.fresh or not model.plan.same_tables(before):
            model.store.conform(model.plan, revision.fresh)
        if revision.seed is not None:
            bounds = state.clipping
            seed = bounds.clipped(revision.seed) if bounds else revision.seed
            seed_plan = revision.seed_plan or revision.plan
            model.store.learn(seed_plan, seed, memory.limits(model, settings))
            memory.keep_within(model, settings)

    if revision.plan is before and revision.seed is None:
        model.state = state
    else:
        transaction.step(change_cells)
    model.state = changed(model.state, seconds=state.seconds + time.perf_counter() - started)
