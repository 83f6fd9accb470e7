"""One call's learning: survey the rows, settle the plan, then learn in rounds."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from dill_learn import _data as tables
from dill_learn._data.ranges import refuse_outside
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.feed import Feed, Loader
from dill_learn._engine.model import HEAD_BYTES, Head, Model, Moment
from dill_learn._engine.plan import AdditivePlan, CachingPlan
from dill_learn._engine.planner import Revision, Situation
from dill_learn._engine.reader import Reader
from dill_learn._engine.source import Source
from dill_learn._engine.store import Limits, uninterrupted
from dill_learn._engine.survey import Receipt, Survey, Surveyor

_HISTORY_GROWTH = 1.25
_SCORED_ROWS = 500


@dataclass(frozen=True)
class Settings:
    max_memory: int
    threads: int
    streaming: bool = True
    declared: np.ndarray | None = None  # Labels named ahead of their rows.


#: Told, after each round, the rows of the feed that are learned so far.
Watcher = Callable[[Feed, int], None]


def survey(model: Model, reader: Reader, source: Source, settings: Settings) -> Survey:
    """Read and check every row. The model does not change."""
    head = model.head
    pick = head.planner.picker(len(reader.schema.kinds), settings.max_memory)
    result = source.survey(Surveyor(reader, pick), settings.threads)
    if result.n_missing and not reader.drop_missing:
        tables.refuse_missing(result.n_missing, result.n_missing + result.n_rows)
    refuse_outside(result.n_outside, result.n_rows, reader.loss)
    if not result.n_rows and head.plan is None:
        raise ValueError(
            "Found 0 sample(s) to learn, while a minimum of 1 is required: the input is empty, "
            "or every sample weight is zero."
        )
    width = result.picked.y.shape[1]
    if head.plan is not None and head.classes is None and width != head.n_outputs:
        raise ValueError(f"y has {width} column(s), but the model predicts {head.n_outputs}.")
    notes = list(result.notes)
    if result.classes is not None:
        notes += (head.classes or Classes(np.empty(0))).doubts(result.classes.labels)
    for note in notes:
        warnings.warn(note, stacklevel=4)
    return result


def learn(
    model: Model,
    source: Source,
    found: Survey,
    settings: Settings,
    watchers: Sequence[Watcher] = (),
) -> None:
    """Learn a surveyed source. Ctrl-C or a fault leaves whole rounds; a refusal, nothing."""
    if not found.n_rows:
        return
    started = time.perf_counter()
    before = model.head
    head, revision = _revised(before, found, settings)
    # A single round under the same plan is all or nothing already, and needs no copy.
    single = len(source) == 1 and model.store.takes_at_once(found.n_rows)
    risky = revision.plan is not before.plan or not single
    store = model.store.snapshot() if risky and not AdditivePlan.of(revision.plan) else None
    try:
        _adopt(model, head, revision, settings, started)
        resume(model, source, found, 0, settings, watchers)
    except (MemoryError, ValueError, ArithmeticError):
        if not AdditivePlan.of(revision.plan):
            model.head, model.store = before, store or model.store
        raise


def resume(
    model: Model,
    source: Source,
    found: Survey,
    done: int,
    settings: Settings,
    watchers: Sequence[Watcher] = (),
    sign: float = 1.0,
) -> None:
    """Go on with a call of which the model has adopted the plan, and learned `done` rows."""
    loader = Loader(found.reader, model.head.classes, sign)
    feed = Feed(source, loader, found.receipts, model.head.n_rows - done)
    try:
        while done < feed.n_rows:
            done = _round(model, feed, done, settings)
            for watcher in watchers:
                watcher(feed, done)
        if sign > 0:
            _finish(model, found, settings)
    finally:
        source.close()
        model.store = model.store.rest()
        if done < feed.n_rows:
            model.head.planner.interrupted()


def _revised(head: Head, found: Survey, settings: Settings) -> tuple[Head, Revision]:
    classes = found.classes
    if classes is not None:
        classes = (head.classes or Classes(classes.labels[:0])).including(np.sort(classes.labels))
        if settings.declared is not None:
            classes = classes.including(settings.declared)
    n_outputs = found.picked.y.shape[1] if classes is None else len(classes)
    totals = np.zeros(1 if classes is None else n_outputs)
    totals[: len(head.totals)] = head.totals
    reader = found.reader
    situation = Situation(
        schema=reader.schema,
        classify=classes is not None,
        n_outputs=n_outputs,
        totals=counted(totals, classes, found.receipts, 1.0),
        rows_before=head.n_rows,
        new_rows=found.n_rows,
        streaming=settings.streaming,
        max_memory=settings.max_memory,
        threads=settings.threads,
        loss=reader.loss,
    )
    picked = Loader(reader, classes).numbered(found.picked, head.n_rows)
    revision = head.planner.revise(head.plan, picked, situation)
    return replace(
        head,
        reader=reader,
        planner=revision.planner,
        plan=revision.plan,
        classes=classes,
        n_outputs=n_outputs,
        flat=found.flat if head.plan is None else head.flat,
        totals=totals,
        coarsened=() if revision.fresh else head.coarsened,
    ), revision


def _adopt(
    model: Model, head: Head, revision: Revision, settings: Settings, started: float
) -> None:
    steady = revision.plan is model.head.plan and revision.seed is None
    with nullcontext() if steady else uninterrupted():
        if revision.plan is not model.head.plan:
            model.store.conform(revision.plan, revision.fresh)
        model.head = head
        if revision.seed is not None:
            seed_plan = revision.seed_plan or revision.plan
            model.store.teach(seed_plan, revision.seed, _limits(head, settings))
            bound(model, settings)
        model.head = replace(model.head, seconds=head.seconds + time.perf_counter() - started)


def _round(model: Model, feed: Feed, first: int, settings: Settings) -> int:
    started = time.perf_counter()
    last = model.head.history[-1].rows if model.head.history else 0
    due = feed.loader.sign > 0 and model.head.n_rows > last * _HISTORY_GROWTH
    moment = _moment(model, feed, first, settings) if due else None
    stop, commit = model.store.round(model.plan, feed, first, _limits(model.head, settings))
    with uninterrupted():
        commit()
        head, sign = model.head, feed.loader.sign
        finished = feed.receipts[feed.part_at(first) : feed.part_at(stop)]
        model.head = replace(
            head,
            n_rows=head.n_rows + int(sign) * (stop - first),
            totals=counted(head.totals, head.classes, finished, sign),
            history=head.history if moment is None else (*head.history, moment),
            seconds=head.seconds + time.perf_counter() - started,
        )
        bound(model, settings)
    return stop


def _finish(model: Model, found: Survey, settings: Settings) -> None:
    """Let the planner see the cells, now that they hold all of a call's rows."""
    started, head, before = time.perf_counter(), model.head, model.plan
    situation = Situation(
        schema=head.reader.schema,
        classify=head.classes is not None,
        n_outputs=head.n_outputs,
        totals=head.totals,
        rows_before=head.n_rows - found.n_rows,
        new_rows=found.n_rows,
        streaming=settings.streaming,
        max_memory=settings.max_memory,
        threads=settings.threads,
        loss=head.reader.loss,
    )
    planner, plan = head.planner.finish(before, model.store.fetch, situation)
    if planner is head.planner and plan is before:
        return
    with uninterrupted():
        if plan is not before and not plan.same_tables(before):
            model.store.conform(plan)
        seconds = head.seconds + time.perf_counter() - started
        model.head = replace(head, planner=planner, plan=plan, seconds=seconds)
        bound(model, settings)


def counted(
    totals: np.ndarray, classes: Classes | None, receipts: Sequence[Receipt], sign: float
) -> np.ndarray:
    totals = totals.copy()
    for receipt in receipts:
        if classes is None or receipt.labels is None:
            totals += sign * receipt.totals
        else:
            totals[classes.positions_of(receipt.labels)] += sign * receipt.totals
    return totals


def _limits(head: Head, settings: Settings) -> Limits:
    plan_bytes = head.plan.nbytes if head.plan else 0
    budget = settings.max_memory - HEAD_BYTES - head.planner.reserved - plan_bytes
    return Limits(budget, settings.threads)


def bound(model: Model, settings: Settings) -> None:
    """Coarsen the model, step by step, until it is within `max_memory`, and say so."""
    while True:
        budget = _limits(model.head, settings).budget
        caching = CachingPlan.of(model.plan)
        headroom = caching.headroom if caching else 2.0  # Tables at most double as they grow.
        if headroom * sum(load.nbytes for load in model.store.loads()) < budget:
            return
        plan, loss = model.plan.within(model.store.census(model.plan), budget)
        if plan is model.plan:
            return
        model.store.conform(plan)
        model.head = replace(model.head, plan=plan, coarsened=(*model.head.coarsened[-19:], loss))


def _moment(model: Model, feed: Feed, first: int, settings: Settings) -> Moment:
    """The model as it stands, scored on the rows that it is about to learn."""
    head, index = model.head, feed.part_at(first)
    skip = first - feed.offsets[index]
    part = feed.source.head(index, skip, skip + _SCORED_ROWS)
    batch = feed.loader.numbered(feed.loader.reader.read(part).batch, 0)
    cheap = not CachingPlan.of(model.plan)
    score = _score(model, batch, settings) if len(batch) and cheap else np.nan
    return Moment(head.n_rows, head.seconds, *model.size(), score)


def _score(model: Model, batch: Batch, settings: Settings) -> float:
    output = model.store.query(model.plan, batch.X, "output", settings.threads)
    if model.head.classes is not None:
        return float(np.average(output.argmax(axis=1) == batch.y[:, 0], weights=batch.weight))
    spread = ((batch.y - batch.y.mean(axis=0)) ** 2).sum()
    return float(1 - ((batch.y - output) ** 2).sum() / spread) if spread else np.nan
