"""Answering a request: rows go in chunks to the reader of the graph that it needs."""

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._core.threads import in_threads
from dill_learn._engine.requests import (
    Contributions,
    Explanation,
    Inspection,
    Interval,
    Outline,
    Quantiles,
    Request,
    Support,
)
from dill_learn._pyramid.composition import Composition
from dill_learn._pyramid.explain.cells import explanations
from dill_learn._pyramid.explain.contributions import of_classes, of_target
from dill_learn._pyramid.explain.nested_cells import outline
from dill_learn._pyramid.explain.support import support
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.graph.quantiles import QuantileReader
from dill_learn._pyramid.graph.stage import Formula
from dill_learn._pyramid.intervals import Intervals
from dill_learn._pyramid.lattices.part import Part, Tables

THREAD_ROWS = 1024  # Fewer rows are not worth waking a thread for.
_CONTRIBUTED_VALUES = 2**20  # The most in a chunk, which has one for each row and column.


def results(
    plan: Composition,
    graph: Formula,
    tables: Tables,
    X: Floats2,
    given: dict[Node, Floats2],
    request: Request,
    threads: int,
) -> np.ndarray:
    """A result for each row, a chunk to a thread. `given` has the values of `Given` nodes."""
    most = min((part.chunk_rows for part in plan.parts), default=Part.chunk_rows)
    if isinstance(request, Contributions):
        most = min(most, max(_CONTRIBUTED_VALUES // max(X.shape[1], plan.n_outputs), 64))
    size = min(most, max(THREAD_ROWS, -(-len(X) // threads)))

    def result(start: int) -> np.ndarray:
        chunk = slice(start, start + size)
        known = {node: values[chunk] for node, values in given.items()}
        return _read(plan, graph, Rows(X[chunk], tables, known), request)

    with plan.tables.one_blas_thread():
        # An outline is chosen for all its rows.
        if len(X) <= size or isinstance(request, Inspection):
            return _read(plan, graph, Rows(X, tables, given), request)
        return np.concatenate(in_threads(result, range(0, len(X), size), threads))


def _read(plan: Composition, graph: Formula, rows: Rows, request: Request) -> np.ndarray:
    match request:
        case Support():
            return support(graph, rows, plan)
        case Interval() | Quantiles():
            return _quantiles(plan, graph, rows, request)
        case Contributions() if plan.classify:
            return of_classes(graph.output, rows, request)
        case Contributions():
            return of_target(graph.output, rows, request, plan.floor)
        case Explanation():
            return explanations(graph, rows, plan)
        case Outline():
            return outline(plan.ensembles, rows.tables, rows.X, request)
    return rows[graph.output]


def _quantiles(
    plan: Composition, graph: Formula, rows: Rows, request: Interval | Quantiles
) -> Floats2:
    """Rows that a forecast answers have errors of their own."""

    def by(intervals: Intervals | None) -> Floats2:
        return QuantileReader(graph, rows, intervals, plan.limits)(request)

    forecast = plan.get(Forecast)
    if not (forecast and forecast.intervals):
        return by(plan.intervals)
    later = forecast.is_later(rows.X)
    if not later.any():
        return by(plan.intervals)
    if later.all():
        return by(forecast.intervals)
    return np.where(later[:, None], by(forecast.intervals), by(plan.intervals))
