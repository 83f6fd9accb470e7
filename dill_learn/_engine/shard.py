"""A shard: the cells, from every lattice, whose keys fall in one run of buckets."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from dill_learn._core.hashing import shard_of
from dill_learn._core.jit import Ints1, Keys1, kernel
from dill_learn._core.table import SumTable, Table


@kernel
def _by_owner(owners: Ints1, n_shards: int) -> tuple[Ints1, Ints1]:
    """A counting sort: the positions in order of owner, and where each owner's end."""
    ends = np.zeros(n_shards + 1, np.int64)
    for owner in owners:
        ends[owner + 1] += 1
    ends, order = np.cumsum(ends), np.empty(len(owners), np.int64)
    for position, owner in enumerate(owners):
        order[ends[owner]] = position
        ends[owner] += 1
    return order, ends[:n_shards]


def positions_by_owner(keys: np.ndarray, n_shards: int) -> list[np.ndarray]:
    """For each shard, the positions of the keys it owns, in their order."""
    order, ends = _by_owner(shard_of(keys, n_shards), n_shards)
    return np.split(order, ends[:-1])


@dataclass
class Shard:
    """Tables by name. A table in which nothing has been learned may be absent."""

    tables: dict[str, Table] = field(default_factory=dict)

    @property
    def n_cells(self) -> int:
        """Tables whose names begin with "_" hold a layout's own counts, and no cells."""
        return sum(len(table) for name, table in self.tables.items() if not name.startswith("_"))

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    def __sizeof__(self) -> int:
        return self.nbytes

    def copy(self) -> "Shard":
        return Shard({name: table.copy() for name, table in self.tables.items()})

    def include(self, other: "Shard") -> None:
        """Take over the cells of `other`, which is left as it was."""
        for name, table in other.tables.items():
            if name in self.tables:
                self.tables[name].include(table)
            else:
                self.tables[name] = table.copy()

    def fetch(self, keys: dict[str, Keys1]) -> "Shard":
        """Copies of the cells with these distinct keys, from those `SumTable`s that are here."""
        found = Shard()
        for name, wanted in keys.items():
            table = self.tables.get(name)
            if isinstance(table, SumTable):
                rows = table.find(np.ascontiguousarray(wanted))
                found.tables[name] = table.take(rows[rows >= 0])
        return found

    def only(self, name: str) -> "Shard":
        """With that table alone, if it is here, and not copied."""
        return Shard({name: self.tables[name]} if name in self.tables else {})

    def split(self, n_shards: int) -> list["Shard"]:
        """Copies of the cells, by their owner among `n_shards`."""
        pieces = [Shard() for _ in range(n_shards)]
        for name, table in self.tables.items():
            for piece, rows in zip(pieces, positions_by_owner(table.keys, n_shards), strict=True):
                if len(rows):
                    piece.tables[name] = table.take(rows)
        return pieces

    def piece(self, index: int, n_shards: int) -> "Shard":
        """`split(n_shards)[index]`, without copying the others."""
        rows = {
            name: np.flatnonzero(shard_of(table.keys, n_shards) == index)
            for name, table in self.tables.items()
        }
        return Shard({name: self.tables[name].take(r) for name, r in rows.items() if len(r)})

    @staticmethod
    def join(shards: Iterable["Shard"]) -> "Shard":
        whole = Shard()
        for shard in shards:
            whole.include(shard)
        return whole
