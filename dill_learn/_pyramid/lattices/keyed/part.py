"""The keyed part: a lattice for each ID column, pair of columns or column of words."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS, KeyedLattice, folded
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.lattices.part import Outputs, Part, Step

# The bits of a key that each step of coarsening leaves. The top 12 say who owns the cell.
_BITS = (36, 32, *range(30, 11, -1), 0)
_FAVOUR = 4.0  # An ID's cell is worth about 2 ** this many of a nested lattice's finest.


@dataclass(frozen=True)
class KeyedPart(Part):
    """Cells learn (y - centre) / scale. They owe nothing else to the plan, and so outlive it.

    Short of memory, a lattice reads fewer bits of its keys, so that values share cells. Sums of
    sums are sums, so that does not depend on row order; and a frequent value outweighs the rare
    ones that it shares with.

    unit : the weight of an ordinary row.
    """

    lattices: tuple[KeyedLattice, ...]
    centre: Floats1
    scale: Floats1
    unit: float

    @cached_property
    def by_name(self) -> dict[str, KeyedLattice]:
        return {lattice.name: lattice for lattice in self.lattices}

    def without(self, other: "KeyedPart | None") -> Self:
        """Only the lattices that `other` lacks."""
        known = other.by_name if other else {}
        return replace(
            self, lattices=tuple(lattice for lattice in self.lattices if lattice.name not in known)
        )

    def widths(self, n_outputs: int) -> dict[str, int]:
        return {name: lattice.width(n_outputs) for name, lattice in self.by_name.items()}

    def nbytes(self, n_outputs: int) -> int:
        return sum(lattice.nbytes for lattice in self.lattices)

    def keys(self, X: Floats2) -> Iterator[tuple[str, np.ndarray]]:
        return ((name, lattice.keys(X)) for name, lattice in self.by_name.items() if lattice.bits)

    def targets(self, batch: Batch, outputs: Outputs) -> Targets:
        y = batch.y if outputs.classify else (batch.y - self.centre) / self.scale
        return Targets(y, batch.weight, *outputs)

    def count(self, name: str, keys: Keys1) -> np.ndarray:
        return np.array([len(keys)])

    def expected_cells(self, name: str, n_rows: int) -> float:
        lattice = self.by_name[name]
        return min(np.inf if lattice.kind == "words" else n_rows, 2.0**lattice.bits)

    def steps(self, n_outputs: int) -> list[Step]:
        """A step's group is the number of bits that it leaves."""
        steps = [
            Step(max(bits, 11) + float(np.log2(lattice.width(n_outputs))) - _FAVOUR, (name,), bits)
            for name, lattice in self.by_name.items()
            for bits in _BITS
            if bits < lattice.bits
        ]
        return sorted(steps, reverse=True)

    def freed(self, name: str, step: Step, counts: np.ndarray) -> float:
        """Hashes fall at random, so this is the expected number, and several deviations more."""
        cells, now = float(counts[0]), self.by_name[name].bits

        def left(bits: int) -> float:
            if bits >= now:
                return cells
            vacancy = np.log1p(-min(cells / 2.0**now, 1 - 1e-12)) * 2.0 ** (now - bits)
            return -(2.0**bits) * np.expm1(vacancy) if bits else 0.0

        before = min((bits for bits in _BITS if bits > step.group), default=KEY_BITS)
        expected = max(left(before) - left(step.group), 0.0)
        return expected + 6 * np.sqrt(expected)

    def coarsened(self, steps: Sequence[Step]) -> tuple[Self, str]:
        bits = {step.tables[0]: step.group for step in steps}
        fewest = min(bits.values())
        fate = f"share as few as {2**fewest:,} cells" if fewest else "share cells, or were given up"
        return self._with_bits(bits), f"the values of {len(bits)} keyed lattice(s) {fate}"

    def _with_bits(self, bits: Mapping[str, int]) -> Self:
        lattices = (
            lattice.with_bits(bits.get(lattice.name, KEY_BITS)) for lattice in self.lattices
        )
        return replace(self, lattices=tuple(lattices))

    def keeps(self, name: str, table: SumTable) -> np.ndarray:
        return (table.values[:, 0] > 1e-9 * self.unit) & (self.by_name[name].bits > 0)

    def rekeyed(self, name: str, keys: Keys1) -> Keys1:
        bits = self.by_name[name].bits
        return folded(keys, bits) if 0 < bits < KEY_BITS else keys

    def shared_with(self, other: Self) -> Self | None:
        if self.by_name.keys() != other.by_name.keys():
            return None
        return self._with_bits({name: lattice.bits for name, lattice in other.by_name.items()})

    def lattice_counts(self) -> Counter[str]:
        return Counter(lattice.kind for lattice in self.lattices if lattice.bits)


@dataclass(frozen=True)
class Keyed(KeyedPart):
    """Its cells hold the rows of all times alike, and the blend reads them."""

    @cached_property
    def singles(self) -> dict[int, int]:
        """For each column that has a plain lattice to itself, that lattice's position."""
        plain = [
            (j, lattice.columns)
            for j, lattice in enumerate(self.lattices)
            if lattice.kind == "keyed"
        ]
        return {int(columns[0]): j for j, columns in plain if len(columns) == 1}

    @property
    def worded(self) -> tuple[int, ...]:
        """The columns that have a word lattice."""
        return tuple(
            sorted(int(lattice.columns[0]) for lattice in self.lattices if lattice.kind == "words")
        )

    def learn(
        self, table: Callable[[str], SumTable], batch: Batch, outputs: Outputs, threads: int
    ) -> None:
        targets = self.targets(batch, outputs)
        pairs = [(lattice, table(name)) for name, lattice in self.by_name.items() if lattice.bits]
        in_threads(lambda pair: pair[0].learn(pair[1], batch.X, targets), pairs, threads)
