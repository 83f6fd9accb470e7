"""What additive cells allow: taking rows out, and adding two models."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dill_learn._core.extremes import Extremes
from dill_learn._core.warn import warn
from dill_learn._engine import repeats
from dill_learn._engine.classes import Classes
from dill_learn._engine.feed import Loader
from dill_learn._engine.journal import journal_of
from dill_learn._engine.learning import counting, finishing, memory, planning, summing
from dill_learn._engine.model import Model, ModelState
from dill_learn._engine.monotonic import directions_of
from dill_learn._engine.periods import PeriodCounts
from dill_learn._engine.plan import Additive
from dill_learn._engine.settings import Settings
from dill_learn._engine.source import Source
from dill_learn._engine.store import LocalStore, Store
from dill_learn._engine.survey import Survey
from dill_learn._engine.transaction import Transaction


def additive_plan(model: Model, action: str) -> Additive:
    additive = model.plan.additive
    if additive is None:
        raise ValueError(
            f"This model cannot {action}: its cells are not plain sums of their rows. That takes "
            "a Pyramid of 'auto', 'vector', 'linear' or 'rbf' cells, without forgetting."
        )
    return additive


def emptied(model: Model) -> Model:
    """A model with the same plan, and no rows."""
    state = model.state
    additive_plan(model, "share its plan")
    blank = ModelState(
        state.reader,
        state.planner.emptied(),
        model.plan,
        state.classes,
        state.n_outputs,
        state.flat,
        np.zeros_like(state.totals),
        tails=state.tails,
        timing=state.timing and replace(state.timing, counts=PeriodCounts()),
        log=state.log,
    )
    return Model(blank, LocalStore())


def subtract(transaction: Transaction, source: Source, found: Survey, settings: Settings) -> None:
    """Make the draft as if it had not learned these rows."""
    model = transaction.model
    state, plan = model.state, additive_plan(model, "unlearn")
    classes = state.classes
    if classes is not None and found.classes is not None:
        labels = found.classes.labels
        unknown = labels[classes.positions_of(labels) < 0]
        if len(unknown):
            raise ValueError(f"No row of the class {unknown.tolist()[0]!r} was learned.")
    totals = counting.totals_after(state.totals, classes, found.receipts, -1.0)
    n_rows = state.n_rows - found.n_rows
    picked = Loader(found.reader, classes).numbered(found.picked, 0)
    timing = state.timing
    if timing and timing.window:  # Rows that have expired are out already.
        picked = picked.take(timing.window.holds(picked))
        left = counting.within_window(state, found, -1.0)
        totals, n_rows, timing = left.totals, left.n_rows, left.timing
    if n_rows < 0 or (totals < -1e-9 * state.totals).any():
        raise ValueError("These are more rows, or more weight, than the model has learned.")
    if state.tails:
        planning.review_outliers(state, found).refuse_unknown()
    planner = state.planner.without(picked)
    if not plan.knows_every_row:
        warn(
            "This unlearning may be approximate. The model was planned again after its sample had "
            "filled, and its newer lattices know the rows from before then only by that sample. "
            "Later rows come out exactly. To remove earlier ones exactly, fit again without them."
        )
    outliers = state.tails.outliers(state.totals.sum()) if state.tails else []
    removes_outliers = any(map(found.tails.holds, outliers))
    tails = state.tails
    if tails and removes_outliers:
        tails = tails.less(found.tails)
    model.state = replace(state, planner=planner, tails=tails)
    for _ in summing.rounds(transaction, source, found, 0, settings, sign=-1.0):
        pass
    totals = np.where(totals <= 1e-9 * state.totals, 0.0, totals)
    rows = planner.every_row() if removes_outliers else None
    if rows:  # An outlier may have left no digit of the rest.
        positions = np.zeros(len(rows)) if classes is None else rows.y[:, 0]
        totals = np.bincount(positions.astype(np.intp), rows.weight, len(totals)).astype(float)
    emptied_classes = (totals == 0) & (state.totals > 0)
    model.state = replace(model.state, totals=totals, n_rows=n_rows, timing=timing)
    if classes is not None:
        # A class that came with these rows goes with them, if no other's column has to move.
        kept = max(plan.planned_outputs, np.flatnonzero(~emptied_classes).max(initial=0) + 1)
        model.state = replace(
            model.state,
            plan=additive_plan(model, "unlearn").with_outputs(int(kept)),
            classes=Classes(classes.labels[:kept]),
            n_outputs=int(kept),
            totals=model.state.totals[:kept],
        )
    transaction.step(lambda: model.store.conform(model.plan))
    if totals.any():
        if removes_outliers:
            model.state = replace(model.state, planner=planner.without_outliers())
        planning.plan_again(transaction, settings)
        finishing.finish(transaction, None, settings)


def replan(transaction: Transaction, settings: Settings) -> None:
    """Give the draft a new plan now. What it keeps of past calls to check new ones by goes too."""
    model = transaction.model
    planner, tails = model.state.planner.asked_to_plan(), model.state.tails
    if tails and model.state.classes is None:
        rows = planner.sampled_rows(even=False)
        if rows:  # The extremes so far may be erased rows' targets.
            tails = replace(tails, targets=Extremes.of(rows.y))
    timing = model.state.timing and model.state.timing.without_witnesses()
    model.state = replace(model.state, planner=planner, tails=tails, timing=timing)
    transaction.move_to(model.store.reachable())
    try:
        planning.plan_again(transaction, settings)
        finishing.finish(transaction, None, settings)
    finally:
        model.store = model.store.rest()
    model.journal = replace(journal_of(model), profiles=())


def merged(
    model: Model, other: Model, add: Callable[[Store, Store], Store], settings: Settings
) -> Model:
    """A model that has learned the rows of both, neither of which changes."""
    state, theirs = model.state, other.state
    additive = additive_plan(model, "be merged")
    additive_plan(other, "be merged")
    journal = repeats.joined(journal_of(model), journal_of(other))
    classes, positions = state.classes, np.arange(len(theirs.totals))
    if classes is not None and theirs.classes is not None:
        classes = classes.including(theirs.classes.labels)
        positions = classes.positions_of(theirs.classes.labels)
    plan = additive.shared_with(other.plan, state.n_outputs if classes is None else len(classes))
    assert plan.additive is not None
    totals = np.zeros(1 if classes is None else len(classes))
    totals[: len(state.totals)] = state.totals
    totals[positions] += theirs.totals
    ours, incoming = model.store.snapshot(), other.store.snapshot()
    ours.conform(plan)
    incoming.conform(plan if classes is None else plan.additive.taking_outputs(positions))
    state = replace(
        state,
        reader=state.reader.using(state.reader.schema.union(theirs.reader.schema)),
        planner=state.planner.merged(theirs.planner, None if classes is None else positions),
        plan=plan,
        classes=classes,
        n_outputs=state.n_outputs if classes is None else len(classes),
        totals=totals,
        n_rows=state.n_rows + theirs.n_rows,
        seconds=state.seconds + theirs.seconds,
        coarsened=state.coarsened + theirs.coarsened,
        tails=state.tails and theirs.tails and state.tails.including(theirs.tails),
    )
    if state.timing and theirs.timing:
        timing = state.timing.merged(theirs.timing, positions)
        state = replace(state, timing=timing)
        if timing.expires:
            state = replace(
                state, n_rows=timing.counts.n_rows, totals=timing.counts.totals(len(totals))
            )
    directions_of(state)  # The other may bring a third class.
    result = Model(state, add(ours, incoming), journal)
    memory.keep_within(result, settings)
    return result
