"""The contract of a part: one kind of lattice in a pyramid, with its own tables of sums.

To add a kind, subclass `Part` in a new file. `PartTables` then shards, sends, counts and coarsens
the tables of any plan that has one.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch

Tables = Mapping[str, SumTable]  # Readable tables, by name.


class Outputs(NamedTuple):
    """What the model predicts: `n` classes, or `n` targets."""

    classify: bool
    n: int


class Step(NamedTuple):
    """One step of coarsening: the cells of one group, in each of these tables, are dropped.

    fineness : about log2 of the numbers that such cells can hold. The finest steps go first.
    """

    fineness: float
    tables: tuple[str, ...]
    group: int


class Part(ABC):
    """Frozen rules, and no cells. Table names are stored, and unique within a plan.

    additive : whether cells are plain sums, which end with an equal run for each output in turn.
        Otherwise what they learn depends on what they hold.
    expires : whether a window takes rows out of its cells.
    chunk_rows : the most rows that it is given at once, to learn or to predict.
    """

    additive: ClassVar[bool] = True
    expires: ClassVar[bool] = True
    chunk_rows: ClassVar[int] = 32_768

    @abstractmethod
    def widths(self, n_outputs: int) -> dict[str, int]:
        """Its tables, and how many sums a cell of each holds."""

    @abstractmethod
    def nbytes(self, n_outputs: int) -> int:
        """The size of the rules, and of what `readable` caches."""

    @abstractmethod
    def keys(self, X: Floats2) -> Iterator[tuple[str, np.ndarray]]:
        """Tables, each with the keys that predicting reads in it: in any shape, with repeats."""

    @abstractmethod
    def learn(
        self, table: Callable[[str], SumTable], batch: Batch, outputs: Outputs, threads: int
    ) -> None:
        """Add the rows to their cells. `table` gives a writable table by name."""

    def learn_chunks(
        self, table: Callable[[str], SumTable], chunks: list[Batch], outputs: Outputs, threads: int
    ) -> None:
        """`learn` each in turn. The number of threads may change no sum."""
        for chunk in chunks:
            self.learn(table, chunk, outputs, threads)

    def readable(self, name: str, table: SumTable, n_outputs: int) -> SumTable:
        """The form of a table that predicting reads, and that owners answer from.

        A cell of zeros must read as no cell at all.
        """
        return table

    @property
    def uses_blas(self) -> bool:
        """If so, BLAS is held to one thread, since its own threads would change the rounding."""
        return False

    @abstractmethod
    def count(self, name: str, keys: Keys1) -> np.ndarray:
        """How many of a table's keys are in each of its groups, (groups,), zeros included.

        A group is the cells that one `Step` drops, such as a level.
        """

    def expected_cells(self, name: str, n_rows: int) -> float:
        """A generous guess at how many cells of a table this many rows are in."""
        return np.inf

    def steps(self, n_outputs: int) -> list[Step]:
        """Every step of coarsening that is left, finest first, in an order that the rules fix."""
        return []

    def freed(self, name: str, step: Step, counts: np.ndarray) -> float:
        """How many cells of a table a step frees, after those before it. It may say too many."""
        return float(counts[step.group])

    def coarsened(self, steps: Sequence[Step]) -> tuple[Self, str]:
        """The part after the first few of its `steps`, and what was given up, in words."""
        return self, ""

    def earlier_tables(self, name: str, n_outputs: int) -> Iterator[tuple[str, Floats1]]:
        """The names that a table may have had before, each with the factors, (width,), by which
        its sums carry over."""
        return iter(())

    def rekeyed(self, name: str, keys: Keys1) -> Keys1:
        """The keys that cells have now. Cells that come to share one are added up."""
        return keys

    @abstractmethod
    def keeps(self, name: str, table: SumTable) -> np.ndarray:
        """Which cells of a table, (cells,), are still wanted: not coarsened away, nor empty."""

    def same_tables(self, previous: Self) -> bool:
        """Whether it keeps every cell that `previous`, whose widths are the same, kept."""
        return previous is self

    def shared_with(self, other: Self) -> Self | None:
        """If additive: the part that the cells of both can conform to, or None."""
        return None

    @abstractmethod
    def lattice_counts(self) -> Counter[str]:
        """How many lattices it has of each kind."""

    def describe(self) -> dict[str, Any]:
        """As `Plan.describe`."""
        return {}
