"""A generation: the lattices that were planned together, on one sample, with one encoding."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dill_learn._lattice.jit import Floats1, Floats2, kernel
from dill_learn._lattice.stored import stored
from dill_learn._lattice.table import SumTable
from dill_learn._pyramid.calibration import Sharpening, Spread
from dill_learn._pyramid.encoding import Encoding, View
from dill_learn._pyramid.member import Member

Tables = Mapping[str, SumTable]  # Readable tables, by member's name.


def weights_at(member: Member, table: SumTable, view: View, level: int) -> Floats1:
    """The weight learned in each row's cell at one level."""
    rows = table.find(member.geometry.keys(view)[level])
    return np.where(rows >= 0, table.sums[rows, 0], 0.0) if len(table) else np.zeros(len(view))


@stored("pyramid.blend")
@dataclass(frozen=True)
class Blend:
    """Members whose weights sum to 1. Support is counted in the cells nearest `support_depth`."""

    members: tuple[Member, ...]
    calibration: Sharpening | Spread
    support_depth: float

    def raw(self, tables: Tables, view: View, n_outputs: int) -> Floats2:
        out, classify = np.zeros((len(view), n_outputs)), isinstance(self.calibration, Sharpening)
        for member in self.members:
            if member.weight:
                table = tables[member.name]
                member.predict(table, view, member.find(table, view), out, classify)
        return np.maximum(out, 0.0, out=out) if classify else out

    def support(self, tables: Tables, view: View) -> Floats1:
        counts = []
        for member in self.members:
            if member.kind != "rbf":
                level = int(np.abs(member.geometry.depths - self.support_depth).argmin())
                counts.append(weights_at(member, tables[member.name], view, level))
        return np.maximum(np.mean(counts, axis=0), 0.0)

    def changed(self, change: Callable[[Member], Member]) -> "Blend":
        return replace(self, members=tuple(map(change, self.members)))


@kernel
def _beyond(values: Floats2, low: Floats1, high: Floats1) -> np.ndarray:
    out = np.empty(len(values), np.bool_)
    for i in range(len(values)):
        outside = 0
        for j in range(values.shape[1]):
            outside += (values[i, j] < low[j]) | (values[i, j] > high[j])
        out[i] = outside > 0
    return out


@stored("pyramid.territory")
@dataclass(frozen=True)
class Territory:
    """Where the sample was: the range of each signal, with a margin, and the share of each class.

    strays : the share of held-out rows that lay outside it all the same.
    """

    low: Floats1
    high: Floats1
    class_shares: Floats1
    strays: float = 0.0

    def beyond(self, values: Floats2) -> np.ndarray:
        return _beyond(values, self.low, self.high)


@stored("pyramid.generation")
@dataclass(frozen=True)
class Generation:
    """Cells learn (y - centre) / scale.

    origin : the same for two generations only if they were planned alike.
    importances : each column's share of what the planner's cuts gained.
    dated : lattices that also have the date as an axis. They answer for the dates at which
        `calendar`, a lattice over the date alone, has rows; `blend` answers for all others.
    share : of the model's output.
    missed : the weight of rows that came before it, and that it knows only by the sample.
    """

    origin: str
    encoding: Encoding
    centre: Floats1
    scale: Floats1
    territory: Territory
    importances: Floats1
    blend: Blend
    dated: Blend | None = None
    calendar: Member | None = None
    share: float = 1.0
    missed: float = 0.0

    @cached_property
    def members(self) -> tuple[Member, ...]:
        if self.dated is None or self.calendar is None:
            return self.blend.members
        return (*self.blend.members, *self.dated.members, self.calendar)

    @cached_property
    def nbytes(self) -> int:
        fixed = self.encoding.nbytes + 3 * self.territory.low.nbytes + 4096 * len(self.centre)
        return fixed + sum(member.nbytes for member in self.members)

    def changed(self, change: Callable[[Member], Member]) -> "Generation":
        return replace(
            self,
            blend=self.blend.changed(change),
            dated=self.dated and self.dated.changed(change),
            calendar=self.calendar and change(self.calendar),
        )

    def on_learned_dates(self, tables: Tables, view: View) -> np.ndarray:
        """Which rows `dated` answers for."""
        if self.calendar is None or len(self.calendar.geometry) < 2:
            return np.zeros(len(view), bool)
        return weights_at(self.calendar, tables[self.calendar.name], view, -1) > 1e-9

    def result(self, tables: Tables, view: View, what: str, n_outputs: int) -> np.ndarray:
        if self.dated is None or not (known := self.on_learned_dates(tables, view)).any():
            return self._result(self.blend, tables, view, what, n_outputs)
        result = self._result(self.dated, tables, view, what, n_outputs)
        if not known.all():
            result[~known] = self._result(self.blend, tables, view, what, n_outputs)[~known]
        return result

    def _result(
        self, blend: Blend, tables: Tables, view: View, what: str, n_outputs: int
    ) -> np.ndarray:
        if what == "support":
            return np.where(self.territory.beyond(view.values), 0.0, blend.support(tables, view))
        raw = blend.raw(tables, view, n_outputs)
        if isinstance(blend.calibration, Sharpening):
            return blend.calibration(raw)
        if what == "output":
            return raw * self.scale + self.centre
        bounds = blend.calibration(raw, float(what.removeprefix("interval ")))
        return (bounds * self.scale[:, None] + self.centre[:, None]).reshape(len(raw), -1)
