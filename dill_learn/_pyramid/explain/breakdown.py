"""A number for each row, taken apart by column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1


def chosen(values: Floats2, outputs: Ints1) -> Floats1:
    """values[i, outputs[i]]."""
    return values[np.arange(len(values)), outputs]


@dataclass
class Breakdown:
    """Row i comes to `base[i]` plus the sum of `moves[i]`, which is (n, columns)."""

    base: Floats1
    moves: Floats2

    @property
    def total(self) -> Floats1:
        return self.base + self.moves.sum(axis=1)

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> "Breakdown":
        return cls(np.zeros(shape[0]), np.zeros(shape))

    def add(self, other: "Breakdown", factor: Floats1) -> None:
        self.base += factor * other.base
        self.moves += factor[:, None] * other.moves

    def spread(self, amount: Floats1) -> "Breakdown":
        """An amount that this number has caused, by column. Each gets its move times the ratio
        of the amount to all the moves, unless those cancel."""
        rise = self.moves.sum(axis=1)
        doubt = 0.1 * (self.moves**2).sum(axis=1) + 1e-300
        slope = amount * rise / (rise**2 + doubt)
        return Breakdown(np.zeros(len(amount)), slope[:, None] * self.moves).settled(amount)

    def through(self, function: Callable[[Floats1], Floats1]) -> "Breakdown":
        """Of function(total): the moves are multiplied by its slope from the base to the total."""
        rise, start = self.moves.sum(axis=1), function(self.base)
        least = 1e-9 * np.abs(self.base) + 1e-300
        rise = np.where(np.abs(rise) > least, rise, least)
        return Breakdown(start, ((function(self.base + rise) - start) / rise)[:, None] * self.moves)

    def settled(self, total: Floats1) -> "Breakdown":
        """What is left to reach `total` is shared by the size of the moves. Where nothing has
        moved, it goes to the base."""
        rest, sizes = total - self.total, np.abs(self.moves)
        whole = sizes.sum(axis=1)
        moved = whole > 1e-9 * np.abs(rest)
        sizes *= np.divide(rest, whole, out=np.zeros(len(rest)), where=moved)[:, None]
        return Breakdown(self.base + rest * ~moved, np.add(sizes, self.moves, out=sizes))


def by_column(moves: Floats2, columns: np.ndarray, n_columns: int) -> Floats2:
    """From the moves of signals, of which the first are the columns themselves."""
    out = np.zeros((len(moves), n_columns))
    n_own = int(np.count_nonzero(columns == np.arange(len(columns))))
    out[:, :n_own] = moves[:, :n_own]
    for signal in range(n_own, len(columns)):
        out[:, columns[signal]] += moves[:, signal]
    return out
