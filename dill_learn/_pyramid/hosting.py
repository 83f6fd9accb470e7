"""A pyramid whose cells are the user's estimator.

One lattice hosts the estimators, each fitted to its cell's pool of rows when first asked.
A few lattices of vector cells answer where a pool is thin or missing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from dill_learn._core.estimators import size_of
from dill_learn._core.jit import Floats2, Keys1
from dill_learn._core.stored import stored
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Message, Messages
from dill_learn._engine.plan import CachingPlan, Census, ImportancePlan, Plan
from dill_learn._engine.planner import Planner, Revision, Situation
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.encoding.view import Encoding
from dill_learn._pyramid.lattices.base import Targets
from dill_learn._pyramid.lattices.geometry import MOST_LEVELS, Geometry
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planner import PyramidPlanner
from dill_learn._pyramid.pools import Pool, PoolTable, pool_bytes
from dill_learn.cells.base import Cell

_POOLS = "pools"
_CELL_ROWS = 10_000  # The most rows that a cell is planned to get.
_LEAST_POOL = 1_000
_TRUSTED_ROWS = 30  # With fewer, an estimator shares the answer with the vector cells.
_POOL_SIZES = 2 ** np.arange(16)[::-1]


def _by_key(keys: Keys1) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(rows):
            yield int(keys[rows[0]]), rows


def _others(sent: Messages) -> Messages:
    return {name: message for name, message in sent.items() if name != _POOLS}


@stored("pyramid.hosting-plan")
@dataclass(frozen=True)
class HostingPlan(CachingPlan, ImportancePlan):
    """A row's estimator is in its coarsest cell of `geometry` that is not `crowded`, or else in
    its finest. It reads the undated signals.

    pool_size : the most rows that a cell keeps.
    cache_ratio : the bytes of fitted estimators that are kept, for each byte of rows. Those that
        do not fit are fitted again whenever they are asked.
    """

    vectors: PyramidPlan
    cell: Cell
    encoding: Encoding
    geometry: Geometry
    crowded: Keys1
    pool_size: int
    cache_ratio: float
    seed: int

    @property
    def nbytes(self) -> int:
        return (
            self.vectors.nbytes + self.encoding.nbytes + self.geometry.nbytes + self.crowded.nbytes
        )

    @property
    def headroom(self) -> float:
        return 4 * (1 + self.cache_ratio)

    def learn(self, shard: Shard, batch: Batch, threads: int, budget: int) -> None:
        self.absorb(shard, self.updates(batch, {}, {})[0])

    def _located(self, X: Floats2) -> tuple[Keys1, Floats2]:
        view, dated = self.encoding.view(X), self.encoding.signals.dated
        keys = self.geometry.keys(view)
        levels = np.isin(keys[:-1], self.crowded).sum(axis=0)
        return keys[levels, np.arange(len(X))], view.values[
            :, ~dated
        ] if dated.any() else view.values

    @staticmethod
    def _pools(shard: Shard) -> PoolTable:
        table = shard.tables.get(_POOLS)
        return PoolTable() if table is None else cast(PoolTable, table)

    def updates(self, batch: Batch, asked: Messages, answers: Messages) -> tuple[Messages, float]:
        keys, inputs = self._located(batch.X)
        columns = {"X": inputs, "y": batch.y, "weight": batch.weight, "keys": batch.keys}
        return {**self.vectors.updates(batch, {}, {})[0], _POOLS: Message(keys, columns)}, 0.0

    def absorb(self, shard: Shard, updates: Messages) -> None:
        self.vectors.absorb(shard, _others(updates))
        if message := updates.get(_POOLS):
            table = shard.tables[_POOLS] = self._pools(shard)
            columns = message.columns
            batch = Batch(columns["X"], columns["y"], columns["weight"], columns["keys"])
            for key, rows in _by_key(message.keys):
                table.add(key, batch.take(rows), self.pool_size)

    def ask(self, X: Floats2) -> Messages:
        keys, inputs = self._located(X)
        return {**self.vectors.ask(X), _POOLS: Message(keys, {"X": inputs})}

    def answer(self, shard: Shard, questions: Messages) -> Messages:
        answers = self.vectors.answer(shard, _others(questions))
        if message := questions.get(_POOLS):
            table, n = self._pools(shard), len(message)
            outputs, sizes = np.zeros((n, self.vectors.n_outputs)), np.zeros(n)
            for key, rows in _by_key(message.keys):
                if pool := table.pools.get(key):
                    fitted = self._fitted(table, pool, key)
                    own = np.asarray(self.cell.answer(fitted, message.columns["X"][rows]))
                    outputs[rows, : own.shape[1]], sizes[rows] = own, len(pool.rows)
            answers[_POOLS] = Message(message.keys, {"outputs": outputs, "sizes": sizes})
        return answers

    def _fitted(self, table: PoolTable, pool: Pool, key: int) -> Any:
        if pool.fitted is not None:
            return pool.fitted
        rows, vectors = pool.rows, self.vectors
        targets = Targets(rows.y, rows.weight, vectors.classify, vectors.n_outputs).dense()
        fitted = self.cell.learn(None, rows.X, targets, rows.weight, (key + self.seed) % 2**31)
        size = size_of(fitted)
        if table.fitted_bytes + size <= self.cache_ratio * table.row_bytes:
            pool.fitted, pool.fitted_bytes = fitted, size
        return fitted

    def blend(self, X: Floats2, asked: Messages, answers: Messages, what: str) -> np.ndarray:
        if what not in ("output", "support"):
            raise ValueError(
                "A pyramid of estimators gives predictions and support only. Use 'auto', "
                "'vector', 'linear' or 'rbf' cells for this."
            )
        fallback = self.vectors.blend(X, _others(asked), _others(answers), what)
        if what == "support":
            return fallback
        columns = answers[_POOLS].columns
        needed = _TRUSTED_ROWS if len(self.crowded) else 1
        trust = np.minimum(columns["sizes"] / needed, 1.0)[:, None]
        return trust * columns["outputs"] + (1 - trust) * fallback

    def conform(self, shard: Shard) -> None:
        table = shard.tables.pop(_POOLS, None)
        self.vectors.conform(shard)
        if table is not None:
            shard.tables[_POOLS] = table
            self._pools(shard).limit(self.pool_size, self.cache_ratio)

    def census(self, shard: Shard) -> Census:
        """For the pools: the rows that each of `_POOL_SIZES` would leave, then their number."""
        sizes = self._pools(shard).sizes()
        rows = np.minimum(sizes[:, None], _POOL_SIZES).sum(axis=0)
        others = Shard({name: table for name, table in shard.tables.items() if name != _POOLS})
        return {**self.vectors.census(others), _POOLS: np.append(rows, len(sizes))}

    @property
    def _n_values(self) -> int:
        targets = 1 if self.vectors.classify else self.vectors.n_outputs
        return int((~self.encoding.signals.dated).sum()) + targets

    def n_parameters(self, census: Census) -> int:
        others = {name: counts for name, counts in census.items() if name != _POOLS}
        return self.vectors.n_parameters(others) + int(census[_POOLS][0]) * self._n_values

    def within(self, census: Census, budget: int) -> tuple[Plan, str]:
        """The vector cells get a quarter. The rest goes to rows first, and then to the cache."""
        others = {name: counts for name, counts in census.items() if name != _POOLS}
        vectors, loss = self.vectors.within(others, budget // 4)
        *rows, n_pools = census[_POOLS].tolist()
        room, needs = 0.75 * budget, [pool_bytes(n, n_pools, self._n_values) for n in rows]
        fitting = [k for k, need in enumerate(needs) if 2 * need <= room]
        if not fitting:
            raise MemoryError(f"{n_pools:,} estimator cells do not fit. Raise max_memory.")
        size, ratio = min(self.pool_size, int(_POOL_SIZES[fitting[0]])), self.cache_ratio
        while ratio > 1 and (1 + ratio) * needs[fitting[0]] > room:
            ratio = max(ratio / 2, 1.0)
        losses = [loss] if loss else []
        if size < self.pool_size:
            losses.append(f"each estimator now learns from at most {size:,} rows")
        elif ratio < self.cache_ratio:
            losses.append("fewer fitted estimators are kept")
        if not losses:
            return self, ""
        vectors = cast(PyramidPlan, vectors)
        return replace(self, vectors=vectors, pool_size=size, cache_ratio=ratio), "; ".join(losses)

    def importances(self) -> np.ndarray:
        return self.vectors.importances()

    def describe(self) -> dict[str, Any]:
        cell = getattr(self.cell, "estimator", self.cell)
        return {**self.vectors.describe(), "cell": repr(cell), "rows per cell": self.pool_size}


@stored("pyramid.hosting-planner")
@dataclass
class HostingPlanner(Planner):
    """Plans the vector cells as ever, and hosts the estimators on one of their lattices."""

    vectors: PyramidPlanner
    cell: Cell

    @property
    def nbytes(self) -> int:
        return self.vectors.nbytes

    @property
    def reserved(self) -> int:
        return self.vectors.reserved

    def picker(self, n_features: int, max_memory: int) -> Callable[[Batch], Batch]:
        return self.vectors.picker(n_features, max_memory)

    def interrupted(self) -> None:
        self.vectors = replace(self.vectors, broken=True)

    def revise(self, plan: Plan | None, picked: Batch, situation: Situation) -> Revision:
        old = cast(HostingPlan | None, plan)
        revision = self.vectors.revise(old.vectors if old else None, picked, situation)
        vectors = cast(PyramidPlan, revision.plan)
        planner = HostingPlanner(cast(PyramidPlanner, revision.planner), self.cell)
        if old is None or revision.fresh:
            sample = Batch.join([picked, revision.seed] if revision.seed else [picked])
            return Revision(planner, self._hosted(vectors, sample, situation), True, revision.seed)
        plan = old if vectors is old.vectors else replace(old, vectors=vectors)
        return replace(revision, planner=planner, plan=plan)

    def _hosted(self, vectors: PyramidPlan, sample: Batch, situation: Situation) -> HostingPlan:
        ensemble, seed = vectors.ensembles[0], self.vectors.seed
        encoding, room = ensemble.encoding, situation.max_memory / 2
        n_rows = (situation.rows_before + situation.new_rows) * (2 if situation.streaming else 1)
        row_bytes = pool_bytes(1, 0, len(encoding.signals.kinds) + 1)
        ratio = float(np.clip(room / (n_rows * row_bytes), 1, 4096))
        # However many rows come, each cell must have memory for some of its own.
        share = max(
            _CELL_ROWS / n_rows, _LEAST_POOL * row_bytes / room, _LEAST_POOL / 20 / len(sample)
        )
        lattice = max((m.geometry for m in ensemble.mixture.lattices), key=lambda g: g.depths[-1])
        geometry = _finely_levelled(lattice, seed)
        keys, counts = np.unique(geometry.keys(encoding.view(sample.X)), return_counts=True)
        crowded, size = keys[counts > share * len(sample)], int(_POOL_SIZES[0])
        return HostingPlan(vectors, self.cell, encoding, geometry, crowded, size, ratio, seed)


def _finely_levelled(lattice: Geometry, salt: int) -> Geometry:
    """The same steps, with a level for about each bit of depth."""
    depths = np.linspace(0, min(lattice.depths[-1], MOST_LEVELS - 1), MOST_LEVELS)
    steps, first = np.unique(np.interp(depths, lattice.depths, lattice.steps).astype(int), True)
    return Geometry(lattice.axes, lattice.bits, steps, depths[first], salt, MOST_LEVELS, False)
