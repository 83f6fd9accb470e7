"""The reader that turns a plan's graph into a program for one row.

Most nodes are traced through their own code. Those that call kernels have a routine here. Any other
is worked out as a batch of one row, and its value is handed to the program.
"""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._export.coded import CodedTable, SolvedKeyedLattice
from dill_learn._export.model import Export
from dill_learn._export.one_row.encoding import Encoder, TracedView
from dill_learn._export.one_row.tracing import Buffer, Program, Traced, UntraceableError
from dill_learn._export.solved import SolvedLattice
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.graph.boosting import Bin, Expand, TreeSum
from dill_learn._pyramid.graph.cells import CellSums
from dill_learn._pyramid.graph.keyed import KeyedSignals, Newcomers
from dill_learn._pyramid.graph.nested import Beyond, DateWeights, Encode, MixtureSum
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice, link_of
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice
from dill_learn._pyramid.lattices.part import Tables
from dill_learn._pyramid.plan import PyramidPlan


class OneRow(NamedTuple):
    """`fed` are the nodes that could not be traced, each with the registers for its value."""

    program: Program
    fed: list[tuple[Node, np.ndarray]]
    tables: Tables

    def __call__(self, X: Floats2) -> Floats1:
        """(1, columns) -> the row's values, or its `ResultSpec.scores`."""
        if not self.fed:
            return self.program(X)
        rows, registers = Rows(X, self.tables), self.program.registers.copy()
        for node, places in self.fed:
            registers[places] = rows[node]
        return self.program(X, registers)


def compiled(export: Export) -> OneRow | None:
    """None if a batch of one row would be as quick."""
    plan = export.plan
    if not isinstance(plan, PyramidPlan) or plan.fading:
        return None
    try:
        row = _TracedRow(len(export.reader.schema.kinds), export.tables)
        output = row[plan.graph.output]
        if plan.classify:
            output = export.prediction().scores(output)
        program = row.encoder.program(row.encoder.apply("positive", output))
    except UntraceableError:
        return None
    return OneRow(program, row.fed, export.tables)


class _TracedRow(Rows):
    def __init__(self, n_columns: int, tables: Tables) -> None:
        self.encoder = Encoder(n_columns)
        self.fed: list[tuple[Node, np.ndarray]] = []
        self._blank = Rows(np.full((1, n_columns), np.nan), tables)
        super().__init__(self.encoder.X, tables)

    def _compute(self, node: Node) -> Any:
        try:
            return _trace(node, self)
        except (UntraceableError, TypeError) as error:  # A kernel refuses a traced array's type.
            example = self._blank[node]
            if not (isinstance(example, np.ndarray) and example.dtype.kind == "f"):
                raise UntraceableError(type(node).__name__) from error
            value = self.encoder.zeros(*example.shape)
            self.fed.append((node, value.places))
            return value

    def cell(self, key: Buffer, name: str) -> Any:
        """Its sums, or zeros, (1, width)."""
        table = self.tables[name]
        if not isinstance(table, CodedTable):
            raise UntraceableError(name)
        cell = self.encoder.zeros(table.sums.shape[1])
        routine = "cell" if table.sums.dtype == np.float64 else "narrow_cell"
        self.encoder.call(routine, key, table.pilots, table.records, table.sums, cell)
        return cell[None]


@singledispatch
def _trace(node: Node, row: _TracedRow) -> Any:
    return node.compute(row)


# Columns, bins and trees.


@_trace.register
def _(node: Expand, row: _TracedRow) -> Any:
    return row.encoder.expand(node.signals)


@_trace.register
def _(node: Bin, row: _TracedRow) -> Any:
    encoder, n_features = row.encoder, len(node.feature_bins or ())
    bins = encoder.axes(node.axes, n_features)
    if node.feature_bins:
        features = encoder.traced(np.hstack([row[feature] for feature in node.features]))
        encoder.bins(node.feature_bins, features, bins.part(len(node.axes), n_features))
    return bins


@_trace.register
def _(node: TreeSum, row: _TracedRow) -> Any:
    trees = node.trees_in(row.tables)
    return row.encoder.trees(row[node.bins], trees.splits, trees.values)


# Keyed cells.


@_trace.register
def _(node: CellSums, row: _TracedRow) -> Any:
    return row.cell(row.encoder.value_key(row[node.key], node.bits), node.table)


@_trace.register
def _(node: Newcomers, row: _TracedRow) -> Any:
    return {j: row[node.expanded].lacks[column] for column, j in node.positions.items()}


@_trace.register
def _(node: KeyedSignals, row: _TracedRow) -> Any:
    encoder, lattice, loss = row.encoder, node.lattice, node.response.loss
    if type(lattice) not in (KeyedLattice, SolvedKeyedLattice):
        raise UntraceableError(lattice.kind)
    cell = row.cell(encoder.value_key(row.X[:, lattice.columns], lattice.bits), lattice.name)
    if isinstance(lattice, SolvedKeyedLattice):
        x = lattice.source.slopes(row.X)
        factors = lattice.source.factors
        if factors:
            key = encoder.value_key(row.X[:, [factors.column]])
            x = np.hstack([encoder.lookup(key, factors.keys, factors.values)[0][:, 1:], x])
        return np.column_stack([cell[:, 0], cell[:, 1] + (cell[:, 2:] * x).sum(axis=1)])
    signals = encoder.zeros(1 + loss.n_scores)
    rules = (node.prior, node.shrinkage, [link_of(loss)])
    encoder.call("signals", cell, node.response.outputs, *rules, signals)
    return signals[None]


# Nested cells.


@_trace.register
def _(node: Encode, row: _TracedRow) -> Any:
    return row.encoder.view(node.encoding)


@_trace.register
def _(node: Beyond, row: _TracedRow) -> Any:
    expanded = row[node.view].expanded
    outside = (expanded.values < node.domain.low) | (expanded.values > node.domain.high)
    return sum((expanded.lacks[one.column] for one in node.categories), outside.sum(axis=1))


@_trace.register
def _(node: DateWeights, row: _TracedRow) -> Any:
    calendar = node.ensemble.calendar
    if calendar is None or len(calendar.geometry) < 2:
        return np.array([[1.0, 0.0]])
    keys = row.encoder.keys(row[node.view], calendar.geometry)
    known = row.cell(keys.part(8 * keys.shape[0] - 8, 1), calendar.name)[:, :1] > 1e-9
    return np.hstack([1 - known, known])


@_trace.register
def _(node: MixtureSum, row: _TracedRow) -> Any:
    encoder = row.encoder
    view = row[node.view]
    classify = node.mixture.calibration is not None
    raw: Any = encoder.zeros(1, node.n_outputs)
    dense = []
    for lattice in node.mixture.lattices:
        table: Any = row.tables[lattice.name]
        if isinstance(lattice, SolvedLattice):
            keys = encoder.keys(view, lattice.geometry)
            x = encoder.features(view, lattice.features)
            settings = [float(lattice.weight)], [int(classify and bool(lattice.features))]
            encoder.call("estimate", *table.arrays, lattice.penalties, keys, x, *settings, raw)
        elif not isinstance(lattice, RbfLattice):
            raise UntraceableError(lattice.kind)
        elif len(table):
            estimate = _rbf(encoder, lattice, table.sums[0, 1:].reshape(node.n_outputs, -1), view)
            dense.append(lattice.weight * (estimate.clip(0, 1) if classify else estimate))
    total = sum(dense, raw)
    return np.maximum(total, 0.0) if classify else total


def _rbf(encoder: Encoder, lattice: RbfLattice, coefficients: np.ndarray, view: TracedView) -> Any:
    def over_rows(routine: str, x: Traced, matrix: np.ndarray) -> Any:
        out = encoder.zeros(len(matrix))
        encoder.call(routine, x, matrix, out)
        return out

    x = encoder.features(view, lattice.features)[0]
    if lattice.projection is not None:
        x = over_rows("dot", x, lattice.projection.T)
    one = encoder.traced([1.0])  # In the register before the Gaussians, so nothing is copied.
    z: Any = np.hstack([one, over_rows("gaussians", x, lattice.landmarks)])
    return over_rows("dot", z, coefficients)[None]
