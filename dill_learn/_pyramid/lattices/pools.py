"""Cells that keep a bounded sample of their rows, and the estimator fitted to it."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from dill_learn._core.jit import Keys1
from dill_learn._core.table import Table
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.picking import smallest

_OVERHEAD = 800  # Bytes of Python objects around each cell's arrays.


@dataclass(eq=False)
class Pool:
    """One cell's distinct rows with the smallest content hashes, in the order of those.

    The rows never change: a cell that learns gets a new pool. `fitted` is only a cache.
    """

    rows: Batch
    fitted: Any = None
    fitted_bytes: int = 0


@dataclass
class PoolTable(Table):
    pools: dict[int, Pool] = field(default_factory=dict)

    @property
    def keys(self) -> Keys1:
        return np.fromiter(self.pools, np.uint64, len(self.pools))

    @property
    def row_bytes(self) -> int:
        return sum(pool.rows.nbytes + _OVERHEAD for pool in self.pools.values())

    @property
    def fitted_bytes(self) -> int:
        return sum(pool.fitted_bytes for pool in self.pools.values())

    @property
    def nbytes(self) -> int:
        return self.row_bytes + self.fitted_bytes

    def take(self, rows: np.ndarray) -> Self:
        return type(self)({key: self.pools[key] for key in self.keys[rows].tolist()})

    def include(self, other: Self) -> None:
        self.pools.update(other.pools)

    def add(self, key: int, rows: Batch, size: int) -> None:
        """A full pool that none of the rows gets into keeps its fitted estimator."""
        pool = self.pools.get(key)
        if pool:
            if len(pool.rows) >= size and rows.keys.min() > pool.rows.keys[-1]:
                return
            rows = Batch.join([pool.rows, rows])
        self.pools[key] = Pool(smallest(rows, size))

    def limit(self, size: int, cache_ratio: float) -> None:
        """Cut pools down to `size` rows, and the fitted estimators to their allowance."""
        for key, pool in self.pools.items():
            if len(pool.rows) > size:
                self.pools[key] = Pool(smallest(pool.rows, size))
        excess = self.fitted_bytes - cache_ratio * self.row_bytes
        for key, pool in self.pools.items():
            if excess > 0 and pool.fitted_bytes:
                self.pools[key], excess = Pool(pool.rows), excess - pool.fitted_bytes

    def sizes(self) -> np.ndarray:
        return np.array([len(pool.rows) for pool in self.pools.values()], np.int64)

    def to_state(self) -> dict[str, Any]:
        return {"keys": self.keys, "pools": list(self.pools.values())}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(dict(zip(state["keys"].tolist(), state["pools"], strict=True)))


def pool_bytes(n_rows: int, n_pools: int, n_values: int) -> int:
    """What `row_bytes` comes to, for rows of this many inputs and targets."""
    return 8 * (n_values + 2) * n_rows + _OVERHEAD * n_pools
