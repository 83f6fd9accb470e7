"""The first step: read and check every row. Nothing changes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dill_learn import _data as tables
from dill_learn._core.bags import lacks_bags
from dill_learn._core.warn import warn
from dill_learn._data import Schema
from dill_learn._data.deciding import decided
from dill_learn._data.labels import refuse_wide_targets
from dill_learn._data.ranges import refuse_outside
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.learning import history
from dill_learn._engine.model import Model, ModelState
from dill_learn._engine.periods import Window
from dill_learn._engine.planner import Intake
from dill_learn._engine.reader import Reader
from dill_learn._engine.settings import Settings
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey, Surveyor
from dill_learn._engine.timing import Timing
from dill_learn._engine.traces import NO_KEYS


def survey(
    model: Model,
    reader: Reader,
    source: Source,
    settings: Settings,
    pick: Callable[[Batch], Batch] | None = None,
    sought: np.ndarray = NO_KEYS,
) -> Survey:
    """Keeps the rows that the planner picks, or `pick`. The rows are read again whenever a reading
    shows that they should have been read otherwise."""
    state = model.state
    first_call = state.plan is None
    if first_call:
        refuse_wide_targets(settings.n_targets)
    previews = len(source) > 1 or source.volatile or history.is_due(state)
    timing = None if pick else state.timing

    def read(reader: Reader, window: Window | None = None) -> Survey:
        intake = _intake(state, reader, timing, settings)
        if window:
            intake = intake._replace(window=window)
        picker = pick or state.planner.picker(intake)
        surveyor = Surveyor(reader, picker, previews, sought, intake.window)
        return source.survey(surveyor, settings.threads)

    watched = state.planner.watched_words
    reader = reader.with_words(watched)
    found = read(reader)
    n_settled = 0 if first_call else len(state.reader.schema.kinds)
    final = decided(found.reader.schema, n_settled)
    if timing and first_call and found.n_rows:
        timing.check(final)
    # Rows that were picked, or counted, before their time column was known would not do.
    by_time = timing and (timing.expires or len(found.picked) < found.n_rows)
    new_times = timing and by_time and timing.columns(final) != timing.columns(reader.schema)
    if new_times or not found.reader.schema.reads_like(final):
        found = replace(read(reader.using(final)), notes=found.notes)
    elif final is not found.reader.schema:
        found = replace(found, reader=reader.using(final))
    corrected = _corrected_schema(found, first_call)
    if corrected:
        found = replace(read(reader.using(corrected)), notes=found.notes)
    if timing and timing.expires and found.n_rows:
        window = timing.advanced(found.picked, found.reader.schema).window
        if window is None:
            raise ValueError("window needs a time for each row, and these rows have none.")
        if len(found.picked) < found.n_rows and not window.holds(found.picked).all():
            # Rows that this call's own latest have made too old took the place of others.
            found = replace(read(found.reader, window), notes=found.notes)
    if watched:  # Only the planner needs them, so later readings are spared the work.
        schema = found.reader.schema
        words = tuple(j for j in schema.words if j not in watched)
        found = replace(found, reader=found.reader.using(replace(schema, words=words)))
    _refuse_bad_targets(state, reader, found)
    _warn_of_doubts(state, found)
    return found


def _intake(state: ModelState, reader: Reader, timing: Timing | None, settings: Settings) -> Intake:
    schema = reader.schema
    codes = np.empty(0) if state.classes is None else state.classes.codes
    n_columns = len(schema.kinds) + max(settings.n_targets - 1, 0)
    times = timing.columns(schema) if timing else ()
    window = timing.passable(schema) if timing else None
    return Intake(schema, reader.classify, codes, n_columns, settings.max_memory, times, window)


def _corrected_schema(found: Survey, first_call: bool) -> Schema | None:
    """The schema to read the rows by again, if only all of them could tell how to read them."""
    schema = found.reader.schema
    if schema.sparse and first_call and len(found.picked):
        fitting = schema.fitting_sparse(found.picked.X[np.argsort(found.picked.keys)])
        return None if fitting is schema else fitting
    kept = [found.picked]
    if found.preview:
        kept.append(found.preview.rows)
    if schema.words and any(lacks_bags(rows.X, schema.words) for rows in kept):
        return schema
    return None


def _refuse_bad_targets(state: ModelState, reader: Reader, found: Survey) -> None:
    if found.n_missing and not reader.drop_missing:
        tables.refuse_missing(found.n_missing, found.n_missing + found.n_rows)
    refuse_outside(found.n_outside, found.n_rows, reader.loss)
    if not found.n_rows and state.plan is None:
        raise ValueError(
            "Found 0 sample(s) to learn, while a minimum of 1 is required: the input is empty, "
            "or every sample weight is zero."
        )
    width = found.picked.y.shape[1]
    if state.plan is None:
        refuse_wide_targets(width)
    elif state.classes is None and width != state.n_outputs:
        raise ValueError(f"y has {width} column(s), but the model predicts {state.n_outputs}.")


def _warn_of_doubts(state: ModelState, found: Survey) -> None:
    notes = [*found.notes, *found.leaks.notes()]
    if found.classes is not None:
        known = state.classes or Classes(np.empty(0))
        notes += known.doubts(found.classes.labels)
    for note in notes:
        warn(note)
