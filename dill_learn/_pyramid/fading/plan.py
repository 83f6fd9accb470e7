"""The plan of a fading pyramid.

Judges learn from the model's own errors, so learning is coupled. On a cluster a batch fetches its
cells, learns just as it would in process, and sends them back.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.special import ndtri

from dill_learn._core.index import Index
from dill_learn._core.jit import Floats1, Floats2, Keys2, Rows2
from dill_learn._core.stored import stored
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Message, Messages
from dill_learn._engine.plan import Census, CoupledPlan, IntervalPlan, Plan
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.fading import kernels
from dill_learn._pyramid.fading.atlas import Atlas, places_of
from dill_learn._pyramid.fading.cells import N_CUTS, N_FAMILIES, cell_width
from dill_learn._pyramid.fading.judges import judge_width
from dill_learn._pyramid.lattices.geometry import MOST_LEVELS

_CHUNK = 1024
_YOUNG = 16  # Experts are judged no further ahead than one part in so many of the rows so far.
_SUPPORT_ROWS = 16
_MARGIN = 0.25

Tables = dict[str, SumTable]


def _tables(shard: Shard) -> Tables:
    return cast(Tables, shard.tables)


def _names(number: int) -> tuple[str, str]:
    """The tables of an atlas."""
    return f"cells-{number}", f"judges-{number}"


def _found(table: SumTable, keys: Keys2) -> Rows2:
    return table.find(keys.reshape(-1)).reshape(keys.shape)


def _inserted(table: SumTable, keys: Keys2) -> Rows2:
    return table.insert(keys.reshape(-1)).reshape(keys.shape)


@stored("fading.plan")
@dataclass(frozen=True)
class FadingPlan(CoupledPlan, IntervalPlan):
    """Cells learn (y - centre) / scale, with weights in multiples of `unit`.

    Experts are judged on rows as far ahead as a call is long, since that is how far ahead its
    caller predicts. A plan that replays old rows is told that `horizon`, and leaves its first
    `closed` atlases alone.
    """

    atlases: tuple[Atlas, ...]
    half_lives: tuple[float, ...]
    classify: bool
    n_outputs: int
    centre: Floats1
    scale: Floats1
    unit: float
    horizon: int = _CHUNK
    closed: int = 0

    @property
    def batch_size(self) -> int:
        """Whole chunks, so that it changes no result: as many as keep the messages small."""
        return _CHUNK * max(1, min(8, 200 // self.widths[0]))

    @cached_property
    def _size(self) -> int:
        return self.centre.nbytes + self.scale.nbytes + sum(a.nbytes for a in self.atlases)

    @property
    def nbytes(self) -> int:
        return self._size

    def __sizeof__(self) -> int:
        return self.nbytes

    @cached_property
    def rates(self) -> Floats1:
        return 1 / np.maximum(self.half_lives, 1e-9)

    @cached_property
    def widths(self) -> tuple[int, int]:
        """Of a cell, and of a judge."""
        n_rates, n_errors = len(self.half_lives), 1 if self.classify else self.n_outputs
        n_experts = N_FAMILIES * N_CUTS * n_rates
        return cell_width(n_rates, self.n_outputs), judge_width(n_experts, n_errors)

    @cached_property
    def _width_of(self) -> dict[str, int]:
        return {
            name: width
            for number in range(len(self.atlases))
            for name, width in zip(_names(number), self.widths, strict=True)
        }

    def _table(self, tables: Tables, name: str) -> SumTable:
        return tables[name] if name in tables else SumTable(self._width_of[name])

    def strays(self, X: Floats2) -> np.ndarray:
        """Which rows are beyond every atlas."""
        if len(self.atlases) == 1:
            return self.atlases[0].outside(X) > 0
        return np.all([atlas.outside(X) for atlas in self.atlases], axis=0)

    def _routes(self, X: Floats2) -> Iterator[tuple[int, Any]]:
        """Each atlas's number and rows. A row goes to the first that it is least outside of."""
        if len(self.atlases) == 1:
            yield 0, slice(None)
            return
        homes = np.argmin([atlas.outside(X) for atlas in self.atlases], axis=0)
        for number in np.unique(homes[homes >= self.closed]).tolist():
            yield number, np.flatnonzero(homes == number)

    def learn(self, shard: Shard, batch: Batch, threads: int, budget: int) -> None:
        tables = _tables(shard)
        for chunk in batch.chunks(_CHUNK):
            y = chunk.y
            y = y == np.arange(self.n_outputs) if self.classify else (y - self.centre) / self.scale
            targets, weight = np.ascontiguousarray(y, np.float64), chunk.weight / self.unit
            times = np.arange(chunk.start, chunk.start + len(chunk))
            step = min(self.horizon, 1 + max(chunk.start, len(chunk)) // _YOUNG, len(chunk))
            for number, rows in self._routes(chunk.X):
                atlas = self.atlases[number]
                cells, judges = (
                    tables.setdefault(n, self._table(tables, n)) for n in _names(number)
                )
                keys = atlas.keys(chunk.X[rows])
                paths, benches = _inserted(cells, keys), _inserted(judges, keys[:, atlas.judged])
                held = cells.sums, paths, judges.sums, benches, atlas.lattices, self.rates
                kernels.follow(*held, times[rows], targets[rows], weight[rows], step)

    def ask(self, X: Floats2) -> Messages:
        """Each cell and judge of any of the rows, once."""
        wanted = {name: Index() for name in self._width_of}
        for start in range(0, len(X), 8 * _CHUNK):
            chunk = X[start : start + 8 * _CHUNK]
            for number, rows in self._routes(chunk):
                atlas, (cells, judges) = self.atlases[number], _names(number)
                keys = atlas.keys(chunk[rows])
                wanted[cells].insert(keys.reshape(-1))
                wanted[judges].insert(keys[:, atlas.judged].reshape(-1))
        return {name: Message(index.keys) for name, index in wanted.items() if len(index)}

    def answer(self, shard: Shard, questions: Messages) -> Messages:
        """A missing cell is zeros, which read as no cell at all."""
        answers = {}
        for name, message in questions.items():
            table = self._table(_tables(shard), name)
            rows = table.find(message.keys)
            sums = np.zeros((len(rows), table.width))
            sums[rows >= 0] = table.sums[rows[rows >= 0]]
            answers[name] = Message(message.keys, {"sums": sums})
        return answers

    def updates(self, batch: Batch, asked: Messages, answers: Messages) -> tuple[Messages, float]:
        """The batch's cells, as they are once they have learned it."""
        tables = {n: SumTable.of(p.keys, p.columns["sums"].copy()) for n, p in answers.items()}
        self.learn(Shard(dict(tables)), batch, 1, 0)
        return {name: Message(t.keys, {"sums": t.values}) for name, t in tables.items()}, 0.0

    def absorb(self, shard: Shard, updates: Messages) -> None:
        tables = _tables(shard)
        for name, message in updates.items():
            table = tables[name] = self._table(tables, name)
            rows = table.insert(message.keys)
            table.sums[rows] = message.columns["sums"]

    def blend(self, X: Floats2, asked: Messages, answers: Messages, what: str) -> np.ndarray:
        tables = {name: SumTable.of(p.keys, p.columns["sums"]) for name, p in answers.items()}
        return self.query(Shard(dict(tables)), X, what, 1)

    def query(self, shard: Shard, X: Floats2, what: str, threads: int) -> np.ndarray:
        def result(chunk: Floats2) -> np.ndarray:
            routes = list(self._routes(chunk))
            parts = [self._result(_tables(shard), n, chunk[rows], what) for n, rows in routes]
            if len(parts) == 1:
                return parts[0]
            return np.concatenate(parts)[np.argsort(np.concatenate([r for _, r in routes]))]

        if len(X) <= _CHUNK:
            return result(X)
        chunks = [X[start : start + _CHUNK] for start in range(0, len(X), _CHUNK)]
        return np.concatenate(in_threads(result, chunks, threads))

    def _result(self, tables: Tables, number: int, X: Floats2, what: str) -> np.ndarray:
        atlas = self.atlases[number]
        cells, judges = (self._table(tables, name) for name in _names(number))
        keys = atlas.keys(X)
        paths, benches = _found(cells, keys), _found(judges, keys[:, atlas.judged])
        held = cells.sums, paths, judges.sums, benches, atlas.lattices, self.rates
        output, shares, errors = kernels.read(*held)
        if what == "support":
            return self._support(atlas, cells, paths, shares) * (atlas.outside(X, _MARGIN) == 0)
        if self.classify:
            return output
        output = output * self.scale + self.centre
        if what == "output":
            return output
        coverage = float(what.removeprefix("interval "))
        reach = ndtri((1 + coverage) / 2) * np.sqrt(errors) * self.scale
        return np.stack([output - reach, output + reach], axis=2).reshape(len(X), -1)

    def _support(self, atlas: Atlas, cells: SumTable, paths: Rows2, shares: Floats2) -> Floats1:
        """The faded weight in cells of a size to hold several rows, by each rate's share."""
        shares = shares.reshape(len(paths), -1, len(self.half_lives)).sum(axis=1)
        support = np.zeros(len(paths))
        for r, half_life in enumerate(self.half_lives if len(cells) else ()):
            remembered = min(atlas.expected_rows, half_life / np.log(2))
            rows = paths[:, atlas.columns_near(np.log2(max(remembered / _SUPPORT_ROWS, 2)))]
            support += shares[:, r] * np.where(rows >= 0, cells.sums[rows, 1 + r], 0).mean(axis=1)
        return support * self.unit

    def conform(self, shard: Shard) -> None:
        tables = _tables(shard)
        for number, atlas in enumerate(self.atlases):
            for name in tables.keys() & _names(number):
                if not (keep := atlas.has(tables[name].keys)).all():
                    tables[name] = tables[name].take(np.flatnonzero(keep))
                tables[name].widen(self._width_of[name])

    def census(self, shard: Shard) -> Census:
        """The cells at each level of each lattice."""
        tables = _tables(shard)
        return {
            name: _place_counts(tables[name], len(atlas.geometries))
            for number, atlas in enumerate(self.atlases)
            for name in _names(number)
            if name in tables
        }

    def n_parameters(self, census: Census) -> int:
        return int(sum(counts.sum() * self._width_of[name] for name, counts in census.items()))

    def within(self, census: Census, budget: int) -> tuple[Plan, str]:
        """Give up the finest levels. Their parents have learned the same rows."""
        costs = [np.zeros((len(atlas.geometries), MOST_LEVELS)) for atlas in self.atlases]
        for number, cost in enumerate(costs):
            for name in sorted(census.keys() & _names(number)):
                cost += SumTable.bytes_per_cell(self._width_of[name]) * census[name]
        excess = sum(cost.sum() for cost in costs) - budget
        if excess <= 0:
            return self, ""
        kept = [[len(geometry) for geometry in atlas.geometries] for atlas in self.atlases]
        for lost, (_, level, number, lattice) in enumerate(self._finest_first(), 1):
            excess -= costs[number][lattice, level]
            kept[number][lattice] = level
            if excess <= 0:
                atlases = tuple(map(Atlas.first, self.atlases, kept))
                note = f"{lost} fine level(s) were folded into their parents"
                return replace(self, atlases=atlases), note
        raise MemoryError(
            f"Even the coarsest model needs {excess:,.0f} bytes more than max_memory, "
            f"with {self.n_outputs} outputs. Raise max_memory."
        )

    def _finest_first(self) -> list[tuple[float, int, int, int]]:
        levels = [
            (float(geometry.depths[level]), level, number, lattice)
            for number, atlas in enumerate(self.atlases)
            for lattice, geometry in enumerate(atlas.geometries)
            for level in range(1, len(geometry))
        ]
        return sorted(levels, reverse=True)

    def describe(self) -> dict[str, Any]:
        geometries = [geometry for atlas in self.atlases for geometry in atlas.geometries]
        return {
            "layout": "Pyramid",
            "lattices": f"{len(geometries)} vector",
            "levels": max(map(len, geometries)),
            "generations": len(self.atlases),
            "half-lives": ", ".join(f"{half_life:g}" for half_life in self.half_lives),
        }


def _place_counts(table: SumTable, n_lattices: int) -> np.ndarray:
    # Keys are only ever appended to a table, so only the new ones need counting.
    counted, counts = table.tally or (0, 0)
    new = np.bincount(places_of(table.keys[counted:]), minlength=n_lattices * MOST_LEVELS)
    table.tally = len(table), counts + new.reshape(n_lattices, MOST_LEVELS)
    return table.tally[1]
