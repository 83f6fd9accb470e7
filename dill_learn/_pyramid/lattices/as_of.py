"""An as-of join, in sums: what some rows' recent cells held at a cutoff before each row's time.

A call that brings a long stretch of time leaves cells that know all of it. While it is learned,
each row is also added to the first cutoff of its key that it is in time for. A running sum over a
key's cutoffs then gives the cell as it stood at each. There are no more sums than cutoffs.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from dill_learn._core.hashing import hash_coordinates
from dill_learn._core.jit import Floats2, Keys1, OutFloats2, kernel
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Fetch
from dill_learn._pyramid.lattices.part import Outputs, Part
from dill_learn._pyramid.lattices.recent import Recent, RecentLattice

_TICK_BITS = np.uint64(20)


@kernel
def _accumulate(sums: OutFloats2, keys: Keys1) -> None:
    """A running sum down the rows, which starts again wherever the key changes."""
    for i in range(1, len(sums)):
        if keys[i] == keys[i - 1]:
            for j in range(sums.shape[1]):
                sums[i, j] += sums[i - 1, j]


def _codes(lattice: RecentLattice, X: Floats2, ticks: np.ndarray) -> Keys1:
    """Numbers that sort by key, and then by tick."""
    ticks = np.clip(ticks, 0, 2 ** int(_TICK_BITS) - 1).astype(np.uint64)
    return lattice.keys(X) >> _TICK_BITS << _TICK_BITS | ticks


def _keys(codes: Keys1) -> Keys1:
    return hash_coordinates(codes.view(np.int64).reshape(-1, 1))


def _name(lattice: RecentLattice) -> str:
    return f"_as-of-{lattice.name}"


@dataclass(frozen=True)
class AsOf(Part):
    """It is in a plan for one call only.

    codes : for each lattice of `recent`, the sorted `_codes` of the cutoffs.
    """

    expires: ClassVar[bool] = False

    recent: Recent
    codes: tuple[Keys1, ...]

    @classmethod
    def of(cls, recent: Recent, X: Floats2, cutoffs: np.ndarray) -> Self:
        return cls(
            recent, tuple(np.unique(_codes(lattice, X, cutoffs)) for lattice in recent.lattices)
        )

    def widths(self, n_outputs: int) -> dict[str, int]:
        return {_name(lattice): lattice.width(n_outputs) for lattice in self.recent.lattices}

    def nbytes(self, n_outputs: int) -> int:
        return sum(codes.nbytes for codes in self.codes)

    def keys(self, X: Floats2) -> Iterator[tuple[str, np.ndarray]]:
        return iter(())

    def learn(
        self, table: Callable[[str], SumTable], batch: Batch, outputs: Outputs, threads: int
    ) -> None:
        values, ticks = self.recent.values(batch, outputs), self.recent.clock.ticks(batch.X)

        def add(job: tuple[RecentLattice, Keys1, SumTable]) -> None:
            lattice, cutoffs, sums = job
            codes = _codes(lattice, batch.X, ticks)
            found = cutoffs[np.searchsorted(cutoffs, codes).clip(max=len(cutoffs) - 1)]
            asked = np.flatnonzero((found >= codes) & ((found ^ codes) >> _TICK_BITS == 0))
            sums.add(_keys(found[asked]), values[asked])

        tables = [table(_name(lattice)) for lattice in self.recent.lattices]
        in_threads(add, list(zip(self.recent.lattices, self.codes, tables, strict=True)), threads)

    def sums(
        self, fetch: Fetch, X: Floats2, cutoffs: np.ndarray, n_outputs: int
    ) -> Iterator[tuple[RecentLattice, Floats2]]:
        """For each lattice, the sums of the call's rows up to these rows' cutoffs, (n, width)."""
        for lattice, codes in zip(self.recent.lattices, self.codes, strict=True):
            sums = fetched(fetch, _name(lattice), _keys(codes), lattice.width(n_outputs))
            _accumulate(sums, codes >> _TICK_BITS)
            yield lattice, sums[np.searchsorted(codes, _codes(lattice, X, cutoffs))]

    def count(self, name: str, keys: Keys1) -> np.ndarray:
        return np.array([len(keys)])

    def expected_cells(self, name: str, n_rows: int) -> float:
        return min(n_rows, max(map(len, self.codes)))

    def keeps(self, name: str, table: SumTable) -> np.ndarray:
        return np.ones(len(table), bool)

    def lattice_counts(self) -> Counter[str]:
        return Counter()


def fetched(fetch: Fetch, name: str, keys: Keys1, width: int) -> Floats2:
    """The cell of each key, (n, width), or zeros where there is none."""
    sums, table = np.zeros((len(keys), width)), fetch({name: np.unique(keys)}).tables.get(name)
    if isinstance(table, SumTable) and len(table):
        rows = table.find(keys)
        sums[rows >= 0, : table.width] = table.sums[rows[rows >= 0], :width]
    return sums
