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
from dill_learn._engine.periods import Window
from dill_learn._engine.plan import Census
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.lattices.part import Outputs, Part, Step, Tables

_PERIOD = "#"


def period_name(name: str, period: int) -> str:
    """Of the table with one period's share of the table `name`."""
    return f"{name}{_PERIOD}{period}"


def _whole(name: str) -> str:
    return name.partition(_PERIOD)[0]


class PartTables:
    """The methods of `Plan` that concern tables of sums. Other tables and messages are ignored.

    An additive part's updates are sums to add. A coupled part fetches a batch's cells, learns
    just as it would in process, and sends the cells back to replace the old ones.

    Under a `window`, rows are also learned into tables of their own period. To let a period go is
    to subtract its tables. Rows outside the window are not learned at all.

    widths : of the tables that are read. `stored` has those of the periods too.
    """

    def __init__(
        self, parts: Sequence[Part], outputs: Outputs, window: Window | None = None
    ) -> None:
        self.parts, self.outputs, self.window = parts, outputs, window
        self.widths: dict[str, int] = {}
        self._owners: dict[str, Part] = {}
        for part in parts:
            widths = part.widths(outputs.n)
            self.widths |= widths
            self._owners |= dict.fromkeys(widths, part)
        self.stored = dict(self.widths)
        for period in window.held if window else ():
            for name, width in self.widths.items():
                if self._owners[name].expires:
                    self.stored[period_name(name, period)] = width
        self._replaced = {n for n, part in self._owners.items() if not part.additive}
        self._uses_blas = any(part.uses_blas for part in parts)

    def one_blas_thread(self) -> AbstractContextManager:
        return blas_threads(1) if self._uses_blas else nullcontext()

    def _held(self, shard: Shard) -> dict[str, SumTable]:
        return {n: cast(SumTable, t) for n, t in shard.tables.items() if n in self.stored}

    def _writable(self, shard: Shard, name: str) -> SumTable:
        if name not in shard.tables:
            shard.tables[name] = SumTable(self.stored[name])
        return cast(SumTable, shard.tables[name])

    def readable(self, shard: Shard, name: str) -> SumTable:
        held = shard.tables.get(name)
        table = SumTable(self.widths[name]) if held is None else cast(SumTable, held)
        return self._owners[name].readable(name, table, self.outputs.n)

    def learn(self, shard: Shard, batch: Batch, threads: int) -> None:
        if self.window is None:
            self._learn(shard, batch, threads)
            return
        periods = self.window.periods(batch.X)
        for period in np.unique(periods[self.window.has(periods)]):
            self._learn(sums := Shard(), batch.take(periods == period), threads)
            for name, table in self._held(sums).items():
                for held in {name, period_name(name, int(period))} & self.stored.keys():
                    self._writable(shard, held).include(table)

    def _learn(self, shard: Shard, batch: Batch, threads: int) -> None:
        with self.one_blas_thread():
            for part in self.parts:
                table = partial(self._writable, shard)
                chunks = batch.chunks(part.chunk_rows)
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
        return (2 if self.window else 1) * sum(
            8 * (width + 3) * self._owners[name].expected_cells(name, n_rows)
            for name, width in self.widths.items()
        )

    def add_updates(self, shard: Shard, updates: Messages) -> None:
        for name, message in updates.items():
            if name not in self.stored:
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
        self._expire(shard)
        self._carry_over(shard)
        for name, table in self._held(shard).items():
            part, width = self._owners[_whole(name)], self.stored[name]
            keep = part.keeps(_whole(name), table)
            kept = table if keep.all() else table.take(np.flatnonzero(keep))
            keys = part.rekeyed(_whole(name), kept.keys)
            if not np.array_equal(keys, kept.keys):
                sums, kept = kept.values, SumTable(kept.width)
                kept.add(keys, sums)
            kept.widen(width)
            if kept.width > width:
                kept = SumTable.of(kept.keys, kept.values[:, :width])
            shard.tables[name] = kept

    def _expire(self, shard: Shard) -> None:
        for name in sorted(shard.tables) if self.window else ():
            whole, _, period = name.partition(_PERIOD)
            if self.window and period and int(period) < self.window.first:
                gone = cast(SumTable, shard.tables.pop(name))
                table = shard.tables.get(whole)
                if isinstance(table, SumTable):
                    table.add(gone.keys, -gone.values)

    def _carry_over(self, shard: Shard) -> None:
        """From the tables that parts had under earlier names."""
        for name, part in self._owners.items():
            for earlier, factors in part.earlier_tables(name, self.outputs.n):
                for held in [held for held in shard.tables if _whole(held) == earlier]:
                    table = cast(SumTable, shard.tables.pop(held))
                    sums = table.values * factors[: table.width]
                    shard.tables[name + held.removeprefix(earlier)] = SumTable.of(table.keys, sums)

    def move_outputs(self, shard: Shard, positions: np.ndarray) -> None:
        """Move the sums of output k to `positions[k]`."""
        for name, table in self._held(shard).items():
            first, second = (self._owners[_whole(name)].widths(n)[_whole(name)] for n in (0, 1))
            size = second - first
            columns = first + (positions[:, None] * size + np.arange(size)).ravel()
            sums = np.zeros_like(table.values)
            sums[:, :first] = table.values[:, :first]
            sums[:, columns] = table.values[:, first : first + len(columns)]
            shard.tables[name] = SumTable.of(table.keys, sums)

    def census(self, shard: Shard) -> Census:
        """The cells in each group of each table, with those of its periods."""
        census: Census = {}
        for name, table in self._held(shard).items():
            # Keys are only ever appended to a table, so only the new ones need counting.
            counted, counts = table.tally or (0, 0)
            whole = _whole(name)
            counts = counts + self._owners[whole].count(whole, table.keys[counted:])
            table.tally = len(table), counts
            census[whole] = census.get(whole, 0) + counts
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
