"""Hosted estimators: cells that are the user's estimator.

One lattice hosts the estimators, each fitted to its cell's pool of rows when first asked.
The plan's lattices of vector cells answer where a pool is thin or missing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from dill_learn._core.estimators import size_of
from dill_learn._core.jit import Floats2, Keys1
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Message, Messages
from dill_learn._engine.plan import Census
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.encoding.view import Encoding
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.lattices.nested.geometry import Geometry
from dill_learn._pyramid.lattices.part import Outputs
from dill_learn._pyramid.lattices.pools import Pool, PoolTable, pool_bytes

if TYPE_CHECKING:  # It loads scikit-learn, which other plans can predict without.
    from dill_learn.cells.base import Cell

POOLS = "pools"
POOL_SIZES = 2 ** np.arange(16)[::-1]
_TRUSTED_ROWS = 30  # With fewer, an estimator shares the answer with the vector cells.


def _by_key(keys: Keys1) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(rows):
            yield int(keys[rows[0]]), rows


def _pools(shard: Shard) -> PoolTable:
    table = shard.tables.get(POOLS)
    return PoolTable() if table is None else cast(PoolTable, table)


@dataclass(frozen=True)
class Hosted:
    """A row's estimator is in its coarsest cell of `geometry` that is not `crowded`, or else in
    its finest. It reads the undated signals. The methods are those of `Plan`, for the pools.

    pool_size : the most rows that a cell keeps.
    cache_ratio : the bytes of fitted estimators that are kept, for each byte of rows. Those that
        do not fit are fitted again whenever they are asked.
    """

    cell: "Cell"
    encoding: Encoding
    geometry: Geometry
    crowded: Keys1
    pool_size: int
    cache_ratio: float
    seed: int

    @property
    def nbytes(self) -> int:
        return self.encoding.nbytes + self.geometry.nbytes + self.crowded.nbytes

    @property
    def headroom(self) -> float:
        return 4 * (1 + self.cache_ratio)

    def _located(self, X: Floats2) -> tuple[Keys1, Floats2]:
        """Each row's cell, and its inputs to the estimator."""
        view, dated = self.encoding.view(X), self.encoding.signals.dated
        keys = self.geometry.keys(view)
        levels = np.isin(keys[:-1], self.crowded).sum(axis=0)
        inputs = view.values[:, ~dated] if dated.any() else view.values
        return keys[levels, np.arange(len(X))], inputs

    def updates(self, batch: Batch) -> Messages:
        keys, inputs = self._located(batch.X)
        columns = {"X": inputs, "y": batch.y, "weight": batch.weight, "keys": batch.keys}
        return {POOLS: Message(keys, columns)}

    def add_updates(self, shard: Shard, updates: Messages) -> None:
        message = updates.get(POOLS)
        if message:
            table = shard.tables[POOLS] = _pools(shard)
            columns = message.columns
            batch = Batch(columns["X"], columns["y"], columns["weight"], columns["keys"])
            for key, rows in _by_key(message.keys):
                table.add(key, batch.take(rows), self.pool_size)

    def ask(self, X: Floats2) -> Messages:
        keys, inputs = self._located(X)
        return {POOLS: Message(keys, {"X": inputs})}

    def answer(self, shard: Shard, questions: Messages, outputs: Outputs) -> Messages:
        message = questions.get(POOLS)
        if message is None:
            return {}
        table, n = _pools(shard), len(message)
        predicted, sizes = np.zeros((n, outputs.n)), np.zeros(n)
        for key, rows in _by_key(message.keys):
            pool = table.pools.get(key)
            if pool:
                fitted = self._fitted(table, pool, key, outputs)
                answered = np.asarray(self.cell.answer(fitted, message.columns["X"][rows]))
                predicted[rows, : answered.shape[1]], sizes[rows] = answered, len(pool.rows)
        return {POOLS: Message(message.keys, {"outputs": predicted, "sizes": sizes})}

    def _fitted(self, table: PoolTable, pool: Pool, key: int, outputs: Outputs) -> Any:
        if pool.fitted is not None:
            return pool.fitted
        rows = pool.rows
        targets = Targets(rows.y, rows.weight, *outputs).dense()
        fitted = self.cell.learn(None, rows.X, targets, rows.weight, (key + self.seed) % 2**31)
        size = size_of(fitted)
        if table.fitted_bytes + size <= self.cache_ratio * table.row_bytes:
            pool.fitted, pool.fitted_bytes = fitted, size
        return fitted

    def outputs(self, answers: Messages) -> tuple[Floats2, Floats2]:
        """The estimators' outputs, (n, outputs), and the weights, (n, 2), of those and of the
        vector cells, which they lean on where pools are thin."""
        columns = answers[POOLS].columns
        needed = _TRUSTED_ROWS if len(self.crowded) else 1
        trust = np.minimum(columns["sizes"] / needed, 1.0)
        return columns["outputs"], np.column_stack([trust, 1 - trust])

    def conform(self, shard: Shard) -> None:
        _pools(shard).limit(self.pool_size, self.cache_ratio)

    def census(self, shard: Shard) -> Census:
        """The rows that each of `POOL_SIZES` would leave, and then the number of pools."""
        sizes = _pools(shard).sizes()
        return {POOLS: np.append(np.minimum(sizes[:, None], POOL_SIZES).sum(axis=0), len(sizes))}

    def _n_values(self, outputs: Outputs) -> int:
        return int((~self.encoding.signals.dated).sum()) + (1 if outputs.classify else outputs.n)

    def n_parameters(self, census: Census, outputs: Outputs) -> int:
        return int(census[POOLS][0]) * self._n_values(outputs)

    def within(self, census: Census, budget: float, outputs: Outputs) -> tuple[Self, str]:
        """The budget goes to rows first, and then to the cache."""
        *rows, n_pools = census[POOLS].tolist()
        needs = [pool_bytes(n, n_pools, self._n_values(outputs)) for n in rows]
        fitting = [k for k, need in enumerate(needs) if 2 * need <= budget]
        if not fitting:
            raise MemoryError(f"{n_pools:,} estimator cells do not fit. Raise max_memory.")
        size = min(self.pool_size, int(POOL_SIZES[fitting[0]]))
        ratio = self.cache_ratio
        while ratio > 1 and (1 + ratio) * needs[fitting[0]] > budget:
            ratio = max(ratio / 2, 1.0)
        smaller = replace(self, pool_size=size, cache_ratio=ratio)
        if size < self.pool_size:
            return smaller, f"each estimator now learns from at most {size:,} rows"
        if ratio < self.cache_ratio:
            return smaller, "fewer fitted estimators are kept"
        return self, ""

    def describe(self) -> dict[str, Any]:
        cell = getattr(self.cell, "estimator", self.cell)
        return {"cell": repr(cell), "rows per cell": self.pool_size}
