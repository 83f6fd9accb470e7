"""The periods that a window is made of, and how many rows each holds."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._engine.batch import Batch


@dataclass(frozen=True)
class Window:
    """The periods of `column` that a model holds, from `first` to `last`, each `period` long.

    ahead : later ones that it holds too.
    """

    column: int
    period: float
    first: int = -(2**62)
    last: int = 2**62
    ahead: tuple[int, ...] = ()

    @property
    def held(self) -> list[int]:
        return [*range(self.first, self.last + 1), *self.ahead]

    def including(self, periods: Iterable[float]) -> "Window":
        """With those of these periods that come after the last."""
        ahead = {int(period) for period in (*self.ahead, *periods) if period > self.last}
        return replace(self, ahead=tuple(sorted(ahead)))

    def merged(self, other: "Window") -> "Window":
        later = other if other.last > self.last else self
        return later.including(self.ahead + other.ahead)

    def periods(self, X: Floats2) -> Floats1:
        """A row without a time is in one before all others."""
        return np.nan_to_num(np.floor(X[:, self.column] / self.period), nan=-np.inf, neginf=-np.inf)

    def has(self, periods: Floats1) -> np.ndarray:
        inside = (periods >= self.first) & (periods <= self.last)
        return inside | np.isin(periods, self.ahead) if self.ahead else inside

    def holds(self, rows: Batch) -> np.ndarray:
        return self.has(self.periods(rows.X))


@dataclass(frozen=True)
class PeriodCounts:
    """A line of `table` is [period, class, rows, weight]. A regressor's class is 0."""

    table: Floats2 = field(default_factory=lambda: np.empty((0, 4)))

    @classmethod
    def of(cls, batch: Batch, window: Window, classify: bool) -> "PeriodCounts":
        ones = np.ones(len(batch))
        classes = batch.y[:, 0] if classify else 0 * ones
        return cls(
            np.column_stack([window.periods(batch.X), classes, ones, batch.weight])
        )._summed()

    def plus(self, other: "PeriodCounts", sign: float = 1.0) -> "PeriodCounts":
        return PeriodCounts(np.vstack([self.table, other.table * [1, 1, sign, sign]]))._summed()

    def _summed(self) -> "PeriodCounts":
        periods, classes = (np.unique(self.table[:, k], return_inverse=True)[1] for k in (0, 1))
        pairs = periods * (classes.max(initial=0) + 1) + classes
        _, firsts, lines = np.unique(pairs, return_index=True, return_inverse=True)
        sums = [np.bincount(lines, self.table[:, k], len(firsts)) for k in (2, 3)]
        table = np.column_stack([self.table[firsts, :2], *sums])
        return PeriodCounts(table[table[:, 2] != 0])

    def inside(self, window: Window) -> "PeriodCounts":
        return PeriodCounts(self.table[window.has(self.table[:, 0])])

    def with_classes(self, positions: Ints1) -> "PeriodCounts":
        """Each line's class is now at this position."""
        return PeriodCounts(np.column_stack([self.table[:, 0], positions, self.table[:, 2:]]))

    @property
    def n_rows(self) -> int:
        return int(self.table[:, 2].sum())

    def totals(self, n: int) -> Floats1:
        return np.bincount(self.table[:, 1].astype(np.intp), self.table[:, 3], n).astype(float)
