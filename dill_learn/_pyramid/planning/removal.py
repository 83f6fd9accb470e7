"""How much rows that leave the sample had told the planner."""

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.sample import Marks, Sample


def told(rows: Batch, before: Sample, after: Sample, among: Marks | None = None) -> float:
    """Their share of the sample, or of those `among` it. A target far from the others counts for
    more, as it does in any fit: a few rows in the wrong unit can be nearly all of it."""
    rows, left = rows.take(before.keeps(rows, recent=False)), after.targets()
    if among is not None:
        rows = rows.take(among.has(rows.keys))
    if not len(rows):
        return 0.0
    left = left.take(after.keeps(left, recent=False))
    if not len(left):
        return 1.0
    theirs = np.abs(rows.weight) * before.shares(rows, recent=False)
    if not before.priority.classify:
        theirs = theirs * (1 + _deviations(rows, left)) / 2
    others = left.weight * after.shares(left, recent=False)
    if among is not None:
        others = others[among.has(left.keys)]
    return float(theirs.sum() / (theirs.sum() + others.sum()))


def _deviations(rows: Batch, others: Batch) -> Floats1:
    """The square of each row's greatest distance from the others' mean target, in deviations."""
    reach = np.abs(others.y).max(axis=0).clip(1e-300)
    mean = np.average(others.y / reach, axis=0, weights=others.weight)
    variance = np.average((others.y / reach - mean) ** 2, axis=0, weights=others.weight)
    with np.errstate(over="ignore"):
        return ((rows.y / reach - mean) ** 2 / (variance + 1e-24)).max(axis=1).clip(max=1e12)
