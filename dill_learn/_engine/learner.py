"""The steps of learning: survey the rows, settle the plan, learn in rounds, and finish."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dill_learn import _data as tables
from dill_learn._core.bags import lacks_bags
from dill_learn._core.records import changed
from dill_learn._core.warn import warn
from dill_learn._data import Schema
from dill_learn._data.deciding import decided
from dill_learn._data.labels import refuse_wide_targets
from dill_learn._data.ranges import refuse_outside
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.feed import Feed, Loader
from dill_learn._engine.model import HistoryEntry, Model, ModelState
from dill_learn._engine.monotonic import directions_of
from dill_learn._engine.outliers import Bounds, Review, Tails
from dill_learn._engine.periods import Window
from dill_learn._engine.planner import FitContext, Intake, Revision
from dill_learn._engine.planning_log import Log
from dill_learn._engine.reader import Reader
from dill_learn._engine.requests import Output
from dill_learn._engine.source import Source
from dill_learn._engine.store import Limits
from dill_learn._engine.survey import Receipt, Survey, Surveyor
from dill_learn._engine.traces import NO_KEYS
from dill_learn._engine.transaction import Transaction

_HISTORY_GROWTH = 1.25
_BRIEF_ROWS = 32  # No plan gives so few to threads.
_LEAST_SCORED = 100  # With fewer rows of the preview left, a line of history is put off.


@dataclass(frozen=True)
class Settings:
    max_memory: int
    threads: int
    streaming: bool = True
    declared: np.ndarray | None = None  # Labels named ahead of their rows.
    n_targets: int = 1  # As far as it is known before the rows are read.


def survey(
    model: Model,
    reader: Reader,
    source: Source,
    settings: Settings,
    pick: Callable[[Batch], Batch] | None = None,
    sought: np.ndarray = NO_KEYS,
) -> Survey:
    """Read and check every row, and keep the planner's pick or `pick`. Nothing changes."""
    state = model.state
    if state.plan is None:
        refuse_wide_targets(settings.n_targets)
    previews = len(source) > 1 or source.volatile or _history_is_due(state)

    codes = np.empty(0) if state.classes is None else state.classes.codes
    timing = None if pick else state.timing

    def intake(schema: Schema) -> Intake:
        n_columns = len(schema.kinds) + max(settings.n_targets - 1, 0)
        times, window = (timing.columns(schema), timing.passable(schema)) if timing else ((), None)
        return Intake(schema, reader.classify, codes, n_columns, settings.max_memory, times, window)

    def read(reader: Reader, window: Window | None = None) -> Survey:
        wanted = intake(reader.schema)
        wanted = wanted._replace(window=window or wanted.window)
        picker = pick or state.planner.picker(wanted)
        surveyor = Surveyor(reader, picker, previews, sought, wanted.window)
        return source.survey(surveyor, settings.threads)

    result = read(reader)
    final = decided(
        result.reader.schema, 0 if state.plan is None else len(state.reader.schema.kinds)
    )
    if timing and state.plan is None and result.n_rows:
        timing.check(final)
    # Rows that were picked, or counted, before their time column was known would not do.
    by_time = timing and (timing.expires or len(result.picked) < result.n_rows)
    new_times = by_time and intake(final).times != intake(reader.schema).times
    if new_times or not result.reader.schema.reads_like(final):
        result = replace(read(reader.using(final)), notes=result.notes)
    elif final is not result.reader.schema:
        result = replace(result, reader=reader.using(final))
    if schema := _corrected(result, first=state.plan is None):
        result = replace(read(reader.using(schema)), notes=result.notes)
    if timing and timing.expires and result.n_rows:
        window = timing.advanced(result.picked, result.reader.schema).window
        if window is None:
            raise ValueError("window needs a time for each row, and these rows have none.")
        if len(result.picked) < result.n_rows and not window.holds(result.picked).all():
            # Rows that this call's own latest have made too old took the place of others.
            result = replace(read(result.reader, window), notes=result.notes)
    if result.n_missing and not reader.drop_missing:
        tables.refuse_missing(result.n_missing, result.n_missing + result.n_rows)
    refuse_outside(result.n_outside, result.n_rows, reader.loss)
    if not result.n_rows and state.plan is None:
        raise ValueError(
            "Found 0 sample(s) to learn, while a minimum of 1 is required: the input is empty, "
            "or every sample weight is zero."
        )
    width = result.picked.y.shape[1]
    if state.plan is None:
        refuse_wide_targets(width)
    elif state.classes is None and width != state.n_outputs:
        raise ValueError(f"y has {width} column(s), but the model predicts {state.n_outputs}.")
    notes = list(result.notes)
    if result.classes is not None:
        notes += (state.classes or Classes(np.empty(0))).doubts(result.classes.labels)
    for note in notes:
        warn(note)
    return result


def _corrected(found: Survey, first: bool) -> Schema | None:
    """The schema to read the rows by again, if only all of them could tell how to read them."""
    schema = found.reader.schema
    if schema.sparse and first and len(found.picked):
        fitting = schema.fitting_sparse(found.picked.X[np.argsort(found.picked.keys)])
        return None if fitting is schema else fitting
    kept = [found.picked, found.preview.rows] if found.preview else [found.picked]
    lacking = schema.words and any(lacks_bags(rows.X, schema.words) for rows in kept)
    return schema if lacking else None


def settle_plan(transaction: Transaction, found: Survey, settings: Settings) -> None:
    """Let the planner decide on a call, and bring the cells to its plan."""
    started, model = time.perf_counter(), transaction.model
    before, review = model.state.plan, reviewed(model.state, found)
    review.refuse(before is None or before.additive is not None)
    state, revision = _revised(model, changed(model.state, tails=review.both), found, settings)
    for note in review.notes(revision.plan.additive is not None):
        warn(note)
    _adopt(transaction, state, revision, settings, started)


def reviewed(state: ModelState, found: Survey) -> Review:
    """The call's extreme targets and weights, beside the model's."""
    old, reader, before = state.tails, found.reader, float(state.totals.sum())
    if old is None and state.plan is not None and state.n_rows:
        reach = np.empty((2, 0)) if reader.classify else state.plan.target_ranges()
        old = None if reach is None else Tails.guessed(reach, before / state.n_rows)
    both = old.including(found.tails) if old else found.tails
    names = reader.schema.outputs or ((reader.target,) if isinstance(reader.target, str) else ())
    added = sum(float(receipt.totals.sum()) for receipt in found.receipts)
    return Review(old, found.tails, both, names, (before, before + added))


def plan_again(transaction: Transaction, settings: Settings) -> None:
    """Let the planner redo what is due, with no new rows."""
    started, model = time.perf_counter(), transaction.model
    state, context = model.state, situation_of(model, model.state, 0, settings)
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
    finish(transaction, None, settings)


def _adopt(
    transaction: Transaction,
    state: ModelState,
    revision: Revision,
    settings: Settings,
    started: float,
) -> None:
    model = transaction.model
    before = model.state.plan

    def adopt() -> None:
        growth, model.state = state.n_outputs / max(model.state.n_outputs, 1), state
        if growth > 1 and before is not None and not revision.fresh:
            _make_room(model, growth, settings)
        if before is None or revision.fresh or not model.plan.same_tables(before):
            model.store.conform(model.plan, revision.fresh)
        if revision.seed is not None:
            seed_plan, bounds = revision.seed_plan or revision.plan, _clipping(state)
            seed = bounds.clipped(revision.seed) if bounds else revision.seed
            model.store.teach(seed_plan, seed, _limits(model, settings))
            bound(model, settings)

    if revision.plan is before and revision.seed is None:
        model.state = state
    else:
        transaction.step(adopt)
    model.state = changed(model.state, seconds=state.seconds + time.perf_counter() - started)


def rounds(
    transaction: Transaction,
    source: Source,
    found: Survey,
    done: int,
    settings: Settings,
    sign: float = 1.0,
) -> Iterator[int]:
    """Learn the rows after the first `done`. Yields how many are learned, after each round."""
    state = transaction.model.state
    loader = Loader(found.reader, state.classes, sign, _clipping(state))
    feed = Feed(source, loader, found.receipts, state.n_rows - done)
    while done < feed.n_rows:
        done = _round(transaction, feed, found, done, settings)
        yield done


def _clipping(state: ModelState) -> Bounds | None:
    """A model that could never take an outlier out again does not learn it as it is."""
    return None if state.plan is None or state.plan.additive else state.bounds


def situation_of(
    model: Model,
    state: ModelState,
    new_rows: int,
    settings: Settings,
    rows_before: int | None = None,
) -> FitContext:
    """`state` has the classes and the totals of the new rows already, and by default their
    count."""
    rows_before = state.n_rows - new_rows if rows_before is None else rows_before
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
    classes = found.classes
    if classes is not None:
        classes = (state.classes or Classes(classes.labels[:0])).including(classes.labels)
        if settings.declared is not None:
            classes = classes.including(settings.declared)
    n_outputs = found.picked.y.shape[1] if classes is None else len(classes)
    totals = np.zeros(1 if classes is None else n_outputs)
    totals[: len(state.totals)] = state.totals
    reader = found.reader
    grown = counted(totals, classes, found.receipts, 1.0)
    if state.timing:
        state = changed(state, timing=state.timing.advanced(found.picked, reader.schema))
        if state.timing and state.timing.expires:
            grown = state.timing.counting(found.periods, classes, 1.0).counts.totals(len(totals))
    ahead = changed(state, reader=reader, classes=classes, n_outputs=n_outputs, totals=grown)
    context = situation_of(model, ahead, found.n_rows, settings, state.n_rows)
    picked = Loader(reader, classes).numbered(found.picked, state.n_rows)
    revision = state.planner.revise(state.plan, picked, context)
    return changed(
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
    ), revision


def _round(
    transaction: Transaction, feed: Feed, found: Survey, first: int, settings: Settings
) -> int:
    started, model, sign = time.perf_counter(), transaction.model, feed.loader.sign
    due = sign > 0 and _history_is_due(model.state)
    moment = _moment(model, feed, found, first, settings) if due else None
    stop, commit = model.store.round(model.plan, feed, first, _limits(model, settings))

    def absorb() -> None:
        commit(model.store)
        state, finished = model.state, feed.receipts[feed.part_at(first) : feed.part_at(stop)]
        model.state = changed(
            state,
            n_rows=state.n_rows + int(sign) * (stop - first),
            totals=counted(state.totals, state.classes, finished, sign),
            history=state.history if moment is None else (*state.history, moment),
            seconds=state.seconds + time.perf_counter() - started,
        )
        bound(model, settings)

    last = stop == feed.n_rows
    transaction.step(absorb, last, brief=last and stop <= _BRIEF_ROWS and not first)
    return stop


def finish(transaction: Transaction, found: Survey | None, settings: Settings) -> None:
    """Let the planner see the cells, now that they hold all of a call's rows, if it has any."""
    started, model = time.perf_counter(), transaction.model
    if found and model.state.timing and model.state.timing.expires:
        _warn_of_expired(model.state, found)
        model.state = retained(model.state, found, 1.0)
    state, before = model.state, model.plan
    context = situation_of(model, state, found.n_rows if found else 0, settings)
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
        bound(model, settings)

    transaction.step(adopt, last=True)


def retained(state: ModelState, found: Survey, sign: float) -> ModelState:
    """Under a window: with the rows and totals that it holds after a call."""
    assert state.timing is not None
    timing = state.timing.counting(found.periods, state.classes, sign)
    totals = timing.counts.totals(len(state.totals))
    return replace(state, timing=timing, n_rows=timing.counts.n_rows, totals=totals)


def _warn_of_expired(state: ModelState, found: Survey) -> None:
    assert state.timing and state.timing.window and found.periods
    if n_rows := found.n_rows - found.periods.inside(state.timing.window).n_rows:
        warn(
            f"{n_rows:,} of {found.n_rows:,} rows were not learned: they are older than the "
            "window, or have no time, or one too far ahead to be true."
        )


def counted(
    totals: np.ndarray, classes: Classes | None, receipts: Sequence[Receipt], sign: float
) -> np.ndarray:
    totals = totals.copy()
    for receipt in receipts:
        if classes is None or receipt.labels is None:
            totals += sign * receipt.totals
        elif (position := classes.position_of_only(receipt.labels)) is not None:
            totals[position] += sign * receipt.totals[0]
        else:
            totals[classes.positions_of(receipt.labels)] += sign * receipt.totals
    return totals


def _limits(model: Model, settings: Settings) -> Limits:
    budget = settings.max_memory - model.overhead - model.state.planner.reserved - model.plan.nbytes
    return Limits(budget, settings.threads)


def bound(model: Model, settings: Settings) -> None:
    """Coarsen the model, step by step, until it is within `max_memory`, and say so."""
    while True:
        budget = _limits(model, settings).budget
        headroom = model.plan.cache_headroom or 2.0  # Tables at most double as they grow.
        if headroom * model.store.nbytes < budget:
            return
        plan, loss = model.plan.within(model.store.census(model.plan), budget)
        if plan is model.plan:
            return
        model.store.conform(plan)
        model.state = replace(
            model.state, plan=plan, coarsened=(*model.state.coarsened[-19:], loss)
        )


def _make_room(model: Model, growth: float, settings: Settings) -> None:
    """Coarsen the plan ahead of the cells, which new classes are about to widen `growth` times."""
    budget = _limits(model, settings).budget
    if growth * sum(load.nbytes for load in model.store.loads()) < budget:
        return
    plan, loss = model.plan.within(model.store.census(model.plan), budget)
    if plan is not model.plan:
        model.state = replace(
            model.state, plan=plan, coarsened=(*model.state.coarsened[-19:], loss)
        )


def _history_is_due(state: ModelState) -> bool:
    return state.n_rows > (state.history[-1].rows if state.history else 0) * _HISTORY_GROWTH


def _moment(
    model: Model, feed: Feed, found: Survey, first: int, settings: Settings
) -> HistoryEntry | None:
    """The model as it stands, scored on rows from all of the call that it has yet to learn."""
    if found.preview is None:
        return None
    batch, state = feed.loader.numbered(found.preview.since(first), 0), model.state
    if len(batch) < min(_LEAST_SCORED, feed.n_rows - first):
        return None
    score = np.nan if model.plan.cache_headroom else _score(model, batch, settings)
    return HistoryEntry(state.n_rows, state.seconds, *model.size(), score)


def _score(model: Model, batch: Batch, settings: Settings) -> float:
    """Accuracy or R², with the rows' weights."""
    output = model.store.query(model.plan, batch.X, Output(), settings.threads)
    y, weight = batch.y, batch.weight
    if model.state.classes is not None:
        return float(np.average(output.argmax(axis=1) == y[:, 0], weights=weight))
    y, output = y / model.state.target_units, output / model.state.target_units
    spread = (weight @ (y - np.average(y, axis=0, weights=weight)) ** 2).sum()
    varies = spread and np.ptp(y, axis=0).any()
    return float(1 - (weight @ (y - output) ** 2).sum() / spread) if varies else np.nan
