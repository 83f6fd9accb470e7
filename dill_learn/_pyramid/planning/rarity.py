"""Rare events: the few rows of a rare class, or with an amount where nearly all have none.

They tell nearly all that such a sample does, so it is as large as they are many.
"""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.sample import Sample

RARE_SHARE = 0.01  # Of the weight.
LEAST_EVENTS = 5  # Nothing can be learned from fewer.
JUDGING_EVENTS = 100  # Fewer held-out events cannot tell a gain from luck.


def event_sizes(y: Floats2) -> Floats1:
    """How far each row is from the usual target, which is 0 for all but events."""
    return np.abs(y[:, -1] - np.median(y[:, -1]))


def count_events(y: Floats2, weight: Floats1) -> float | None:
    """How many equal events would tell as much as these rows, or None if events are not rare.

    y : one target, or a column for each of two classes.
    """
    sizes = event_sizes(y) * weight
    if not 0 < weight @ (sizes > 0) < RARE_SHARE * weight.sum():
        return None
    sizes /= sizes.max()
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def events_in(sample: Sample, picked: Batch | None = None) -> float:
    """The rare events that it holds, with those among the rows `picked` for it; or 0."""
    held = sample.targets()
    groups = [held] if picked is None else [held, picked.take(sample.keeps(picked))]
    y = np.vstack([rows.y for rows in groups])
    if not len(y) or y.shape[1] > 1:
        return 0.0
    weight = np.concatenate([rows.weight * sample.shares(rows) for rows in groups])
    return count_events(y, weight) or 0.0
