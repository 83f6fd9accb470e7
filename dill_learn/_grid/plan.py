"""A grid's plan: how its rounds are put into messages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from dill_learn._core.estimators import size_of
from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Message, Messages
from dill_learn._engine.plan import Census, Coupling, Plan
from dill_learn._engine.requests import Explanation, Inspection, Outline, Output, Request, Support
from dill_learn._engine.shard import Shard
from dill_learn._grid import blending, explain
from dill_learn._grid.rules import Rules
from dill_learn._grid.space import Sites, Space
from dill_learn._grid.staging import Staging
from dill_learn._grid.tables import CellTable, lessons_of, support_of
from dill_learn._grid.trainer import Trainer, stamp_of
from dill_learn.cells import Vector
from dill_learn.cells._adaptor import Adaptor
from dill_learn.cells._compiled import HEAD, SUPPORT, CompiledCell

CELLS, TALLY = "cells", "_tally"  # The tally is one row, which is not counted as a cell.
_TALLY_KEY = np.zeros(1, np.uint64)
_FIRST_ROWS = 256  # Rows located before it is known how many cells each reaches.
_THREAD_ROWS = 4096  # The fewest that are worth a thread.
_COMPILED_VALUES = 2**17  # Values worked on at a time: few enough to stay in the cache.
_MODEL_VALUES = 2**23  # Many more for Python cells, which cost a call each time they are reached.


@dataclass(frozen=True)
class GridPlan(Plan):
    rules: Rules
    space: Space
    classify: bool
    n_outputs: int

    @property
    def batch_size(self) -> int:
        return self.rules.batch_size

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @cached_property
    def _nbytes(self) -> int:
        features = self.space.features
        columns = 5 * features.fill.nbytes + size_of(self.space.transformer)
        return 2048 + columns + 16 * (blending.SUMS + self.n_outputs)

    @cached_property
    def trainer(self) -> Trainer:
        return Trainer(self.rules, self.classify, self.space.features.width, self.n_outputs)

    def ask(self, X: Floats2) -> Messages:
        sites = self.space.locate(X, self.rules)
        owners = sites.owners()
        features = sites.features[:, :0] if type(self.rules.cell) is Vector else sites.features
        columns = {"row": owners, "similarity": sites.similarity, "X": features[owners]}
        return {CELLS: Message(sites.keys, columns), TALLY: Message(_TALLY_KEY)}

    def answer(self, shard: Shard, questions: Messages) -> Messages:
        answers = {}
        asked = questions.get(CELLS)
        if asked is not None:
            cells = self._cells(shard)
            rows, X = cells.find(asked.keys), np.ascontiguousarray(asked.columns["X"])
            outputs = self.trainer.runner.answer(cells, rows, np.arange(len(rows)), X)
            columns = {"output": outputs, "support": support_of(cells.sums, rows)}
            answers[CELLS] = Message(asked.keys, columns)
        asked = questions.get(TALLY)
        if asked is not None:
            tallies = np.tile(self._tally(shard), (len(asked), 1))
            answers[TALLY] = Message(asked.keys, {"tally": tallies})
        return answers

    def answers(self, kind: type[Request]) -> bool:
        return kind in (Output, Support, Explanation, Outline)

    @property
    def coupling(self) -> Coupling:
        return self

    def combine(
        self, X: Floats2, asked: Messages, answers: Messages, request: Request
    ) -> np.ndarray:
        if isinstance(request, Inspection):
            opened = self._opened(len(X), asked, answers)
            return explain.inspect(self.rules, self.space, X, asked[CELLS].keys, opened, request)
        starts, similarity, support, outputs, tally = self._opened(len(X), asked, answers)
        if isinstance(request, Support):
            return _mean_support(starts, similarity, support)
        return self._output(starts, similarity, support, outputs, tally)

    def updates(self, batch: Batch, asked: Messages, answers: Messages) -> tuple[Messages, float]:
        starts, similarity, support, outputs, tally = self._opened(len(batch), asked, answers)
        task = self.trainer.task(batch, starts, similarity, tally)
        with self.space.features.blaming(FloatingPointError, batch.X, batch.y):
            targets, error = self.trainer.targets(task, support, outputs)
        items = asked[CELLS]
        columns = {
            "X": items.columns["X"],
            "target": targets,
            "weight": batch.weight[items.columns["row"]],
            "stamp": np.full(len(items), stamp_of(batch)),
        }
        tallies = Message(_TALLY_KEY, {"tally": tally[None]})
        return {CELLS: Message(items.keys, columns), TALLY: tallies}, error

    def add_updates(self, shard: Shard, updates: Messages) -> None:
        items = updates.get(CELLS)
        if items:
            cells = shard.tables[CELLS] = self._cells(shard)
            X, targets, weight = (
                np.ascontiguousarray(items.columns[name]) for name in ("X", "target", "weight")
            )
            rows, owners = cells.insert(items.keys), np.arange(len(items))
            lessons = lessons_of(cells, rows, owners, X, weight, self.rules.seed)
            runner, stamp = self.trainer.runner, int(items.columns["stamp"][0])
            runner.begin(cells, lessons, stamp)
            runner.teach(cells, lessons, targets, stamp)
            if not np.isfinite(cells.sums[lessons.cells]).all():
                raise self.trainer.diverged()
        if TALLY in updates:
            _keep_tally(shard, updates[TALLY].columns["tally"][-1])

    def repeats(self, errors: Sequence[float]) -> bool:
        return self.trainer.repeats(errors)

    def query(self, shard: Shard, X: Floats2, request: Request, threads: int) -> np.ndarray:
        if isinstance(request, Inspection):
            return super().query(shard, X, request, threads)
        pieces = min(threads, len(X) // _THREAD_ROWS)
        if pieces > 1 and isinstance(self.rules.cell, CompiledCell):
            parts = np.array_split(X, pieces)
            return np.concatenate(in_threads(partial(self._query, shard, request), parts, threads))
        return self._query(shard, request, X)

    def _query(self, shard: Shard, request: Request, X: Floats2) -> np.ndarray:
        cells = self._cells(shard)
        tally = self._tally(shard)
        wants_support = isinstance(request, Support)
        result = np.empty(len(X) if wants_support else (len(X), self.n_outputs))
        for run, sites in self._runs(X, 1):
            rows = cells.find(sites.keys)
            parts = sites.starts, sites.similarity, support_of(cells.sums, rows)
            if wants_support:
                result[run] = _mean_support(*parts)
                continue
            # Vector cells do not look at their rows.
            owners = sites.starts[:0] if type(self.rules.cell) is Vector else sites.owners()
            outputs = self.trainer.runner.answer(cells, rows, owners, sites.features)
            result[run] = self._output(*parts, outputs, tally)
        return result

    def learn(self, shard: Shard, batch: Batch, threads: int, budget: int) -> None:
        cells = self._cells(shard)
        staged = Staging(self.trainer, cells, self._tally(shard), budget)
        with self.space.features.blaming(FloatingPointError, batch.X, batch.y):
            for run, sites in self._runs(batch.X, self.batch_size):
                staged.learn(batch.slice(run.start, run.stop), sites)
            staged.finish()
        cells.include(staged.cells)
        shard.tables[CELLS] = cells
        _keep_tally(shard, staged.tally)

    def conform(self, shard: Shard) -> None:
        widths = {
            CELLS: self.trainer.runner.new_table().width,
            TALLY: blending.SUMS + self.n_outputs,
        }
        for name, table in shard.tables.items():
            cast(CellTable, table).widen(widths[name])

    def census(self, shard: Shard) -> Census:
        cells = self._cells(shard)
        return {"cells": np.array([len(cells), cells.model_bytes])}

    def within(self, census: Census, budget: int) -> tuple[Plan, str]:
        n_cells, model_bytes = census["cells"].tolist()
        self.trainer.check_room(n_cells, model_bytes, budget)
        return self, ""

    def n_parameters(self, census: Census) -> int:
        """For Python cells this is an estimate, from their size."""
        n_cells, model_bytes = census["cells"].tolist()
        return model_bytes // 8 or n_cells * (self.trainer.runner.new_table().width - HEAD)

    def describe(self) -> dict[str, Any]:
        rules = self.rules
        parts = ("neighborhood", "similarity", "projection", "targets")
        numbers = ("spacing", "batch_size", "max_rounds", "tolerance", "scale", "fallback")
        return {
            "layout": "Grid",
            "cell": repr(rules.cell.estimator if isinstance(rules.cell, Adaptor) else rules.cell),
            **{name: repr(getattr(rules, name)) for name in parts},
            **{name: getattr(rules, name) for name in numbers},
        }

    def _cells(self, shard: Shard) -> CellTable:
        table = shard.tables.get(CELLS)
        return self.trainer.runner.new_table() if table is None else cast(CellTable, table)

    def _tally(self, shard: Shard) -> Floats1:
        table = cast(CellTable | None, shard.tables.get(TALLY))
        return table.values[0] if table else np.zeros(blending.SUMS + self.n_outputs)

    def _runs(self, X: Floats2, multiple: int) -> Iterator[tuple[slice, Sites]]:
        """Rows and their sites, a bounded number of items at a time."""
        room = _COMPILED_VALUES if isinstance(self.rules.cell, CompiledCell) else _MODEL_VALUES
        start, size = 0, _FIRST_ROWS
        while start < len(X):
            run = slice(start, min(start + max(size // multiple, 1) * multiple, len(X)))
            sites = self.space.locate(X[run], self.rules)
            yield run, sites
            reach = max(len(sites.keys) // len(sites.features), 1)
            size = max(room // (reach * (self.n_outputs + sites.features.shape[1])), 16)
            start = run.stop

    def _opened(
        self, n_rows: int, asked: Messages, answers: Messages
    ) -> tuple[Ints1, Floats1, Floats1, Floats2, Floats1]:
        """Starts and similarities, and copies of the supports, outputs and tally."""
        items = asked[CELLS].columns
        nothing = {"support": np.zeros(0), "output": np.zeros((0, self.n_outputs))}
        found = answers[CELLS].columns if CELLS in answers else nothing
        return (
            np.searchsorted(items["row"], np.arange(n_rows + 1)),
            items["similarity"],
            found["support"].copy(),
            found["output"].copy(),
            answers[TALLY].columns["tally"][0].copy(),
        )

    def _output(
        self, starts: Ints1, similarity: Floats1, support: Floats1, outputs: Floats2, tally: Floats1
    ) -> Floats2:
        result = blending.blend(starts, similarity, support, outputs, tally, self.trainer.borrows)
        if not np.isfinite(result).all():
            mean = tally[blending.SUMS :] / tally[SUPPORT]
            result[~np.isfinite(result).all(axis=1)] = mean * self.trainer.borrows
        if self.classify:
            # The engine clips scores at 0, which would lose their order.
            negative = ~(result > 0).any(axis=1)
            result[negative] -= result[negative].min(axis=1, keepdims=True)
        return result


def _mean_support(starts: Ints1, similarity: Floats1, support: Floats1) -> Floats1:
    owners = np.arange(len(starts) - 1).repeat(np.diff(starts))
    total, whole = (
        np.bincount(owners, v, len(starts) - 1) for v in (similarity * support, similarity)
    )
    return total / np.where(whole > 0, whole, 1.0)


def _keep_tally(shard: Shard, tally: Floats1) -> None:
    shard.tables[TALLY] = CellTable.of(_TALLY_KEY, np.array([tally]))
