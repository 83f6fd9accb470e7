"""Whether a value that is new to a column of a few categories calls for a new plan.

Nested lattices read a category by a code, and a new value has the code of an average one. Only
their finer cells set it apart, and an rbf cell never does. A review weighs errors over all rows,
and would wait until the value had become common.
"""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.requests import Output
from dill_learn._pyramid.encoding.columns import few_categories
from dill_learn._pyramid.encoding.signals import Category
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.finishing import cells_for
from dill_learn._pyramid.sample import Sample

_LEAST_ROWS = 32
_MOST_ROWS = 4096  # Of a value. More would tell its mean error little better.
# The commonest are tried. A column that has turned into an ID is left to the review.
_MOST_VALUES = 8
_STANDARD_ERRORS = 4.0
_LEAST_BIAS = 0.2  # In standard deviations of the target.


def unlearned_category(plan: PyramidPlan, past: Sample, picked: Batch, context: FitContext) -> str:
    """Why a new value needs a new plan, or "". The `picked` rows are about to be learned.

    A value is tried whenever its rows have doubled.
    """
    for category in few_categories(plan.ensembles[-1].encoding.signals).values():
        is_new = category.lacks(picked.X)
        if not is_new.any():
            continue
        coming = picked.take(is_new)
        coming = coming.take(past.keeps(coming))
        for old, new in _doubled(category, past, coming):
            if _stays_biased(plan, past, old, new, context):
                name = context.column_name(category.column)
                return f"{name} has a new value, which the present cells cannot tell from others."
    return ""


def _doubled(category: Category, past: Sample, coming: Batch) -> list[tuple[Batch, Batch]]:
    """The sampled and the coming rows of each value whose count passes a power of two."""
    arrivals = coming.X[:, category.column]
    values, counts = np.unique(arrivals, return_counts=True)
    held, found = past.column(category.column), []
    for k in np.argsort(-counts, kind="stable")[:_MOST_VALUES]:
        keys = past.table.keys[_equals(held, values[k])]
        total = len(keys) + int(counts[k])
        if total >= _LEAST_ROWS and total.bit_length() > len(keys).bit_length():
            old = past.at(np.sort(keys)[:_MOST_ROWS])
            found.append((old, coming.take(_equals(arrivals, values[k]))))
    return found


def _equals(values: np.ndarray, value: float) -> np.ndarray:
    """A gap is a category like any other."""
    return np.isnan(values) if np.isnan(value) else values == value


def _stays_biased(
    plan: PyramidPlan, past: Sample, old: Batch, new: Batch, context: FitContext
) -> bool:
    """Whether half of one value's rows have a clear mean error, once the others are learned."""
    if context.bounds:
        old, new = context.bounds.usual(old), context.bounds.usual(new)
    old = old.take(_is_held(old))
    fitted = new.take(~_is_held(new))
    new = new.take(_is_held(new))
    rows = Batch.join([old, new.take(np.argsort(new.keys)[:_MOST_ROWS])])
    if len(rows) < _LEAST_ROWS / 2:
        return False
    plan = replace(plan.before_forecast, hosted=None)
    shard = cells_for(plan, rows.X, context.fetch)
    plan.conform(shard)  # The rows to come may bring a class.
    for batch, factor in ((old, -1.0), (fitted, past.shares(fitted) / past.rate)):
        if len(batch):
            plan.learn(shard, replace(batch, weight=batch.weight * factor), context.threads, 0)
    errors = _targets(rows, context) - plan.query(shard, rows.X, Output(), context.threads)

    shares = rows.weight * past.shares(rows)
    shares /= shares.sum()
    bias = shares @ errors
    noise = np.linalg.norm(shares[:, None] * (errors - bias), axis=0)
    least = _LEAST_BIAS * _deviations(past, rows, context)
    return bool((np.abs(bias) > np.maximum(_STANDARD_ERRORS * noise, least)).any())


def _is_held(rows: Batch) -> np.ndarray:
    return (rows.keys >> np.uint64(32) & np.uint64(1)).astype(bool)


def _targets(rows: Batch, context: FitContext) -> Floats2:
    if context.classify:
        return (rows.y == np.arange(context.n_outputs)).astype(np.float64)
    return rows.y


def _deviations(past: Sample, rows: Batch, context: FitContext) -> np.ndarray:
    """Of each target or, for classes, the most that one can have."""
    if context.classify:
        return np.array(0.5)
    return np.vstack([past.targets().y, rows.y]).std(axis=0) + 1e-9 * np.abs(rows.y).max(axis=0)
