"""Families of nested lattices: what they are planned for, what they cost, and how they are
tuned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.lattices.nested.base import Lattice

_LARGE_ROWS = 150_000  # Above this, learning outweighs planning, and costly cells must gain more.
_LEAN_ROW_BYTES = 500  # With less budget for each row, many fine lattices would only be coarsened.
_BASE_BYTES = 100e6  # The most that one kind of cell may take, however few the rows.
_ROW_BYTES = 180.0  # Each row adds this much, so that cells stay in proportion to a long table.
_OVERSHOOT = 3.0  # How many times the budget it may aim at, so that coarsening has some choice.
_BYTES_COST = 0.002  # The share of the loss that cells as large as the table itself must remove.
_LEAST_TABLE_BYTES = 6e6  # A smaller table counts as this large, since a few megabytes cost little.
# That a setting is tuned by, either way. A loss that tends to 0 would never stop it.
_MOST_STEPS = 6


@dataclass(frozen=True)
class Requirements:
    """What an ensemble is planned for.

    cell : the one kind of cell allowed, or "auto".
    expected_rows : how many rows it is likely to learn.
    budget : bytes for its cells.
    portion : how much of the usual size to aim at, where other lattices learn the same rows.
    trickle : whether rows come a few at a time, so that each call must be cheap.
    """

    cell: str
    n_lattices: int | None
    expected_rows: int
    budget: int
    trickle: bool
    seed: int
    portion: float = 1.0
    streaming: bool = False

    @property
    def large(self) -> bool:
        return self.expected_rows > _LARGE_ROWS

    @property
    def lean(self) -> bool:
        """Whether time or memory is short, so that a few sparse lattices are the better buy."""
        return self.large or self.budget < _LEAN_ROW_BYTES * self.expected_rows

    @property
    def aim(self) -> float:
        """The most bytes that one kind of cell should come to: in proportion to the rows, and past
        the budget only so far that coarsening has some choice."""
        return min(
            _OVERSHOOT * self.budget,
            self.portion * (_BASE_BYTES + _ROW_BYTES * self.expected_rows),
        )

    def allows(self, kind: str) -> bool:
        return self.cell in ("auto", kind)

    def cost_of(self, nbytes: float, n_columns: int) -> float:
        """The share of the loss that repays so many bytes of cells."""
        table_bytes = 8 * self.expected_rows * (n_columns + 1)
        return _BYTES_COST * nbytes / max(table_bytes, _LEAST_TABLE_BYTES)


class Family(NamedTuple):
    """Lattices of one kind, whose weights sum to 1.

    predicted : their prediction of the validation rows.
    nbytes : what their cells should come to, once they have learned the expected rows.
    """

    lattices: list[Lattice]
    predicted: Floats2
    nbytes: float


def descend(
    loss: Callable[[tuple[int, ...]], float], n_settings: int, least_gain: float
) -> tuple[int, ...]:
    """Walk each whole-numbered setting away from 0, while a step removes `least_gain` of the
    loss."""
    best = (0,) * n_settings
    losses = {best: loss(best)}
    for _ in range(2):
        for k in range(n_settings):
            for step in (1, -1):
                while abs(best[k] + step) <= _MOST_STEPS:
                    point = (*best[:k], best[k] + step, *best[k + 1 :])
                    if point not in losses:
                        losses[point] = loss(point)
                    if losses[point] >= losses[best] * (1 - least_gain):
                        break
                    best = point
    return best
