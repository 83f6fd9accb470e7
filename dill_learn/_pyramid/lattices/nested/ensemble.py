"""An ensemble: the lattices that were planned together, on one sample, with one encoding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, kernel
from dill_learn._core.table import SumTable
from dill_learn._pyramid.calibration import PowerCalibrator
from dill_learn._pyramid.encoding.view import Encoding, View
from dill_learn._pyramid.intervals import Intervals
from dill_learn._pyramid.lattices.nested.base import Lattice
from dill_learn._pyramid.lattices.part import Tables


def weights_at(lattice: Lattice, table: SumTable, view: View, level: int) -> Floats1:
    """The weight learned in each row's cell at one level."""
    rows = table.find(lattice.geometry.keys(view)[level])
    return np.where(rows >= 0, table.sums[rows, 0], 0.0) if len(table) else np.zeros(len(view))


@dataclass(frozen=True)
class Mixture:
    """Lattices whose weights sum to 1. Support is counted in the cells nearest `support_depth`.

    calibration : a classifier's, from the lattices' shares to probabilities.
    intervals : a regressor's, of scaled targets. They answer in a plan that has none of its own.
    """

    lattices: tuple[Lattice, ...]
    calibration: PowerCalibrator | None
    support_depth: float
    intervals: Intervals | None = None

    def raw(self, tables: Tables, view: View, n_outputs: int) -> Floats2:
        out, classify = np.zeros((len(view), n_outputs)), self.calibration is not None
        for lattice in self.lattices:
            if lattice.weight:
                table = tables[lattice.name]
                lattice.predict(table, view, lattice.find(table, view), out, classify)
        return np.maximum(out, 0.0, out=out) if classify else out

    def support(self, tables: Tables, view: View) -> Floats1:
        counts = []
        for lattice in self.lattices:
            if lattice.kind != "rbf":
                level = int(np.abs(lattice.geometry.depths - self.support_depth).argmin())
                counts.append(weights_at(lattice, tables[lattice.name], view, level))
        return np.maximum(np.mean(counts, axis=0), 0.0)

    def changed(self, change: Callable[[Lattice], Lattice]) -> "Mixture":
        return replace(self, lattices=tuple(map(change, self.lattices)))


@kernel
def _beyond(values: Floats2, low: Floats1, high: Floats1) -> np.ndarray:
    """Whether any of a row's values is outside [low, high]: (n, d) -> (n,). NaN is inside."""
    out = np.empty(len(values), np.bool_)
    for i in range(len(values)):
        outside = 0
        for j in range(values.shape[1]):
            outside += (values[i, j] < low[j]) | (values[i, j] > high[j])
        out[i] = outside > 0
    return out


@dataclass(frozen=True)
class Domain:
    """Where the sample was: each signal's range, with a margin, and each class's share.

    closed : whether a new value of a column with few categories lies outside it too.
    """

    low: Floats1
    high: Floats1
    class_shares: Floats1
    closed: bool = True

    def beyond(self, values: Floats2) -> np.ndarray:
        return _beyond(values, self.low, self.high)


@dataclass(frozen=True)
class Ensemble:
    """Cells learn (y - centre) / scale.

    origin : the same for two ensembles only if they were planned alike.
    importances : each column's share of what the planner's cuts gained.
    dated : lattices that also have the date as an axis. They answer for the dates at which
        `calendar`, a lattice over the date alone, has rows; `mixture` answers for all others.
    share : of the model's output.
    missed : the weight of rows that came before it, and that it knows only by the sample.
    """

    origin: str
    encoding: Encoding
    centre: Floats1
    scale: Floats1
    domain: Domain
    importances: Floats1
    mixture: Mixture
    dated: Mixture | None = None
    calendar: Lattice | None = None
    share: float = 1.0
    missed: float = 0.0

    @cached_property
    def lattices(self) -> tuple[Lattice, ...]:
        if self.dated is None or self.calendar is None:
            return self.mixture.lattices
        return (*self.mixture.lattices, *self.dated.lattices, self.calendar)

    @cached_property
    def nbytes(self) -> int:
        fixed = self.encoding.nbytes + 3 * self.domain.low.nbytes + 4096 * len(self.centre)
        return fixed + sum(lattice.nbytes for lattice in self.lattices)

    def changed(self, change: Callable[[Lattice], Lattice]) -> "Ensemble":
        return replace(
            self,
            mixture=self.mixture.changed(change),
            dated=self.dated and self.dated.changed(change),
            calendar=self.calendar and change(self.calendar),
        )

    def on_learned_dates(self, tables: Tables, view: View) -> np.ndarray:
        """Which rows `dated` answers for."""
        if self.calendar is None or len(self.calendar.geometry) < 2:
            return np.zeros(len(view), bool)
        return weights_at(self.calendar, tables[self.calendar.name], view, -1) > 1e-9


def padded_sum(*by_column: Floats1) -> Floats1:
    """A part that was planned before a column came has no number for it."""
    width = max(map(len, by_column))
    return np.sum([np.pad(shares, (0, width - len(shares))) for shares in by_column], axis=0)
