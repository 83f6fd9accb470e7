"""Fitting a model's probabilities or intervals again, on rows that it has not learned."""

from dataclasses import replace

import numpy as np

from dill_learn._core.warn import warn
from dill_learn._data.frames import listed
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.feed import Loader
from dill_learn._engine.learning import memory, surveying
from dill_learn._engine.planner import Planner
from dill_learn._engine.reader import Reader
from dill_learn._engine.requests import Output
from dill_learn._engine.settings import Settings
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey
from dill_learn._engine.transaction import Transaction
from dill_learn._pyramid.calibration import fit_calibration
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.picking import SmallestKeys, smallest
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planner import PyramidPlanner
from dill_learn._pyramid.planning.noise import fit_intervals
from dill_learn._pyramid.sample import Sample

_LEAST_ROWS = 30
_KEPT_ROWS = 1000, 50_000  # As `max_memory` allows.
_LEAST_TEXT_BYTES = 2**22  # For the words of those rows.
_PROOF = 20  # Distinct rows that must all be in the planner's sample, so that it is not chance.
_ASKED_ROWS = 16_384  # At a time, since a cluster sends the cells of all of them here.


def calibrate(transaction: Transaction, reader: Reader, source: Source, settings: Settings) -> None:
    """Read the rows once, keep a bounded sample of them, and give the draft a calibrated plan."""
    model = transaction.model
    state, plan = model.state, model.plan
    if not isinstance(plan, PyramidPlan):
        raise ValueError(
            "A Grid cannot be calibrated: its plan has no place for it. Use a Pyramid, the default "
            "layout, or wrap a classifier in scikit-learn's CalibratedClassifierCV."
        )
    row_bytes = Sample.bytes_per_row(len(reader.schema.kinds) + 4 * state.n_outputs)
    size = int(np.clip(settings.max_memory / 4 / row_bytes, *_KEPT_ROWS))
    picker = SmallestKeys(size, 2**64 - 1, room=max(settings.max_memory // 4, _LEAST_TEXT_BYTES))
    try:
        found = surveying.survey(model, reader, source, settings, picker)
    finally:
        source.close()
    if found.n_rows < _LEAST_ROWS:
        raise ValueError(
            f"Calibrating needs at least {_LEAST_ROWS} rows, and does better with thousands. "
            f"These are {found.n_rows}."
        )
    rows = found.picked if state.classes is None else _of_known_classes(found, state.classes)
    rows, sample = smallest(rows, size), _sample_of(state.planner)
    if sample and sample.keeps(rows).sum() >= _PROOF and sample.holds(rows):
        warn(
            "The model seems to have learned these rows, so calibrating on them makes it too sure "
            "of itself. Calibrate on rows before you learn them."
        )
    transaction.move_to(model.store.reachable())
    plain, chunks = replace(plan, calibration=None), rows.chunks(_ASKED_ROWS)
    said = np.vstack(
        [model.store.query(plain, chunk.X, Output(), settings.threads) for chunk in chunks]
    )
    if found.ends is None:
        fitted = fit_calibration(rows, said)
        calibrated = replace(plan, calibration=fitted)
    else:
        kinds = found.reader.schema.kinds
        intervals = fit_intervals(rows, said, kinds, settings.max_memory, reader.seed)
        calibrated = replace(plan, intervals=intervals).spanning(found.ends)
        forecast = plan.get(Forecast)
        if forecast:  # These intervals are for later dates too.
            calibrated = calibrated.having(replace(forecast, intervals=None))

    def adopt() -> None:
        model.state = replace(state, plan=calibrated)
        memory.keep_within(model, settings)

    transaction.step(adopt, last=True)


def _sample_of(planner: Planner) -> Sample | None:
    return planner.sample if isinstance(planner, PyramidPlanner) else None


def _of_known_classes(found: Survey, classes: Classes) -> Batch:
    assert found.classes is not None
    labels = found.classes.labels
    known = classes.positions_of(labels) >= 0
    if known.sum() < 2:
        raise ValueError(
            "Calibrating needs rows of at least two of the model's classes "
            f"({listed(classes.labels.tolist())}). These rows have {listed(labels.tolist())}."
        )
    if not known.all():
        unknown = listed(labels[~known].tolist())
        warn(f"Rows of classes that were never learned are left out: {unknown}.")
    rows = Loader(found.reader, classes).numbered(found.picked, 0)
    return rows.take(rows.y[:, 0] >= 0)
