"""The lines of `history_`: a model's size, and its score on rows that it has yet to learn."""

import numpy as np

from dill_learn._engine.batch import Batch
from dill_learn._engine.feed import Feed
from dill_learn._engine.model import HistoryEntry, Model, ModelState
from dill_learn._engine.requests import Output
from dill_learn._engine.settings import Settings
from dill_learn._engine.survey import Survey

_GROWTH = 1.25  # A line is due each time that the rows have grown this much.
_LEAST_SCORED = 100  # With fewer rows of the preview left, a line is put off.


def is_due(state: ModelState) -> bool:
    rows_then = state.history[-1].rows if state.history else 0
    return state.n_rows > _GROWTH * rows_then


def entry(
    model: Model, feed: Feed, found: Survey, first: int, settings: Settings
) -> HistoryEntry | None:
    """The model as it stands, scored on rows from all of the call after row `first`."""
    if found.preview is None:
        return None
    batch = feed.loader.numbered(found.preview.since(first), 0)
    if len(batch) < min(_LEAST_SCORED, feed.n_rows - first):
        return None
    score = np.nan if model.plan.cache_headroom else _score(model, batch, settings)
    return HistoryEntry(model.state.n_rows, model.state.seconds, *model.size(), score)


def _score(model: Model, batch: Batch, settings: Settings) -> float:
    """Accuracy or R², with the rows' weights."""
    output = model.store.query(model.plan, batch.X, Output(), settings.threads)
    y, weight = batch.y, batch.weight
    if model.state.classes is not None:
        return float(np.average(output.argmax(axis=1) == y[:, 0], weights=weight))
    y, output = y / model.state.target_units, output / model.state.target_units
    spread = (weight @ (y - np.average(y, axis=0, weights=weight)) ** 2).sum()
    if not (spread and np.ptp(y, axis=0).any()):
        return np.nan
    return float(1 - (weight @ (y - output) ** 2).sum() / spread)
