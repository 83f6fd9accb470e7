"""The plan of a pyramid of additive cells."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from dill_learn._core.index import Index
from dill_learn._core.jit import Floats2
from dill_learn._core.stored import stored
from dill_learn._core.table import SumTable
from dill_learn._core.threads import blas_threads, in_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.explanation import is_inspection
from dill_learn._engine.messages import Message, Messages
from dill_learn._engine.plan import (
    AdditivePlan,
    Census,
    ExplainingPlan,
    ImportancePlan,
    IntervalPlan,
    Plan,
)
from dill_learn._engine.shard import Shard
from dill_learn._pyramid import explain
from dill_learn._pyramid.encoding.view import View
from dill_learn._pyramid.ensemble import Ensemble, Tables
from dill_learn._pyramid.lattices.base import Lattice, Targets
from dill_learn._pyramid.lattices.geometry import MOST_LEVELS, levels_of
from dill_learn._pyramid.lattices.rbf import RbfLattice

_CHUNK = 32_768
_THREAD_ROWS = 1024  # Fewer rows are not worth waking a thread for.


def _tables(shard: Shard) -> dict[str, SumTable]:
    return cast(dict[str, SumTable], shard.tables)


@stored("pyramid.plan")
@dataclass(frozen=True)
class PyramidPlan(AdditivePlan, ExplainingPlan, ImportancePlan, IntervalPlan):
    ensembles: tuple[Ensemble, ...]
    classify: bool
    n_outputs: int

    def importances(self) -> np.ndarray:
        return np.sum([g.share * g.importances for g in self.ensembles], axis=0)

    @property
    def planned_outputs(self) -> int:
        return len(self.ensembles[-1].domain.class_shares)

    @cached_property
    def lattices(self) -> dict[str, Lattice]:
        return {lattice.name: lattice for g in self.ensembles for lattice in g.lattices}

    @cached_property
    def _widths(self) -> dict[str, int]:
        return {name: lattice.width(self.n_outputs) for name, lattice in self.lattices.items()}

    @cached_property
    def _size(self) -> int:
        solutions = sum(8 * self.n_outputs * m.n_solved for m in self.lattices.values())
        return solutions + sum(ensemble.nbytes for ensemble in self.ensembles)

    @property
    def nbytes(self) -> int:
        return self._size

    def __sizeof__(self) -> int:
        return self.nbytes

    @cached_property
    def _uses_blas(self) -> bool:
        return any(lattice.kind == "rbf" for lattice in self.lattices.values())

    def _one_blas_thread(self) -> AbstractContextManager:
        return blas_threads(1) if self._uses_blas else nullcontext()

    def learn(self, shard: Shard, batch: Batch, threads: int, budget: int) -> None:
        threads = threads if len(batch) >= _THREAD_ROWS else 1
        with self._one_blas_thread():
            for chunk in batch.chunks(_CHUNK):
                for ensemble in self.ensembles:
                    self._learn(shard, ensemble, chunk, threads)

    def _learn(self, shard: Shard, ensemble: Ensemble, batch: Batch, threads: int) -> None:
        view = ensemble.encoding.view(batch.X, threads)
        y = batch.y if self.classify else (batch.y - ensemble.centre) / ensemble.scale
        targets = Targets(y, batch.weight, self.classify, self.n_outputs)
        threaded = []
        for lattice in ensemble.lattices:
            table = self._table(shard, lattice.name)
            if isinstance(lattice, RbfLattice):
                lattice.learn(table, view, targets, threads)
            else:
                threaded.append((lattice, table))
        in_threads(lambda pair: pair[0].learn(pair[1], view, targets), threaded, threads)

    def _table(self, shard: Shard, name: str) -> SumTable:
        if name not in shard.tables:
            shard.tables[name] = SumTable(self._widths[name])
        return _tables(shard)[name]

    def updates(self, batch: Batch, asked: Messages, answers: Messages) -> tuple[Messages, float]:
        """The rows, already summed by cell."""
        summed = Shard()
        self.learn(summed, batch, 1, 0)
        return {n: Message(t.keys, {"sums": t.values}) for n, t in _tables(summed).items()}, 0.0

    def absorb(self, shard: Shard, updates: Messages) -> None:
        for name, message in updates.items():
            if name in self.lattices:
                sums = np.ascontiguousarray(message.columns["sums"])
                self._table(shard, name).add(message.keys, sums)

    def readable(self, shard: Shard, name: str) -> SumTable:
        table = _tables(shard).get(name)
        table = SumTable(self._widths[name]) if table is None else table
        return self.lattices[name].readable(table, self.n_outputs)

    def query(self, shard: Shard, X: Floats2, what: str, threads: int) -> np.ndarray:
        with self._one_blas_thread():
            tables = {name: self.readable(shard, name) for name in self.lattices}
        return self._results(tables, X, what, threads)

    def ask(self, X: Floats2) -> Messages:
        """Each cell that any of the rows is in, once."""
        wanted = {name: Index() for name in self.lattices}
        for start in range(0, len(X), _CHUNK):
            for ensemble in self.ensembles:
                view = ensemble.encoding.view(X[start : start + _CHUNK])
                for lattice in ensemble.lattices:
                    wanted[lattice.name].insert(lattice.geometry.keys(view).reshape(-1))
        return {name: Message(index.keys) for name, index in wanted.items() if len(index)}

    def answer(self, shard: Shard, questions: Messages) -> Messages:
        answers = {}
        for name, message in questions.items():
            with self._one_blas_thread():
                table = self.readable(shard, name)
            rows = table.find(message.keys)
            sums = np.zeros((len(rows), table.width))
            sums[rows >= 0] = table.sums[rows[rows >= 0]]
            answers[name] = Message(message.keys, {"sums": sums})
        return answers

    def blend(self, X: Floats2, asked: Messages, answers: Messages, what: str) -> np.ndarray:
        tables = {name: SumTable.of(p.keys, p.columns["sums"]) for name, p in answers.items()}
        return self._results(tables, X, what, 1)

    def shares(self, views: list[View]) -> Floats2:
        """Each ensemble's share of each row's result, (ensembles, n). One that was planned
        far from a row has only a few cells at its edge for it, and leaves it to the others."""
        shares = np.array(
            [
                g.share * np.where(g.domain.beyond(view.values), 0.01, 1.0)
                for g, view in zip(self.ensembles, views, strict=True)
            ]
        )
        return shares / shares.sum(axis=0)

    def _results(self, tables: Tables, X: Floats2, what: str, threads: int) -> np.ndarray:
        if is_inspection(what):
            return explain.inspect(self, tables, X, what)

        def result(rows: Floats2) -> np.ndarray:
            views = [ensemble.encoding.view(rows) for ensemble in self.ensembles]
            results = [
                ensemble.result(tables, view, what, self.n_outputs)
                for ensemble, view in zip(self.ensembles, views, strict=True)
            ]
            if len(results) == 1:
                return results[0]
            return np.einsum("gi,gi...->i...", self.shares(views), results)

        size = min(_CHUNK, max(_THREAD_ROWS, -(-len(X) // threads)))
        with self._one_blas_thread():
            if len(X) <= size:
                return result(X)
            chunks = [X[start : start + size] for start in range(0, len(X), size)]
            return np.concatenate(in_threads(result, chunks, threads))

    def conform(self, shard: Shard) -> None:
        """Also drops the cells that unlearning has emptied."""
        tables = _tables(shard)
        for name, table in list(tables.items()):
            if name not in self.lattices:
                del tables[name]
                continue
            lattice, weights = self.lattices[name], table.values[:, 0]
            keep = (levels_of(table.keys) < len(lattice.geometry)) & (weights > lattice.negligible)
            tables[name] = table if keep.all() else table.take(np.flatnonzero(keep))
            table, width = tables[name], self._widths[name]
            table.widen(width)
            if table.width > width:
                tables[name] = SumTable.of(table.keys, table.values[:, :width])

    def same_tables(self, previous: Plan) -> bool:
        return (
            isinstance(previous, PyramidPlan)
            and previous._widths == self._widths
            and all(previous.lattices[name] is lattice for name, lattice in self.lattices.items())
        )

    def census(self, shard: Shard) -> Census:
        """The cells at each level of each lattice."""
        return {name: _level_counts(table) for name, table in _tables(shard).items()}

    def n_parameters(self, census: Census) -> int:
        return int(sum(counts.sum() * self._widths[name] for name, counts in census.items()))

    def within(self, census: Census, budget: int) -> tuple[Plan, str]:
        """Give up the finest levels, in an order that the plan alone fixes.

        A parent already holds the sums of its children, so the rest of the model is as if those
        levels had never been; and what is left does not depend on when this was called.
        """
        cost = {name: SumTable.bytes_per_cell(self._widths[name]) for name in census}
        total = sum(cost[name] * counts.sum() for name, counts in census.items())
        if total <= budget:
            return self, ""
        kept = {name: len(lattice.geometry) for name, lattice in self.lattices.items()}
        for name, level in self._finest_first():
            if total <= budget:
                break
            total -= cost[name] * census[name][level] if name in census else 0
            kept[name] = level
        if total > budget:
            raise MemoryError(
                f"Even the coarsest model needs {total - budget:,.0f} bytes more than max_memory, "
                f"with {self.n_outputs} outputs. Raise max_memory."
            )
        coarser = tuple(g.changed(lambda m: m.first(kept[m.name])) for g in self.ensembles)
        losses = [len(lattice.geometry) - kept[name] for name, lattice in self.lattices.items()]
        note = (
            f"{sum(losses)} fine level(s), in {np.count_nonzero(losses)} of {len(losses)} "
            "lattices, were folded into their parents"
        )
        return replace(self, ensembles=coarser), note

    def _finest_first(self) -> list[tuple[str, int]]:
        levels = [
            (depth + np.log2(self._widths[name]), level, name)
            for name, lattice in self.lattices.items()
            for level, depth in enumerate(lattice.geometry.depths)
            if level
        ]
        return [(name, level) for _, level, name in sorted(levels, reverse=True)]

    def with_outputs(self, n_outputs: int) -> AdditivePlan:
        return replace(self, n_outputs=n_outputs)

    def shared_with(self, other: AdditivePlan) -> AdditivePlan:
        origins = [[g.origin for g in getattr(p, "ensembles", ())] for p in (self, other)]
        if not isinstance(other, PyramidPlan) or origins[0] != origins[1]:
            raise ValueError(
                "These models do not share a plan, so their cells cannot be added. Start one from "
                "the other with empty_copy(), and keep the first from planning again."
            )
        theirs = {name: len(lattice.geometry) for name, lattice in other.lattices.items()}
        coarser = tuple(g.changed(lambda m: m.first(theirs[m.name])) for g in self.ensembles)
        return replace(self, ensembles=coarser)

    def taking_outputs(self, positions: np.ndarray) -> Plan:
        return _Rearranging(self.ensembles, self.classify, self.n_outputs, positions)

    def describe(self) -> dict[str, Any]:
        kinds = Counter(lattice.kind for lattice in self.lattices.values())
        return {
            "layout": "Pyramid",
            "lattices": ", ".join(f"{count} {kind}" for kind, count in kinds.items()),
            "levels": max(len(lattice.geometry) for lattice in self.lattices.values()),
            "generations": len(self.ensembles),
        }


@dataclass(frozen=True)
class _Rearranging(PyramidPlan):
    """Conforming to this also moves output k to `positions[k]`."""

    positions: np.ndarray

    def conform(self, shard: Shard) -> None:
        super().conform(shard)
        for name, table in _tables(shard).items():
            first = self.lattices[name].width(0)
            size = self.lattices[name].width(1) - first
            columns = first + (self.positions[:, None] * size + np.arange(size)).ravel()
            sums = np.zeros_like(table.values)
            sums[:, :first] = table.values[:, :first]
            sums[:, columns] = table.values[:, first : first + len(columns)]
            shard.tables[name] = SumTable.of(table.keys, sums)


def _level_counts(table: SumTable) -> np.ndarray:
    # Keys are only ever appended to a table, so only the new ones need counting.
    counted, counts = table.tally or (0, 0)
    counts = counts + np.bincount(levels_of(table.keys[counted:]), minlength=MOST_LEVELS)
    table.tally = len(table), counts
    return counts
