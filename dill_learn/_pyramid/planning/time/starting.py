"""Giving a new plan its recent lattices."""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._pyramid.lattices.recent import FINAL_RATES, RATES, TICKS, Recent, SpanClock
from dill_learn._pyramid.planning.holdout import ordinary_weight
from dill_learn._pyramid.planning.responses import scaling_for
from dill_learn._pyramid.planning.time.columns import DatedRows
from dill_learn._pyramid.planning.time.forecasting import first_trees
from dill_learn._pyramid.planning.time.keys import candidates, id_columns
from dill_learn._pyramid.planning.time.refitting import for_training, response_for
from dill_learn._pyramid.sample import Sample, random_order

LEAST_ROWS = 200  # With fewer, the latest of them are too few to judge a forecast by.
_LEAST_TIMES = 4  # One to learn from, one to have cells of, and one to judge by, at the least.
_MOST_OUTPUTS = 16  # A cell holds each output at each half-life, and so does every sampled row.
_LEAST_MEMORY = 8_000_000  # With less, every byte is better spent on the other cells.
_ANCIENT = 8  # A row this many times as old as the median has a wrong date, and sets no pace.
_FIRST_TREES = 12  # Enough to keep ordinary columns from passing for keys.
_MOST_LATTICES = 24


def dated_rows(sample: Sample, context: FitContext) -> Batch:
    """Those of the sample that have a sound time, in random order."""
    assert context.timing and context.timing.column is not None
    rows = sample.rows(context.threads)
    order = random_order(rows.keys)
    rows = rows.take(order[rows.X[order, context.timing.column] <= context.timing.latest])
    return context.bounds.usual(rows) if context.bounds and len(rows) else rows


def why_no_forecast(sample: Sample, context: FitContext) -> str:
    """The reason why these rows can have none, or ""."""
    assert context.timing and context.timing.column is not None
    if context.n_outputs > _MOST_OUTPUTS:
        return f"It takes at most {_MOST_OUTPUTS} classes or targets."
    if context.max_memory < _LEAST_MEMORY:
        return "max_memory is too low for it."
    rows = sample.targets()
    times = rows.X[:, context.timing.column]
    sound = times <= context.timing.latest
    if np.count_nonzero(sound) < LEAST_ROWS or len(np.unique(times[sound])) < _LEAST_TIMES:
        return f"It needs {LEAST_ROWS} rows with a time, and {_LEAST_TIMES} different times."
    if context.classify and np.sort(np.bincount(rows.y[sound, 0].astype(int), minlength=2))[-2] < 5:
        return "It needs 5 rows of each of two classes."
    return ""


def recent_for(
    sample: Sample, context: FitContext, kept: Recent | None, final: bool, seed: int
) -> tuple[Recent, tuple[int, ...]] | None:
    """The recent part of a new plan, with the lattices that are `kept` first; and the columns of
    numbers that are IDs."""
    rows = dated_rows(sample, context)
    if not len(rows):
        return None
    recent = kept or _started(rows, sample, context, FINAL_RATES if final else RATES)
    rows = for_training(rows, sample, recent)
    response = response_for(recent, rows, context)
    if response is None:
        return None
    kinds, directions = context.schema.kinds, context.directions
    dated = DatedRows(rows, len(rows), response, recent.clock, kinds, directions=directions)
    dated = replace(dated, codes=id_columns(dated, context, sample.rate))
    first = first_trees(dated, _FIRST_TREES, context.max_memory, seed, within=False)
    known = {lattice.label for lattice in recent.lattices}
    new = [
        replace(lattice, epoch=recent.peak // TICKS)
        for lattice in candidates(dated, first.scores, first.gains, context, sample.rate)
        if lattice.label not in known
    ]
    return replace(recent, lattices=(*recent.lattices, *new)[:_MOST_LATTICES]), dated.codes


def _started(rows: Batch, sample: Sample, context: FitContext, rates: Floats1) -> Recent:
    """With no lattices yet, and a clock whose first span is the history so far."""
    timing = context.timing
    assert timing and timing.column is not None
    times = rows.X[:, timing.column]
    latest, weight = times.max(), sample.shares(rows)
    early, median = np.quantile(times, [0.01, 0.5], weights=weight, method="inverted_cdf")
    span = latest - early if median == latest else min(latest - early, _ANCIENT * (latest - median))
    span = float(span or np.ptp(times) or 1.0)
    longest = max(timing.length, span) if timing.expires else np.inf
    clock = SpanClock(timing.column, float(latest) - span, span, longest)
    rows = replace(rows, weight=rows.weight * weight)
    centre, scale = scaling_for(rows, context)
    return Recent(
        (), centre, scale, ordinary_weight(rows.weight / weight), clock, rates, TICKS, TICKS
    )
