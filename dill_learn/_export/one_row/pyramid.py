"""The one-row twin of `PyramidPlan.results`. Plain arithmetic is traced through the plan's code."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._export.coded import CodedTable, SolvedKeyedLattice
from dill_learn._export.model import Export
from dill_learn._export.one_row.encoding import Encoder, View
from dill_learn._export.one_row.tracing import Program, Space, Traced, UntraceableError
from dill_learn._export.solved import SolvedLattice
from dill_learn._pyramid.blend import Blend, pooled, starting_scores, yielded
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice, link_of
from dill_learn._pyramid.lattices.keyed.words import WordLattice
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble, Mixture
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.plan import PyramidPlan


class OneRow(NamedTuple):
    """A program reads the row, and then the signals of each word lattice, which `words` give."""

    program: Program
    words: list[Callable[[Floats2], Floats2]]

    def __call__(self, X: Floats2) -> Floats1:
        """(1, columns) -> the row's values, or its `Question.scores`."""
        if self.words:
            X = np.hstack([np.asarray(X), *(signals(X) for signals in self.words)])
        return self.program(X)


def twin_of(export: Export) -> OneRow | None:
    """None if the plan has no twin."""
    if not (isinstance(plan := export.plan, PyramidPlan) and not plan.fading):
        return None
    try:
        twin = _Twin(export, plan)
        output: Any = export.prediction().scores(twin.output()) if plan.classify else twin.output()
        return OneRow(twin.program(output), twin.words)
    except UntraceableError:
        return None


class _Twin(Encoder):
    def __init__(self, export: Export, plan: PyramidPlan) -> None:
        super().__init__(len(export.reader.schema.kinds))
        self.plan, self.tables = plan, export.tables
        self.words: list[Callable[[Floats2], Floats2]] = []
        self._signals: dict[int, Any] = {}
        for j, lattice in enumerate(plan.keyed.lattices if plan.keyed else ()):
            if isinstance(lattice, WordLattice) and (blend := plan.blend):
                self.words.append(partial(blend.signal, lattice, j, self.tables[lattice.name]))
                self._signals[j] = self.zeros(1, 1 + blend.response.loss.n_scores)

    def output(self) -> Any:
        plan, blend = self.plan, self.plan.blend
        answer = self._nested() if blend is None else self._blended(blend)
        answer = answer if plan.floor is None else np.maximum(answer, plan.floor)
        return plan.calibration(answer) if plan.calibration else answer

    def _cell(self, key: Space, table: CodedTable) -> Any:
        """Its sums, or zeros, (1, width)."""
        cell = self.zeros(table.sums.shape[1])
        routine = "cell" if table.sums.dtype == np.float64 else "narrow_cell"
        self.call(routine, key, table.pilots, table.records, table.sums, cell)
        return cell[None]

    # Nested lattices.

    def _nested(self) -> Any:
        views = [(own, self.view(own.encoding)) for own in self.plan.ensembles]
        results = [self._ensemble(own, view) for own, view in views]
        if len(results) == 1:
            return results[0]
        shares = []
        for own, view in views:
            values = view.expanded.values
            beyond = ((values < own.domain.low) | (values > own.domain.high)).sum(axis=1)
            shares.append(own.share_at(beyond))
        return sum(share * own for share, own in zip(shares, results, strict=True)) / sum(shares)

    def _ensemble(self, own: Ensemble, view: View) -> Any:
        result = self._mixture(own.mixture, view)
        if own.dated and own.calendar and len(own.calendar.geometry) > 1:
            keys = self.keys(view, own.calendar.geometry)
            cell = self._cell(keys.part(8 * keys.shape[0] - 8, 1), self.tables[own.calendar.name])
            result = np.where(cell[:, :1] > 1e-9, self._mixture(own.dated, view), result)
        return result if self.plan.classify else result * own.scale + own.centre

    def _mixture(self, mixture: Mixture, view: View) -> Any:
        classify = self.plan.classify
        raw: Any = self.zeros(1, self.plan.n_outputs)
        dense = []
        for lattice in mixture.lattices:
            table = self.tables[lattice.name]
            if isinstance(lattice, SolvedLattice):
                keys, x = self.keys(view, lattice.geometry), self.features(view, lattice.features)
                settings = [float(lattice.weight)], [int(classify and bool(lattice.features))]
                self.call("estimate", *table.arrays, lattice.penalties, keys, x, *settings, raw)
            elif not isinstance(lattice, RbfLattice):
                raise UntraceableError(lattice.kind)
            elif len(table):
                own = self._rbf(lattice, table.sums[0, 1:].reshape(raw.shape[1], -1), view)
                dense.append(lattice.weight * (own.clip(0, 1) if classify else own))
        raw = sum(dense, raw)
        return mixture.calibration(np.maximum(raw, 0.0)) if classify else raw  # type: ignore[call-arg]

    def _over_rows(self, routine: str, x: Traced, matrix: np.ndarray) -> Any:
        self.call(routine, x, matrix, out := self.zeros(len(matrix)))
        return out

    def _rbf(self, lattice: RbfLattice, coefficients: np.ndarray, view: View) -> Any:
        x = self.features(view, lattice.features)[0]
        if lattice.projection is not None:
            x = self._over_rows("dot", x, lattice.projection.T)
        one = self.traced([1.0])  # In the register before the Gaussians, so nothing is copied.
        z: Any = np.hstack([one, self._over_rows("gaussians", x, lattice.landmarks)])
        return self._over_rows("dot", z, coefficients)[None]

    # Keyed and summed lattices, and the blend.

    def _signal(self, blend: Blend, j: int) -> Any:
        if j not in self._signals:
            self._signals[j] = self._keyed_signal(blend, j)
        return self._signals[j]

    def _keyed_signal(self, blend: Blend, j: int) -> Any:
        assert self.plan.keyed is not None
        lattice, response = self.plan.keyed.lattices[j], blend.response
        if type(lattice) not in (KeyedLattice, SolvedKeyedLattice):
            raise UntraceableError(lattice.kind)
        cell = self._cell(self.value_key(lattice.columns, lattice.bits), self.tables[lattice.name])
        if isinstance(lattice, SolvedKeyedLattice):
            x = lattice.source.slopes(self.X)
            if factors := lattice.source.factors:
                found = self.lookup(self.value_key([factors.column]), factors.keys, factors.values)
                x = np.hstack([found[0][:, 1:], x])
            return np.column_stack([cell[:, 0], cell[:, 1] + (cell[:, 2:] * x).sum(axis=1)])
        signal = self.zeros(1 + response.loss.n_scores)
        rules = blend.prior, blend.terms.shrinkage[j], [link_of(response.loss)]
        self.call("signals", cell, response.outputs, *rules, signal)
        return signal[None]

    def _start(self, blend: Blend, summed: Summed | None) -> Any:
        response = blend.response
        if summed is None:
            return response.loss.link(blend.prior[None])
        values = np.concatenate([summed.trees.values, summed.cells(self.tables)[:, :, 1:]], axis=2)
        both, n = self.trees(self.axes(summed.axes), summed.trees.splits, values), len(summed.base)
        means = summed.stepped(both[:, :n], both[:, n:])
        means = self._spread_over(summed.response, means, np.zeros((1, self.plan.n_outputs)))
        return starting_scores(response, blend.prior, means, 1)

    def _spread_over(self, response: Any, means: Any, others: Any) -> Any:
        if not response.classify:
            return response.spread_over(means, self.plan.n_outputs)
        whole = self.traced(others)[:]
        whole[:, response.outputs] = means
        return whole

    def _stages(self, blend: Blend) -> tuple[Any, Any]:
        """The scores and the novelty."""
        keyed, start = self.plan.keyed, self._start(blend, self.plan.summed)
        nothing = self.zeros(1, 1 + start.shape[1])
        idle = blend.terms.idle
        signals: Any = [nothing if idle[j] else self._signal(blend, j) for j in range(len(idle))]
        effects, bins = blend.terms.effects(signals), self.axes(blend.axes, len(blend.signal_bins))
        if len(blend.signal_bins):
            room = bins.part(len(blend.axes), len(blend.signal_bins))
            self.bins(blend.signal_bins, np.hstack([signals[j] for j in effects]), room)
        lacks, singles = self.expand(blend.axes.signals).lacks, keyed.singles if keyed else {}
        new = {singles[c]: lacks[c] for c in blend.axes.few_categories if c in singles}
        for j in new:
            signals[j] = self._signal(blend, j)
        novelty = np.zeros(1)
        if keyed and new:
            novelty = blend.take_newcomers(new, keyed.lattices, signals, effects)
        trees = self.trees(bins, blend.trees.splits, blend.trees.values)
        return sum(effects.values(), start + blend.intercept) + trees, novelty

    def _blended(self, blend: Blend) -> Any:
        response, (scores, novelty) = blend.response, self._stages(blend)
        whole = len(response.outputs) == self.plan.n_outputs
        weights = np.where(self.outside(blend.axes), blend.weights[1], blend.weights[0])[None]
        weights = yielded(weights, novelty * cast(Nested, self.plan.nested).rbf_share)
        if whole and not blend.weights[:, 0].any():
            means = nested = blend.prior[None]
        else:
            nested = response.covered(means := self._nested())
        answer = pooled(response.loss, nested, scores, weights)
        if not whole:
            answer = answer * means[:, response.outputs].sum(axis=1, keepdims=True)
        return self._spread_over(response, answer, means)
