"""Moving, counting and coarsening the tables of a pyramid's parts, whatever their kind."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import cast

import numpy as np

from dill_learn._core.index import Index
from dill_learn._core.jit import Floats2
from dill_learn._core.table import SumTable
from dill_learn._core.threads import blas_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Message, Messages
from dill_learn._engine.plan import Census
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.lattices.part import Outputs, Part, Step, Tables


class PartTables:
    """The methods of `Plan` that concern tables of sums. Other tables and messages are ignored.

    An additive part's updates are sums to add. A coupled part fetches a batch's cells, learns
    just as it would in process, and sends the cells back to replace the old ones.
    """

    def __init__(self, parts: Sequence[Part], outputs: Outputs) -> None:
        self.parts, self.outputs = parts, outputs
        self.widths: dict[str, int] = {}
        self._owners: dict[str, Part] = {}
        for part in parts:
            widths = part.widths(outputs.n)
            self.widths |= widths
            self._owners |= dict.fromkeys(widths, part)
        self._replaced = {n for n, part in self._owners.items() if not part.additive}
        self._uses_blas = any(part.uses_blas for part in parts)

    def one_blas_thread(self) -> AbstractContextManager:
        return blas_threads(1) if self._uses_blas else nullcontext()

    def _held(self, shard: Shard) -> dict[str, SumTable]:
        return {n: cast(SumTable, t) for n, t in shard.tables.items() if n in self.widths}

    def _writable(self, shard: Shard, name: str) -> SumTable:
        if name not in shard.tables:
            shard.tables[name] = SumTable(self.widths[name])
        return cast(SumTable, shard.tables[name])

    def readable(self, shard: Shard, name: str) -> SumTable:
        held = shard.tables.get(name)
        table = SumTable(self.widths[name]) if held is None else cast(SumTable, held)
        return self._owners[name].readable(name, table, self.outputs.n)

    def learn(self, shard: Shard, batch: Batch, threads: int) -> None:
        with self.one_blas_thread():
            for part in self.parts:
                table, chunks = partial(self._writable, shard), batch.chunks(part.chunk_rows)
                part.learn_chunks(table, chunks, self.outputs, threads)

    def updates(self, batches: Iterable[Batch], answers: Messages) -> Messages:
        learned = Shard()
        for name, message in answers.items():
            if name in self._replaced:
                learned.tables[name] = SumTable.of(message.keys, message.columns["sums"].copy())
        for batch in batches:
            self.learn(learned, batch, 1)
        return {n: Message(t.keys, {"sums": t.values}) for n, t in self._held(learned).items()}

    def expected_nbytes(self, n_rows: int) -> float:
        return sum(
            8 * (width + 3) * self._owners[name].expected_cells(name, n_rows)
            for name, width in self.widths.items()
        )

    def absorb(self, shard: Shard, updates: Messages) -> None:
        for name, message in updates.items():
            if name not in self.widths:
                continue
            table, sums = self._writable(shard, name), message.columns["sums"]
            if name in self._replaced:
                rows = table.insert(message.keys)
                table.sums[rows] = sums
            else:
                table.add(message.keys, np.ascontiguousarray(sums))

    def ask(self, X: Floats2) -> Messages:
        """Each cell that any of the rows is in, once."""
        wanted = {name: Index() for name in self.widths}
        for part in self.parts:
            for start in range(0, len(X), part.chunk_rows):
                for name, keys in part.keys(X[start : start + part.chunk_rows]):
                    wanted[name].insert(keys.reshape(-1))
        return {name: Message(index.keys) for name, index in wanted.items() if len(index)}

    def answer(self, shard: Shard, questions: Messages) -> Messages:
        """A missing cell is zeros."""
        answers = {}
        for name, message in questions.items():
            if name not in self.widths:
                continue
            with self.one_blas_thread():
                table = self.readable(shard, name)
            rows = table.find(message.keys)
            sums = np.zeros((len(rows), table.width))
            sums[rows >= 0] = table.sums[rows[rows >= 0]]
            answers[name] = Message(message.keys, {"sums": sums})
        return answers

    def read(self, shard: Shard) -> Tables:
        """Every table, from a shard that holds all the cells."""
        with self.one_blas_thread():
            return {name: self.readable(shard, name) for name in self.widths}

    def received(self, answers: Messages) -> Tables:
        """Every table, with only the cells that were asked for."""
        return {
            name: SumTable.of(answers[name].keys, answers[name].columns["sums"])
            if name in answers
            else self.readable(Shard(), name)
            for name in self.widths
        }

    def conform(self, shard: Shard) -> None:
        """Drop the cells that are no longer wanted, and give the rest their present width."""
        for name, table in self._held(shard).items():
            keep, width = self._owners[name].keeps(name, table), self.widths[name]
            kept = table if keep.all() else table.take(np.flatnonzero(keep))
            keys = self._owners[name].rekeyed(name, kept.keys)
            if not np.array_equal(keys, kept.keys):
                sums, kept = kept.values, SumTable(kept.width)
                kept.add(keys, sums)
            kept.widen(width)
            if kept.width > width:
                kept = SumTable.of(kept.keys, kept.values[:, :width])
            shard.tables[name] = kept

    def move_outputs(self, shard: Shard, positions: np.ndarray) -> None:
        """Move the sums of output k to `positions[k]`."""
        for name, table in self._held(shard).items():
            first, second = (self._owners[name].widths(n)[name] for n in (0, 1))
            size = second - first
            columns = first + (positions[:, None] * size + np.arange(size)).ravel()
            sums = np.zeros_like(table.values)
            sums[:, :first] = table.values[:, :first]
            sums[:, columns] = table.values[:, first : first + len(columns)]
            shard.tables[name] = SumTable.of(table.keys, sums)

    def census(self, shard: Shard) -> Census:
        """The cells in each group of each table."""
        census = {}
        for name, table in self._held(shard).items():
            # Keys are only ever appended to a table, so only the new ones need counting.
            counted, counts = table.tally or (0, 0)
            census[name] = counts + self._owners[name].count(name, table.keys[counted:])
            table.tally = len(table), census[name]
        return census

    def n_parameters(self, census: Census) -> int:
        return int(sum(census[n].sum() * w for n, w in self.widths.items() if n in census))

    def within(self, census: Census, budget: int) -> tuple[list[Part], list[str]]:
        """The parts that must be coarsened to fit, as they then are, and what each gave up.

        The order of the steps is fixed, so what is left does not depend on when this is called.
        A step that merges cells may free less than it says, so call this until it changes nothing.
        """
        costs = {n: SumTable.bytes_per_cell(w) for n, w in self.widths.items() if n in census}
        excess = sum(cost * census[name].sum() for name, cost in costs.items()) - budget
        if excess <= 0:
            return [], []
        queues = [[(f, step) for step in p.steps(self.outputs.n)] for f, p in enumerate(self.parts)]
        taken: dict[int, list[Step]] = defaultdict(list)
        for position, step in heapq.merge(*queues, key=lambda item: -item[1].fineness):
            taken[position].append(step)
            for name in costs.keys() & step.tables:
                excess -= costs[name] * self.parts[position].freed(name, step, census[name])
            if excess <= 0:
                done = [self.parts[k].coarsened(steps) for k, steps in taken.items()]
                return [part for part, _ in done], [note for _, note in done]
        raise MemoryError(
            f"Even the coarsest model needs {excess:,.0f} bytes more than max_memory, "
            f"with {self.outputs.n} outputs. Raise max_memory."
        )
