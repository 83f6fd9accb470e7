"""What a plan says of its cells when it is asked why."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1

BASE = "(base)"  # The name of the last column of contributions.


class CellRange(NamedTuple):
    """A cell's range along one aspect of a column, in the units of `Schema.read`.

    column : a position, or the name of an axis that is made from several columns.
    aspect : "number"; for a time, "date", "day" (hours), "week" (days from Monday), "year"
        (days), or "since" (seconds after column `origin`).
    low, high : above `low`, up to `high`. Either may be infinite; both are NaN for no values.
    missing : whether the cell also holds the rows that have no value.
    at : where the row lies, on an axis that is made from several columns.
    """

    column: int | str
    aspect: str
    low: float
    high: float
    missing: bool = False
    origin: int = -1
    at: float = np.nan


class Among(NamedTuple):
    """A cell's categories. Models keep hashes and not names, so `holds` tests given codes.

    n_known : how many of the categories that the plan knows are in the cell.
    rare : whether it also takes those that the plan does not know.
    """

    column: int
    holds: Callable[[Floats1], np.ndarray]
    n_known: int
    rare: bool


class Exactly(NamedTuple):
    """The one value, in the units of `Schema.read`, that a keyed cell has in a column."""

    column: int
    value: float


class Word(NamedTuple):
    """A token of the row, as in `_core.bags.Tokens`; or None, for all those that have no line."""

    column: int
    token: int | None


class Share(NamedTuple):
    """One cell's part in an answer, which is the sum of `weight * output` over the shares.

    rows : the weight of the rows that the cell has learned.
    output : (outputs,), in the units of y, or a score for each class in the model's own order.
    """

    lattice: int
    level: int
    kind: str
    rows: float
    weight: float
    output: Floats1
    extents: tuple[CellRange | Among | Exactly | Word, ...]


def by_row(explanations: Sequence[list[Share]]) -> np.ndarray:
    return np.fromiter(explanations, object, len(explanations))


def rounded(value: float, tolerance: float) -> float:
    """The shortest decimal within `tolerance` of `value`."""
    if abs(value) < tolerance:
        return 0.0
    shortened = (float(f"{value:.{digits}e}") for digits in range(17))
    return next((short for short in shortened if abs(short - value) < tolerance), value)
